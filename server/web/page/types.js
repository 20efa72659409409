// What the collector answers. Times are nanoseconds from the start of the trace.

/** @typedef {{from: number, to: number}} Span */

/**
 * @typedef {object} Track
 * @property {string} id
 * @property {number} process
 * @property {"frames" | "thread" | "async" | "plot"} type
 * @property {string} name
 * @property {number} depth
 * @property {string[]} kinds
 * @property {{unit: string, step: boolean, fill: boolean, color: number | null}} [style]
 * @property {[start: number, duration: number][]} [frames]
 */

/**
 * @typedef {object} Layout
 * @property {number} duration
 * @property {number} events
 * @property {number} zones
 * @property {number} droppedZones
 * @property {number} samples
 * @property {number} lostSamples
 * @property {string[]} warnings
 * @property {[name: string, ending: string | null][]} processes
 * @property {[string, string][]} facts
 * @property {Track[]} tracks
 * @property {number[]} density
 */

/** @typedef {{name: string, file: number, version: number, isLive: boolean, isOpen: boolean}} TraceStatus */
/** @typedef {{trace: TraceStatus | null, compared: string | null, progress: Record<string, number>}} Status */

/** What tells one event from all others.
 * @typedef {{kind: string, thread: number, start: number, duration: number, depth: number, name?: string}} Address */
/** @typedef {Omit<Address, "kind"> & {name: string}} Call */
/** @typedef {{count: number, total: number, p50: number, p90: number, p99: number, max: number}} Spread */

export {};
