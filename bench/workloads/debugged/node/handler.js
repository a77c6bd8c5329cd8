// Prices a batch of orders, and then fails on the last. The query says how many.
"use strict";
const zlib = require("node:zlib");

function price(order) {
  let total = 0;
  for (const item of order.items) {
    total += Number(/sku-(\d+)/.exec(item.sku)[1]) * item.count;
  }
  return total;
}

module.exports = async (event) => {
  let total = 0;
  for (let number = 0; number < Number(event.query.size); number++) {
    const order = { items: Array.from({ length: 40 }, (_, i) => ({ sku: `sku-${number + i}`, count: i })) };
    total += price(JSON.parse(zlib.inflateSync(zlib.deflateSync(JSON.stringify(order)))));
  }
  const parts = total - total;
  return String(BigInt(total) / BigInt(parts));
};
