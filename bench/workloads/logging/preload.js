// With "node --require", makes an HTTP server print a line for each request.
"use strict";

const { subscribe } = require("node:diagnostics_channel");

subscribe("http.server.request.start", ({ request }) => {
  console.log(`${new Date().toISOString()} INFO handling ${request.method} ${request.url}`);
});
