// The selected event: its times, its fields, the zones around and within it, and its source.

import { box, button, element, facts, link, note, styled } from "../dom.js";
import { atLeast, count, counted, moment, percent, time } from "../format.js";
import { partOfQuestion, spelled, watchQuestion } from "../question.js";
import { go, goTo, spanOf, state, whenGrown, zoomTo } from "../state.js";
import { canAnswer, isStored } from "../stored.js";
import { findCalls } from "./columns.js";
import { linkToFunction } from "./functions.js";
import { Loader } from "./loader.js";
import { requestTable } from "./request.js";
import { source as code } from "./source.js";
import { numeric, table } from "./table.js";
import { askWhy } from "./why.js";

/** @import {Address, Call, Line} from "../types.js" */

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
 * @property {[name: string, file: string, line: number][]} [stack]
 */
/** @typedef {{event: Description, fields: [string, string][], parents: Call[], parentCount: number, holders: Call[], callers: string[], source: Line | null}} Inspection */
/** @typedef {{name: string, count: number, total: number, unfinished: boolean, slowest: Call}} Children */
/** @typedef {{selfTime: number, running: number | null, unseen: number, samples: number, children: Children[], childCount: number}} Inside */

/** @param {Description} event @param {[string, string][]} fields @param {number} thread */
function about(event, fields, thread) {
  const { name, duration_ns: duration, unfinished } = event;
  const span = spanOf({ start: event.start_ns, duration });
  const isCall = ["zone", "async"].includes(event.kind);
  const lasted = unfinished ? `≥ ${time(duration)}; its end is not known` : time(duration);
  const actions = box(
    "",
    duration > 0 && button("Zoom", () => zoomTo(span)),
    " ",
    duration > 0 &&
      (!isStored || event.kind === "async") &&
      button("Flame graph", () =>
        go({
          range: event.kind === "async" ? null : { ...span, thread },
          flameOf: "",
          block: "",
          tab: "flame",
        }),
      ),
    " ",
    isCall && canAnswer("find") && button("All calls", () => findCalls(name, event.kind === "async")),
    " ",
    isCall && button("Why slow?", () => askWhy(undefined)),
  );
  const known = facts([
    ["Time", duration > 0 || event.kind === "zone" ? lasted : ""],
    ["Kind", event.kind === "zone" ? "" : event.kind],
    ["Start", moment(event.start_ns)],
    ["Thread", event.thread || String(event.tid ?? "")],
    ["Category", event.category ?? ""],
    ...fields.filter(([key]) => !(unfinished && key === "unfinished")),
  ]);
  return box("", element("h2", {}, name || event.kind), known, actions);
}

/** @param {Inside} inside @param {Description} zone */
function within(
  { selfTime, running, unseen, samples, children, childCount },
  { duration_ns: duration, unfinished },
) {
  /** @type {import("./table.js").Column<Children>[]} */
  const columns = [
    { title: "Children", field: "name", show: ({ name, slowest }) => link(name, () => goTo(slowest)) },
    numeric("Calls", "count", count),
    numeric("Total", "total", (total, row) => atLeast(total, row.unfinished), true),
  ];
  return box(
    "",
    facts([
      ["Self time", `${atLeast(selfTime, unfinished)}, ${percent(duration ? selfTime / duration : 1)}`],
      ["Running", running === null ? "" : time(running)],
      ["Waiting", running === null ? "" : time(duration - running - unseen)],
      ["Not seen by the sampler", unseen > 0 ? time(unseen) : ""],
      ["Samples", samples > 0 ? count(samples) : ""],
    ]),
    children.length > 0 && table(columns, { rows: children, count: childCount }),
  );
}

/** @param {AbortSignal} left */
export function details(left) {
  const [outer, inner] = [new Loader(box("body"), left), new Loader(box(""), left)];
  /** @param {Address} address @param {Inspection} inspection */
  const render = (address, { event, fields, parents, parentCount, holders, callers, source }) => {
    if (event.kind === "zone")
      inner.load("inside", { event: spelled(address) }, (/** @type {Inside} */ inside) =>
        within(inside, event),
      );
    if (event.kind === "async") inner.load("request", { event: spelled(address) }, requestTable);
    const path = parents.flatMap((parent, index) => [
      index > 0 && " › ",
      link(parent.name, () => goTo(parent)),
    ]);
    const held = holders.map((hold) =>
      box(
        "",
        styled("quiet", "Held by "),
        link(`${hold.name}, for ${atLeast(hold.duration, hold.unfinished)}`, () => goTo(hold)),
      ),
    );
    const outer =
      parentCount > parents.length ? `${counted(parentCount - parents.length, "outer zone")} › ` : "";
    const relatives = box(
      event.kind === "async" ? "wider" : "",
      parents.length > 0 && box("", styled("quiet", `Within ${outer}`), ...path),
      ...held,
      ...(event.stack ?? []).map(([name, file, line]) =>
        box(
          "frame",
          event.kind === "sample" ? linkToFunction(name) : name,
          " ",
          styled("quiet", file && `${file.split("/").pop()}:${line}`),
        ),
      ),
      ...callers.map((name) => box("frame", name)),
      inner.target,
    );
    return box(
      "columns",
      about(event, fields, address.thread),
      relatives,
      source && event.kind !== "async" && code(source, left),
    );
  };
  const show = () => {
    const { selected } = state;
    inner.show();
    if (selected)
      outer.load("inspect", { event: spelled(selected) }, (/** @type {Inspection} */ found) =>
        render(selected, found),
      );
    else
      outer.show(
        note("Click a zone to see its times, fields and source. Press ? for the keys."),
        box("columns", facts(state.layout.facts)),
      );
  };
  watchQuestion(() => partOfQuestion(["event"]), show, left);
  whenGrown(show, left, () => true);
  show();
  return [outer.target];
}
