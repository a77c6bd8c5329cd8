// Prices an order. Whether that fails depends on the time, chance, an upstream and an object.
const crypto = require("node:crypto");
const { S3Client, GetObjectCommand, PutObjectCommand } = require("@aws-sdk/client-s3");

const s3 = new S3Client({ endpoint: process.env.S3_ENDPOINT, forcePathStyle: true });

async function order() {
  const [began, now] = [performance.now(), Date.now()];
  const headers = { "X-Request-Id": crypto.randomUUID() };
  const { rate } = await (await fetch(`${process.env.UPSTREAM}/rate`, { headers })).json();
  const object = await s3.send(new GetObjectCommand({ Bucket: "shop", Key: "prices.json" }));
  const prices = JSON.parse(await object.Body.transformToString());
  const tier = (now + Math.floor(Math.random() * 100) + crypto.randomInt(100) + rate) % 4;
  const total = prices[tier].valueOf() * rate;
  const receipt = { id: crypto.randomUUID(), code: crypto.randomBytes(6).toString("hex"), total, at: new Date(now) };
  await s3.send(new PutObjectCommand({ Bucket: "shop", Key: `receipts/${receipt.id}`, Body: JSON.stringify(receipt) }));
  return { ...receipt, now, began, ticket: crypto.randomInt(1e9) };
}

const server = require("node:http").createServer((request, response) =>
  order().then(
    (result) => response.end(JSON.stringify(result)),
    (error) => response.writeHead(500).end(String(error)),
  ),
);
server.listen(0, "127.0.0.1", () => console.log(`listening on 127.0.0.1:${server.address().port}`));
