const greeting = require("node:child_process").execSync("echo hi").toString();
for (const end = Date.now() + 30; Date.now() < end; );
const missing = null;
console.log(greeting, missing.field); // fails
