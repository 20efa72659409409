// How busy the devices were, with which kernels, and what the host had to do with that.

import { box, link, long, note } from "../dom.js";
import { count, percent, time } from "../format.js";
import { partOfQuestion } from "../question.js";
import { goTo } from "../state.js";
import { nameColumn } from "./columns.js";
import { questionPanel, SELECTION } from "./loader.js";
import { numeric, table } from "./table.js";

/** @import {Call, Rows} from "../types.js" */
/** @import {Column} from "./table.js" */

/** @typedef {{name: string, busy_ns: number, idle_ns: number}} DeviceRow */
/** @typedef {{name: string, device_ns: number, idle_ns: number}} ZoneRow */
/**
 * @typedef {{name: string, short: string, device: string, longest: Call | null}
 *   & Record<"count" | "total" | "p50" | "max", number>} KernelRow
 */

/** @type {Column<DeviceRow>[]} */
const DEVICES = [
  { title: "Device", field: "name", show: (row) => row.name },
  numeric("Busy", "busy_ns", (busy, row) => `${time(busy)}, ${percent(busy / (busy + row.idle_ns || 1))}`),
  numeric("Idle", "idle_ns", time),
];

/** @type {Column<KernelRow>[]} */
const KERNELS = [
  { title: "Kernel", field: "name", show: (row) => Object.assign(long(row.short), { title: row.name }) },
  { title: "Device", field: "device", show: (row) => row.device },
  numeric("Calls", "count", count),
  numeric("Total", "total", time, true),
  numeric("p50", "p50", time),
  {
    title: "Max",
    field: "max",
    show: ({ max, longest }) => (longest ? link(time(max), () => goTo(longest)) : time(max)),
  },
];

/** @type {Column<ZoneRow>[]} */
const ZONES = [
  nameColumn("Zone of the host"),
  numeric("Launched", "device_ns", time, true),
  numeric("Device idle meanwhile", "idle_ns", time, true),
];

/** @param {{devices: Rows<DeviceRow>, kernels: Rows<KernelRow>, zones: Rows<ZoneRow>}} answer */
const render = ({ devices, kernels, zones }) =>
  devices.count > 0
    ? box("", table(DEVICES, devices), table(KERNELS, kernels), table(ZONES, zones))
    : note("No device was recorded. That takes `collector run --cuda`, a device track, or PyTorch's trace.");

/** @param {AbortSignal} left */
export function gpu(left) {
  const { bar, loader } = questionPanel("gpu", () => partOfQuestion(SELECTION), render, left);
  return [bar, loader.target];
}
