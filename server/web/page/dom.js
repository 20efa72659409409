// Text from a trace enters the page only as text nodes, through `element`.

import { count, shortened } from "./format.js";

/** @typedef {Node | string | false | null | undefined} Child */

/**
 * @template {keyof HTMLElementTagNameMap} Tag
 * @param {Tag} tag
 * @param {NoInfer<Partial<HTMLElementTagNameMap[Tag]>>} properties
 * @param {...Child} children
 * @returns {HTMLElementTagNameMap[Tag]}
 */
export function element(tag, properties = {}, ...children) {
  const made = Object.assign(document.createElement(tag), properties);
  made.append(.../** @type {(Node | string)[]} */ (children.filter(Boolean)));
  return made;
}

/** @param {string} className @param {...Child} children */
export const box = (className, ...children) => element("div", { className }, ...children);

/** @param {string} className @param {string} text */
export const styled = (className, text) => element("span", { className }, text);

/** @param {string} text @param {() => void} onclick */
export const button = (text, onclick) => element("button", { type: "button", onclick }, text);

/** @param {string} text */
const classOf = (text) => (text.length > 50 ? "long" : "");

/** @param {string} text @param {() => void} onclick @param {number} [most] letters to show */
export const link = (text, onclick, most) =>
  element(
    "button",
    { type: "button", className: `link ${classOf(text)}`, title: text, onclick },
    shortened(text, most),
  );

/** A text that may be too long to show whole. @param {string} text */
export const long = (text) => element("span", { className: classOf(text), title: text }, shortened(text));

const MOST_FACTS = 200;

/** Leaves out the entries with no text. @param {[string, string][]} entries */
export function facts(entries) {
  const rows = entries
    .slice(0, MOST_FACTS)
    .flatMap(([key, text]) => (text ? [element("dt", {}, key), element("dd", {}, text)] : []));
  const more = entries.length - MOST_FACTS;
  return element("dl", {}, ...rows, more > 0 && element("dt", {}, `and ${count(more)} more`));
}

/** @param {...Child} children */
export const note = (...children) => element("p", { className: "note" }, ...children);

/** A choice between some values, each with its words.
 * @param {string} label @param {[value: string, words: string][]} choices @param {string} chosen */
export function choice(label, choices, chosen) {
  const options = choices.map(([value, words]) =>
    element("option", { value, selected: value === chosen }, words),
  );
  return element("select", { ariaLabel: label, hidden: choices.length < 2 }, ...options);
}

/**
 * @template {HTMLElement} Type
 * @param {string} id
 * @param {new () => Type} type
 */
export function byId(id, type) {
  const found = document.getElementById(id);
  if (!(found instanceof type)) throw new Error(`the page lacks #${id}`);
  return found;
}

/** @param {string} id */
export const part = (id) => byId(id, HTMLElement);

/**
 * Fills a share of an element's background.
 * @template {HTMLElement} Type
 * @param {Type} target
 * @param {number} share
 */
export function withShare(target, share) {
  target.style.setProperty("--share", `${100 * share}%`);
  return target;
}

/** Shows lines of text beside the pointer, or with none, hides them.
 * @param {MouseEvent} pointer @param {string[]} lines */
export function showTooltip(pointer, lines) {
  const tooltip = part("tooltip");
  tooltip.hidden = lines.length === 0;
  tooltip.textContent = lines.join("\n");
  tooltip.style.left = "0";
  const below = pointer.clientY + 18;
  tooltip.style.left = `${Math.max(0, Math.min(pointer.clientX + 12, innerWidth - tooltip.offsetWidth - 4))}px`;
  tooltip.style.top = `${below + tooltip.offsetHeight < innerHeight ? below : pointer.clientY - tooltip.offsetHeight - 8}px`;
}

const hideTooltip = () => part("tooltip").toggleAttribute("hidden", true);

/** @param {HTMLElement} target @param {(pointer: MouseEvent) => string[]} describe */
export function addTooltip(target, describe) {
  target.addEventListener("pointermove", (event) => showTooltip(event, event.buttons ? [] : describe(event)));
  for (const name of ["pointerleave", "wheel"]) target.addEventListener(name, hideTooltip, { passive: true });
  addEventListener("keydown", hideTooltip);
}

/**
 * Tells drags from clicks.
 * @param {HTMLElement} target
 * @param {(down: PointerEvent) => (now: PointerEvent) => void} begin returns what each move does
 * @param {(click: PointerEvent) => void} click
 */
export function onDrag(target, begin, click = () => {}) {
  target.addEventListener("pointerdown", (down) => {
    if (down.button !== 0) return;
    const move = begin(down);
    let hasMoved = false;
    target.setPointerCapture(down.pointerId);
    target.onpointermove = (now) => {
      hasMoved ||= Math.hypot(now.clientX - down.clientX, now.clientY - down.clientY) > 3;
      if (hasMoved) move(now);
    };
    target.onlostpointercapture = () => {
      target.onpointermove = null;
      if (!hasMoved) click(down);
    };
  });
}
