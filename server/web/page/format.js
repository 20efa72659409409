// Numbers as people read them.

/** All the digits of a double. */
const MOST_DIGITS = 17;

/** @param {number} value @param {string[]} units each a thousand of the one before */
function scaled(value, units, digits = 3) {
  const power = Math.min(Math.floor(Math.log10(Math.abs(value) / 0.9995) / 3), units.length - 1);
  return power > 0
    ? `${formatOf(digits).format(value / 1000 ** power)} ${units[power]}`
    : `${Math.round(value)} ${units[0]}`;
}

/** Making one is slow, and each label of a zone needs one. @type {Intl.NumberFormat[]} */
const formats = [];

/** @param {number} digits */
function formatOf(digits) {
  formats[digits] ??= new Intl.NumberFormat("en", {
    minimumSignificantDigits: 3,
    maximumSignificantDigits: digits,
  });
  return formats[digits];
}

/** @param {number} nanos */
export const time = (nanos) => scaled(nanos, ["ns", "µs", "ms", "s"]);

/** A time that is only a lower bound if an end is not known. @param {number} nanos @param {boolean} isUnfinished */
export const atLeast = (nanos, isUnfinished) => `${isUnfinished ? "≥ " : ""}${time(nanos)}`;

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

/** A whole number with no unit keeps all its digits.
 * @param {number} value @param {string | undefined} unit */
export function quantity(value, unit, digits = 3) {
  if (!Number.isFinite(value)) return String(value);
  if (unit === "bytes") return scaled(value, ["B", "kB", "MB", "GB", "TB"], digits);
  if (unit === "nanoseconds") return scaled(value, ["ns", "µs", "ms", "s"], digits);
  const isExtreme = value !== 0 && Math.abs(Math.log10(Math.abs(value))) > 16;
  const number = value.toLocaleString("en", {
    maximumSignificantDigits: Number.isInteger(value) && !isExtreme ? MOST_DIGITS : digits,
    notation: isExtreme ? "scientific" : "standard",
  });
  return number + (unit === "percent" ? "%" : unit === "watts" ? " W" : "");
}

/** A value as the trace has it. @param {number} value @param {string | undefined} unit */
export const exactly = (value, unit) =>
  quantity(value, unit, unit === "bytes" || unit === "nanoseconds" ? 15 : MOST_DIGITS);

/** Two values, with enough digits to see how they differ.
 * @param {number} low @param {number} high @param {string | undefined} unit */
export function spread(low, high, unit) {
  if (!(low < high)) return exactly(high, unit);
  const isShort = (/** @type {number} */ value) => Number(value.toPrecision(9)) === value;
  const isScaled = unit === "bytes" || unit === "nanoseconds";
  if (!isScaled && isShort(low) && isShort(high)) return `${exactly(low, unit)} to ${exactly(high, unit)}`;
  // No digit before the point is rounded away.
  const whole = isScaled ? 0 : 1 + Math.log10(Math.max(-low, high));
  const needed = 2 + Math.ceil(Math.log10(Math.max(-low, high) / (high - low)));
  const digits = Math.min(Math.max(needed || 3, Math.ceil(whole), 3), MOST_DIGITS);
  return `${quantity(low, unit, digits)} to ${quantity(high, unit, digits)}`;
}

/** A text without its middle, since long names often differ only at their ends. @param {string} text */
export function shortened(text, most = 200) {
  const tail = most < 12 ? 0 : Math.floor(most / 2.5);
  return text.length > most ? `${text.slice(0, most - tail - 1)}…${text.slice(text.length - tail)}` : text;
}

/** @param {number} value */
export const bytes = (value) => quantity(value, "bytes");

/** A change in percent, or a great one as a factor. @param {number} percent */
export const change = (percent) =>
  percent >= 900
    ? `×${count(Math.round(1 + percent / 100))}`
    : `${percent < 0 ? "−" : "+"}${Math.abs(percent).toFixed(1)}%`;
