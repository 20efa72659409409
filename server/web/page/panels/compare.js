// This trace beside an earlier one, as `diff` compares them.

import { explain, request } from "../api.js";
import { box, button, choice, element, note, styled } from "../dom.js";
import { change, count, time } from "../format.js";
import { state, update } from "../state.js";
import { groupColumns, nameColumn } from "./columns.js";
import { groupInput, questionPanel } from "./loader.js";
import { numeric, table } from "./table.js";

/** @import {Column} from "./table.js" */

/** @typedef {"p50" | "p90" | "p99" | "mean"} Figure */
/**
 * @typedef {{name: string, group: string | null, kind: string | null, before: number, after: number}
 *   & Record<`${Figure}${"Before" | "After" | "Percent"}`, number | null>
 *   & Record<`${Figure}IsReal`, boolean>} Row
 */

/** @param {Figure} figure @returns {Column<Row>[]} */
function columnsOf(figure) {
  /** @param {string} title @param {`${Figure}${"Before" | "After"}`} field @returns {Column<Row>} */
  const times = (title, field) => ({
    title,
    field,
    show: (row) => (row[field] === null ? "" : time(row[field])),
  });
  const show = (/** @type {Row} */ row) => {
    const percent = row[`${figure}Percent`];
    if (percent === null)
      return styled("quiet", row.after === 0 ? "gone" : row.before === 0 ? "new" : "unfinished");
    const text = change(percent);
    return row[`${figure}IsReal`] ? styled(percent > 0 ? "bad" : "good", text) : styled("quiet", `(${text})`);
  };
  return [
    times(figure, `${figure}Before`),
    times("now", `${figure}After`),
    { title: "Change", field: `${figure}Percent`, show },
  ];
}

/** @param {{changes: import("../types.js").Rows<Row>, warnings: string[]}} answer */
function render({ changes, warnings }) {
  /** @type {Column<Row>} */
  const name = nameColumn("Name");
  /** @type {Column<Row>[]} */
  const columns = [
    { ...name, show: (row) => box("", name.show(row), row.kind && styled("quiet", ` ${row.kind}`)) },
    ...groupColumns(),
    numeric("Calls", "before", count),
    numeric("now", "after", count),
    ...columnsOf("p50"),
    ...columnsOf("p90"),
    ...columnsOf("p99"),
    ...columnsOf("mean"),
  ];
  return box(
    "dense",
    ...warnings.map((warning) => box("bar", styled("bad", `The other trace: ${warning}`))),
    table(columns, changes),
    note("A change in brackets may be noise, or rests on too few calls."),
  );
}

/** @param {AbortSignal} left */
export function compare(left) {
  let file = state.status.compared;
  const others = element("span");
  const more = () => {
    const { runs, trace } = state.status;
    /** @type {[string, string][]} */
    const names = runs.filter((run) => run !== trace?.name).map((run) => [run, `Against ${run}`]);
    const list = choice(
      "Compare with",
      [["", file ? `Against ${file}` : "Against…"], ...names],
      state.against ?? "",
    );
    list.onchange = () => update({ against: list.value || null });
    others.replaceChildren(names.length > 0 ? list : file ? `Against ${file}.` : "");
    if (!state.against && !file)
      return note("Choose an earlier trace, to see what has become slower or faster.");
    return { against: state.against ?? undefined, group: state.group || undefined };
  };
  const options = {
    more,
    keys: /** @type {("group" | "against")[]} */ (["group", "against"]),
    heedsRange: false,
  };
  const { bar, loader, reload } = questionPanel("compare", render, left, options);
  const picker = element("input", { type: "file", hidden: true });
  picker.onchange = async () => {
    const chosen = picker.files?.[0];
    if (!chosen) return;
    loader.show(note(`Reading ${chosen.name}…`, element("progress")));
    try {
      await request("upload", { name: chosen.name }, { method: "POST", body: chosen });
      file = chosen.name;
      update({ against: null });
      reload();
    } catch (error) {
      loader.show(note(styled("bad", explain(error))));
    }
  };
  bar.prepend(
    others,
    button("Choose a file…", () => picker.click()),
    picker,
    ...groupInput(left),
  );
  return [bar, loader.target];
}
