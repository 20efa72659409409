// Why a frame, a zone or a request took longer than its peers.

import { box, element, link, note, styled, withShare } from "../dom.js";
import { time } from "../format.js";
import { partOfQuestion, watchQuestion } from "../question.js";
import { go, goTo, spanOf, state, update, zoomTo } from "../state.js";
import { Loader } from "./loader.js";

/** @import {Call} from "../types.js" */

/** @typedef {{words: string, depth: number, excess: number, longest: Call | null, isEvent: boolean}} Cause */
/** @typedef {{headline: string, start: number, duration: number, causes: Cause[], remarks: string[]}} Answer */

/** Asks about the selected zone or request, or else the selected frame, or else the slowest.
 * @param {string | undefined} series the track of the frames that are shown */
export function askWhy(series) {
  const { selected, range } = state;
  const explained = selected && ["zone", "async"].includes(selected.kind) ? selected : null;
  const frame = !explained &&
    range &&
    series && { series, explainedAt: Math.floor((range.from + range.to) / 2) };
  go({ explained, explainedAt: null, ...frame, tab: "why" });
}

/** @param {{start: number, duration: number}} stretch */
function showStretch(stretch) {
  zoomTo(spanOf(stretch));
  update({ range: spanOf(stretch) });
}

/** @param {Answer} answer */
function render(answer) {
  const lines = answer.causes.map(({ words, depth, excess, longest, isEvent }) => {
    const lead = () => (longest && isEvent ? goTo(longest) : showStretch(longest ?? answer));
    const size = element("td", { className: "share" }, `+${time(excess)}`);
    return element(
      "tr",
      {},
      withShare(size, excess / answer.causes[0].excess),
      element("td", {}, "\u2003".repeat(depth), link(words, lead, Infinity)),
    );
  });
  return box(
    "why",
    element(
      "h2",
      {},
      link(answer.headline, () => showStretch(answer), Infinity),
    ),
    lines.length > 0 ? element("table", {}, ...lines) : note("No part of it took longer than usual."),
    ...answer.remarks.map((remark) => box("", remark)),
  );
}

/** @param {AbortSignal} left */
export function why(left) {
  const loader = new Loader(box("body"), left);
  const asked = () => partOfQuestion(state.explained ? ["why", "where"] : ["series", "at", "where"]);
  const load = () => loader.load("why", asked(), render);
  watchQuestion(asked, load, left);
  load();
  return [box("bar", styled("quiet", "Select a frame, a zone or a request, and press Y.")), loader.target];
}
