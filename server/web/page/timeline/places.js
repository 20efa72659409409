// Where each process, track and row lies, from the top of the timeline.

import { state } from "../state.js";
import { scene } from "./scene.js";

/** @import {Track} from "../types.js" */

export const HEADING = 20;
export const ROW = 18;
const PROCESS_HEADING = 24;
const PLOT = 56;
const MARGIN = 4;

/** Kinds that a thread shows as marks beside its name. */
export const MARKS = ["message", "other"];

/** Kinds that a thread shows in rows of their own, below its zones. */
const BELOW_ZONES = ["folded", "sample", "running", "lock wait", "lock hold"];

/** @param {Track} track */
export const lowerRows = (track) => BELOW_ZONES.filter((kind) => track.kinds.includes(kind));

/**
 * A track, or without one the heading of a process.
 * @typedef {{id: string, name: string, top: number, height: number, isOpen: boolean, isPinned: boolean, isFixed: boolean, track?: Track}} Place
 */

/** The lines of a track. Async spans that are one cell in the whole trace may need many in a close view.
 * @param {Track} track */
export function linesOf(track) {
  const lines = (scene.rows.get(track.id) ?? []).flatMap((row) => row.lines ?? []);
  return lines.reduce((most, line) => Math.max(most, line + 1), track.depth);
}

/** @param {Track} track */
function heightOf(track) {
  const lines = track.type === "frames" ? 1 : linesOf(track) + lowerRows(track).length;
  const body = track.type === "plot" ? PLOT : ROW * lines;
  return HEADING + (body && body + MARGIN);
}

/** @param {Track} track */
const nameOf = (track) => (track.type === "frames" ? `frames: ${track.name}` : track.name);

/** The pinned tracks come first. They stay in sight unless they take most of `room`. @param {number} room */
export function arrange(room) {
  /** @type {Place[]} */
  const places = [];
  const { layout, pinned, trackSearch } = state;
  const [collapsed, search] = [new Set(state.collapsed), trackSearch.toLowerCase()];
  let [top, process] = [0, -1];
  /** @param {string} id @param {string} name @param {Track} [track] */
  const add = (id, name, track) => {
    const isOpen = !collapsed.has(id);
    const height = !track ? PROCESS_HEADING : isOpen ? heightOf(track) : HEADING;
    places.push({ id, name, top, height, isOpen, isPinned: pinned.includes(id), isFixed: false, track });
    top += height;
  };
  for (const track of layout.tracks.filter(({ id }) => pinned.includes(id)))
    add(track.id, nameOf(track), track);
  const pinnedHeight = top <= 0.6 * room ? top : 0;
  for (const place of places) place.isFixed = pinnedHeight > 0;
  for (const track of layout.tracks) {
    const { id, name, ending } = layout.processes[track.process];
    const isFound = !search || [name, nameOf(track)].some((text) => text.toLowerCase().includes(search));
    if (pinned.includes(track.id) || !isFound) continue;
    if (id !== process) {
      process = id;
      add(`g${process}`, ending ? `${name} · ${ending}` : name);
    }
    if (!collapsed.has(`g${process}`)) add(track.id, nameOf(track), track);
  }
  return { places, pinnedHeight, height: top };
}

/** @param {Place[]} places @param {number} top @param {number} bottom */
export const within = (places, top, bottom) =>
  places.filter((place) => place.top < bottom && place.top + place.height > top);
