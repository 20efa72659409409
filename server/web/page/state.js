// All that the page shows, and who is told when it changes.

/** @import {Address, Layout, Span, Status} from "./types.js" */

/** The narrowest view, in nanoseconds. */
const NARROWEST = 20;

/** What a live view spans at first. */
export const LIVE_WIDTH = 2e9;

/** @type {Layout} */
export const NO_LAYOUT = {
  duration: 0,
  events: 0,
  zones: 0,
  foldedZones: 0,
  droppedZones: 0,
  samples: 0,
  waits: 0,
  lostSamples: 0,
  warnings: [],
  processes: [],
  activity: [0, 0],
  hasAllocationStacks: false,
  facts: [],
  tracks: [],
  density: [],
};

/** The part of the question that means nothing in another trace. */
export const NOTHING_CHOSEN = {
  /** With a thread, the flame graph is of that one alone. @type {Span & {thread?: number} | null} */
  range: null,
  /** @type {Address | null} */
  selected: null,
  /** The tracks and processes that are folded away. @type {string[]} */
  collapsed: [],
  /** The tracks that stay at the top. @type {string[]} */
  pinned: [],
  /** The run to compare with, in place of a file. */
  against: "",
  /** The track of the series of frames that the user has chosen. */
  series: "",
  /** What `why` is asked about: a call, or else the frame at a time, or else the slowest frame. @type {Address | null} */
  explained: null,
  /** @type {number | null} */
  explainedAt: null,
  /** The block that the flame graph is zoomed to. */
  block: "",
};

export const state = {
  /** @type {Status} */
  status: {
    trace: null,
    runs: [],
    isOfACapture: false,
    followsRuns: false,
    compared: null,
    failure: null,
    progress: {},
  },
  /** What is wrong with the collector. @type {"stopped" | "suspended" | "restarted" | null} */
  trouble: null,
  layout: NO_LAYOUT,
  /** Counts the moves that Back is to undo. */
  jumps: 0,
  isFollowing: true,
  isDark: false,
  /** The plot that the pointer is on, and the time there. @type {{track: string, time: number} | null} */
  pointed: null,

  // All that follows is the question, which `question.js` spells.
  /** The run that is asked for. With none, it is the collector's choice. @type {string | null} */
  run: null,
  /** @type {Span} */
  view: { from: 0, to: 1 },
  ...NOTHING_CHOSEN,
  scroll: 0,
  /** For one frame, in nanoseconds. */
  budget: 16_700_000,
  /** Only tracks with this in their names are shown. */
  trackSearch: "",
  /** Conditions on fields, and the field to group by. */
  filter: "",
  group: "",
  tab: "details",
  /** How each panel's tables are sorted: its id, the field, and `up` or `down`, between dots. @type {string[]} */
  orders: [],
  /** What Find looks for, whether that is spans before zones, and the group that the calls must be of. */
  search: "",
  prefersSpans: false,
  /** @type {{key: string, value: string | null} | null} */
  searchedGroup: null,
  /** What the flame graph is of, and what is searched in it. */
  flameOf: "",
  flameSearch: "",
  isInverted: false,
  /** Whether the flame graph must have what lies below narrow blocks too. */
  isWhole: false,
  /** Whether the functions of libraries count for the program's own. */
  isOwn: false,
  /** The function whose lines and callers are shown. */
  sampled: "",
  messageSearch: "",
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

/** How often a panel follows a trace that grows. */
const FOLLOW_MS = 1000;

/** Calls `listener` when the trace has changed: once it has stopped growing, and now and then while the page
 * follows it.
 * @param {() => void} listener @param {AbortSignal} until @param {() => boolean} isBusy */
export function whenGrown(listener, until, isBusy) {
  let [seen, called] = [state.status.trace?.version, performance.now()];
  watch(
    ["status"],
    () => {
      const { trace } = state.status;
      if (isBusy()) called = performance.now();
      const isDue = !trace?.isLive || (state.isFollowing && performance.now() > called + FOLLOW_MS);
      if (trace?.version === seen || !isDue) return;
      [seen, called] = [trace?.version, performance.now()];
      listener();
    },
    until,
  );
}

/** Makes the next view one from which Back returns to this. */
export const jump = () => update({ jumps: state.jumps + 1 });

/** Makes changes that Back undoes. @param {Partial<State>} changes */
export function go(changes) {
  jump();
  update(changes);
}

/** @param {string[]} list @param {string} item */
export const toggled = (list, item) =>
  list.includes(item) ? list.filter((other) => other !== item) : [...list, item];

/** The run before the one that is shown. The first of a folder is the whole of it, and has none. */
export function runBefore() {
  const { runs, trace, isOfACapture } = state.status;
  const index = runs.findIndex(([name]) => name === trace?.name) - 1;
  return index >= (isOfACapture ? 0 : 1) ? runs[index][0] : "";
}

/** The async span that is selected, whose request stands out. */
export const selectedSpan = () => (state.selected?.kind === "async" ? state.selected : null);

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
export const showSpan = (span, margin = 0.15) =>
  show(span.from - margin * length(span), length(span) * (1 + 2 * margin));

/** The same as a move of the user's. @param {Span} span */
export function zoomTo(span, margin = 0.15) {
  jump();
  showSpan(span, margin);
}

export const fit = () => zoomTo(between(0, state.layout.duration), 0.01);

/** A frame that waits for the screen takes its budget and a little jitter. @param {number} duration */
export const isOverBudget = (duration) => duration > 1.05 * state.budget;

export const isLive = () => Boolean(state.status.trace?.isLive) && !state.trouble;

export const isFollowingLive = () => state.isFollowing && isLive();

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

/** @param {Address} event */
export function select({ kind, thread, start, duration, depth, id }) {
  update({ selected: { kind, thread, start, duration, depth, id }, isFollowing: false });
}

/** Selects an event, and brings it into view at a size that can be read.
 * @param {Address} event */
export function goTo(event) {
  jump();
  const [span, width] = [spanOf(event), length(state.view)];
  if (event.duration > 0 && (event.duration > width || event.duration < width / 50)) zoomTo(span, 0.6);
  else if (span.from < state.view.from || span.to > state.view.to)
    show(span.from + (event.duration - width) / 2, width);
  select(event);
}
