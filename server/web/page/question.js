// All that the user has asked, as parameters. The URL has them all, and each request to the collector has those that
// matter to its answer, under the same names.

import { between, isFollowingLive, state, update, watch } from "./state.js";

/** @import {State} from "./state.js" */
/** @import {Address} from "./types.js" */

/** The members of the state that are spelled as they are, by their names in the URL. */
const TEXTS = /** @type {const} */ ({
  where: "filter",
  group: "group",
  against: "against",
  threads: "trackSearch",
  series: "series",
  find: "search",
  of: "flameOf",
  highlight: "flameSearch",
  block: "block",
  function: "sampled",
  messages: "messageSearch",
});
const FLAGS = /** @type {const} */ ({
  spans: "prefersSpans",
  inverted: "isInverted",
  whole: "isWhole",
  own: "isOwn",
});
const LISTS = /** @type {const} */ ({ collapsed: "collapsed", pinned: "pinned", orders: "orders" });

/** @type {(keyof State)[]} */
const MEMBERS = [
  ...[TEXTS, FLAGS, LISTS].flatMap((names) => Object.values(names)),
  .../** @type {const} */ (["view", "range", "selected", "explained", "explainedAt", "searchedGroup"]),
  .../** @type {const} */ (["scroll", "budget", "tab", "isFollowing"]),
];

/** @typedef {Record<string, string | number | boolean | null | undefined>} Parameters */

/** @param {Address} address @param {number} shift */
export const spelled = ({ kind, thread, start, duration, depth, id }, shift = 0) =>
  [kind, thread, Math.round(start + shift), Math.round(duration), depth, id].join("_");

/** Leaves out the parameters that are not set, and sorts the rest. @param {Parameters} parameters */
export function encoded(parameters) {
  const given = Object.entries(parameters).filter(([, value]) => (value ?? false) !== false);
  const texts = given.map(([key, value]) => [
    key,
    String(typeof value === "number" ? Math.round(value) : value),
  ]);
  const query = new URLSearchParams(texts);
  query.sort();
  return String(query);
}

/** @param {number} shift is added to each time @returns {Parameters} */
export function question(shift = 0) {
  const { view, range, selected, explained, explainedAt, searchedGroup } = state;
  return {
    ...Object.fromEntries([
      ...Object.entries({ ...TEXTS, ...FLAGS }).map(([name, member]) => [name, state[member] || null]),
      ...Object.entries(LISTS).map(([name, member]) => [name, state[member].join("*") || null]),
    ]),
    view: !isFollowingLive() && [view.from, view.to].map((time) => Math.round(time + shift)).join("_"),
    from: range && range.from + shift,
    to: range && range.to + shift,
    thread: range?.thread,
    event: selected && spelled(selected, shift),
    why: explained && spelled(explained, shift),
    at: explainedAt === null ? null : explainedAt + shift,
    ...searchedGroup,
    y: state.scroll || null,
    tab: state.tab,
    budget: state.budget,
  };
}

/** Some of the question's parameters. @param {string[]} names @returns {Parameters} */
export function partOfQuestion(names) {
  const all = question();
  return Object.fromEntries(names.map((name) => [name, all[name]]));
}

/** The inverse of `question`. Returns whether it had a view. @param {URLSearchParams} given @param {number} shift */
export function adopt(given, shift) {
  /** @param {string | null | undefined} text */
  const number = (text, less = 0) => (text && Number.isFinite(Number(text)) ? Number(text) - less : null);
  /** @param {(string | null | undefined)[]} texts */
  const span = (...texts) => {
    const [from, to] = [0, 1].map((end) => number(texts[end], shift));
    return from === null || to === null ? null : between(from, to);
  };
  /** @param {string} name @returns {Address | null} */
  const address = (name) => {
    const [kind, ...rest] = given.get(name)?.split("_") ?? [];
    const [thread, start, duration, depth, id] = rest.map(Number);
    const isWhole = [thread, start, duration, depth, id].every(Number.isFinite);
    return isWhole ? { kind, thread, start: start - shift, duration, depth, id } : null;
  };
  // A view without an end reaches to that of the trace.
  const [viewFrom, viewTo] = given.get("view")?.split("_") ?? [];
  const view = span(viewFrom, viewTo || String(state.layout.duration + shift));
  const range = span(given.get("from"), given.get("to"));
  const [key, budget] = [given.get("key"), number(given.get("budget")) ?? 0];
  update({
    ...Object.fromEntries([
      ...Object.entries(TEXTS).map(([name, member]) => [member, given.get(name) ?? ""]),
      ...Object.entries(FLAGS).map(([name, member]) => [member, given.has(name)]),
      ...Object.entries(LISTS).map(([name, member]) => [member, given.get(name)?.split("*") ?? []]),
    ]),
    range: range && { ...range, thread: number(given.get("thread")) ?? undefined },
    selected: address("event"),
    explained: address("why"),
    explainedAt: number(given.get("at"), shift),
    searchedGroup: key === null ? null : { key, value: given.get("value") },
    tab: given.get("tab") ?? "details",
    budget: budget > 0 ? budget : state.budget,
  });
  if (given.has("y") || !state.selected) update({ scroll: number(given.get("y")) ?? 0 });
  if (view && view.to > view.from) update({ view, isFollowing: false });
  return state.view === view;
}

/** Calls `listener` whenever what `asked` gives has changed.
 * @param {() => Parameters} asked @param {() => void} listener @param {AbortSignal} [until] */
export function watchQuestion(asked, listener, until) {
  let last = encoded(asked());
  const compare = () => {
    const [before, now] = [last, encoded(asked())];
    last = now;
    if (now !== before) listener();
  };
  watch(MEMBERS, compare, until);
}
