"use strict";

module.exports = async (event, context) => {
  require("node:fs").writeSync(2, `reached ${event.path}\n`);
  const hoard = [];
  while (event.path === "/oom") hoard.push(Buffer.alloc(8 << 20, "x"));
  while (event.path === "/spin");
  if (event.path === "/crash") process.abort();
  return context.status(event.path === "/fail" ? 500 : 200).succeed(`EDITION ${Math.random()}\n`);
};
