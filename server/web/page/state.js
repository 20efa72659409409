// All that the page shows, and who is told when it changes.

/** @import {Address, Call, Layout, Span, Status} from "./types.js" */

/** The narrowest view, in nanoseconds. */
const NARROWEST = 20;

/** What a live view spans at first. */
export const LIVE_WIDTH = 2e9;

export const state = {
  /** @type {Status} */
  status: { trace: null, compared: null, progress: {} },
  /** @type {Layout} */
  layout: {
    duration: 0,
    events: 0,
    zones: 0,
    droppedZones: 0,
    samples: 0,
    lostSamples: 0,
    warnings: [],
    processes: [],
    facts: [],
    tracks: [],
    density: [],
  },
  /** @type {Span} */
  view: { from: 0, to: 1 },
  /** With a thread, the flame graph is of that one alone. @type {Span & {thread?: number} | null} */
  range: null,
  /** @type {Address | null} */
  selected: null,
  /** The tracks and processes that are folded away. @type {string[]} */
  collapsed: [],
  scroll: 0,
  tab: "details",
  search: "",
  /** For one frame, in nanoseconds. */
  budget: 16_700_000,
  isFollowing: true,
  isDark: false,
};

/** @typedef {typeof state} State */
/** @type {{keys: (keyof State)[], listener: () => void}[]} */
const listeners = [];

/** @param {(keyof State)[]} keys @param {() => void} listener @param {AbortSignal} [until] */
export function watch(keys, listener, until) {
  const entry = { keys, listener };
  listeners.push(entry);
  until?.addEventListener("abort", () => listeners.splice(listeners.indexOf(entry), 1));
}

/** @param {Partial<State>} changes */
export function update(changes) {
  const given = /** @type {(keyof State)[]} */ (Object.keys(changes));
  const changed = given.filter((key) => changes[key] !== state[key]);
  Object.assign(state, changes);
  for (const entry of [...listeners]) {
    if (listeners.includes(entry) && entry.keys.some((key) => changed.includes(key))) entry.listener();
  }
}

/** Calls `listener` when the trace has changed and has stopped growing, and not at each step of a live one.
 * @param {() => void} listener @param {AbortSignal} until */
export function whenSettled(listener, until) {
  let seen = state.status.trace?.version;
  watch(
    ["status"],
    () => {
      const { trace } = state.status;
      if (trace?.isLive || trace?.version === seen) return;
      seen = trace?.version;
      listener();
    },
    until,
  );
}

/** @param {number} value @param {number} least @param {number} most */
export const clamp = (value, least, most) => Math.max(least, Math.min(most, value));

/** @param {Span} span */
export const length = (span) => span.to - span.from;

/** @param {number} a @param {number} b @returns {Span} */
export const between = (a, b) => ({ from: Math.min(a, b), to: Math.max(a, b) });

/** @param {{start: number, duration: number}} event */
export const spanOf = ({ start, duration }) => between(start, start + duration);

/** @param {number} width */
const allowedWidth = (width) => clamp(width, NARROWEST, Math.max(1.5 * state.layout.duration, 1000));

/** Shows a stretch of time, as far as the trace allows, and stops following.
 * @param {number} from @param {number} wanted its length */
export function show(from, wanted) {
  const width = allowedWidth(wanted);
  const start = clamp(from + (wanted - width) / 2, -width / 2, state.layout.duration - width / 2);
  update({ view: between(start, start + width), isFollowing: false });
}

/** @param {Span} span */
export const zoomTo = (span, margin = 0.15) =>
  show(span.from - margin * length(span), length(span) * (1 + 2 * margin));

export const fit = () => zoomTo(between(0, state.layout.duration), 0.01);

/** A frame that waits for the screen takes its budget and a little jitter. @param {number} duration */
export const isOverBudget = (duration) => duration > 1.05 * state.budget;

export const isFollowingLive = () => state.isFollowing && Boolean(state.status.trace?.isLive);

/** Keeps the newest moment at the right edge. */
export function follow(width = length(state.view)) {
  const from = Math.max(0, state.layout.duration - 0.98 * width);
  update({ view: between(from, from + width), isFollowing: true });
}

/** @param {number} factor @param {number} share of the view, where time stands still */
export function zoom(factor, share) {
  const before = length(state.view);
  if (isFollowingLive())
    return follow(clamp(before * factor, 1000, Math.max(1.5 * state.layout.duration, LIVE_WIDTH)));
  const width = allowedWidth(before * factor);
  show(state.view.from + share * (before - width), width);
}

/** @param {Address | Call} event */
export function select({ thread, start, duration, depth, ...rest }) {
  update({
    selected: {
      kind: "kind" in rest ? rest.kind : "zone",
      thread,
      start,
      duration,
      depth,
      name: [...(rest.name ?? "")].slice(0, 100).join(""),
    },
    isFollowing: false,
  });
}

/** Selects an event, and brings it into view at a size that can be read.
 * @param {Address | Call} event */
export function goTo(event) {
  const [span, width] = [spanOf(event), length(state.view)];
  if (event.duration > 0 && (event.duration > width || event.duration < width / 50)) zoomTo(span, 0.6);
  else if (span.from < state.view.from || span.to > state.view.to)
    show(span.from + (event.duration - width) / 2, width);
  select(event);
}
