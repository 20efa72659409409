import { box, note } from "../dom.js";
import { count, time } from "../format.js";
import { nameColumn } from "./find.js";
import { rangePanel } from "./loader.js";
import { numeric, table } from "./table.js";

/** @typedef {{name: string, self: number, times: import("../types.js").Spread}} Row */

/** @type {import("./table.js").Column<Row>[]} */
const COLUMNS = [
  nameColumn((row) => row.name),
  numeric("Calls", (row) => row.times.count, count),
  numeric("Total", (row) => row.times.total, time, true),
  numeric("Self", (row) => row.self, time, true),
  numeric("p50", (row) => row.times.p50, time),
  numeric("p90", (row) => row.times.p90, time),
  numeric("p99", (row) => row.times.p99, time),
  numeric("Max", (row) => row.times.max, time),
];

/** @param {{rows: Row[], names: number}} answer */
function render({ rows, names }) {
  if (names === 0) return note("There are no zones here.");
  return box(
    "",
    table(COLUMNS, rows),
    names > rows.length && note(`These are the longest of ${count(names)} names.`),
  );
}

/** @param {AbortSignal} left */
export const statistics = (left) => rangePanel("statistics", render, left);
