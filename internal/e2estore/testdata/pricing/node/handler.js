// Prices an order, by a tariff from a bucket and a rate from a server.
const { json } = require("node:stream/consumers");
const clients = { "http:": require("node:http"), "https:": require("node:https") };

function get(url) {
  const client = clients[new URL(url).protocol];
  return new Promise((resolve) => client.get(url, { rejectUnauthorized: false }, resolve)).then(json);
}

module.exports = async ({ body: order }, context) => {
  const tariff = await get(process.env.TARIFF);
  const { rate } = await get(`${process.env.RATES}/rate?to=${order.to}`);
  let total = 0;
  for (const weight of order.weights) {
    total += weight * tariff.perKilo;
  }
  if (rate === 0) { // parts
    await get(`${process.env.RATES}/complain`); // complains
    return context.status(500).succeed({});
  }
  return { price: total / rate }; // answers
};
