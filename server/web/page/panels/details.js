// The selected event: its times, its fields, the zones around and within it, and its source.

import { box, button, element, link, note, styled } from "../dom.js";
import { count, moment, percent, time } from "../format.js";
import { goTo, spanOf, state, update, watch, whenSettled, zoomTo } from "../state.js";
import { Loader } from "./loader.js";
import { numeric, table } from "./table.js";

/** @import {Address, Call} from "../types.js" */

/**
 * @typedef {object} Description
 * @property {string} kind
 * @property {string} name
 * @property {string} [category]
 * @property {number} start_ns
 * @property {number} duration_ns
 * @property {string} thread
 * @property {string | number | null} tid
 * @property {boolean} unfinished
 * @property {unknown} [args]
 * @property {object} [members]
 * @property {number} thread_number
 * @property {[name: string, file: string, line: number][]} [stack]
 */
/** @typedef {{file: string, line: number, lines: [number, string][]}} Excerpt */
/** @typedef {{event: Description, parents: Call[], holders: Call[], source: Excerpt | null}} Inspection */
/** @typedef {{count: number, total: number, slowest: Call}} Children */
/** @typedef {{selfTime: number, running: number | null, samples: number, children: Children[]}} Inside */

/** One argument may be megabytes long. */
const LONGEST_VALUE = 4000;
const MOST_FIELDS = 200;

/** @param {[string, unknown][]} entries */
function facts(entries) {
  const rows = entries.slice(0, MOST_FIELDS).flatMap(([key, value]) => {
    const text = typeof value === "string" ? value : JSON.stringify(value);
    const shown = text.length > LONGEST_VALUE ? `${text.slice(0, LONGEST_VALUE)}…` : text;
    return text ? [element("dt", {}, key), element("dd", {}, shown)] : [];
  });
  return element("dl", {}, ...rows);
}

/** @param {Description} event */
function about(event) {
  const { name, args, duration_ns: duration, unfinished } = event;
  const span = spanOf({ start: event.start_ns, duration });
  /** @type {[string, unknown][]} */
  const fields = typeof args === "object" ? Object.entries(args ?? {}) : [["args", args ?? ""]];
  const lasted = unfinished ? `at least ${time(duration)}; its end is not known` : time(duration);
  const actions = box(
    "",
    duration > 0 && button("Zoom", () => zoomTo(span)),
    " ",
    duration > 0 &&
      button("Flame graph", () => update({ range: { ...span, thread: event.thread_number }, tab: "flame" })),
    " ",
    event.kind === "zone" && button("All calls", () => update({ search: `"${name}"`, tab: "find" })),
  );
  const known = facts([
    ["Time", duration > 0 || event.kind === "zone" ? lasted : ""],
    ["Kind", event.kind === "zone" ? "" : event.kind],
    ["Start", moment(event.start_ns)],
    ["Thread", event.thread || String(event.tid ?? "")],
    ["Category", event.category ?? ""],
    ...fields.filter(([key]) => !(unfinished && key === "unfinished")),
    ...Object.entries(event.members ?? {}),
  ]);
  return box("", element("h2", {}, name.slice(0, LONGEST_VALUE) || event.kind), known, actions);
}

/** @param {Inside} inside @param {number} duration */
function within({ selfTime, running, samples, children }, duration) {
  /** @type {import("./table.js").Column<Children>[]} */
  const columns = [
    {
      title: "Children",
      key: (row) => row.slowest.name,
      show: ({ slowest }) => link(slowest.name, () => goTo(slowest)),
    },
    numeric("Calls", (row) => row.count, count),
    numeric("Total", (row) => row.total, time, true),
  ];
  return box(
    "",
    facts([
      ["Self time", `${time(selfTime)}, ${percent(duration ? selfTime / duration : 1)}`],
      ["Running", running === null ? "" : time(running)],
      ["Waiting", running === null ? "" : time(duration - running)],
      ["Samples", samples > 0 ? count(samples) : ""],
    ]),
    children.length > 0 && table(columns, children),
  );
}

/** @param {Excerpt} source */
function code({ file, line, lines }) {
  const shown = lines
    .filter(([number]) => number >= line - 4)
    .map(([number, text]) =>
      element("div", { ariaCurrent: number === line ? "true" : null }, styled("", String(number)), text),
    );
  const missing = styled("quiet", "The trace has no source code. Capture or convert it with --source DIR.");
  return box(
    "wide",
    element("h3", {}, `${file}:${line}`),
    shown.length > 0 ? box("code", ...shown) : missing,
  );
}

/** @param {AbortSignal} left */
export function details(left) {
  const [outer, inner] = [new Loader(box("body"), left), new Loader(box(""), left)];
  /** @param {Address} address @param {Inspection} inspection */
  const render = (address, { event, parents, holders, source }) => {
    if (event.kind === "zone")
      inner.load("inside", address, (/** @type {Inside} */ inside) => within(inside, event.duration_ns));
    const path = parents.flatMap((parent, index) => [
      index > 0 && " › ",
      link(parent.name, () => goTo(parent)),
    ]);
    const held = holders.map((hold) =>
      box(
        "",
        styled("quiet", "Held by "),
        link(`${hold.name}, for ${time(hold.duration)}`, () => goTo({ ...hold, kind: "lock hold" })),
      ),
    );
    const relatives = box(
      "",
      parents.length > 0 && box("", styled("quiet", "Within "), ...path),
      ...held,
      ...(event.stack ?? []).map(([name, file, line]) =>
        box("frame", name, " ", styled("quiet", file && `${file.split("/").pop()}:${line}`)),
      ),
      inner.target,
    );
    return box("columns", about(event), relatives, source && code(source));
  };
  const show = () => {
    const { selected } = state;
    inner.show();
    if (selected)
      outer.load("inspect", selected, (/** @type {Inspection} */ found) => render(selected, found));
    else
      outer.show(
        note("Click a zone to see its times, fields and source. Press ? for the keys."),
        box("columns", facts(state.layout.facts)),
      );
  };
  watch(["selected"], show, left);
  whenSettled(show, left);
  show();
  return [outer.target];
}
