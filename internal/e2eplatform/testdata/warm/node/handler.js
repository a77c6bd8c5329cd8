"use strict";

const crypto = require("node:crypto");
const fs = require("node:fs");

const birth = crypto.randomBytes(12).toString("hex");
const { random } = Math;
let calls = 0;
let hooked = 0;

async function draw() {
  const inPool = await require("node:util").promisify(crypto.randomBytes)(16);
  return {
    random: String(random()),
    uuid: crypto.randomUUID(),
    integer: String(crypto.randomInt(2 ** 47)),
    bytes: crypto.randomBytes(16).toString("hex"),
    inPool: inPool.toString("hex"),
    key: crypto.createECDH("prime256v1").generateKeys("hex"),
  };
}

draw();

module.exports = async (event, context) => {
  console.log("called");
  const cgroups = fs.readFileSync(`/proc/${process.pid}/cgroup`, "utf8");
  return { birth, calls: ++calls, hooked, random: await draw(), cgroups };
};

module.exports.restored = () => hooked++;
