// The names of processes and tracks, as buttons over the canvas.

import { box, element, part } from "../dom.js";
import { shortened } from "../format.js";
import { state, toggled, update } from "../state.js";

/** @import {Place} from "./places.js" */

/** They are kept from one frame to the next, so that one with the focus keeps it.
 * @type {Map<string, {label: HTMLElement, fold: HTMLElement, pin: HTMLElement}>} */
const labels = new Map();

/** @param {Place} place */
function create({ id, track }) {
  const fold = element("button", {
    type: "button",
    className: track ? "track" : "process",
    onclick: () => update({ collapsed: toggled(state.collapsed, id) }),
  });
  const pin = element("button", {
    type: "button",
    className: "pin",
    hidden: !track,
    onclick: () => update({ pinned: toggled(state.pinned, id) }),
  });
  return { label: box("label", fold, pin), fold, pin };
}

/** @param {Place[]} places those on the screen @param {number} pinnedHeight */
export function showLabels(places, pinnedHeight) {
  const edge = state.scroll + pinnedHeight;
  const shown = places.filter(({ isFixed, top }) => isFixed || top >= edge);
  for (const [id, { label }] of labels) {
    if (shown.some((place) => place.id === id)) continue;
    label.remove();
    labels.delete(id);
  }
  /** @type {Element | null} */
  let previous = null;
  for (const place of shown) {
    const { label, fold, pin } = labels.get(place.id) ?? create(place);
    if (!labels.has(place.id)) previous ? previous.after(label) : part("labels").prepend(label);
    const name = shortened(place.name, 60);
    if (fold.title !== place.name) Object.assign(fold, { textContent: name, title: place.name });
    fold.ariaExpanded = String(place.isOpen);
    Object.assign(pin, { ariaPressed: String(place.isPinned), ariaLabel: place.isPinned ? "Unpin" : "Pin" });
    label.style.top = `${place.top}px`;
    labels.set(place.id, { label, fold, pin });
    previous = label;
  }
  showCurrent(
    places.find(({ isFixed, top, height }) => !isFixed && top + height > edge),
    pinnedHeight,
  );
}

/** Names the topmost track and its process, once their own labels have scrolled away.
 * @param {Place | undefined} place @param {number} top */
function showCurrent(place, top) {
  const current = part("current-track").firstElementChild;
  if (!(current instanceof HTMLElement)) return;
  const process = place?.track && state.layout.processes[place.track.process].name;
  current.hidden = state.scroll === 0 || !process;
  current.textContent = `${process} › ${place?.name}`;
  current.style.top = `${top}px`;
}
