// Draws zones, spans, frames, marks and gaps.

import { atLeast, counted, percent, time } from "../format.js";
import { bar, barColors, colors, label, lineColor } from "../paint.js";
import { isOverBudget, selectedSpan, state } from "../state.js";
import { CELL } from "./cells.js";
import { MARKS } from "./places.js";
import { scene } from "./scene.js";
import { addressOf, isSelected, read } from "./shapes.js";

/** @import {Pen} from "../paint.js" */
/** @import {Shape} from "./shapes.js" */

/** Whether the search finds a name, as the collector decides it. @param {string} name */
function isFound(name) {
  const { search, tab } = state;
  if (tab !== "find" || !search) return true;
  return /^".*"$/s.test(search)
    ? name === search.slice(1, -1)
    : name.toLowerCase().includes(search.toLowerCase());
}

/** @param {Shape} shape */
function lockLook(shape) {
  const [verb, color] = shape.row.kind === "lock wait" ? ["waits for", colors.bad] : ["holds", colors.quiet];
  return {
    name: `${verb} ${scene.names[read(shape, CELL.NAME)][0]}`,
    colors: [color, colors.ground, color],
    alpha: 0.85,
  };
}

/** @param {Pen} pen @param {Shape[]} shapes */
export function drawShapes(pen, shapes) {
  const looks = scene.names.map(([name, color]) => ({
    name,
    colors: [...barColors(name, color), lineColor(name, color)],
    alpha: isFound(name) ? 1 : 0.25,
  }));
  for (const shape of shapes) {
    if (shape.row.dimmed) drawDimmed(pen, shape);
    else if (shape.row.kind === "gap") drawGap(pen, shape);
    else if (shape.row.kind === "frame time") drawFrame(pen, shape);
    else if (shape.isCrowded) drawCrowded(pen, shape);
    else if (shape.row.kind === "running") drawRun(pen, shape);
    else if (shape.row.kind === "wait") drawWait(pen, shape);
    else if (shape.row.kind === "folded") drawFolded(pen, shape);
    else if (shape.row.kind.startsWith("lock")) drawZone(pen, shape, lockLook(shape));
    else if (MARKS.includes(shape.row.kind)) drawMark(pen, shape);
    else drawZone(pen, shape, looks[read(shape, CELL.NAME)]);
    pen.globalAlpha = 1;
  }
  for (const { left, right, top, height } of shapes.filter(isSelected)) {
    Object.assign(pen, { strokeStyle: colors.text, lineWidth: 2 });
    pen.strokeRect(left, top, Math.max(right - left, 1), height);
  }
  pen.lineWidth = 1;
}

/** @param {Pen} pen @param {Shape} shape @param {{name: string, colors: string[], alpha: number}} look */
function drawZone(pen, shape, look) {
  const { left, right, top, height } = shape;
  const isUnfinished = read(shape, CELL.UNFINISHED) === 1;
  pen.globalAlpha = look.alpha * (read(shape, CELL.COUNT) > 1 ? 0.7 : 1);
  // A thin bar needs a stronger colour to be seen.
  pen.fillStyle = look.colors[right - left < 2 ? 2 : 0];
  bar(pen, left, right - left > 5 ? right - 1 : right, top, height);
  if (right - left < 6) return;
  if (isUnfinished) {
    pen.strokeStyle = colors.text;
    pen.setLineDash([4, 3]);
    pen.strokeRect(left + 0.5, top + 0.5, right - left - 2, height - 1);
    pen.setLineDash([]);
  }
  if (read(shape, CELL.COUNT) > 1 || right - left < 24) return;
  pen.fillStyle = look.colors[1];
  const duration = shape.row.kind === "sample" ? "" : time(read(shape, CELL.LONGEST));
  label(
    pen,
    look.name,
    Math.max(left, 0),
    right,
    top + height / 2 + 1,
    isUnfinished ? `≥ ${duration}` : duration,
  );
}

/** What the filter or the selected request leaves out. @param {Pen} pen @param {Shape} shape */
function drawDimmed(pen, { left, right, top, height }) {
  Object.assign(pen, { fillStyle: colors.quiet, globalAlpha: 0.14 });
  bar(pen, left, right - left > 5 ? right - 1 : right, top, height);
}

/** @param {Pen} pen @param {Shape} shape */
function drawFolded(pen, { left, right, top, height }) {
  Object.assign(pen, { fillStyle: colors.quiet, globalAlpha: 0.3 });
  bar(pen, left, right - left > 5 ? right - 1 : right, top, height);
  Object.assign(pen, { fillStyle: colors.text, globalAlpha: 1 });
  if (right - left > 90) label(pen, "folded zones", Math.max(left, 0), right, top + height / 2 + 1);
}

/** A stripe below the last line. @param {Pen} pen @param {Shape} shape */
function drawCrowded(pen, { left, right, top, height }) {
  Object.assign(pen, { fillStyle: colors.text, globalAlpha: 0.35 });
  bar(pen, left, right, top + height + 1, 3);
}

/** The part of a cell of runs in which the thread ran. @param {Shape} shape */
const busyShare = (shape) => read(shape, CELL.BUSY) / (read(shape, CELL.END) - read(shape, CELL.START) || 1);

