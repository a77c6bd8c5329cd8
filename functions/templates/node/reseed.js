// Gives each copy of a snapshot random numbers of its own. Load it before the handler.
"use strict";

const fs = require("node:fs");
const reseedOpenSSL = require("./reseed.node");

// Node draws this many ahead.
const CACHED_UUIDS = 128;
const CACHED_INTEGERS = 1024;

// V8's own generator cannot be reseeded, so xoshiro128** takes its place.
// A rerun finds its state by the mark before it, which is not spelt here so that it occurs only there.
const marked = Buffer.allocUnsafeSlow(32);
[..."reprise:xoshiro1"].forEach((letter, i) => (marked[i] = letter.toUpperCase().charCodeAt(0)));
const state = new Int32Array(marked.buffer, 16, 4);

function rotate(word, bits) {
  return (word << bits) | (word >>> (32 - bits));
}

function nextWord() {
  const word = Math.imul(rotate(Math.imul(state[1], 5), 7), 9);
  const shifted = state[1] << 9;
  state[2] ^= state[0];
  state[3] ^= state[1];
  state[1] ^= state[2];
  state[0] ^= state[3];
  state[2] ^= shifted;
  state[3] = rotate(state[3], 11);
  return word;
}

function seed() {
  const source = fs.openSync("/dev/urandom");
  fs.readSync(source, state);
  fs.closeSync(source);
}

seed();
Math.random = function random() {
  return ((nextWord() >>> 5) * 2 ** 26 + (nextWord() >>> 6)) / 2 ** 53;
};

module.exports = function reseed() {
  seed();
  reseedOpenSSL();
  if (!process.moduleLoadList.includes("NativeModule internal/crypto/random")) return;
  const crypto = require("node:crypto");
  for (let i = 0; i < CACHED_UUIDS; i++) crypto.randomUUID();
  for (let i = 0; i < CACHED_INTEGERS; i++) crypto.randomInt(2);
};
