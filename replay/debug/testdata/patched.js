// The recorder patches a system call's site at one of its first uses, in the same event as that call's input.
const fs = require("node:fs");
const [file, text] = [fs.openSync(__filename), Buffer.alloc(12)];
for (let i = 0; i < text.length; i++) fs.readSync(file, text, i, 1, i + 3);
throw new Error(text.toString()); // fails
