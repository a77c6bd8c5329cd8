// A JSON echo server, for tests and benchmarks. See ../README.md.
"use strict";

const http = require("node:http");

// zlib.crc32 is missing from Node.js 18, which Debian 12 ships.
const crcTable = Uint32Array.from({ length: 256 }, (_, crc) => {
  for (let bit = 0; bit < 8; bit++) {
    crc = crc & 1 ? (crc >>> 1) ^ 0xedb88320 : crc >>> 1;
  }
  return crc;
});

function crc32(bytes, previous) {
  let crc = ~previous;
  for (let i = 0; i < bytes.length; i++) {
    crc = crcTable[(crc ^ bytes[i]) & 0xff] ^ (crc >>> 8);
  }
  return ~crc >>> 0;
}

// The tally sums up every response, so that a replay that strays prints another last line.
const tally = { requests: 0, digest: 0 };

function answer(text) {
  try {
    return [200, { echo: JSON.parse(text), random: Math.random(), time: Date.now() / 1000 }];
  } catch {
    return [400, { error: "the body is not JSON" }];
  }
}

const server = http.createServer((request, response) => {
  const chunks = [];
  request.on("data", (chunk) => chunks.push(chunk));
  request.on("end", () => {
    const [status, reply] = answer(Buffer.concat(chunks).toString());
    const body = Buffer.from(JSON.stringify(reply));
    tally.requests++;
    tally.digest = crc32(body, tally.digest);
    response.writeHead(status, {
      "Content-Type": "application/json",
      "Content-Length": body.length,
    });
    response.end(body);
  });
});
server.keepAliveTimeout = 0; // a benchmark's connection idles while the others take their turns

process.on("SIGTERM", () => {
  const digest = tally.digest.toString(16).padStart(8, "0");
  const summary = `served ${tally.requests} requests, digest ${digest}\n`;
  process.stdout.write(summary, () => process.exit(0));
});

server.listen(0, "127.0.0.1", () => {
  console.log(`listening on 127.0.0.1:${server.address().port}`);
});
