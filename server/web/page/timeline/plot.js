// Draws a plot, scaled to what is in view.

import { counted, spread } from "../format.js";
import { bar, colors, lineColor } from "../paint.js";
import { clamp, length, state } from "../state.js";
import { CELL } from "./cells.js";
import { HEADING } from "./places.js";
import { scene } from "./scene.js";
import { toPixels } from "./shapes.js";

/** @import {Pen} from "../paint.js" */
/** @import {Place} from "./places.js" */

/** @typedef {{start: number, end: number, count: number, low: number, high: number, last: number}} Sample */

/** The samples in view, and one to each side. @param {Place} place */
function samplesOf(place) {
  const cells = scene.rows.get(place.id)?.[0].cells ?? new Float64Array();
  /** @type {Sample[]} */
  const samples = [];
  for (
    let at = 0;
    at < cells.length && !(samples[samples.length - 1]?.start > state.view.to);
    at += CELL.SIZE
  ) {
    const [start, end, count, low, high, last] = [
      CELL.START,
      CELL.END,
      CELL.COUNT,
      CELL.LOW,
      CELL.HIGH,
      CELL.LAST,
    ].map((field) => cells[at + field]);
    if (end < state.view.from) samples.length = 0;
    samples.push({ start, end, count, low, high, last });
  }
  return samples;
}

/** The least and the greatest value in view. The first sample still holds at the left edge, but one past the
 * right edge only tells where the line goes.
 * @param {Sample[]} samples @returns {[number, number] | null} */
function rangeOf(samples) {
  const inView = samples.filter(({ start }) => start <= state.view.to);
  const values = inView.flatMap(({ low, high, last }) => [low, high, last]).filter(Number.isFinite);
  return values.length > 0
    ? [values.reduce((a, b) => Math.min(a, b)), values.reduce((a, b) => Math.max(a, b))]
    : null;
}

/** The samples right under the pointer or, with none there, the one whose last value the line has come from.
 * @param {Sample[]} samples @param {number} time @param {number} width @returns {Sample | undefined} */
function sampleAt(samples, time, width) {
  const reach = (2 * length(state.view)) / width;
  const sample = samples.findLast(({ start }) => start <= time + reach);
  if (!sample || sample.end + reach >= time) return sample;
  return { ...sample, start: sample.end, count: 1, low: sample.last, high: sample.last };
}

/** @param {Pen} pen @param {Place} place @param {number} width */
export function drawPlot(pen, place, width) {
  const [samples, style] = [samplesOf(place), place.track?.style];
  const [least, most] = rangeOf(samples) ?? [];
  if (!style || least === undefined || most === undefined) return;
  const [top, bottom] = [place.top + HEADING - state.scroll, place.top + place.height - 5 - state.scroll];
  const toY = (/** @type {number} */ value) =>
    most === least
      ? (top + bottom) / 2
      : bottom - clamp((value - least) / (most - least), 0, 1) * (bottom - top);
  // Canvases lose precision far outside themselves.
  const toX = (/** @type {number} */ time) => clamp(toPixels(time, width), -1e6, 1e6);

  const line = new Path2D();
  let y = Number.NaN;
  for (const { start, end, low, high, last } of samples) {
    const [near, far] = Math.abs(toY(low) - y) < Math.abs(toY(high) - y) ? [low, high] : [high, low];
    if (style.step) line.lineTo(toX(start), y);
    line.lineTo(toX(start), toY(near));
    line.lineTo(toX((start + end) / 2), toY(far));
    y = Number.isNaN(last) ? y : toY(last);
    line.lineTo(toX(end), y);
  }
  const right = toX(Math.max(state.layout.duration, samples[samples.length - 1].end));
  line.lineTo(right, y);
  const color = lineColor(place.name, style.color);
  Object.assign(pen, { strokeStyle: color, fillStyle: color, lineWidth: 1.25, lineJoin: "bevel" });
  pen.stroke(line);
  if (samples.length < width / 12)
    for (const { end, last } of samples) pen.fillRect(toX(end) - 1.5, toY(last) - 1.5, 3, 3);
  if (style.fill) {
    line.lineTo(right, bottom + 3);
    line.lineTo(toX(samples[0].start), bottom + 3);
    pen.globalAlpha = 0.2;
    pen.fill(line);
  }
  Object.assign(pen, { globalAlpha: 1, lineWidth: 1 });

  const time = state.pointed?.track === place.id ? state.pointed.time : undefined;
  const pointed = time === undefined ? undefined : sampleAt(samples, time, width);
  if (time !== undefined && pointed) {
    const isLevel =
      style.step || (samples.find(({ start }) => start > time)?.low ?? pointed.last) === pointed.last;
    const x = toX(isLevel ? time : clamp(time, pointed.start, pointed.end));
    bar(pen, x, x, top, bottom - top + 3);
    pen.beginPath();
    pen.arc(x, toY(pointed.high), 3.5, 0, 2 * Math.PI);
    pen.fill();
  }
  const [low, high] = spread(least, most, style.unit).split(" to ");
  drawAxis(
    pen,
    width,
    high
      ? [
          [low, bottom],
          [high, top],
        ]
      : [[low, toY(least)]],
  );
}

/** @param {Pen} pen @param {number} width @param {[words: string, y: number][]} marks */
function drawAxis(pen, width, marks) {
  for (const [words, y] of marks) {
    const left = width - 8 - pen.measureText(words).width;
    Object.assign(pen, { fillStyle: colors.quiet, globalAlpha: 0.25 });
    bar(pen, 0, width, Math.round(y), 1 / devicePixelRatio);
    Object.assign(pen, { fillStyle: colors.ground, globalAlpha: 0.8 });
    bar(pen, left - 3, width, y - 13, 12);
    Object.assign(pen, { fillStyle: colors.quiet, globalAlpha: 1 });
    pen.fillText(words, left, y - 6);
  }
}

/** The lines of a tooltip, for one time or for the whole view.
 * @param {Place} place @param {number | null} time @param {number} width of the canvas */
export function describePlot(place, time, width) {
  const [samples, unit] = [samplesOf(place), place.track?.style?.unit];
  if (time === null) {
    const range = rangeOf(samples);
    return range ? [place.name, `In view: ${spread(...range, unit)}`] : [];
  }
  const sample = sampleAt(samples, time, width);
  if (!sample) return [];
  const many = sample.count > 1 ? `, in ${counted(sample.count, "sample")}` : "";
  return [place.name, spread(sample.low, sample.high, unit) + many];
}
