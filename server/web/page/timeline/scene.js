// Fetches what the timeline draws. Drawing never waits for it: it uses the last answer meanwhile.

import { request } from "../api.js";
import { length, selectedSpan, state } from "../state.js";

/** @import {Span} from "../types.js" */

/** Events within this many pixels are folded. */
const FOLD_PIXELS = 4;
/** The share of the view that is fetched beyond each edge. */
const MARGIN = 0.25;

/** The numbers of a cell. For a plot, the last four hold its values. */
export const CELL = {
  SIZE: 8,
  START: 0,
  END: 1,
  COUNT: 2,
  THREAD: 3,
  NAME: 4,
  LONGEST: 5,
  LONGEST_START: 6,
  UNFINISHED: 7,
  BUSY: 7,
  LOW: 4,
  HIGH: 5,
  LAST: 6,
};

/** @typedef {{track: string, kind: string, depth: number, dimmed: boolean, cells: Float64Array}} Row */
/** @typedef {Span & {width: number, tracks: string[], subject: string}} Wanted */

export const scene = {
  /** @type {Map<string, Row[]>} */
  rows: new Map(),
  /** @type {[name: string, color: number | null][]} */
  names: [],
  /** From a thread and a time to another. @type {number[][]} */
  arrows: [],
  /** What the rows answer. @type {Wanted | null} */
  wanted: null,
};
/** The question under way. @type {{filter: string, view: Span, stop: AbortController} | null} */
let pending = null;

/** All beside the view that a scene depends on. */
const subject = () => JSON.stringify([state.status.trace?.version, state.filter, selectedSpan()]);

/** @param {string[]} tracks @param {number} pixels */
export function isSceneCurrent(tracks, pixels) {
  const [{ view }, { wanted }] = [state, scene];
  if (!wanted || wanted.subject !== subject()) return false;
  const ratio = wanted.width / ((length(view) / pixels) * FOLD_PIXELS);
  return (
    ratio > 0.6 &&
    ratio < 1.2 &&
    wanted.from <= view.from &&
    wanted.to >= view.to &&
    tracks.every((id) => wanted.tracks.includes(id))
  );
}

/** Returns whether to draw again. @param {string[]} tracks @param {number} pixels */
export async function fetchScene(tracks, pixels) {
  const [{ view, filter }, asked] = [state, subject()];
  if (pending) {
    // With a filter, a wide view of a long trace takes long, and must not hold up the next one.
    const isLeft =
      pending.filter !== filter || (!state.isFollowing && length(view) < length(pending.view) / 4);
    if (pending.filter && isLeft) pending.stop.abort();
    return false;
  }
  pending = { filter, view, stop: new AbortController() };
  const { signal } = pending.stop;
  const [from, to] = [
    Math.floor(view.from - MARGIN * length(view)),
    Math.ceil(view.to + MARGIN * length(view)),
  ];
  const width = (length(view) / pixels) * FOLD_PIXELS;
  try {
    const bytes = await (
      await request("scene", { ...selectedSpan(), from, to, width, tracks: tracks.join(",") }, { signal })
    ).arrayBuffer();
    decode(bytes);
    scene.wanted = { from, to, width, tracks, subject: asked };
    return true;
  } catch (error) {
    if (signal.aborted) return true;
    throw error;
  } finally {
    pending = null;
  }
}

/** @param {ArrayBuffer} bytes */
function decode(bytes) {
  const numbers = new Float64Array(bytes);
  /** @type {{rows: (Omit<Row, "cells"> & {cells: number})[], names: typeof scene.names, arrows: number[][]}} */
  const header = JSON.parse(new TextDecoder().decode(new Uint8Array(bytes, 8, numbers[0])));
  let at = 1 + numbers[0] / 8;
  const rows = header.rows.map((row) => {
    const from = at;
    at += row.cells * CELL.SIZE;
    return { ...row, cells: numbers.subarray(from, at) };
  });
  scene.rows = Map.groupBy(rows, (row) => row.track);
  scene.names = header.names;
  scene.arrows = header.arrows;
}
