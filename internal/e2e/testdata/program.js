// Scenarios for Node.js. A line that may differ from run to run starts with a tilde.
const crypto = require("node:crypto");
const { execFileSync } = require("node:child_process");
const { Worker } = require("node:worker_threads");

const scenarios = {
  async chance() {
    console.log("~", Math.random(), crypto.randomUUID(), Date.now(), process.hrtime.bigint());
    const order = [];
    const keys = [1, 2, 3, 4].map((n) =>
      new Promise((done) => crypto.pbkdf2("word", "salt", 2000, 8, "sha256", (_, key) => {
        order.push(n);
        done(key.toString("hex"));
      })));
    console.log((await Promise.all(keys))[0]);
    console.log("~", order.join(""));
    console.log(execFileSync("echo", ["from a child"]).toString());
    console.error("~", Math.random());
    process.exitCode = 3;
  },

  // The loop gets hot enough to be compiled, and makes no call.
  spin() {
    const flag = new Int32Array(new SharedArrayBuffer(4));
    const source = "setTimeout(() => Atomics.store(require('worker_threads').workerData, 0, 1), 50)";
    new Worker(source, { eval: true, workerData: flag }).on("online", () => {
      let laps = 0;
      while (Atomics.load(flag, 0) === 0) laps++;
      console.log("~", laps);
    });
  },
};

scenarios[process.argv[2]]();
