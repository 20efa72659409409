// The scene of a page that is one file. That holds a few, each finer than the last and of a shorter time.

import { about, unpacked } from "../stored.js";
import { CELL, cellsOf, decode } from "./cells.js";

/** @import {Cells, Row} from "./cells.js" */
/** @import {Span} from "../types.js" */

/** @type {Map<number | string, Promise<Cells>>} */
const decoded = new Map();

/** @param {number | string} level */
function sceneOf(level) {
  const scene =
    decoded.get(level) ?? unpacked(`scene?level=${level}`).then(async (it) => decode(await it.arrayBuffer()));
  decoded.set(level, scene);
  return scene;
}

/** What is left of a cell beside the time that a finer scene has.
 * @param {Float64Array} cell @param {Span} finer @returns {Float64Array[]} */
function beside(cell, { from, to }) {
  const [start, end] = [cell[CELL.START], cell[CELL.END]];
  if (start >= to || (start < from && end <= from)) return [cell];
  if (cell[CELL.COUNT] === 1) return [];
  return [
    ...(start < from ? [cell.with(CELL.END, from)] : []),
    ...(end > to ? [cell.with(CELL.START, to)] : []),
  ];
}

/** @param {Span & {width: number, tracks: string[]}} wanted @returns {Promise<Cells>} */
export async function storedScene({ from, to, width, tracks }) {
  const { levels } = await about();
  const used = levels.filter((_, index) => index === 0 || levels[index - 1].width > 1.2 * width);
  /** @type {Map<string, Omit<Row, "cells"> & {cells: Float64Array[]}>} */
  const rows = new Map();
  /** @type {Omit<Cells, "rows">} */
  let rest = { names: [], arrows: [] };
  for (const [index, level] of used.entries()) {
    const [scene, finer] = [await sceneOf(level.level), used[index + 1]];
    for (const row of scene.rows.filter(({ track }) => tracks.includes(track))) {
      const isPlot = row.kind === "plot";
      // A plot needs its values to both sides of the view, but not the one with which it enters a finer scene.
      const isNear = (/** @type {Float64Array} */ cell) =>
        isPlot
          ? index === 0 || cell[CELL.END] >= level.from
          : cell[CELL.END] >= from && cell[CELL.START] <= to;
      const near = cellsOf(row)
        .filter(isNear)
        .flatMap((cell) => (finer ? beside(cell, finer) : [cell]));
      const named = isPlot
        ? near
        : near.map((cell) => cell.with(CELL.NAME, cell[CELL.NAME] + rest.names.length));
      const key = [row.track, row.kind, row.depth].join();
      rows.set(key, { ...row, cells: [...(rows.get(key)?.cells ?? []), ...named] });
    }
    rest = { names: [...rest.names, ...scene.names], arrows: scene.arrows };
  }
  const joined = [...rows.values()].map((row) => {
    const cells = new Float64Array(row.cells.length * CELL.SIZE);
    for (const [index, cell] of row.cells.sort((a, b) => a[CELL.START] - b[CELL.START]).entries())
      cells.set(cell, index * CELL.SIZE);
    return { ...row, cells };
  });
  return { ...rest, rows: joined };
}
