// Fetches what the timeline draws. Drawing never waits for it: it uses the last answer meanwhile.

import { request } from "../api.js";
import { spelled } from "../question.js";
import { length, selectedSpan, state } from "../state.js";
import { isStored } from "../stored.js";
import { assignLines, decode } from "./cells.js";
import { storedScene } from "./stored-scene.js";

/** @import {Row} from "./cells.js" */
/** @import {Span} from "../types.js" */

/** Events within this many pixels are folded. */
const FOLD_PIXELS = 4;
/** The share of the view that is fetched beyond each edge. */
const MARGIN = 0.25;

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
    const span = selectedSpan();
    const parameters = {
      event: span && spelled(span),
      where: filter || null,
      from,
      to,
      width,
      tracks: tracks.join(","),
    };
    const { rows, names, arrows } = isStored
      ? await storedScene({ from, to, width, tracks })
      : decode(await (await request("scene", parameters, { signal })).arrayBuffer());
    Object.assign(scene, { rows: Map.groupBy(rows, (row) => row.track), names, arrows });
    for (const ofTrack of scene.rows.values()) if (ofTrack[0].kind === "async") assignLines(ofTrack);
    scene.wanted = { from, to, width, tracks, subject: asked };
    return true;
  } catch (error) {
    if (signal.aborted) return true;
    throw error;
  } finally {
    pending = null;
  }
}
