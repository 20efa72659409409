import { box, link, note } from "../dom.js";
import { count, time } from "../format.js";
import { goTo } from "../state.js";
import { nameColumn } from "./find.js";
import { rangePanel } from "./loader.js";
import { numeric, table } from "./table.js";

/** @import {Call, Spread} from "../types.js" */
/** @import {Column} from "./table.js" */

/** @typedef {{name: string, self: number, times: Spread, longest: Call}} Row */
/** @typedef {{rows: Row[], names: number}} Part */

/** @param {string} kind @param {Column<Row>} name @param {Column<Row>} self @returns {Column<Row>[]} */
const columnsOf = (kind, name, self) => [
  name,
  numeric("Calls", (row) => row.times.count, count),
  numeric("Total", (row) => row.times.total, time, true),
  self,
  numeric("p50", (row) => row.times.p50, time),
  numeric("p90", (row) => row.times.p90, time),
  numeric("p99", (row) => row.times.p99, time),
  {
    title: "Max",
    key: (row) => row.times.max,
    show: (row) => link(time(row.times.max), () => goTo({ ...row.longest, kind, name: row.name })),
  },
];

const ZONES = columnsOf(
  "zone",
  nameColumn((row) => row.name),
  numeric("Self", (row) => row.self, time, true),
);
const SPANS = columnsOf(
  "async",
  { title: "Async span, from start to end", key: (row) => row.name, show: (row) => row.name },
  numeric("Mean", (row) => row.times.total / row.times.count, time),
);

/** @param {Column<Row>[]} columns @param {Part} part */
const tableOf = (columns, { rows, names }) =>
  names > 0 &&
  box(
    "sums",
    table(columns, rows),
    names > rows.length && note(`These are the longest of ${count(names)} names.`),
  );

/** @param {{zones: Part, spans: Part}} answer */
const render = ({ zones, spans }) =>
  zones.names + spans.names > 0
    ? box("", tableOf(ZONES, zones), tableOf(SPANS, spans))
    : note("There are no zones here.");

/** @param {AbortSignal} left */
export const statistics = (left) => rangePanel("statistics", render, left);
