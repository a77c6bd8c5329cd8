const express = require("express");
const checkout = require("./node/handler.js");

const app = express();
app.use((request, response, next) => checkout(request).then((body) => response.json(body), next));
const server = app.listen(0, "127.0.0.1", () => console.log(`listening on 127.0.0.1:${server.address().port}`));
