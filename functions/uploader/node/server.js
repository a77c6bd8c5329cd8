// Reads and writes S3 objects with the AWS SDK, for tests and benchmarks. See ../README.md.
"use strict";

const crypto = require("node:crypto");
const fs = require("node:fs");
const http = require("node:http");
const https = require("node:https");
const os = require("node:os");
const path = require("node:path");
const { pipeline } = require("node:stream/promises");

const { GetObjectCommand, S3Client } = require("@aws-sdk/client-s3");
const { Upload } = require("@aws-sdk/lib-storage");
const { getSignedUrl } = require("@aws-sdk/s3-request-presigner");

const s3 = new S3Client({
  endpoint: process.env.S3_ENDPOINT,
  region: process.env.AWS_REGION ?? "us-east-1",
  forcePathStyle: process.env.S3_ADDRESSING !== "virtual",
});

async function summarize(stream) {
  const digest = crypto.createHash("sha256");
  let size = 0;
  for await (const piece of stream) {
    digest.update(piece);
    size += piece.length;
  }
  return { size, sha256: digest.digest("hex") };
}

function getObject({ bucket, key }, range) {
  return new GetObjectCommand({ Bucket: bucket, Key: key, Range: range });
}

async function read(query) {
  return summarize((await s3.send(getObject(query))).Body);
}

async function readRange(query) {
  return summarize((await s3.send(getObject(query, `bytes=${query.first}-${query.last}`))).Body);
}

async function readPresigned(query) {
  const url = await getSignedUrl(s3, getObject(query));
  const client = url.startsWith("https:") ? https : http;
  const response = await new Promise((resolve, reject) => {
    client.get(url, resolve).on("error", reject);
  });
  if (response.statusCode !== 200) {
    response.resume();
    throw new Error(`the store answered with status ${response.statusCode}`);
  }
  return summarize(response);
}

async function copy(query) {
  const folder = await fs.promises.mkdtemp(path.join(os.tmpdir(), "uploader-"));
  const file = path.join(folder, "object");
  try {
    await pipeline((await s3.send(getObject(query))).Body, fs.createWriteStream(file));
    const params = { Bucket: query.bucket, Key: query.to, Body: fs.createReadStream(file) };
    await new Upload({ client: s3, params }).done();
    return await summarize(fs.createReadStream(file));
  } finally {
    await fs.promises.rm(folder, { recursive: true });
  }
}

const routes = new Map([
  ["/read", read],
  ["/range", readRange],
  ["/presigned", readPresigned],
  ["/copy", copy],
]);

async function answer(target) {
  const url = new URL(target, "http://uploader");
  const route = routes.get(url.pathname);
  if (!route) {
    return [404, { error: "there is no such route" }];
  }
  try {
    return [200, await route(Object.fromEntries(url.searchParams))];
  } catch (error) {
    return [502, { error: String(error) }];
  }
}

const server = http.createServer(async (request, response) => {
  request.resume();
  const [status, reply] = await answer(request.url);
  const body = Buffer.from(JSON.stringify(reply));
  response.writeHead(status, { "Content-Type": "application/json", "Content-Length": body.length });
  response.end(body);
});

process.on("SIGTERM", () => process.exit(0));

server.listen(0, "127.0.0.1", () => {
  console.log(`listening on 127.0.0.1:${server.address().port}`);
});
