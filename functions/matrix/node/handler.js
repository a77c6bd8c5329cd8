// Multiplies two random n x n matrices in plain loops, and describes the machine.
"use strict";

const fs = require("node:fs");
const path = require("node:path");

const MAX_N = 2000;
const MACHINE = ["/proc/self/cgroup", "/proc/cpuinfo", "/proc/meminfo", "/proc/uptime"];

function matrix(n, value) {
  return Array.from({ length: n }, () => Array.from({ length: n }, value));
}

function multiply(a, b) {
  const n = a.length;
  const product = matrix(n, () => 0);
  for (let i = 0; i < n; i++) {
    for (let j = 0; j < n; j++) {
      for (let k = 0; k < n; k++) {
        product[i][j] += a[i][k] * b[k][j];
      }
    }
  }
  return product;
}

module.exports = async (event, context) => {
  const n = Number(event.query.n ?? 100);
  if (!Number.isInteger(n) || n < 1 || n > MAX_N) {
    return context.status(400).succeed(`n must be a whole number from 1 to ${MAX_N}\n`);
  }
  const machine = Object.fromEntries(MACHINE.map((name) => [path.basename(name), fs.readFileSync(name, "utf8")]));
  const random = () => Math.floor(Math.random() * 100);
  const start = performance.now();
  const product = multiply(matrix(n, random), matrix(n, random));
  const milliseconds = performance.now() - start;
  const checksum = product.flat().reduce((total, value) => (total * 31 + value) % 1_000_000_007, 0);
  return { n, checksum, milliseconds, machine };
};
