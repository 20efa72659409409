// Sampled functions.

import { note } from "../dom.js";
import { count, percent } from "../format.js";
import { questionPanel } from "./loader.js";
import { numeric, table } from "./table.js";

/** @typedef {{name: string, self: number, total: number}} Row */

/** @param {{functions: import("../types.js").Rows<Row>, samples: number}} answer */
function render({ functions, samples }) {
  if (samples === 0) return note("There are no samples here. The collector takes them with --sample.");
  const withShare = (/** @type {number} */ own) => `${count(own)} (${percent(own / samples)})`;
  /** @type {import("./table.js").Column<Row>[]} */
  const columns = [
    { title: "Function", field: "name", show: (row) => row.name },
    numeric("Samples in itself", "self", withShare, true),
    numeric("With its callees", "total", withShare, true),
  ];
  return table(columns, functions);
}

/** @param {AbortSignal} left */
export function functions(left) {
  const { bar, loader } = questionPanel("functions", render, left);
  return [bar, loader.target];
}
