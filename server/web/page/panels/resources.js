// Memory by zone, and locks.

import { box, link, note, styled } from "../dom.js";
import { bytes, count, time } from "../format.js";
import { goTo } from "../state.js";
import { nameColumn } from "./columns.js";
import { questionPanel } from "./loader.js";
import { numeric, table } from "./table.js";

/** @import {Call, Rows} from "../types.js" */
/** @import {Column} from "./table.js" */

/** @typedef {{thread: number, start: number}} Place */
/** @typedef {{name: string, allocations: number, allocated_bytes: number, leaks: number, leaked_bytes: number}} MemoryRow */
/**
 * @typedef {{name: string, blocker: string, longest: Place | null}
 *   & Record<"holds" | "held_ns" | "waits" | "wait_ns" | "longest_wait_ns", number>} LockRow
 */

/** The collector lists no more wrong frees. */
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
  { title: "Lock", field: "name", show: (row) => row.name },
  { title: "Who blocked whom most", field: "blocker", show: (row) => row.blocker },
  numeric("Holds", "holds", count),
  numeric("Held", "held_ns", time, true),
  numeric("Waits", "waits", count),
  numeric("Waited", "wait_ns", time, true),
  {
    title: "Longest wait",
    field: "longest_wait_ns",
    show: ({ longest_wait_ns: duration, longest }) =>
      longest ? link(time(duration), () => goTo({ ...longest, kind: "lock wait", duration, depth: 0 })) : "",
  },
];

/** @param {{zones: Rows<MemoryRow>, faults: Call[], isComplete: boolean}} answer */
function renderMemory({ zones, faults, isComplete }) {
  if (zones.count + faults.length === 0)
    return note("No allocation was recorded here. That takes tickscope::Allocator or a Pool.");
  const lines = faults.map((fault) =>
    box(
      "bar",
      styled("bad", "Wrong free:"),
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
    faults.length >= MOST_FAULTS && note("Later wrong frees are not listed."),
  );
}

/** @param {Rows<LockRow>} locks */
const renderLocks = (locks) =>
  locks.count > 0
    ? table(LOCKS, locks)
    : note("No lock was recorded here. That takes the locks of tickscope::sync.");

/** @param {AbortSignal} left */
export function memory(left) {
  const { bar, loader } = questionPanel("memory", renderMemory, left);
  return [bar, loader.target];
}

/** @param {AbortSignal} left */
export function locks(left) {
  const { bar, loader } = questionPanel("locks", renderLocks, left);
  return [bar, loader.target];
}
