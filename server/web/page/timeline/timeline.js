// Puts the timeline together, and draws it whenever something has changed.

import { byId, part } from "../dom.js";
import { bar, colors, onNextFrame, prepare } from "../paint.js";
import { state, update, watch } from "../state.js";
import { drawArrows } from "./arrows.js";
import { drawShapes } from "./bars.js";
import { showLabels } from "./labels.js";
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
let pinnedHeight = 0;

/** @param {import("../paint.js").Pen} pen @param {Place[]} some @param {number} width @param {number} height */
function drawPlaces(pen, some, width, height) {
  const shapes = some.flatMap((place) => shapesOf(place, width, height));
  drawGrid(pen, width, height);
  for (const place of some) {
    pen.fillStyle = place.track ? colors.line : colors.raised;
    bar(pen, 0, width, place.top - state.scroll, place.track ? 1 / devicePixelRatio : place.height);
    if (place.track?.type === "plot" && place.isOpen) drawPlot(pen, place, width);
  }
  drawRange(pen, width, height);
  drawShapes(pen, shapes);
  return shapes;
}

const redraw = onNextFrame(() => {
  if (state.layout.events === 0) return;
  canvas.style.height = `${scroller.clientHeight}px`;
  const { pen, width, height } = prepare(canvas);
  const scrolled = within(places, state.scroll + pinnedHeight, state.scroll + height).filter(
    ({ isPinned }) => !isPinned,
  );
  const pinned = places
    .filter(({ isPinned }) => isPinned)
    .map((place) => ({ ...place, top: place.top + state.scroll }));
  drawn.places = [...scrolled, ...pinned];
  drawn.shapes = drawPlaces(pen, scrolled, width, height).filter(
    (shape) => shape.top + shape.height > pinnedHeight,
  );
  if (pinned.length > 0) {
    pen.clearRect(0, 0, width, pinnedHeight);
    drawn.shapes.push(...drawPlaces(pen, pinned, width, pinnedHeight));
    pen.fillStyle = colors.accent;
    bar(pen, 0, width, pinnedHeight - 1, 1);
  }
  drawArrows(pen, [...places, ...pinned], drawn.shapes, width);
  drawRuler(byId("ruler", HTMLCanvasElement), width);
  showLabels([...pinned, ...scrolled], pinnedHeight);

  const ids = (/** @type {Place[]} */ some) => some.filter((place) => place.track).map((place) => place.id);
  const isCurrent = isSceneCurrent(ids(drawn.places), width);
  scroller.ariaBusy = String(!isCurrent);
  if (isCurrent || width === 0) return;
  const near = within(places, state.scroll - OVERSCAN, state.scroll + height + OVERSCAN);
  fetchScene(ids([...pinned, ...near]), width).then(
    (isNew) => isNew && rearrange(),
    // The page's status tells of a collector that is gone.
    () => setTimeout(redraw, 1000),
  );
});

function rearrange() {
  const arranged = arrange();
  ({ places, pinnedHeight } = arranged);
  part("tracks").style.height = `${arranged.height}px`;
  redraw();
}

/** Unfolds the thread of the selected event, and scrolls to it. */
function revealSelected() {
  const { selected, layout, collapsed } = state;
  const track = layout.tracks.find(({ id }) => id === `t${selected?.thread}`);
  if (!selected || !track || !["zone", ...track.kinds].includes(selected.kind)) return;
  if (state.pinned.includes(track.id)) return;
  if (state.trackSearch && !places.some(({ id }) => id === track.id)) update({ trackSearch: "" });
  const hiding = [`g${track.process}`, ...(selected.kind === "zone" ? [track.id] : [])];
  if (hiding.some((id) => collapsed.includes(id)))
    update({ collapsed: collapsed.filter((id) => !hiding.includes(id)) });
  const top = (places.find(({ id }) => id === track.id)?.top ?? 0) + HEADING + selected.depth * ROW;
  if (top < state.scroll + pinnedHeight || top + ROW > state.scroll + scroller.clientHeight)
    update({ scroll: Math.max(0, top - pinnedHeight - (scroller.clientHeight - pinnedHeight) / 3) });
}

export function startTimeline() {
  watch(["layout", "collapsed", "pinned", "trackSearch"], rearrange);
  watch(["selected"], revealSelected);
  watch(["scroll"], () => {
    scroller.scrollTop = state.scroll;
    update({ scroll: scroller.scrollTop });
  });
  watch(["filter", "view", "range", "selected", "scroll", "search", "tab", "budget", "isDark"], redraw);
  scroller.onscroll = () => update({ scroll: scroller.scrollTop });
  new ResizeObserver(redraw).observe(scroller);
  // Also when the window moves to a screen of another density.
  addEventListener("resize", redraw);
}
