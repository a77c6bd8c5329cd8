const zlib = require("node:zlib");
let sum = 0;
for (let i = 0; i < 700; i++) {
  sum += i; // adds
}
zlib.gzip(`${sum} ${Math.random()}`, (_, packed) => {
  const size = packed.length; // measures
  console.log(packed.toString("hex"), size);
  // How full the heap is depends on whether an inspector has been at work.
  if (process.argv[2] === "heap") console.log(process.memoryUsage().heapUsed);
  setTimeout(() => null.field, 1); // fails
});
