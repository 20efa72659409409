// The keyboard.

import { ask } from "../api.js";
import { part } from "../dom.js";
import { askWhy } from "../panels/why.js";
import { spelled } from "../question.js";
import { fit, go, length, select, show, spanOf, state, update, zoom, zoomTo } from "../state.js";
import { canAnswer } from "../stored.js";
import { pointer } from "./pointer.js";
import { addressOf, distance, isSelected } from "./shapes.js";
import { shownSeries } from "./strips.js";
import { canvas, drawn } from "./timeline.js";

/** @import {Shape} from "./shapes.js" */

/** @param {number} share */
const pan = (share) => show(state.view.from + share * length(state.view), length(state.view));

/** Brings the selected event into view at the same scale. */
function reveal() {
  const { selected, view } = state;
  if (selected && (selected.start > view.to || selected.start + selected.duration < view.from))
    show(selected.start - length(view) / 3, length(view));
}

/** Selects the next call on the same line, however far away it is. With none, the selection stays.
 * @param {boolean} backwards */
async function moveAcross(backwards) {
  const { selected } = state;
  if (!selected || !["zone", "async"].includes(selected.kind)) return moveDown(0);
  const asked = { event: spelled(selected), where: state.filter || null, backwards, level: true };
  /** @type {import("../types.js").Call | null} */
  const next = await ask("step", asked).catch(() => null);
  if (next && state.selected === selected) select(next);
  reveal();
}

/** Selects the nearest shape above or below, or with no selection the one nearest the middle.
 * @param {number} down */
function moveDown(down) {
  const shapes = drawn.shapes.filter(
    ({ row }) => (row.kind === "zone" || row.kind === "async") && !row.dimmed,
  );
  const current = shapes.find(isSelected);
  if (!current && ["zone", "async"].includes(state.selected?.kind ?? "")) return reveal();
  const [x, y] = current ? [(current.left + current.right) / 2, current.top] : [canvas.clientWidth / 2, 0];
  const cost = (/** @type {Shape} */ shape) => Math.abs(shape.top - y) * 1e4 + distance(shape, x);
  const [next] = shapes
    .filter((shape) => !current || (shape.top - y) * down > 0)
    .sort((a, b) => cost(a) - cost(b));
  if (next) select(addressOf(next));
  else update({ scroll: Math.max(0, state.scroll + 60 * down) });
}

const focused = () => (state.selected?.duration ? spanOf(state.selected) : null);

/** @type {Record<string, () => void>} */
const ANYWHERE = {
  w: () => zoom(0.75, pointer.share),
  s: () => zoom(1 / 0.75, pointer.share),
  a: () => pan(-0.1),
  d: () => pan(0.1),
  0: fit,
  f: () => zoomTo(focused() ?? state.range ?? state.view),
  m: () => update({ range: focused() ?? state.view }),
  g: () => part("slowest-frame").click(),
  y: () => askWhy(shownSeries()?.id),
  c: () => part("fold-all").click(),
  t: () => part("theme").click(),
  "?": () => part("show-help").click(),
  "/": () => {
    if (!canAnswer("find")) return part("track-search").focus();
    go({ tab: "find" });
    part("panel").querySelector("input")?.select();
  },
  escape: () => update({ selected: null, range: null }),
  arrowleft: () => moveAcross(true),
  arrowright: () => moveAcross(false),
  arrowup: () => moveDown(-1),
  arrowdown: () => moveDown(1),
};

/** These press a button or a box that has the focus. @type {Record<string, () => void>} */
const OFF_CONTROLS = {
  enter: () => moveDown(0),
  " ": () => part("follow").hidden || part("follow").click(),
};

export function startKeys() {
  // A button that was clicked must not keep the focus, or Space would press it again.
  addEventListener("click", ({ detail, target }) => {
    if (detail > 0 && target instanceof Element) target.closest("button")?.blur();
  });
  addEventListener("keydown", (event) => {
    const isTaken = event.ctrlKey || event.metaKey || event.altKey || event.defaultPrevented;
    if (isTaken || document.querySelector("dialog[open]")) return;
    const isOn = (/** @type {string} */ what) =>
      event.target instanceof Element && event.target.matches(what);
    const key = event.key.toLowerCase();
    if (isOn("input:not([type=checkbox])") || (isOn("select") && key.length > 1)) {
      if (key !== "escape") return;
      event.preventDefault();
      return part("timeline").focus();
    }
    const action = ANYWHERE[key] ?? (!isOn("button, input, select") && OFF_CONTROLS[key]);
    if (!action) return;
    event.preventDefault();
    action();
  });
}
