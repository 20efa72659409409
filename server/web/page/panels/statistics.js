import { box, link, note } from "../dom.js";
import { atLeast, count, time } from "../format.js";
import { partOfQuestion } from "../question.js";
import { goTo } from "../state.js";
import { groupColumns, nameColumn } from "./columns.js";
import { groupBox } from "./controls.js";
import { questionPanel, SELECTION } from "./loader.js";
import { numeric, table } from "./table.js";

/** @import {Call, Rows} from "../types.js" */
/** @import {Column} from "./table.js" */

/**
 * @typedef {{name: string, group: string | null, device: string | null, unfinished: boolean, longest: Call | null}
 *   & Record<"count" | "folded" | "polls" | "total" | "self" | "busy" | "p50" | "p90" | "p99" | "max", number>} Row
 */

/** @param {number} nanos @param {Row} row */
const sum = (nanos, row) => atLeast(nanos, row.unfinished);

/** @type {Column<Row>} */
const FOLDED = numeric("Folded", "folded", count);
/** @type {Column<Row>} */
const DEVICE = { title: "Device", field: "device", show: (row) => row.device ?? "" };
/** @type {Column<Row>} */
const POLLS = numeric("Polls", "polls", count);

/** @param {string} title @param {Column<Row>} share @param {Rows<Row>} all @returns {Column<Row>[]} */
const columnsOf = (title, share, { rows }) => [
  nameColumn(title, share.field === "busy"),
  ...groupColumns(),
  ...(rows.some((row) => row.device) ? [DEVICE] : []),
  numeric("Calls", "count", count),
  ...(rows.some((row) => row.folded > 0) ? [FOLDED] : []),
  ...(rows.some((row) => row.polls > 0) ? [POLLS] : []),
  numeric("Total", "total", sum, true),
  share,
  numeric("p50", "p50", time),
  numeric("p90", "p90", time),
  numeric("p99", "p99", time),
  {
    title: "Max",
    field: "max",
    show: ({ max, longest }) =>
      longest ? link(atLeast(max, longest.unfinished), () => goTo(longest)) : time(max),
  },
];

/** @param {{zones: Rows<Row>, spans: Rows<Row>, remark: string | null}} answer */
function render({ zones, spans, remark }) {
  const sentence = remark && `${remark[0].toUpperCase()}${remark.slice(1)}.`;
  if (zones.count + spans.count === 0) return note(sentence ?? "There are no zones here.");
  return box(
    "sums",
    sentence && note(sentence),
    zones.count > 0 && table(columnsOf("Zone", numeric("Self", "self", sum, true), zones), zones),
    spans.count > 0 &&
      table(columnsOf("Async span, from start to end", numeric("Busy", "busy", time, true), spans), spans),
  );
}

/** @param {AbortSignal} left */
export function statistics(left) {
  const { bar, loader } = questionPanel(
    "statistics",
    () => partOfQuestion([...SELECTION, "group"]),
    render,
    left,
  );
  bar.prepend(groupBox(left));
  return [bar, loader.target];
}
