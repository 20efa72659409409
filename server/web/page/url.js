// The URL holds the view, so that a reload or a link comes back to it.

import { between, isFollowingLive, state, update, watch } from "./state.js";

/** @param {string | null} text @param {number} count @returns {number[] | null} */
function numbers(text, count) {
  const found = text?.split("_").slice(0, count).map(Number) ?? [];
  return found.length === count && found.every(Number.isFinite) ? found : null;
}

/** Returns whether it named a stretch of time. */
export function readUrl() {
  const given = new URLSearchParams(location.hash.slice(1));
  const [view, range] = ["view", "range"]
    .map((key) => numbers(given.get(key), 2))
    .map((ends) => ends && between(ends[0], ends[1]));
  const event = numbers(given.get("event"), 4);
  update({
    range: range && { ...range, thread: numbers(given.get("thread"), 1)?.[0] },
    selected: event && {
      thread: event[0],
      start: event[1],
      duration: event[2],
      depth: event[3],
      kind: given.get("kind") ?? "zone",
      name: given.get("name") ?? "",
    },
    collapsed: given.get("collapsed")?.split("_") ?? [],
    search: given.get("find") ?? "",
    tab: given.get("tab") ?? "details",
    budget: Number(given.get("budget")) > 0 ? Number(given.get("budget")) : state.budget,
  });
  update({ scroll: Number(given.get("y")) || 0 });
  if (view && view.to > view.from) update({ view, isFollowing: false });
  return state.view === view;
}

function writeUrl() {
  const { view, range, selected } = state;
  const joined = (/** @type {number[]} */ ...parts) => parts.map(Math.round).join("_");
  const entries = Object.entries({
    view: !isFollowingLive() && joined(view.from, view.to),
    range: range && joined(range.from, range.to),
    event: selected && joined(selected.thread, selected.start, selected.duration, selected.depth),
    kind: selected?.kind !== "zone" && selected?.kind,
    name: selected?.kind !== "zone" && selected?.name,
    thread: range?.thread?.toString(),
    collapsed: state.collapsed.join("_"),
    y: Math.round(state.scroll),
    tab: state.tab,
    find: state.search,
    budget: state.budget,
  });
  const set = entries.filter(([, value]) => value).map(([key, value]) => [key, String(value)]);
  history.replaceState(null, "", `#${new URLSearchParams(set)}`);
}

export function keepUrl() {
  // Browsers limit how often the history may change.
  let timer = 0;
  watch(
    ["view", "range", "selected", "collapsed", "scroll", "tab", "search", "budget", "isFollowing"],
    () => {
      clearTimeout(timer);
      timer = setTimeout(writeUrl, 100);
    },
  );
  addEventListener("hashchange", readUrl);
}
