// Runs the function that FOLDER/handler.js exports, as OpenFaaS's node templates do.
//
// Usage: node index.js [FOLDER]
//
// It serves HTTP/1.1. With Http_Method in its environment, as under a watchdog that forks, it answers
// one call from stdin instead.
"use strict";

const fs = require("node:fs");
const path = require("node:path");
const querystring = require("node:querystring");

const MAX_BODY = 1 << 30;
const DRAIN_MILLISECONDS = 2000; // for the calls in flight at SIGTERM

const env = process.env;

class Context {
  #status = 200;
  #headers = {};
  #settle;

  constructor(settle) {
    this.#settle = settle;
  }

  status(value) {
    if (value === undefined) return this.#status;
    this.#status = value;
    return this;
  }

  headers(value) {
    if (value === undefined) return this.#headers;
    this.#headers = value;
    return this;
  }

  succeed(value) {
    this.#settle(toResponse(this.#status, this.#headers, value));
  }

  fail(error) {
    console.error(error);
    this.#settle(toResponse(this.#status === 200 ? 500 : this.#status, this.#headers, String(error)));
  }
}

function toResponse(status, headers, value) {
  if (value instanceof Uint8Array) {
    return { status, headers, type: "application/octet-stream", body: value };
  }
  if (typeof value === "object" && value !== null) {
    return { status, headers, type: "application/json", body: JSON.stringify(value) };
  }
  return { status, headers, type: "text/plain; charset=utf-8", body: String(value ?? "") };
}

function failure(error) {
  console.error(error);
  return toResponse(500, {}, "Internal Server Error\n");
}

function parseBody(bytes, contentType = "text/plain") {
  if (env.RAW_BODY === "true") return bytes;
  if (bytes.length === 0) return {};
  const type = contentType.split(";")[0].trim().toLowerCase();
  if (type === "application/json") return JSON.parse(new TextDecoder().decode(bytes));
  if (type === "application/x-www-form-urlencoded") return { ...querystring.parse(bytes.toString()) };
  return type.startsWith("text/") ? bytes.toString() : bytes;
}

// The first answer counts, whether it is given to the context or the callback, or is returned.
async function call(handler, { method, path, query, headers }, bytes) {
  const event = { method, path, query: { ...querystring.parse(query) }, headers };
  try {
    event.body = parseBody(bytes, headers["content-type"]);
  } catch (error) {
    return toResponse(400, {}, `the body cannot be read as ${headers["content-type"]}: ${error.message}\n`);
  }
  return new Promise((settle) => {
    const context = new Context(settle);
    const callback = (error, value) => (error ? context.fail(error) : context.succeed(value));
    const run = async () => {
      const result = handler(event, context, callback);
      // A handler that is not async, and returns nothing, answers later.
      if (result !== undefined) context.succeed(await result);
    };
    run().catch((error) => settle(failure(error)));
  });
}

function send(response, { status, headers, type, body }) {
  response.setHeader("Content-Type", type);
  for (const [name, value] of Object.entries(headers)) response.setHeader(name, value);
  response.statusCode = status;
  response.end(body);
}

function answer(handler, request, response) {
  const chunks = [];
  let size = 0;
  request.on("data", (chunk) => (size += chunk.length) <= MAX_BODY && chunks.push(chunk));
  request.on("end", async () => {
    if (size > MAX_BODY) {
      return send(response, toResponse(413, {}, `a body may have ${MAX_BODY} bytes at most\n`));
    }
    const [path, query] = request.url.split(/\?(.*)/s);
    const head = { method: request.method, path, query, headers: request.headers };
    try {
      send(response, await call(handler, head, Buffer.concat(chunks)));
    } catch (error) {
      // The handler gave a status or a header that HTTP does not allow.
      response.getHeaderNames().forEach((name) => response.removeHeader(name));
      send(response, failure(error));
    }
  });
}

// Under of-watchdog, $port is the watchdog's own.
function address() {
  let [host, port] = ["0.0.0.0", env.port];
  const upstream = env.http_upstream_url || env.upstream_url;
  if (env.mode === "http" && upstream) [host, port] = ["127.0.0.1", new URL(upstream).port || 80];
  return { host: env.BIND_ADDRESS || host, port: Number(env.PORT || port || 8080) };
}

async function serve(folder) {
  const reseed = env.REPRISE_SNAPSHOT === "true" && require("./reseed.js");
  const { handler, restored } = await load(folder);
  const server = require("node:http").createServer({ noDelay: true });
  server.keepAliveTimeout = 0; // closing an idle connection would race with the caller's next request
  // A snapshot is taken before the first connection, so each copy runs this.
  if (reseed) {
    server.prependOnceListener("connection", () => {
      reseed();
      restored?.();
    });
  }
  let inFlight = 0;
  server.on("request", (request, response) => {
    inFlight++;
    response.on("close", () => inFlight--);
    answer(handler, request, response);
  });

  const stop = () => {
    server.close();
    setTimeout(() => process.exit(0), DRAIN_MILLISECONDS);
    setInterval(() => inFlight === 0 && process.exit(0), 5);
  };
  process.on("SIGTERM", stop).on("SIGINT", stop);
  server.listen(address(), () => {
    console.log(`listening on ${server.address().address}:${server.address().port}`);
  });
}

function headFromEnvironment() {
  const headers = {};
  for (const [name, value] of Object.entries(env)) {
    if (/^Http_(?!(Method|Path|Query|ContentLength)$)/.test(name)) {
      headers[name.slice(5).toLowerCase().replaceAll("_", "-")] = value;
    }
  }
  return { method: env.Http_Method, path: env.Http_Path || "/", query: env.Http_Query, headers };
}

async function load(folder) {
  const file = ["handler.js", "handler.mjs", "handler.cjs"]
    .map((name) => path.resolve(folder, name))
    .find(fs.existsSync);
  if (!file) throw new Error(`${folder} has no handler.js`);
  let exported;
  try {
    exported = require(file);
  } catch (error) {
    if (!["ERR_REQUIRE_ESM", "ERR_REQUIRE_ASYNC_MODULE"].includes(error.code)) throw error;
    exported = await import(require("node:url").pathToFileURL(file));
  }
  const handler = [exported, exported?.default, exported?.handler].find((f) => typeof f === "function");
  if (!handler) throw new Error(`${file} must export a function: module.exports = async (event, context) => ...`);
  return { handler, restored: exported.restored ?? handler.restored };
}

async function main() {
  const folder = process.argv[2] ?? path.join(__dirname, "function");
  if (env.Http_Method === undefined) return serve(folder);

  const output = process.stdout.write.bind(process.stdout);
  process.stdout.write = process.stderr.write.bind(process.stderr); // what the handler prints is not the body
  const { handler } = await load(folder);
  const chunks = [];
  for await (const chunk of process.stdin) chunks.push(chunk);
  process.exitCode = 1; // should the handler never answer
  const { status, body } = await call(handler, headFromEnvironment(), Buffer.concat(chunks));
  output(body, () => process.exit(status >= 500 ? 1 : 0));
}

main();
