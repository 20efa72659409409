// The URL holds the view, so that a reload, a link or Back comes back to it.

import { between, isFollowingLive, state, update, watch } from "./state.js";

/** @param {string | null} text @param {number} count @returns {number[] | null} */
function numbers(text, count) {
  const found = text?.split("_").slice(0, count).map(Number) ?? [];
  return found.length === count && found.every(Number.isFinite) ? found : null;
}

const parameters = () => new URLSearchParams(location.hash.slice(1));

/** The run that the URL names. */
export const runInUrl = () => parameters().get("run");

/** Returns whether it named a stretch of time. */
export function readUrl() {
  const given = parameters();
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
    pinned: given.get("pinned")?.split("_") ?? [],
    filter: given.get("where") ?? "",
    group: given.get("group") ?? "",
    against: given.get("against"),
    search: given.get("find") ?? "",
    tab: given.get("tab") ?? "details",
    budget: Number(given.get("budget")) > 0 ? Number(given.get("budget")) : state.budget,
  });
  update({ scroll: Number(given.get("y")) || 0 });
  if (view && view.to > view.from) update({ view, isFollowing: false });
  return state.view === view;
}

let jumpsWritten = 0;

/** @param {number} jumps how many have led to the present view */
function writeUrl(jumps) {
  const { view, range, selected, status } = state;
  // Another run is on its way, and the URL already has its view.
  if (!status.trace || (state.run && state.run !== status.trace.name)) return;
  const joined = (/** @type {number[]} */ ...parts) => parts.map(Math.round).join("_");
  const entries = Object.entries({
    run: status.trace.name,
    view: !isFollowingLive() && joined(view.from, view.to),
    range: range && joined(range.from, range.to),
    event: selected && joined(selected.thread, selected.start, selected.duration, selected.depth),
    kind: selected?.kind !== "zone" && selected?.kind,
    name: selected?.kind !== "zone" && selected?.name,
    thread: range?.thread?.toString(),
    collapsed: state.collapsed.join("_"),
    pinned: state.pinned.join("_"),
    where: state.filter,
    group: state.group,
    against: state.against,
    y: Math.round(state.scroll),
    tab: state.tab,
    find: state.search,
    budget: state.budget,
  });
  const set = entries.filter(([, value]) => value).map(([key, value]) => [key, String(value)]);
  const hash = `#${new URLSearchParams(set)}`;
  if (hash !== location.hash) history[jumps > jumpsWritten ? "pushState" : "replaceState"](null, "", hash);
  jumpsWritten = jumps;
}

export function keepUrl() {
  // Browsers limit how often the history may change.
  let isDue = false;
  // Back must return to the view as it was left, with the changes of its last moment.
  watch(["jumps"], () => isDue && runInUrl() === state.status.trace?.name && writeUrl(state.jumps - 1));
  /** @type {(keyof typeof state)[]} */
  const place = ["view", "range", "selected", "collapsed", "pinned", "scroll", "isFollowing", "jumps"];
  watch([...place, "tab", "search", "filter", "group", "against", "budget"], () => {
    if (isDue) return;
    isDue = true;
    setTimeout(() => {
      isDue = false;
      writeUrl(state.jumps);
    }, 100);
  });
  // `hashchange` would come a moment later, when a write that was due may have undone the change.
  addEventListener("popstate", () => {
    const run = runInUrl();
    if (run && run !== state.status.trace?.name) update({ run });
    else if (!readUrl()) update({ isFollowing: true });
  });
}