/** A wait is told by its reason, where there is room for that. @param {Pen} pen @param {Shape} shape */
function drawWait(pen, shape) {
  const { left, right, top, height } = shape;
  if (read(shape, CELL.COUNT) > 1 || right - left < 40) return;
  const [[reason], duration] = [scene.names[read(shape, CELL.NAME)], time(read(shape, CELL.LONGEST))];
  pen.fillStyle = reason === "preempted" ? colors.bad : colors.quiet;
  label(pen, reason, Math.max(left, 0), right, top + height / 2 + 1, duration);
}

/** @param {Pen} pen @param {Shape} shape */
function drawRun(pen, shape) {
  const { left, right, top, height } = shape;
  // A bar is at least one pixel wide, however little of that pixel the thread ran.
  Object.assign(pen, { fillStyle: colors.good, globalAlpha: busyShare(shape) * Math.min(1, right - left) });
  bar(pen, left, right, top + 1, 4);
  pen.fillStyle = colors.quiet;
  if (read(shape, CELL.COUNT) === 1 && right - left > 50)
    label(pen, scene.names[read(shape, CELL.NAME)][0], Math.max(left, 0), right, top + height - 5);
}

/** @param {Pen} pen @param {Shape} shape */
function drawFrame(pen, shape) {
  const { left, right, top, height } = shape;
  const duration = read(shape, CELL.LONGEST);
  pen.fillStyle = isOverBudget(duration) ? colors.bad : colors.good;
  pen.globalAlpha = isOverBudget(duration) ? 0.45 : 0.25;
  bar(pen, left, right - left > 3 ? right - 1 : right, top, height);
  pen.globalAlpha = 1;
  pen.fillStyle = colors.text;
  if (read(shape, CELL.COUNT) === 1)
    label(pen, "", Math.max(left, 0), right, top + height / 2 + 1, time(duration));
}

/** @param {Pen} pen @param {Shape} shape */
function drawMark(pen, shape) {
  const { row, left, right, top, height } = shape;
  if (row.kind !== "message") {
    Object.assign(pen, { fillStyle: colors.quiet, globalAlpha: 0.6 });
    return bar(pen, left, right, top + height - 3, 3);
  }
  const [name, color] = scene.names[read(shape, CELL.NAME)];
  pen.fillStyle = color === null ? colors.accent : lineColor(name, color);
  pen.beginPath();
  pen.moveTo(left - 4, top + 1);
  pen.lineTo(right + 4, top + 1);
  pen.lineTo(right, top + height);
  pen.lineTo(left, top + height);
  pen.fill();
}

/** @param {Pen} pen @param {Shape} shape */
function drawGap(pen, { left, right, top, height }) {
  pen.save();
  pen.beginPath();
  pen.rect(left, top, Math.max(right - left, 2), height);
  pen.clip();
  Object.assign(pen, {
    fillStyle: colors.bad,
    strokeStyle: colors.bad,
    globalAlpha: right - left < 8 ? 0.7 : 0.12,
  });
  pen.fill();
  pen.beginPath();
  for (let x = left - height; x < right; x += 10) {
    pen.moveTo(x, top + height);
    pen.lineTo(x + height, top);
  }
  pen.globalAlpha = 0.35;
  pen.stroke();
  pen.restore();
  pen.fillStyle = colors.text;
  label(pen, "dropped events", Math.max(left, (left + right) / 2 - 50), right, top + 10);
}

/** The lines of a tooltip. @param {Shape} shape */
export function describeShape(shape) {
  const why = selectedSpan() ? "Not of the selected request" : "Left out by the filter";
  return [...describeEvents(shape), ...(shape.row.dimmed ? [why] : [])];
}

/** @param {Shape} shape */
function describeEvents(shape) {
  const { kind, duration } = addressOf(shape);
  const own = kind.startsWith("lock") ? lockLook(shape).name : scene.names[read(shape, CELL.NAME)][0];
  const name = kind === "gap" ? "Events are missing here" : own || kind;
  const count = read(shape, CELL.COUNT);
  if (MARKS.includes(kind))
    return [count > 1 ? counted(count, kind === "message" ? "message" : "event") : name];
  if (kind === "folded") return ["Folded zones", "They are counted and timed, and have no bars of their own"];
  if (kind === "sample") return [name, count > 1 ? `The first of ${counted(count, "sample")}` : "A sample"];
  if (kind === "running")
    return [
      count > 1
        ? `Running ${percent(busyShare(shape))} of this, ${counted(count, "time")}`
        : `Running on ${name}, ${time(duration)}`,
    ];
  if (kind === "wait" && count === 1) return [`Off the processor: ${name}`, time(duration)];
  if (count > 1)
    return [
      counted(count, kind === "frame time" ? "frame" : kind),
      `The longest is ${name}, ${atLeast(duration, read(shape, CELL.UNFINISHED) === 1)}`,
    ];
  return [name, read(shape, CELL.UNFINISHED) ? `≥ ${time(duration)}: its end is not known` : time(duration)];
}
