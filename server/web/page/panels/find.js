// Zones, async spans and threads by name: the spread of their durations, and steps from one call to the next.

import { ask } from "../api.js";
import { box, button, element, link, note, styled, withShare } from "../dom.js";
import { atLeast, count, counted, moment, time } from "../format.js";
import { partOfQuestion, spelled } from "../question.js";
import { go, goTo, state, update } from "../state.js";
import { nameColumn } from "./columns.js";
import { searchBox } from "./controls.js";
import { Loader, questionPanel, SELECTION } from "./loader.js";
import { numeric, table } from "./table.js";

/** @import {Call} from "../types.js" */
/** @import {Column} from "./table.js" */

/**
 * @typedef {object} Found
 * @property {"zone" | "async"} kind
 * @property {number} otherCount the matches of the other kind
 * @property {number} count
 * @property {number | null} total which is asked for apart if the calls have several names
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
  const looks = { ariaLabel: "Name of a zone", placeholder: 'Part of a name, or a "whole name"' };
  const [input, group] = [searchBox("search", looks, left), element("span")];
  const asked = () => partOfQuestion([...SELECTION, "find", "spans", "key", "value"]);
  const total = new Loader(element("span"), left);
  let kind = "zone";

  /** @param {boolean} backwards */
  async function step(backwards) {
    const { selected, view } = state;
    const edge = { start: backwards ? view.to : view.from, thread: 0, duration: 0, depth: 0, id: 0 };
    const event = spelled({ ...(selected ?? edge), kind });
    /** @type {Call | null} */
    const call = await ask("step", { ...asked(), event, backwards }, left).catch(() => null);
    remark.textContent = call
      ? `${atLeast(call.duration, call.unfinished)}, at ${moment(call.start, 1000)}`
      : `There is no ${backwards ? "earlier" : "later"} call.`;
    if (call) goTo(call);
  }
  input.onkeydown = (event) => event.key !== "Enter" || step(event.shiftKey);

  /** @param {Found} found */
  function render(found) {
    kind = found.kind;
    const areSpans = kind === "async";
    Object.assign(slowest, { disabled: found.count === 0, onclick: () => goTo(found.slowest[0]) });
    const sum = (/** @type {[number, boolean]} */ [nanos, isCut]) =>
      styled("", atLeast(nanos, isCut || found.hasUnfinished));
    total.show(sum([found.total ?? 0, false]));
    if (found.count === 0)
      return box("", threads(), note("No zone or async span here has that in its name."));
    if (found.total === null) {
      total.show(styled("quiet", "…"));
      total.load("covered", { ...asked(), spans: areSpans }, sum, true);
    }
    const other = link(`Show ${counted(found.otherCount, areSpans ? "zone" : "async span")}`, () =>
      update({ prefersSpans: !areSpans }),
    );
    return box("", threads(), results(found, total.target, found.otherCount > 0 && other));
  }
  const hint = () => {
    const { search, searchedGroup: only } = state;
    const words =
      only && (only.value === null ? `Only with no ${only.key} ✕` : `Only ${only.key}=${only.value} ✕`);
    group.replaceChildren(words ? link(words, () => go({ searchedGroup: null })) : "");
    remark.replaceChildren();
    slowest.disabled ||= !search;
    return (
      !search && note("Type the name of a zone, an async span or a thread. Enter steps to the next call.")
    );
  };
  const { bar, loader } = questionPanel("find", asked, render, left, hint);
  bar.prepend(
    input,
    group,
    button("Previous", () => step(true)),
    button("Next", () => step(false)),
    slowest,
    remark,
  );
  return [bar, loader.target];
}

/** @param {Found} found @param {Node} total @param {Node | false} otherKind */
function results(found, total, otherKind) {
  const [p50, p90, p99] = found.percentiles.map(time);
  const calls = counted(found.count, found.kind === "async" ? "async span" : "call");
  const summary = [`${calls} · total `, total, ` · p50 ${p50} · p90 ${p90} · p99 ${p99} `];
  /** @type {Column<Call>[]} */
  const slowest = [
    { title: "Slowest calls", field: "name", show: (call) => link(call.name, () => goTo(call)) },
    numeric("At", "start", (start) => moment(start, 1000)),
    numeric("Time", "duration", (duration, call) => atLeast(duration, call.unfinished)),
  ];
  /** @type {Column<{name: string, count: number}>[]} */
  const columns = [nameColumn("Name", found.kind === "async"), numeric("Calls", "count", count, true)];
  const rows = found.names.map(([name, count]) => ({ name, count }));
  return box(
    "columns",
    box("wide", element("h3", {}, ...summary, otherKind), ...histogram(found.histogram)),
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
