// Where each process, track and row lies, from the top of the timeline.

import { state } from "../state.js";

/** @import {Track} from "../types.js" */

export const HEADING = 20;
export const ROW = 18;
const PROCESS_HEADING = 24;
const PLOT = 56;
const MARGIN = 4;

/** Kinds that a thread shows as marks beside its name. */
export const MARKS = ["message", "other"];

/** Kinds that a thread shows in rows of their own, below its zones. */
const BELOW_ZONES = ["sample", "running", "lock wait", "lock hold"];

/** @param {Track} track */
export const lowerRows = (track) => BELOW_ZONES.filter((kind) => track.kinds.includes(kind));

/**
 * A track, or without one the heading of a process.
 * @typedef {{id: string, name: string, top: number, height: number, isOpen: boolean, track?: Track}} Place
 */

/** @param {Track} track */
function bodyHeight(track) {
  if (track.type === "plot") return PLOT;
  return ROW * (track.type === "frames" ? 1 : track.depth + lowerRows(track).length);
}

export function arrange() {
  /** @type {Place[]} */
  const places = [];
  const collapsed = new Set(state.collapsed);
  let [top, process] = [0, -1];
  /** @param {string} id @param {string} name @param {number} height @param {Track} [track] */
  const add = (id, name, height, track) => {
    places.push({ id, name, top, height, isOpen: !collapsed.has(id), track });
    top += height;
  };
  for (const track of state.layout.tracks) {
    if (track.process !== process) {
      process = track.process;
      const [name, ending] = state.layout.processes[process];
      add(`g${process}`, ending ? `${name} · ${ending}` : name, PROCESS_HEADING);
    }
    if (collapsed.has(`g${process}`)) continue;
    const body = collapsed.has(track.id) ? 0 : bodyHeight(track);
    add(
      track.id,
      track.type === "frames" ? `frames: ${track.name}` : track.name,
      HEADING + (body && body + MARGIN),
      track,
    );
  }
  return { places, height: top };
}

/** @param {Place[]} places @param {number} top @param {number} bottom */
export const within = (places, top, bottom) =>
  places.filter((place) => place.top < bottom && place.top + place.height > top);
