// This trace beside an earlier one, as `diff` compares them.

import { explain, request } from "../api.js";
import { box, button, choice, element, long, note, styled } from "../dom.js";
import { change, count, time } from "../format.js";
import { partOfQuestion } from "../question.js";
import { go, state, update, watch } from "../state.js";
import { groupColumns, linkToCalls } from "./columns.js";
import { groupBox } from "./controls.js";
import { questionPanel } from "./loader.js";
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

/** @typedef {{changes: import("../types.js").Rows<Row>, warnings: string[], isGrowing: boolean}} Answer */

/** How often a run that is compared with is read again while it grows. */
const FOLLOW_MS = 1000;

/** @param {Answer} answer */
function render({ changes, warnings }) {
  const name = (/** @type {Row} */ row) =>
    row.kind === "frame" ? long(row.name) : linkToCalls(row, row.kind === "async");
  /** @type {Column<Row>[]} */
  const columns = [
    {
      title: "Name",
      field: "name",
      show: (row) => box("", name(row), row.kind && styled("quiet", ` ${row.kind}`)),
    },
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
  let listed = "";
  const others = element("span");
  const listOthers = () => {
    const { runs, trace } = state.status;
    /** @type {[string, string][]} */
    const names = runs.filter(([run]) => run !== trace?.name).map(([run]) => [run, `Against ${run}`]);
    const all = JSON.stringify([names, file, state.against]);
    if (all === listed) return;
    listed = all;
    const list = choice(
      "Compare with",
      [["", file ? `Against ${file}` : "Against…"], ...names],
      state.against,
    );
    list.onchange = () => go({ against: list.value });
    others.replaceChildren(names.length > 0 ? list : file ? `Against ${file}.` : "");
  };
  listOthers();
  watch(["status", "against"], listOthers, left);
  const follow = (/** @type {Answer} */ answer) => {
    if (answer.isGrowing) setTimeout(() => loader.isBusy || reload(true), FOLLOW_MS);
    return render(answer);
  };
  const hint = () =>
    !state.against && !file && note("Choose an earlier trace, to see what has become slower or faster.");
  const asked = () => partOfQuestion(["where", "group", "against"]);
  const { bar, loader, reload } = questionPanel("compare", asked, follow, left, hint);
  const picker = element("input", { type: "file", hidden: true });
  picker.onchange = async () => {
    const chosen = picker.files?.[0];
    if (!chosen) return;
    // Otherwise the same file could not be chosen again.
    picker.value = "";
    loader.show(note(`Reading ${chosen.name}…`, element("progress")));
    try {
      await request("upload", { name: chosen.name }, { method: "POST", body: chosen });
      file = chosen.name;
      update({ against: "" });
      reload();
    } catch (error) {
      loader.show(note(styled("bad", explain(error))));
    }
  };
  bar.prepend(
    others,
    button("Choose a file…", () => picker.click()),
    picker,
    groupBox(left),
  );
  return [bar, loader.target];
}
