// Fails for about one order in three.
"use strict";
const crypto = require("node:crypto");
const fs = require("node:fs/promises");
const { setTimeout: sleep } = require("node:timers/promises");

function addUp(order) {
  for (const price of order.items) {
    order.total += price; // adds
  }
  return order.total;
}

async function split(order, ticket) {
  const parts = ticket % 3; // sets
  try {
    JSON.parse("handled");
  } catch {
    await sleep(2); // awaits
  }
  const note = `parts: ${parts}`; // before
  const share = BigInt(order.total) / BigInt(parts); // fails
  return { share: Number(share), note };
}

module.exports = async ({ path }) => {
  const order = { items: [3, 4, 5], total: 0 }; // begins
  const ticket = 1 + Math.floor(Math.random() * 999999);
  addUp(order);
  console.log("ticket", ticket);
  console.log(Date.now(), performance.now(), crypto.randomUUID(), (await fs.readFile(__filename)).length);
  if (path === "/sleep") {
    await sleep(60000); // sleeps
  }
  for (let laps = 0; path === "/spin"; ) { // spins
    laps++; // spins
  }
  return await split(order, ticket); // calls
};
