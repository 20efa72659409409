// Memory by zone, and locks.

import { box, link, long, note, styled } from "../dom.js";
import { atLeast, bytes, count } from "../format.js";
import { partOfQuestion } from "../question.js";
import { goTo } from "../state.js";
import { nameColumn } from "./columns.js";
import { questionPanel, SELECTION } from "./loader.js";
import { numeric, table } from "./table.js";

/** @import {Call, Rows} from "../types.js" */
/** @import {Column} from "./table.js" */

/** @typedef {{name: string, allocations: number, allocated_bytes: number, leaks: number, leaked_bytes: number}} MemoryRow */
/**
 * @typedef {{name: string, blocker: string, longest: Call | null}
 *   & Record<"holds" | "held_ns" | "waits" | "wait_ns" | "longest_wait_ns" | `unfinished_${"holds" | "waits"}`, number>} LockRow
 */

/** The collector lists no more faults. */
const MOST_FAULTS = 1000;

/** @type {Column<MemoryRow>[]} */
const MEMORY = [
  nameColumn("Zone"),
  numeric("Allocations", "allocations", count),
  numeric("Allocated", "allocated_bytes", bytes, true),
  numeric("Never freed", "leaks", count),
  numeric("Leaked", "leaked_bytes", bytes, true),
];

/** @type {Column<LockRow>[]} */
const LOCKS = [
  { title: "Lock", field: "name", show: (row) => long(row.name) },
  { title: "Who blocked whom most", field: "blocker", show: (row) => long(row.blocker), isText: true },
  numeric("Holds", "holds", count),
  numeric("Held", "held_ns", (nanos, row) => atLeast(nanos, row.unfinished_holds > 0), true),
  numeric("Waits", "waits", count),
  numeric("Waited", "wait_ns", (nanos, row) => atLeast(nanos, row.unfinished_waits > 0), true),
  {
    title: "Longest wait",
    field: "longest_wait_ns",
    show: ({ longest_wait_ns: duration, longest }) =>
      longest ? link(atLeast(duration, longest.unfinished), () => goTo(longest)) : "",
  },
];

/** @param {{zones: Rows<MemoryRow>, faults: Call[], isComplete: boolean}} answer */
function renderMemory({ zones, faults, isComplete }) {
  if (zones.count + faults.length === 0)
    return note("No allocation was recorded here. That takes tickscope::Allocator or a Pool.");
  const lines = faults.map((fault) =>
    box(
      "bar",
      styled("bad", "Fault:"),
      link(fault.name, () => goTo(fault)),
    ),
  );
  return box(
    "",
    !isComplete &&
      box("bar", styled("bad", "Some allocations and frees are missing, so a leak may be none.")),
    ...lines.slice(0, 3),
    table(MEMORY, zones),
    ...lines.slice(3),
    faults.length >= MOST_FAULTS && note("Later faults are not listed."),
  );
}

/** @param {Rows<LockRow>} locks */
const renderLocks = (locks) =>
  locks.count > 0
    ? table(LOCKS, locks)
    : note("No lock was recorded here. That takes the locks of tickscope::sync.");

/** @param {AbortSignal} left */
export function memory(left) {
  const { bar, loader } = questionPanel("memory", () => partOfQuestion(SELECTION), renderMemory, left);
  return [bar, loader.target];
}

/** @param {AbortSignal} left */
export function locks(left) {
  const { bar, loader } = questionPanel("locks", () => partOfQuestion(SELECTION), renderLocks, left);
  return [bar, loader.target];
}
