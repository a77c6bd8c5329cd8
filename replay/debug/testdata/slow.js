// With a breakpoint anywhere in it, this function is only interpreted.
function churn(laps) {
  let sum = 0;
  for (let i = 0; i < laps; i++) sum = (Math.imul(sum, 31) + (i ^ (i >>> 3))) | 0;
  return sum;
}
const sum = churn(3e8);
console.log(sum);
throw new Error("after all that"); // fails
