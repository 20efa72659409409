// The two strips that show the whole trace: how busy it is, and how long its frames take.

import { addTooltip, byId, element, onDrag, part } from "../dom.js";
import { moment, time } from "../format.js";
import { bar, colors, onNextFrame, prepare } from "../paint.js";
import { between, go, isOverBudget, length, show, state, update, watch, zoomTo } from "../state.js";

/** @import {Pen} from "../paint.js" */
/** @import {Track} from "../types.js" */

const overview = byId("overview", HTMLCanvasElement);
const frameStrip = byId("frame-strip", HTMLCanvasElement);
const series = byId("series", HTMLSelectElement);
const budget = byId("budget", HTMLInputElement);

/** @param {number} nanos @param {number} width is slow to read from the canvas, so a loop passes it */
const toX = (nanos, width = overview.clientWidth) => (nanos / Math.max(state.layout.duration, 1)) * width;
/** @param {MouseEvent} event */
const timeAt = (event) => (event.clientX / overview.clientWidth) * state.layout.duration;
/** The series of frames that the strip shows. */
export function shownSeries() {
  const framed = state.layout.tracks.filter((track) => track.frames);
  const longest = (/** @type {Track} */ { frames = [] }) =>
    frames.reduce((most, [, each]) => Math.max(most, each), 0);
  // With no choice, it is the one that `why` takes.
  const rank = (/** @type {Track} */ a, /** @type {Track} */ b) =>
    Number(b.name === "frame") - Number(a.name === "frame") || longest(b) - longest(a);
  return framed.find(({ id }) => id === state.series) ?? framed.sort(rank).at(0);
}

const frames = () => shownSeries()?.frames ?? [];

/** @param {Pen} pen @param {number} height */
function drawView(pen, height) {
  const [left, right] = [toX(state.view.from), toX(state.view.to)];
  if (left <= 0 && right >= overview.clientWidth) return;
  Object.assign(pen, { fillStyle: colors.accent, globalAlpha: 0.18 });
  bar(pen, left, right, 0, height);
  pen.globalAlpha = 1;
  for (const x of [left, right]) bar(pen, x, x, 0, height);
}

function drawOverview() {
  const { pen, width, height } = prepare(overview);
  const { density } = state.layout;
  const [most, step] = [Math.max(...density, 1), width / density.length];
  Object.assign(pen, { fillStyle: colors.quiet, globalAlpha: 0.45 });
  density.forEach((events, index) => {
    const tall = events && Math.max(2, Math.sqrt(events / most) * (height - 4));
    bar(pen, index * step, (index + 1) * step, height - tall, tall);
  });
  drawView(pen, height);
}

function drawFrames() {
  const { pen, width, height } = prepare(frameStrip);
  const longest = frames().reduce((most, [, duration]) => Math.max(most, duration), 0);
  // One very long frame must not flatten all the others.
  const scale = (height - 22) / Math.min(Math.max(longest, 1.2 * state.budget), 4 * state.budget);
  for (const isOver of [false, true]) {
    Object.assign(pen, { fillStyle: isOver ? colors.bad : colors.good, globalAlpha: isOver ? 1 : 0.6 });
    for (const [start, duration] of frames().filter(([, each]) => isOverBudget(each) === isOver)) {
      const [left, right, tall] = [
        toX(start, width),
        toX(start + duration, width),
        Math.min(Math.max(duration * scale, 1), height - 20),
      ];
      bar(
        pen,
        left,
        right - left > 3 ? right - 1 : Math.max(right, left + (isOver ? 2 : 1)),
        height - tall,
        tall,
      );
    }
  }
  Object.assign(pen, { fillStyle: colors.quiet, globalAlpha: 1 });
  bar(pen, 0, width, Math.round(height - state.budget * scale), 1 / devicePixelRatio);
  pen.fillText(`Frame times, up to ${time(longest)}`, 6, 11);
  drawView(pen, height);
}

/** The longest frame within a few pixels of the pointer, or of all. @param {MouseEvent} [event] */
function slowestNear(event) {
  const isNear = (/** @type {number[]} */ [start, duration]) =>
    !event || (toX(start) - 2 <= event.clientX && event.clientX <= toX(start + duration) + 2);
  const under = frames().find(
    ([start, duration]) =>
      event && toX(duration) > 4 && start <= timeAt(event) && timeAt(event) < start + duration,
  );
  return (
    under ??
    frames()
      .filter(isNear)
      .sort((a, b) => b[1] - a[1])[0]
  );
}

/** @param {MouseEvent} [event] */
function goToFrame(event) {
  const frame = slowestNear(event);
  if (!frame) return;
  const range = between(frame[0], frame[0] + frame[1]);
  zoomTo(range);
  update({ range, selected: null });
}

function listSeries() {
  const { tracks, processes } = state.layout;
  const framed = tracks.filter((track) => track.frames);
  part("frames").hidden = framed.length === 0;
  series.hidden = framed.length < 2;
  const named = (/** @type {typeof framed[0]} */ { name, process }) =>
    processes.length > 1 ? `${name}, ${processes[process].name}` : name;
  const options = framed.map((track) => element("option", { value: track.id }, named(track)));
  const spelled = (/** @type {HTMLOptionElement[]} */ all) =>
    all.map(({ value, text }) => value + text).join();
  if (spelled(options) !== spelled([...series.options])) series.replaceChildren(...options);
  const shown = shownSeries()?.id ?? "";
  if (series.value !== shown) series.value = shown;
}

export function startStrips() {
  const redraw = onNextFrame(() => {
    drawOverview();
    drawFrames();
  });
  const showBudget = () => {
    if (Number(budget.value) * 1e6 !== state.budget) budget.value = String(state.budget / 1e6);
  };
  showBudget();
  watch(["budget"], showBudget);
  watch(["layout", "series"], listSeries);
  watch(["layout", "series", "view", "budget", "isDark"], redraw);
  addEventListener("resize", redraw);
  series.onchange = () => {
    go({ series: series.value });
    part("timeline").focus();
  };
  budget.oninput = () => Number(budget.value) > 0 && update({ budget: Number(budget.value) * 1e6 });

  const choose = (/** @type {PointerEvent} */ down) => (/** @type {PointerEvent} */ now) =>
    zoomTo(between(timeAt(down), timeAt(now)), 0);
  onDrag(overview, choose, (click) => show(timeAt(click) - length(state.view) / 2, length(state.view)));
  onDrag(frameStrip, choose, goToFrame);
  part("slowest-frame").onclick = () => goToFrame();
  addTooltip(frameStrip, (event) => {
    const frame = slowestNear(event);
    return frame ? [`A frame of ${time(frame[1])}`, `At ${moment(frame[0], 1e6)}`] : [];
  });
}
