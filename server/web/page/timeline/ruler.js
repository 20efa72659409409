// The ruler, and the lines and the range that reach from it across the tracks.

import { moment, time } from "../format.js";
import { bar, colors, prepare } from "../paint.js";
import { clamp, length, state } from "../state.js";
import { toPixels } from "./shapes.js";

/** @import {Pen} from "../paint.js" */

/** @param {number} width */
function ticks(width) {
  const least = Math.max(1, (length(state.view) / width) * 130);
  const power = 10 ** Math.floor(Math.log10(least));
  const round = least > 1e10 ? [15e9, 30e9, 60e9, 300e9, 600e9, 1800e9, 3600e9] : [];
  const step = [...round, power, 2 * power, 5 * power].find((size) => size >= least) ?? 10 * power;
  const first = Math.max(0, Math.floor(state.view.from / step));
  const times = Array.from(
    { length: Math.ceil(state.view.to / step) - first },
    (_, index) => (first + index) * step,
  );
  return { step, times };
}

/** @param {Pen} pen @param {number} width @param {number} height */
export function drawGrid(pen, width, height) {
  Object.assign(pen, { fillStyle: colors.line, globalAlpha: 0.5 });
  for (const x of ticks(width).times.map((tick) => toPixels(tick, width))) bar(pen, x, x, 0, height);
  pen.globalAlpha = 1;
}

/** Returns its edges. @param {Pen} pen @param {number} width @param {number} height */
export function drawRange(pen, width, height) {
  if (!state.range) return null;
  const [left, right] = [state.range.from, state.range.to].map((edge) =>
    clamp(toPixels(edge, width), -2, width + 2),
  );
  Object.assign(pen, { fillStyle: colors.accent, globalAlpha: 0.07 });
  bar(pen, left, right, 0, height);
  pen.globalAlpha = 1;
  for (const x of [left, right]) bar(pen, x, x, 0, height);
  return [left, right];
}

/** @param {HTMLCanvasElement} canvas @param {number} width of the timeline, which may have a scroll bar */
export function drawRuler(canvas, width) {
  const { pen, height } = prepare(canvas);
  const { step, times } = ticks(width);
  pen.fillStyle = colors.quiet;
  for (const tick of times) {
    const x = toPixels(tick, width);
    bar(pen, x, x, height - 8, 8);
    pen.fillText(moment(tick, step), x + 4, height / 2);
  }
  const edges = drawRange(pen, width, height);
  if (!state.range || !edges || edges[1] < 0 || edges[0] > width) return;
  const [text, middle] = [time(length(state.range)), (edges[0] + edges[1]) / 2];
  const half = pen.measureText(text).width / 2 + 6;
  bar(pen, middle - half, middle + half, 2, height - 4);
  Object.assign(pen, { fillStyle: colors.ground, textAlign: "center" });
  pen.fillText(text, middle, height / 2 + 1);
}
