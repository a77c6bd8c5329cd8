// Asks a name server, and then an upstream that has another answer each time, while other calls do the same.
const resolver = new (require("node:dns").promises.Resolver)();
resolver.setServers([process.env.NAME_SERVER]);

const server = require("node:http").createServer(async (request, response) => {
  const chance = Math.random();
  const names = request.url === "/names" ? await resolver.resolveTxt("shop.test") : [];
  const rate = await (await fetch(`${process.env.UPSTREAM}/rate`)).text();
  response.end(JSON.stringify({ chance, names, rate }));
});
server.listen(0, "127.0.0.1", () => console.log(`listening on 127.0.0.1:${server.address().port}`));
