// Sampled functions, and the lines and the callers of one.

import { box, element, link, note } from "../dom.js";
import { count, percent } from "../format.js";
import { questionPanel } from "./loader.js";
import { numeric, table } from "./table.js";

/** @typedef {{name: string, self: number, total: number}} Row */
/** @typedef {import("../types.js").Rows<Row>} Rows */
/** @typedef {import("./table.js").Column<Row>} Column */
/** @typedef {{samples: number} & ({functions: Rows} | {lines: Rows, callers: Rows})} Answer */

/** @param {AbortSignal} left */
export function functions(left) {
  const own = element("input", { type: "checkbox" });
  /** @type {string | undefined} */
  let chosen;
  /** @param {string | undefined} name */
  const choose = (name) => {
    chosen = name;
    reload();
  };
  /** @param {Answer} answer */
  const render = (answer) => {
    if (answer.samples === 0)
      return note("There are no samples here. The collector takes them with --sample.");
    const withShare = (/** @type {number} */ part) => `${count(part)} (${percent(part / answer.samples)})`;
    /** @param {string} title @returns {Column} */
    const linked = (title) => ({ title, field: "name", show: ({ name }) => link(name, () => choose(name)) });
    /** @type {Column[]} */
    const amounts = [
      numeric("Samples in itself", "self", withShare, true),
      numeric("With its callees", "total", withShare, true),
    ];
    if ("functions" in answer) return table([linked("Function"), ...amounts], answer.functions);
    return box(
      "",
      box(
        "bar",
        link("All functions", () => choose(undefined)),
        element("strong", {}, chosen),
      ),
      table([{ title: "Line", field: "name", show: (row) => row.name }, ...amounts], answer.lines),
      table([linked("Called by"), numeric("Samples", "total", withShare, true)], answer.callers),
    );
  };
  const more = () => ({ own: own.checked, function: chosen });
  const { bar, loader, reload } = questionPanel("functions", render, left, { more });
  bar.prepend(element("label", {}, own, " Only the program's functions"));
  return [bar, loader.target];
}
