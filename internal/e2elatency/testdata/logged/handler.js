// Answers with its own entries and exits. It is run with no inlining, in each of V8's tiers.
"use strict";
const log = [];

function fibonacci(n) {
  log.push("> fibonacci 5");
  const result = n < 2 ? n : fibonacci(n - 1) + fibonacci(n - 2);
  log.push("< fibonacci 5");
  return result;
}

function fail(depth) {
  log.push("> fail 12");
  if (depth === 0) {
    log.push("< fail 12", "< fail 12", "< fail 12");
    throw new Error("planted");
  }
  fail(depth - 1);
}

class Thing {
  constructor(size) {
    log.push("> Thing 22");
    this.sizes = [size, () => size];
    log.push("< Thing 22");
  }
}

const double = (n) => {
  log.push("> double 29", "< double 29");
  return 2 * n;
};

async function later() {
  log.push("> later 34", "< later 34");
  await null;
  log.push("> later 34");
  fibonacci(2);
  log.push("< later 34");
}

module.exports = async () => {
  for (let i = 0; i < 300; i++) {
    fibonacci(8);
    new Thing(i);
    if (i % 150 === 0) gc();
  }
  try {
    fail(2);
  } catch {
    [1, 2].map(double);
  }
  await later();
  return log.join("\n");
};
