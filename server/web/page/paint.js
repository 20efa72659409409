// Colours, and what all canvases share. Everything is drawn in CSS pixels.

import { shortened } from "./format.js";
import { clamp, state, update } from "./state.js";

/** @typedef {CanvasRenderingContext2D} Pen */

export const colors = {
  ground: "",
  raised: "",
  line: "",
  text: "",
  quiet: "",
  accent: "",
  good: "",
  bad: "",
};
let font = "";
let letterWidth = 7;
/** `devicePixelRatio`, which takes longer to read than a bar takes to draw. */
let pixelRatio = 1;

/** @param {boolean} isDark */
export function setTheme(isDark) {
  document.documentElement.dataset.theme = isDark ? "dark" : "light";
  const style = getComputedStyle(document.documentElement);
  for (const key of /** @type {(keyof typeof colors)[]} */ (Object.keys(colors)))
    colors[key] = style.getPropertyValue(`--${key}`);
  font = `11px ${style.getPropertyValue("--mono")}`;
  update({ isDark });
}

/** @param {string} name */
function hue(name) {
  let hash = 7;
  for (let at = 0; at < name.length; at++) hash = Math.imul(hash ^ name.charCodeAt(at), 0x9e3779b1);
  return (hash >>> 8) % 360;
}

/** @param {number} color */
const hex = (color) => `#${(color & 0xffffff).toString(16).padStart(6, "0")}`;

/** CSS's `oklch()` in hexadecimal, which a canvas takes several times faster.
 * @param {number} lightness @param {number} chroma @param {number} degrees */
export function oklch(lightness, chroma, degrees) {
  const [a, b] = [Math.cos, Math.sin].map((part) => chroma * part((degrees * Math.PI) / 180));
  const long = (lightness + 0.39634 * a + 0.2158 * b) ** 3;
  const medium = (lightness - 0.10556 * a - 0.06385 * b) ** 3;
  const short = (lightness - 0.08948 * a - 1.29149 * b) ** 3;
  const [red, green, blue] = [
    4.07674 * long - 3.30771 * medium + 0.23097 * short,
    -1.26844 * long + 2.60976 * medium - 0.34132 * short,
    -0.0042 * long - 0.70342 * medium + 1.70761 * short,
  ]
    .map((linear) => (linear > 0.0031308 ? 1.055 * linear ** (1 / 2.4) - 0.055 : 12.92 * linear))
    .map((share) => Math.round(255 * clamp(share, 0, 1)));
  return hex((red << 16) | (green << 8) | blue);
}

/** A fill, and the colour for text on it. A name always gets the same one.
 * @param {string} name @param {number | null} chosen @returns {[string, string]} */
export function barColors(name, chosen = null) {
  if (chosen === null) return [oklch(state.isDark ? 0.48 : 0.82, 0.09, hue(name)), colors.text];
  const brightness = 0.3 * ((chosen >> 16) & 255) + 0.59 * ((chosen >> 8) & 255) + 0.11 * (chosen & 255);
  return [hex(chosen), brightness > 125 ? "#000" : "#fff"];
}

/** The same for a sampled function: a tinted grey. @param {string} name @returns {[string, string]} */
export const functionColors = (name) => [oklch(state.isDark ? 0.36 : 0.9, 0.02, hue(name)), colors.text];

/** @param {string} name @param {number | null} chosen */
export const lineColor = (name, chosen) =>
  chosen === null ? oklch(state.isDark ? 0.75 : 0.55, 0.14, hue(name)) : hex(chosen);

/** Clears a canvas, with one of its pixels for each of the screen's.
 * @param {HTMLCanvasElement} canvas */
export function prepare(canvas) {
  const { clientWidth: width, clientHeight: height } = canvas;
  pixelRatio = devicePixelRatio;
  const [across, down] = [width, height].map((size) => Math.round(size * pixelRatio));
  if (canvas.width !== across || canvas.height !== down)
    Object.assign(canvas, { width: across, height: down });
  const pen = /** @type {Pen} */ (canvas.getContext("2d"));
  pen.reset();
  pen.scale(pixelRatio, pixelRatio);
  Object.assign(pen, { font, textBaseline: "middle" });
  letterWidth = pen.measureText("m").width;
  return { pen, width, height };
}

/** A rectangle with sharp edges that is never too thin to see.
 * @param {Pen} pen @param {number} left @param {number} right @param {number} top @param {number} height */
export function bar(pen, left, right, top, height) {
  const from = Math.round(left * pixelRatio) / pixelRatio;
  const to = Math.round(right * pixelRatio) / pixelRatio;
  pen.fillRect(from, top, Math.max(to - from, 1), height);
}

/** Writes as much of a text as fits, and of `detail` behind it only all or nothing.
 * @param {Pen} pen @param {string} text @param {number} left @param {number} right @param {number} middle */
export function label(pen, text, left, right, middle, detail = "") {
  const room = Math.floor((right - left - 6) / letterWidth);
  if (room < 3) return;
  pen.fillText(shortened(text, room), left + 3, middle, right - left - 6);
  if (detail && text.length + detail.length + 1 <= room) {
    const alpha = pen.globalAlpha;
    pen.globalAlpha *= 0.7;
    pen.fillText(detail, left + 3 + pen.measureText(text && `${text} `).width, middle);
    pen.globalAlpha = alpha;
  }
}

/** Returns a function that has `draw` run before the next frame, once. @param {() => void} draw */
export function onNextFrame(draw) {
  let isDue = false;
  return () => {
    if (isDue) return;
    isDue = true;
    requestAnimationFrame(() => {
      isDue = false;
      draw();
    });
  };
}
