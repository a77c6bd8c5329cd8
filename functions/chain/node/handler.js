// The chain's second link: prices the items, and asks chain-go for the tax.
"use strict";

const http = require("node:http");
const { text } = require("node:stream/consumers");

const GATEWAY = process.env.REPRISE_GATEWAY_URL ?? "http://gateway:8080";
const MAX_ITEMS = 1_000_000;

module.exports = async (event, context) => {
  const items = Number(event.query.items ?? 1);
  if (!Number.isInteger(items) || items < 1 || items > MAX_ITEMS) {
    return context.status(400).succeed(`items must be a whole number from 1 to ${MAX_ITEMS}\n`);
  }
  const cents = items * (500 + Math.floor(Math.random() * 1000));
  const response = await new Promise((resolve, reject) => {
    http.get(`${GATEWAY}/function/chain-go?cents=${cents}`, resolve).on("error", reject);
  });
  const body = await text(response);
  if (response.statusCode !== 200) {
    return context.status(502).succeed(`chain-go answered ${response.statusCode}: ${body}`);
  }
  const { tax } = JSON.parse(body);
  return { items, cents, tax, total: cents + tax };
};
