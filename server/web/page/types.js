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
 * @property {number[]} [threads] those whose spans it has
 * @property {{unit: string, step: boolean, fill: boolean, color: number | null}} [style]
 * @property {[start: number, duration: number][]} [frames]
 */

/**
 * @typedef {object} Layout
 * @property {number} duration
 * @property {number} events
 * @property {number} zones
 * @property {number} foldedZones
 * @property {number} droppedZones
 * @property {number} samples
 * @property {number} waits
 * @property {number} lostSamples
 * @property {string[]} warnings
 * @property {{id: number, name: string, ending: string | null, isCrash: boolean, end: number}[]} processes
 * @property {[from: number, to: number]} activity
 * @property {boolean} hasAllocationStacks
 * @property {[string, string][]} facts
 * @property {Track[]} tracks
 * @property {number[]} density
 */

/**
 * @typedef {object} TraceStatus
 * @property {string} name
 * @property {number} file
 * @property {number} version
 * @property {number} moved how far its start has moved since it was first read
 * @property {boolean} isLive
 * @property {boolean} isOpen
 * @property {boolean} isReplacement
 * @property {boolean} isDeleted
 */

/**
 * @typedef {object} Status
 * @property {TraceStatus | null} trace
 * @property {[name: string, reason: string | null][]} runs the oldest first. An incident has its time and reason.
 * @property {boolean} isOfACapture
 * @property {boolean} followsRuns whether a new run is shown when it begins
 * @property {string | null} compared
 * @property {string | null} failure
 * @property {Record<string, number>} progress
 */

/** What tells one event from all others. An `id` of zero stands for any that agrees in the rest.
 * @typedef {{kind: string, thread: number, start: number, duration: number, depth: number, id: number}} Address */
/** @typedef {{file: string, line: number}} Line */
/** @typedef {Address & {name: string, unfinished: boolean}} Call */

/** The first rows of a table, and the number of all.
 * @template Row @typedef {{rows: Row[], count: number}} Rows */

export {};
