// Numbers as people read them.

const PLAIN = new Intl.NumberFormat("en", { maximumSignificantDigits: 6 });
const THREE_DIGITS = new Intl.NumberFormat("en", {
  minimumSignificantDigits: 3,
  maximumSignificantDigits: 3,
});

/** @param {number} value @param {string[]} units each a thousand of the one before */
function scaled(value, units) {
  const power = Math.min(Math.floor(Math.log10(Math.abs(value) / 0.9995) / 3), units.length - 1);
  return power > 0
    ? `${THREE_DIGITS.format(value / 1000 ** power)} ${units[power]}`
    : `${Math.round(value)} ${units[0]}`;
}

/** @param {number} nanos */
export const time = (nanos) => scaled(nanos, ["ns", "µs", "ms", "s"]);

/** @param {number} number */
export const count = (number) => number.toLocaleString("en");

/** @param {number} number @param {string} noun */
export const counted = (number, noun) => `${count(number)} ${noun}${number === 1 ? "" : "s"}`;

/** @param {number} share */
export const percent = (share) => `${(100 * share).toFixed(1)}%`;

/** A place in time, with as many digits as a distance of `step` needs.
 * @param {number} nanos */
export function moment(nanos, step = 1) {
  if (nanos === 0) return "0";
  const decimals = Math.max(0, 9 - Math.floor(Math.log10(step)));
  const seconds = nanos / 1e9;
  if (step >= 1e10)
    return `${Math.floor(seconds / 3600)}:${new Date(seconds * 1000).toISOString().slice(14, 19)}`;
  return `${seconds.toFixed(decimals).replace(/(?<=\.(\d{3})+)(?=\d)/g, "\u202f")} s`;
}

/** @param {number} value @param {string | undefined} unit */
export function quantity(value, unit) {
  if (!Number.isFinite(value)) return String(value);
  if (unit === "bytes") return scaled(value, ["B", "kB", "MB", "GB", "TB"]);
  if (unit === "nanoseconds") return time(value);
  if (unit === "percent") return `${value.toFixed(1)}%`;
  if (unit === "watts") return `${value.toFixed(1)} W`;
  return value !== 0 && Math.abs(Math.log10(Math.abs(value))) > 12
    ? value.toExponential(3)
    : PLAIN.format(value);
}
