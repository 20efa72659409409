// Zones by name: the spread of their durations, and steps from one call to the next.

import { ask } from "../api.js";
import { box, button, element, link, note, styled, withShare } from "../dom.js";
import { count, counted, moment, time } from "../format.js";
import { goTo, state, update, watch, whenSettled } from "../state.js";
import { Loader } from "./loader.js";
import { numeric, table } from "./table.js";

/** @import {Call} from "../types.js" */
/** @import {Column} from "./table.js" */

/**
 * @typedef {object} Found
 * @property {number} count
 * @property {number} total
 * @property {number[]} percentiles
 * @property {[name: string, count: number][]} names
 * @property {[least: number, count: number, slowest: Call | null][]} histogram
 * @property {Call[]} slowest
 */

/** A column of names, each of which leads to its calls.
 * @template Row @param {(row: Row) => string} key @returns {Column<Row>} */
export const nameColumn = (key) => ({
  title: "Zone",
  key,
  show: (row) => link(key(row) || "(no name)", () => update({ search: `"${key(row)}"`, tab: "find" })),
});

/** @param {AbortSignal} left */
export function find(left) {
  const [body, remark] = [box("body"), styled("quiet", "")];
  const loader = new Loader(body, left);
  const input = element("input", {
    type: "search",
    ariaLabel: "Name of a zone",
    placeholder: 'Part of a name, or a "whole name"',
  });
  input.addEventListener("input", () => update({ search: input.value }));

  /** @param {boolean} backwards */
  async function step(backwards) {
    const from = state.selected ?? {
      start: backwards ? state.view.to : state.view.from,
      thread: 0,
      depth: 0,
    };
    /** @type {Call | null} */
    const call = await ask(
      "step",
      { text: state.search, start: from.start, thread: from.thread, depth: from.depth, backwards },
      left,
    ).catch(() => null);
    remark.textContent = call
      ? `${time(call.duration)}, at ${moment(call.start, 1000)}`
      : `There is no ${backwards ? "earlier" : "later"} call.`;
    if (call) goTo(call);
  }
  input.onkeydown = (event) => event.key !== "Enter" || step(event.shiftKey);

  const slowest = button("Slowest", () => {});
  const search = () => {
    input.value = state.search;
    remark.textContent = "";
    slowest.disabled = true;
    if (!state.search) return loader.show(note("Type the name of a zone. Enter steps to its next call."));
    loader.load("find", { text: state.search }, (/** @type {Found} */ found) => {
      if (found.count === 0) return note("No zone has that in its name.");
      Object.assign(slowest, { disabled: false, onclick: () => goTo(found.slowest[0]) });
      return results(found);
    });
  };
  watch(["search"], search, left);
  whenSettled(search, left);
  search();
  return [
    box(
      "bar",
      input,
      button("Previous", () => step(true)),
      button("Next", () => step(false)),
      slowest,
      remark,
    ),
    body,
  ];
}

/** @param {Found} found */
function results(found) {
  const [p50, p90, p99] = found.percentiles.map(time);
  const summary = `${counted(found.count, "call")} · total ${time(found.total)} · p50 ${p50} · p90 ${p90} · p99 ${p99}`;
  /** @type {Column<Call>} */
  const calls = {
    title: "Slowest calls",
    key: (call) => call.name,
    show: (call) => link(call.name, () => goTo(call)),
  };
  const at = numeric(
    "At",
    (/** @type {Call} */ call) => call.start,
    (start) => moment(start, 1000),
  );
  return box(
    "columns",
    box("wide", element("h3", {}, summary), ...histogram(found.histogram)),
    box("", table([calls, at, numeric("Time", (call) => call.duration, time)], found.slowest)),
    found.names.length > 1 &&
      box(
        "",
        table(
          [
            nameColumn((/** @type {[string, number]} */ row) => row[0]),
            numeric("Calls", (row) => row[1], count, true),
          ],
          found.names,
        ),
      ),
  );
}

/** Both axes are logarithmic, so that one slow call among millions still shows.
 * @param {Found["histogram"]} bins */
function histogram(bins) {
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
