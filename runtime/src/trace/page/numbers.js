// Arithmetic, and numbers as text.

const clamp = (value, low, high) => Math.max(low, Math.min(value, high));

/** The index of the first of `length` items of which `test` is true, given that it is true of all later ones. */
function firstWhere(length, test) {
  let [low, high] = [0, length];
  while (low < high) {
    const middle = (low + high) >> 1;
    if (test(middle)) high = middle;
    else low = middle + 1;
  }
  return low;
}

const number = new Intl.NumberFormat("en").format;
const count = (n, noun) => `${number(n)} ${noun}${n === 1 ? "" : "s"}`;

/** Each unit of time, and how many of it make the next. */
const UNITS = [["ns", 1000], ["µs", 1000], ["ms", 1000], ["s", 60], ["min", 60], ["h", Infinity]];

/** It rounds before it settles on a unit, so that 999.9 µs is "1 ms". */
function duration(ns, digits = 3) {
  let amount = ns;
  for (const [unit, perNext] of UNITS) {
    const rounded = Number(amount.toPrecision(digits));
    if (rounded < perNext) return `${rounded} ${unit}`;
    amount = Math.max(amount / perNext, 1);
  }
}
