// Zones, async spans and threads by name: the spread of their durations, and steps from one call to the next.

import { ask } from "../api.js";
import { box, button, element, link, note, styled, withShare } from "../dom.js";
import { atLeast, count, counted, moment, time } from "../format.js";
import { goTo, selectedSpan, state, update, watch } from "../state.js";
import { nameColumn } from "./columns.js";
import { questionPanel } from "./loader.js";
import { numeric, table } from "./table.js";

/** @import {Call} from "../types.js" */
/** @import {Column} from "./table.js" */

/**
 * @typedef {object} Found
 * @property {"zone" | "async"} kind
 * @property {number} otherCount the matches of the other kind
 * @property {number} count
 * @property {number} total
 * @property {boolean} hasUnfinished
 * @property {number[]} percentiles
 * @property {[name: string, count: number][]} names
 * @property {number} nameCount
 * @property {[least: number, count: number, slowest: Call | null][]} histogram
 * @property {Call[]} slowest
 */

const MOST_THREADS = 8;

/** Links to the threads that the search finds. */
function threads() {
  const text = state.search.replace(/^"(.*)"$/s, "$1").toLowerCase();
  const found = state.layout.tracks.filter(
    ({ type, name }) => type === "thread" && name.toLowerCase().includes(text),
  );
  const links = found
    .slice(0, MOST_THREADS)
    .map(({ name }) => link(name, () => update({ trackSearch: name, scroll: 0 })));
  const more =
    found.length > MOST_THREADS && styled("quiet", `and ${count(found.length - MOST_THREADS)} more`);
  return found.length > 0 && box("bar", styled("quiet", "Threads:"), ...links, more);
}

/** @param {AbortSignal} left */
export function find(left) {
  const [remark, slowest] = [styled("quiet", ""), button("Slowest", () => {})];
  const input = element("input", {
    type: "search",
    ariaLabel: "Name of a zone",
    placeholder: 'Part of a name, or a "whole name"',
  });
  input.addEventListener("input", () => update({ search: input.value }));
  let [prefersSpans, showsSpans] = [Boolean(selectedSpan()), false];

  /** @param {boolean} backwards */
  async function step(backwards) {
    const { selected, view, range, search } = state;
    const { start, thread, depth } = selected ?? {
      start: backwards ? view.to : view.from,
      thread: 0,
      depth: 0,
    };
    const asked = {
      text: search,
      start,
      thread,
      depth,
      backwards,
      spans: showsSpans,
      from: range?.from,
      to: range?.to,
    };
    /** @type {Call | null} */
    const call = await ask("step", asked, left).catch(() => null);
    remark.textContent = call
      ? `${atLeast(call.duration, call.unfinished)}, at ${moment(call.start, 1000)}`
      : `There is no ${backwards ? "earlier" : "later"} call.`;
    if (call) goTo(call);
  }
  input.onkeydown = (event) => event.key !== "Enter" || step(event.shiftKey);

  /** @param {Found} found */
  function render(found) {
    showsSpans = found.kind === "async";
    Object.assign(slowest, { disabled: found.count === 0, onclick: () => goTo(found.slowest[0]) });
    if (found.count === 0)
      return box("", threads(), note("No zone or async span here has that in its name."));
    const other = link(`Show ${counted(found.otherCount, showsSpans ? "zone" : "async span")}`, () => {
      prefersSpans = !showsSpans;
      reload();
    });
    return box("", threads(), results(found, found.otherCount > 0 && other));
  }
  const more = () => {
    input.value = state.search;
    slowest.disabled ||= !state.search;
    const hint = "Type the name of a zone, an async span or a thread. Enter steps to the next call.";
    return state.search ? { text: state.search, spans: prefersSpans } : note(hint);
  };
  watch(["search"], () => remark.replaceChildren(), left);
  const { bar, loader, reload } = questionPanel("find", render, left, { more, keys: ["search"] });
  bar.prepend(
    input,
    button("Previous", () => step(true)),
    button("Next", () => step(false)),
    slowest,
    remark,
  );
  return [bar, loader.target];
}

/** @param {Found} found @param {Node | false} otherKind */
function results(found, otherKind) {
  const [p50, p90, p99] = found.percentiles.map(time);
  const calls = counted(found.count, found.kind === "async" ? "async span" : "call");
  const summary = `${calls} · total ${atLeast(found.total, found.hasUnfinished)} · p50 ${p50} · p90 ${p90} · p99 ${p99} `;
  /** @type {Column<Call>[]} */
  const slowest = [
    { title: "Slowest calls", field: "name", show: (call) => link(call.name, () => goTo(call)) },
    numeric("At", "start", (start) => moment(start, 1000)),
    numeric("Time", "duration", (duration, call) => atLeast(duration, call.unfinished)),
  ];
  /** @type {Column<{name: string, count: number}>[]} */
  const columns = [nameColumn("Name"), numeric("Calls", "count", count, true)];
  const rows = found.names.map(([name, count]) => ({ name, count }));
  return box(
    "columns",
    box("wide", element("h3", {}, summary, otherKind), ...histogram(found.histogram)),
    table(slowest, { rows: found.slowest, count: 0 }),
    rows.length > 1 && table(columns, { rows, count: found.nameCount }),
  );
}

/** Both axes are logarithmic, so that one slow call among millions still shows.
 * @param {Found["histogram"]} bins */
function histogram(bins) {
  if (bins.length === 0) return [note("None of them has ended.")];
  const most = Math.max(...bins.map(([, calls]) => calls));
  const bars = bins.map(([least, calls, slowest]) => {
    const title = `${counted(calls, "call")} from ${time(least)}`;
    const bar = element("button", {
      type: "button",
      title,
      ariaLabel: title,
      disabled: !slowest,
      onclick: () => slowest && goTo(slowest),
    });
    return withShare(bar, Math.log1p(calls) / Math.log1p(most));
  });
  const marks = new Set(
    [0, 0.25, 0.5, 0.75, 1].map((share) => time(bins[Math.round(share * (bins.length - 1))][0])),
  );
  return [box("histogram", ...bars), box("axis", ...[...marks].map((mark) => styled("", mark)))];
}
