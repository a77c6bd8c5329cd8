// pauses.c, with a heap of small objects.
"use strict";

const objectSize = 1000;
const workPerStep = 4000;
const stepsPerChange = 32;
const longStep = 100_000; // nanoseconds

const [megabytes, seconds] = process.argv.slice(2).map(Number);
const newObject = () => new Array(objectSize / 8).fill(0.5).map(Math.random);
const heap = Array.from({ length: (megabytes * 1e6) / objectSize }, newObject);

process.stdout.write(""); // the first write sets the stream up
const start = process.hrtime.bigint();
process.stdout.write("ready\n");
const pauses = [];
for (let step = 0, last = 0; last < seconds * 1e9; step++) {
  let sum = 0;
  for (let i = 0; i < workPerStep; i++) {
    sum += Math.random();
  }
  if (step % stepsPerChange === 0) {
    heap[Math.floor(Math.random() * heap.length)][0] = sum;
  }
  process.getuid();
  const end = Number(process.hrtime.bigint() - start);
  if (end - last > longStep) {
    pauses.push(`${end} ${end - last}\n`);
  }
  last = end;
}
process.stdout.write(pauses.join(""));
