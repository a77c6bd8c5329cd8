// Does the work that servers_test.go asks for, on an event loop.
const http = require("node:http");
const { text } = require("node:stream/consumers");
const { setTimeout } = require("node:timers/promises");

const get = (url) => new Promise((resolve) => http.get(url, (response) => resolve(text(response))));

const server = http.createServer(async (request, response) => {
  const mark = await text(request);
  console.log("begin", mark);
  if (request.url === "/crash") throw new Error("as asked");
  await setTimeout(5);
  await get(`${process.env.BACKEND}/${mark}`);
  console.log("end", mark);
  response.end(`${mark} ${process.env.API_TOKEN}`);
});
server.listen(0, "127.0.0.1", () => console.log(`http://127.0.0.1:${server.address().port}`));
