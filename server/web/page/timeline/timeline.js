// Puts the timeline together, and draws it whenever something has changed.

import { byId, part } from "../dom.js";
import { bar, colors, onNextFrame, prepare } from "../paint.js";
import { question, watchQuestion } from "../question.js";
import { state, update, watch } from "../state.js";
import { drawArrows } from "./arrows.js";
import { drawShapes } from "./bars.js";
import { CELL } from "./cells.js";
import { showLabels } from "./labels.js";
import { arrange, HEADING, ROW, within } from "./places.js";
import { drawPlot } from "./plot.js";
import { drawGrid, drawRange, drawRuler } from "./ruler.js";
import { fetchScene, isSceneCurrent, scene } from "./scene.js";
import { isSelected, shapesOf } from "./shapes.js";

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
/** Whether to scroll to the selected span, whose line is known only once the scene is there. */
let isSpanToReveal = false;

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
    ({ isFixed }) => !isFixed,
  );
  const pinned = places
    .filter(({ isFixed }) => isFixed)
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
  if (isCurrent && isSpanToReveal) revealSpan();
  if (isCurrent || width === 0) return;
  const near = within(places, state.scroll - OVERSCAN, state.scroll + height + OVERSCAN);
  fetchScene(ids([...pinned, ...near]), width).then(
    (isNew) => isNew && rearrange(),
    // The page's status tells of a collector that is gone.
    () => setTimeout(redraw, 1000),
  );
});

function rearrange() {
  const arranged = arrange(scroller.clientHeight);
  ({ places, pinnedHeight } = arranged);
  part("tracks").style.height = `${arranged.height}px`;
  redraw();
}

/** Keeps the topmost track where it is, when others come or go above it. */
function rearrangeInPlace() {
  const [scroll, old] = [
    state.scroll,
    places.filter(({ isFixed, top, height }) => !isFixed && top + height > state.scroll + pinnedHeight),
  ];
  rearrange();
  const tops = new Map(places.map(({ id, top }) => [id, top]));
  const kept = scroll > 0 && old.find(({ id }) => tops.has(id));
  if (kept) update({ scroll: Math.max(0, scroll + (tops.get(kept.id) ?? 0) - kept.top) });
}

/** The track of the selected event. */
function selectedTrack() {
  const { selected, layout } = state;
  if (!selected) return undefined;
  const hasIt = (/** @type {import("../types.js").Track} */ { id, kinds, threads }) =>
    selected.kind === "async"
      ? threads?.includes(selected.thread)
      : id === `t${selected.thread}` && ["zone", ...kinds].includes(selected.kind);
  return layout.tracks.find(hasIt);
}

/** @param {string} track @param {number} line */
function scrollTo(track, line) {
  const place = places.find(({ id }) => id === track);
  if (!place || place.isFixed) return;
  const top = place.top + HEADING + line * ROW;
  if (top < state.scroll + pinnedHeight || top + ROW > state.scroll + scroller.clientHeight)
    update({ scroll: Math.max(0, top - pinnedHeight - (scroller.clientHeight - pinnedHeight) / 3) });
}

function revealSpan() {
  isSpanToReveal = false;
  const track = selectedTrack();
  const row = track && scene.rows.get(track.id)?.at(-1);
  const line = row?.lines?.find((_, index) => isSelected({ row, at: index * CELL.SIZE }));
  if (track && typeof line === "number") scrollTo(track.id, Math.max(line, 0));
}

/** Unfolds the track of the selected event, and scrolls to it. */
function revealSelected() {
  const [{ selected, layout, collapsed }, track] = [state, selectedTrack()];
  if (!selected || !track) return;
  const process = `g${layout.processes[track.process].id}`;
  const hiding = [process, ...(["zone", "async"].includes(selected.kind) ? [track.id] : [])];
  if (hiding.some((id) => collapsed.includes(id)))
    update({ collapsed: collapsed.filter((id) => !hiding.includes(id)) });
  if (state.trackSearch && !places.some(({ id }) => id === track.id)) update({ trackSearch: "" });
  isSpanToReveal = track.type === "async";
  if (!(isSpanToReveal && drawn.places.some(({ id }) => id === track.id))) scrollTo(track.id, selected.depth);
}

export function startTimeline() {
  watch(["collapsed", "pinned", "trackSearch"], rearrange);
  watch(["layout"], rearrangeInPlace);
  // A trace whose start moves has the same event selected, at another time.
  watchQuestion(() => ({ event: question(state.status.trace?.moved).event }), revealSelected);
  // A span may lie on another line in another view.
  let jumps = state.jumps;
  watch(["view"], () => {
    isSpanToReveal ||= jumps !== state.jumps;
    jumps = state.jumps;
  });
  watch(["scroll"], () => {
    scroller.scrollTop = state.scroll;
    update({ scroll: scroller.scrollTop });
  });
  watch(
    ["filter", "view", "range", "selected", "scroll", "search", "tab", "budget", "isDark", "pointed"],
    redraw,
  );
  scroller.onscroll = () => update({ scroll: scroller.scrollTop });
  new ResizeObserver(rearrange).observe(scroller);
  // Also when the window moves to a screen of another density.
  addEventListener("resize", redraw);
}
