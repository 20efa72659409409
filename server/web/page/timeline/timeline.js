// Puts the timeline together, and draws it whenever something has changed.

import { byId, element, part } from "../dom.js";
import { bar, colors, onNextFrame, prepare } from "../paint.js";
import { state, update, watch } from "../state.js";
import { drawArrows } from "./arrows.js";
import { drawShapes } from "./bars.js";
import { arrange, HEADING, ROW, within } from "./places.js";
import { drawPlot } from "./plot.js";
import { drawGrid, drawRange, drawRuler } from "./ruler.js";
import { fetchScene, isSceneCurrent } from "./scene.js";
import { shapesOf } from "./shapes.js";

/** @import {Place} from "./places.js" */
/** @import {Shape} from "./shapes.js" */

/** Tracks this far out of sight are fetched too. */
const OVERSCAN = 300;

export const canvas = byId("canvas", HTMLCanvasElement);
const scroller = part("timeline");

/** What is on the screen now. */
export const drawn = {
  /** @type {Place[]} */
  places: [],
  /** @type {Shape[]} */
  shapes: [],
};
/** @type {Place[]} */
let places = [];
/** @type {Map<string, HTMLElement>} */
const labels = new Map();

const redraw = onNextFrame(() => {
  if (state.layout.events === 0) return;
  canvas.style.height = `${scroller.clientHeight}px`;
  const { pen, width, height } = prepare(canvas);
  drawn.places = within(places, state.scroll, state.scroll + height);
  drawn.shapes = drawn.places.flatMap((place) => shapesOf(place, width, height));

  drawGrid(pen, width, height);
  for (const place of drawn.places) {
    pen.fillStyle = place.track ? colors.line : colors.raised;
    bar(pen, 0, width, place.top - state.scroll, place.track ? 1 / devicePixelRatio : place.height);
    if (place.track?.type === "plot" && place.isOpen) drawPlot(pen, place, width);
  }
  drawRange(pen, width, height);
  drawShapes(pen, drawn.shapes);
  drawArrows(pen, places, drawn.shapes, width);
  drawRuler(byId("ruler", HTMLCanvasElement), width);
  showLabels();

  const ids = (/** @type {Place[]} */ some) => some.filter((place) => place.track).map((place) => place.id);
  const isCurrent = isSceneCurrent(ids(drawn.places), width);
  scroller.ariaBusy = String(!isCurrent);
  if (isCurrent || width === 0) return;
  fetchScene(ids(within(places, state.scroll - OVERSCAN, state.scroll + height + OVERSCAN)), width).then(
    (isNew) => isNew && redraw(),
    // The page's status tells of a collector that is gone.
    () => setTimeout(redraw, 1000),
  );
});

/** Labels are kept from one frame to the next, so that one with the focus keeps it. */
function showLabels() {
  for (const [id, label] of labels) {
    if (drawn.places.some((place) => place.id === id)) continue;
    label.remove();
    labels.delete(id);
  }
  /** @type {Element | null} */
  let previous = null;
  for (const { id, name, top, isOpen, track } of drawn.places) {
    const onclick = () =>
      update({
        collapsed: state.collapsed.includes(id)
          ? state.collapsed.filter((other) => other !== id)
          : [...state.collapsed, id],
      });
    const label =
      labels.get(id) ??
      element("button", { type: "button", className: track ? "track" : "process", onclick });
    if (!labels.has(id)) previous ? previous.after(label) : part("labels").prepend(label);
    if (label.textContent !== name) label.textContent = name;
    label.ariaExpanded = String(isOpen);
    label.style.top = `${top}px`;
    labels.set(id, label);
    previous = label;
  }
}

function rearrange() {
  const arranged = arrange();
  places = arranged.places;
  part("tracks").style.height = `${arranged.height}px`;
}

/** Unfolds the thread of the selected event, and scrolls to it. */
function revealSelected() {
  const { selected, layout, collapsed } = state;
  const track = layout.tracks.find(({ id }) => id === `t${selected?.thread}`);
  if (!selected || !track || !["zone", ...track.kinds].includes(selected.kind)) return;
  const hiding = [`g${track.process}`, ...(selected.kind === "zone" ? [track.id] : [])];
  if (hiding.some((id) => collapsed.includes(id)))
    update({ collapsed: collapsed.filter((id) => !hiding.includes(id)) });
  const top = (places.find(({ id }) => id === track.id)?.top ?? 0) + HEADING + selected.depth * ROW;
  if (top < state.scroll || top + ROW > state.scroll + scroller.clientHeight)
    update({ scroll: Math.max(0, top - scroller.clientHeight / 3) });
}

export function startTimeline() {
  watch(["layout", "collapsed"], rearrange);
  watch(["selected"], revealSelected);
  watch(["scroll"], () => {
    scroller.scrollTop = state.scroll;
    update({ scroll: scroller.scrollTop });
  });
  watch(
    ["layout", "collapsed", "view", "range", "selected", "scroll", "search", "tab", "budget", "isDark"],
    redraw,
  );
  scroller.onscroll = () => update({ scroll: scroller.scrollTop });
  new ResizeObserver(redraw).observe(scroller);
  // Also when the window moves to a screen of another density.
  addEventListener("resize", redraw);
}
