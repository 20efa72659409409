// The keyboard.

import { part } from "../dom.js";
import { fit, length, select, show, spanOf, state, update, zoom, zoomTo } from "../state.js";
import { pointer } from "./pointer.js";
import { addressOf, distance, isSelected } from "./shapes.js";
import { canvas, drawn } from "./timeline.js";

/** @import {Shape} from "./shapes.js" */

/** @param {number} share */
const pan = (share) => show(state.view.from + share * length(state.view), length(state.view));

/** Selects the nearest shape in a direction, or with no selection the one nearest the middle.
 * @param {number} across @param {number} down */
function move(across, down) {
  const shapes = drawn.shapes.filter(({ row }) => row.kind === "zone" || row.kind === "async");
  const current = shapes.find(isSelected);
  const middle = (/** @type {Shape} */ shape) => (shape.left + shape.right) / 2;
  const [x, y] = current ? [middle(current), current.top] : [canvas.clientWidth / 2, 0];
  const isAhead = (/** @type {Shape} */ shape) =>
    !current ||
    (down === 0 ? shape.top === y && (middle(shape) - x) * across > 0 : (shape.top - y) * down > 0);
  const cost = (/** @type {Shape} */ shape) => Math.abs(shape.top - y) * 1e4 + distance(shape, x);
  const [next] = shapes.filter(isAhead).sort((a, b) => cost(a) - cost(b));
  if (next) select(addressOf(next));
  else if (down !== 0) update({ scroll: Math.max(0, state.scroll + 60 * down) });
  else pan(0.15 * across);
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
  t: () => part("theme").click(),
  "?": () => part("show-help").click(),
  "/": () => {
    update({ tab: "find" });
    part("panel").querySelector("input")?.select();
  },
  escape: () => update({ selected: null, range: null }),
};

/** These have other meanings on buttons and in lists. @type {Record<string, () => void>} */
const ON_TIMELINE = {
  arrowleft: () => move(-1, 0),
  arrowright: () => move(1, 0),
  arrowup: () => move(0, -1),
  arrowdown: () => move(0, 1),
  enter: () => move(0, 0),
  " ": () => part("follow").hidden || part("follow").click(),
};

export function startKeys() {
  addEventListener("keydown", (event) => {
    const { target } = event;
    if (event.ctrlKey || event.metaKey || event.altKey || document.querySelector("dialog[open]")) return;
    if (target instanceof HTMLInputElement || target instanceof HTMLSelectElement) {
      if (event.key !== "Escape") return;
      event.preventDefault();
      return part("timeline").focus();
    }
    const key = event.key.toLowerCase();
    const isOnTimeline = target === document.body || target === part("timeline");
    const action = ANYWHERE[key] ?? (isOnTimeline && ON_TIMELINE[key]);
    if (!action) return;
    event.preventDefault();
    action();
  });
}
