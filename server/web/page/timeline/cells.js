// The rows of cells that a scene is made of, as the collector sends them.

/** The numbers of a cell. For a plot, those from `LOW` on hold its values. */
export const CELL = {
  SIZE: 9,
  START: 0,
  END: 1,
  COUNT: 2,
  THREAD: 3,
  NAME: 4,
  LONGEST: 5,
  LONGEST_START: 6,
  UNFINISHED: 7,
  BUSY: 7,
  ID: 8,
  LOW: 4,
  HIGH: 5,
  LAST: 6,
};

/** A row of spans also has the line of each cell, or -1 for one that found none.
 * @typedef {{track: string, kind: string, depth: number, dimmed: boolean, cells: Float64Array, lines?: number[]}} Row */
/** Each arrow leads from a thread and a time to another.
 * @typedef {{rows: Row[], names: [name: string, color: number | null][], arrows: number[][]}} Cells */

/** @param {ArrayBuffer} bytes @returns {Cells} */
export function decode(bytes) {
  const numbers = new Float64Array(bytes);
  /** @type {Omit<Cells, "rows"> & {rows: (Omit<Row, "cells"> & {cells: number})[]}} */
  const header = JSON.parse(new TextDecoder().decode(new Uint8Array(bytes, 8, numbers[0])));
  let at = 1 + numbers[0] / 8;
  const rows = header.rows.map((row) => {
    const from = at;
    at += row.cells * CELL.SIZE;
    return { ...row, cells: numbers.subarray(from, at) };
  });
  return { ...header, rows };
}

/** @param {Row} row */
export const cellsOf = ({ cells }) =>
  Array.from({ length: cells.length / CELL.SIZE }, (_, index) =>
    cells.subarray(index * CELL.SIZE, (index + 1) * CELL.SIZE),
  );

/** More spans than this at once have no line. */
const MOST_LINES = 32;

/** Gives each span the first line that is free. The marked spans of a second row lie over their dimmed selves.
 * @param {Row[]} rows those of one track */
export function assignLines(rows) {
  /** @type {Map<string, number>} */
  const known = new Map();
  for (const row of rows) {
    const ends = new Array(MOST_LINES).fill(-Infinity);
    row.lines = cellsOf(row).map((cell) => {
      const key =
        rows.length > 1 && [CELL.THREAD, CELL.START, CELL.END, CELL.ID].map((field) => cell[field]).join();
      const own = key ? (known.get(key) ?? -1) : -1;
      const line = own >= 0 ? own : ends.findIndex((end) => end <= cell[CELL.START]);
      if (line >= 0) ends[line] = cell[CELL.END];
      if (key && row.dimmed) known.set(key, line);
      return line;
    });
  }
}
