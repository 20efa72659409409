import { box, link, note } from "../dom.js";
import { atLeast, count, time } from "../format.js";
import { goTo, state } from "../state.js";
import { groupColumns, nameColumn } from "./columns.js";
import { groupInput, questionPanel } from "./loader.js";
import { numeric, table } from "./table.js";

/** @import {Call, Rows} from "../types.js" */
/** @import {Column} from "./table.js" */

/**
 * @typedef {{name: string, group: string | null, unfinished: boolean, longest: Call}
 *   & Record<"count" | "total" | "self" | "busy" | "p50" | "p90" | "p99" | "max", number>} Row
 */

/** @param {number} nanos @param {Row} row */
const sum = (nanos, row) => atLeast(nanos, row.unfinished);

/** @param {string} title @param {Column<Row>} share @returns {Column<Row>[]} */
const columnsOf = (title, share) => [
  nameColumn(title),
  ...groupColumns(),
  numeric("Calls", "count", count),
  numeric("Total", "total", sum, true),
  share,
  numeric("p50", "p50", time),
  numeric("p90", "p90", time),
  numeric("p99", "p99", time),
  {
    title: "Max",
    field: "max",
    show: (row) => link(atLeast(row.max, row.longest.unfinished), () => goTo(row.longest)),
  },
];

/** @param {{zones: Rows<Row>, spans: Rows<Row>}} answer */
function render({ zones, spans }) {
  if (zones.count + spans.count === 0) return note("There are no zones here.");
  return box(
    "sums",
    zones.count > 0 && table(columnsOf("Zone", numeric("Self", "self", sum, true)), zones),
    spans.count > 0 &&
      table(columnsOf("Async span, from start to end", numeric("Busy", "busy", time, true)), spans),
  );
}

/** @param {AbortSignal} left */
export function statistics(left) {
  const more = () => ({ group: state.group || undefined });
  const { bar, loader } = questionPanel("statistics", render, left, { more, keys: ["group"] });
  bar.prepend(...groupInput(left));
  return [bar, loader.target];
}
