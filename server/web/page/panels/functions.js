// Sampled functions, and the lines, the callers and the source of one.

import { box, element, link, long, note } from "../dom.js";
import { count, percent } from "../format.js";
import { partOfQuestion } from "../question.js";
import { go, state } from "../state.js";
import { isStored } from "../stored.js";
import { checkbox } from "./controls.js";
import { questionPanel, SELECTION } from "./loader.js";
import { source } from "./source.js";
import { numeric, table } from "./table.js";

/** @typedef {{name: string, self: number, total: number, place?: import("../types.js").Line | null}} Row */
/** @typedef {import("../types.js").Rows<Row>} Rows */
/** @typedef {import("./table.js").Column<Row>} Column */
/** @typedef {{samples: number} & ({functions: Rows} | {lines: Rows, callers: Rows})} Answer */

/** @param {string} name */
export const linkToFunction = (name, words = name) =>
  isStored ? long(name) : link(words, () => go({ sampled: name, tab: "functions" }));

/** @param {Answer} answer @param {AbortSignal} left */
function render(answer, left) {
  if (answer.samples === 0) return note("There are no samples here. The collector takes them with --sample.");
  const withShare = (/** @type {number} */ part) => `${count(part)} (${percent(part / answer.samples)})`;
  /** @param {string} title @returns {Column} */
  const linked = (title) => ({ title, field: "name", show: ({ name }) => linkToFunction(name) });
  /** @type {Column[]} */
  const amounts = [
    numeric("Samples in itself", "self", withShare, true),
    numeric("With its callees", "total", withShare, true),
  ];
  if ("functions" in answer) return table([linked("Function"), ...amounts], answer.functions);
  const code = box("wide");
  const showLine = (/** @type {Row | undefined} */ row) =>
    row?.place && code.replaceChildren(source(row.place, left));
  const line = (/** @type {Row} */ row) => (row.place ? link(row.name, () => showLine(row)) : long(row.name));
  showLine(answer.lines.rows.find((row) => row.place));
  const tables = box(
    "wide",
    table([{ title: "Line", field: "name", show: line }, ...amounts], answer.lines),
    table([linked("Called by"), numeric("Samples", "total", withShare, true)], answer.callers),
  );
  const back = link("All functions", () => go({ sampled: "" }));
  return box("", box("bar", back, element("h2", {}, state.sampled)), box("columns", tables, code));
}

/** @param {AbortSignal} left */
export function functions(left) {
  const asked = () => partOfQuestion([...SELECTION, "own", "function"]);
  const { bar, loader } = questionPanel(
    "functions",
    asked,
    (/** @type {Answer} */ it) => render(it, left),
    left,
  );
  bar.prepend(checkbox("Only the program's functions", "isOwn", left));
  return [bar, loader.target];
}
