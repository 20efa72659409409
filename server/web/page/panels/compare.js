// The zones of this trace beside those of an earlier one.

import { explain, request } from "../api.js";
import { box, button, element, note, styled } from "../dom.js";
import { count, time } from "../format.js";
import { state, whenSettled } from "../state.js";
import { nameColumn } from "./find.js";
import { Loader } from "./loader.js";
import { numeric, table } from "./table.js";

/** @import {Spread} from "../types.js" */
/** @import {Column} from "./table.js" */

/** @typedef {[percent: number | null, isBeyondNoise: boolean]} Growth */
/** @typedef {{name: string, before: Spread, after: Spread, p50: Growth, p99: Growth}} Row */

/** @param {"p50" | "p99"} percentile @returns {Column<Row>[]} */
function columnsOf(percentile) {
  /** @param {string} title @param {"before" | "after"} side @returns {Column<Row>} */
  const times = (title, side) => ({
    title,
    key: (row) => row[side][percentile],
    show: (row) => (row[side].count ? time(row[side][percentile]) : ""),
  });
  const show = (/** @type {Row} */ row) => {
    const [percent, isReal] = row[percentile];
    if (percent === null)
      return styled("quiet", row.after.count === 0 ? "gone" : row.before.count === 0 ? "new" : "unfinished");
    const text = `${percent < 0 ? "−" : "+"}${Math.abs(percent).toFixed(1)}%`;
    return isReal ? styled(percent > 0 ? "bad" : "good", text) : styled("quiet", `(${text})`);
  };
  return [
    times(`${percentile} before`, "before"),
    times("now", "after"),
    { title: "Change", key: (row) => row[percentile][0] ?? 0, show },
  ];
}

/** @type {Column<Row>[]} */
const COLUMNS = [
  nameColumn((row) => row.name),
  numeric("Calls before", (row) => row.before.count, count),
  numeric("now", (row) => row.after.count, count),
  ...columnsOf("p50"),
  ...columnsOf("p99"),
];

/** @param {AbortSignal} left */
export function compare(left) {
  const [loader, label] = [new Loader(box("body"), left), styled("quiet", "")];
  const load = (/** @type {string} */ name) => {
    label.textContent = `Against ${name}. A change in brackets may be noise, or rests on too few calls.`;
    loader.load("compare", {}, (/** @type {{rows: Row[], warnings: string[]}} */ { rows, warnings }) =>
      box(
        "",
        ...warnings.map((warning) => box("bar", styled("bad", `${name}: ${warning}`))),
        table(COLUMNS, rows),
      ),
    );
  };
  const picker = element("input", { type: "file", hidden: true });
  picker.onchange = async () => {
    const file = picker.files?.[0];
    if (!file) return;
    loader.show(note(`Reading ${file.name}…`, element("progress")));
    try {
      await request("upload", { name: file.name }, { method: "POST", body: file });
      load(file.name);
    } catch (error) {
      loader.show(note(styled("bad", explain(error))));
    }
  };
  whenSettled(() => state.status.compared && load(state.status.compared), left);
  if (state.status.compared) load(state.status.compared);
  else loader.show(note("Choose an earlier trace, to see which zones have become slower or faster."));
  return [
    box(
      "bar",
      button("Choose a trace…", () => picker.click()),
      picker,
      label,
    ),
    loader.target,
  ];
}
