// Memory by zone, and locks.

import { box, link, note, styled } from "../dom.js";
import { count, quantity, time } from "../format.js";
import { goTo } from "../state.js";
import { nameColumn } from "./find.js";
import { rangePanel } from "./loader.js";
import { numeric, table } from "./table.js";

/** @import {Column} from "./table.js" */

/** @typedef {{thread: number, start: number}} Place */
/** @typedef {{name: string, allocations: number, allocated_bytes: number, leaks: number, leaked_bytes: number}} MemoryRow */
/** @typedef {{name: string, holds: number, held_ns: number, waits: number, wait_ns: number, longest_wait_ns: number}} Lock */
/** @typedef {{lock: Lock, longest: Place | null, blocker: string | null}} LockRow */

const bytes = (/** @type {number} */ value) => quantity(value, "bytes");

/** @type {Column<MemoryRow>[]} */
const MEMORY = [
  nameColumn((row) => row.name),
  numeric("Allocations", (row) => row.allocations, count),
  numeric("Allocated", (row) => row.allocated_bytes, bytes, true),
  numeric("Never freed", (row) => row.leaks, count),
  numeric("Leaked", (row) => row.leaked_bytes, bytes, true),
];

/** @type {Column<LockRow>[]} */
const LOCKS = [
  { title: "Lock", key: (row) => row.lock.name, show: (row) => row.lock.name },
  { title: "Who blocked whom most", key: (row) => row.blocker ?? "", show: (row) => row.blocker ?? "" },
  numeric("Holds", (row) => row.lock.holds, count),
  numeric("Held", (row) => row.lock.held_ns, time, true),
  numeric("Waits", (row) => row.lock.waits, count),
  numeric("Waited", (row) => row.lock.wait_ns, time, true),
  {
    title: "Longest wait",
    key: (row) => row.lock.longest_wait_ns,
    show: ({ lock: { longest_wait_ns: duration }, longest }) =>
      longest ? link(time(duration), () => goTo({ ...longest, kind: "lock wait", duration, depth: 0 })) : "",
  },
];

/** @param {{rows: MemoryRow[], faults: (Place & {name: string})[], isComplete: boolean}} answer */
function renderMemory({ rows, faults, isComplete }) {
  if (rows.length + faults.length === 0)
    return note("No allocation was recorded here. That takes tickscope::Allocator or a Pool.");
  const lines = faults.map((fault) =>
    box(
      "bar",
      styled("bad", "Wrong free:"),
      link(fault.name, () => goTo({ ...fault, kind: "message", duration: 0, depth: 0 })),
    ),
  );
  const warning =
    !isComplete &&
    box("bar", styled("bad", "Some allocations and frees are missing, so a leak may be none."));
  return box("", warning, ...lines.slice(0, 3), table(MEMORY, rows), ...lines.slice(3));
}

/** @param {LockRow[]} rows */
const renderLocks = (rows) =>
  rows.length > 0
    ? table(LOCKS, rows)
    : note("No lock was recorded here. That takes the locks of tickscope::sync.");

/** @param {AbortSignal} left */
export const memory = (left) => rangePanel("memory", renderMemory, left);

/** @param {AbortSignal} left */
export const locks = (left) => rangePanel("locks", renderLocks, left);
