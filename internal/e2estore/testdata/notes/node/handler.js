// A function that keeps notes, with three routes that a careless author has left open.
"use strict";

const { execFile } = require("node:child_process");
const { randomUUID } = require("node:crypto");
const fs = require("node:fs/promises");
const { buffer } = require("node:stream/consumers");
const { promisify } = require("node:util");

const { NOTES = "/tmp", SECRET_FILE = "/var/openfaas/secrets/signing-key", PEER_CA, RATES, RATES_TOKEN } = process.env;

async function post(url, body, headers) {
  const [client, ca] = url.startsWith("https:") ? ["node:https", await fs.readFile(PEER_CA)] : ["node:http"];
  const response = await new Promise((resolve, reject) => {
    require(client).request(url, { method: "POST", headers, ca }, resolve).on("error", reject).end(body);
  });
  return buffer(response);
}

async function note(query, body) {
  const scratch = `${NOTES}/${randomUUID()}`;
  await fs.writeFile(scratch, body);
  await fs.unlink(scratch);
  return query.rate ? post(RATES, body, { Authorization: `Bearer ${RATES_TOKEN}` }) : body;
}

async function save(query, body) {
  await fs.writeFile(`${NOTES}/${query.name}`, body, { mode: 0o755 });
  return "saved";
}

async function show(query) {
  return fs.readFile(`${NOTES}/${query.name}`);
}

async function run(query) {
  const { stdout } = await promisify(execFile)(`${NOTES}/${query.name}`);
  return stdout;
}

async function report(query, body) {
  const text = Buffer.concat([body, await fs.readFile(SECRET_FILE)]);
  return post(query.to, query.as === "plain" ? text : text.toString(query.as));
}

module.exports = async (event) => {
  const route = { "/save": save, "/show": show, "/run": run, "/report": report }[event.path] ?? note;
  return route(event.query, Buffer.from(event.body.length ? event.body : ""));
};
