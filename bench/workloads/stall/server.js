// A server whose requests say how much to compute in libuv's thread pool.
"use strict";

const { pbkdf2 } = require("node:crypto");
const http = require("node:http");
const { text } = require("node:stream/consumers");
const { promisify } = require("node:util");

const compute = (steps) => promisify(pbkdf2)("password", "salt", steps, 32, "sha256");

const server = http.createServer(async (request, response) => {
  const steps = Number(await text(request));
  response.end(steps ? (await compute(steps)).toString("hex") : "nothing to do");
});
server.keepAliveTimeout = 0; // a connection idles while the other arms take their turns

process.on("SIGTERM", () => process.exit(0));
server.listen(0, "127.0.0.1", () => {
  console.log(`listening on 127.0.0.1:${server.address().port}`);
});
