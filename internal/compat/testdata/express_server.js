// An Express application.
"use strict";

const { randomUUID } = require("node:crypto");
const { gzipSync } = require("node:zlib");
const express = require("express");

// Node.js 18 has no zlib.crc32, but a gzip stream ends with the CRC-32 and the length.
function crc32(text) {
  const gzip = gzipSync(text, { level: 0, chunkSize: 256 });
  return gzip.readUInt32LE(gzip.length - 8);
}

let count = 0;
let digest = 0;

function line(state) {
  return `${process.pid} ${state} ${count} digest ${digest.toString(16).padStart(8, "0")}\n`;
}

const app = express();
app.post("/", express.json(), (request, response) => {
  const result = [randomUUID(), Math.random()];
  const body = JSON.stringify({ echo: request.body, result, time: Date.now() });
  digest = (digest + crc32(body)) >>> 0;
  if (++count % 100 === 0) {
    process.stdout.write(line("served"));
  }
  response.type("json").send(body);
});

console.error("Node.js", process.version);
process.on("SIGTERM", () => process.stdout.write(line("finished"), () => process.exit(0)));
const server = app.listen(0, "127.0.0.1", () => {
  console.log(`listening on 127.0.0.1:${server.address().port}`);
});
