// Turns the scene's cells into rectangles on the screen, for drawing and for finding them again.

import { clamp, length, state } from "../state.js";
import { CELL } from "./cells.js";
import { HEADING, linesOf, lowerRows, MARKS, ROW } from "./places.js";
import { scene } from "./scene.js";

/** @import {Address} from "../types.js" */
/** @import {Place} from "./places.js" */
/** @import {Row} from "./cells.js" */

/**
 * One cell. Its pixels count from the top left corner of the canvas. A crowded one found no free line.
 * @typedef {{row: Row, at: number, left: number, right: number, top: number, height: number, isCrowded: boolean}} Shape
 */

/** The usual time between two samples. */
const SAMPLE = 1e6;

/** @param {number} time @param {number} width of the canvas */
export const toPixels = (time, width) => ((time - state.view.from) / length(state.view)) * width;

/** @param {number} x @param {number} width of the canvas */
export const toTime = (x, width) => state.view.from + (x / width) * length(state.view);

/** The top of a row within its track, and its height. Null if it is not drawn as rectangles.
 * @param {Place} place @param {Row} row @returns {[number, number] | null} */
function band(place, row) {
  if (row.kind === "gap") return [0, place.height];
  if (MARKS.includes(row.kind)) return [HEADING - 9, 8];
  if (!place.isOpen || row.kind === "plot" || row.kind === "frame") return null;
  // A thread's waits lie between its runs.
  const lower = place.track ? lowerRows(place.track).indexOf(row.kind === "wait" ? "running" : row.kind) : -1;
  if (row.kind === "wait" && lower < 0) return null;
  return [HEADING + (lower < 0 ? row.depth : (place.track?.depth ?? 0) + lower) * ROW, ROW - 1];
}

/** @param {Place} place @param {number} width @param {number} height of the canvas */
export function shapesOf(place, width, height) {
  /** @type {Shape[]} */
  const shapes = [];
  for (const row of scene.rows.get(place.id) ?? []) {
    const [offset, tall] = band(place, row) ?? [Number.NaN, 0];
    const top = place.top + offset - state.scroll;
    if (!(top < height && (row.kind === "async" || top + tall > 0))) continue;
    const lastLine = row.lines && place.track ? linesOf(place.track) - 1 : 0;
    for (let at = 0; at < row.cells.length; at += CELL.SIZE) {
      const [start, end] = [row.cells[at + CELL.START], row.cells[at + CELL.END]];
      const own = row.lines?.[at / CELL.SIZE] ?? 0;
      const [isCrowded, line] = [own < 0, own < 0 ? lastLine : own];
      // A sample stands for the time up to the next, if that comes as soon as they usually do.
      const next =
        row.kind === "sample" ? Math.min(row.cells[at + CELL.SIZE] || Infinity, end + SAMPLE) : end;
      if (next < state.view.from || start > state.view.to) continue;
      const [left, right] = [start, next].map((time) => clamp(toPixels(time, width), -2, width + 2));
      shapes.push({ row, at, left, right, top: top + line * ROW, height: tall, isCrowded });
    }
  }
  return shapes;
}

/** @param {Pick<Shape, "row" | "at">} shape @param {number} field */
export const read = (shape, field) => shape.row.cells[shape.at + field];

/** The longest event of a cell. @param {Shape} shape @returns {Address} */
export function addressOf(shape) {
  const [thread, start, duration] = [CELL.THREAD, CELL.LONGEST_START, CELL.LONGEST].map((field) =>
    read(shape, field),
  );
  return {
    kind: shape.row.kind,
    thread,
    start,
    duration,
    depth: shape.row.depth,
    id: read(shape, CELL.ID),
  };
}

/** @param {Pick<Shape, "row" | "at">} shape */
export function isSelected(shape) {
  const { selected } = state;
  return (
    selected?.kind === shape.row.kind &&
    selected.thread === read(shape, CELL.THREAD) &&
    selected.depth === shape.row.depth &&
    (read(shape, CELL.COUNT) === 1
      ? selected.start === read(shape, CELL.START) && isTheSpan(selected, shape)
      : selected.start >= read(shape, CELL.START) && selected.start <= read(shape, CELL.END))
  );
}

/** Spans may share their start. One that is open grows. @param {Address} span @param {Pick<Shape, "row" | "at">} shape */
function isTheSpan({ kind, id, duration }, shape) {
  const own = read(shape, CELL.ID);
  if (kind !== "async") return true;
  return own && id
    ? own === id
    : duration === read(shape, CELL.LONGEST) || read(shape, CELL.UNFINISHED) === 1;
}

/** @param {Shape} shape @param {number} x */
export const distance = (shape, x) => Math.max(shape.left - x, x - shape.right, 0);

/** The shape under a point, or right beside it. @param {Shape[]} shapes @param {number} x @param {number} y */
export function shapeAt(shapes, x, y) {
  const near = shapes.filter(
    (shape) => y >= shape.top && y <= shape.top + shape.height && distance(shape, x) <= 4,
  );
  return near.reverse().sort((a, b) => a.height - b.height || distance(a, x) - distance(b, x))[0];
}
