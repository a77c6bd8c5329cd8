// Two calls wait for each other, and then count by turns. A third answers that its time was up.
const { setTimeout: sleep } = require("node:timers/promises");

let waiting;
const meet = () =>
  new Promise((resolve) => {
    if (waiting) resolve(waiting());
    waiting = waiting ? undefined : resolve;
  });

async function count(name) {
  for (let lap = 0; lap < 3; lap++) {
    await meet(); // meets
  }
  return name;
}

module.exports = async ({ path }, context) => {
  if (path === "/late") {
    await sleep(500); // sleeps
    return context.status(504).succeed("");
  }
  return await count(path);
};
