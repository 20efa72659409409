// A list of any length, which fetches and shows only the rows in sight.

import { ask, explain } from "../api.js";
import { box, note, styled } from "../dom.js";
import { clamp, goTo, state, watch } from "../state.js";

/** @import {Parameters} from "../question.js" */

/** @typedef {import("../types.js").Call & {phase: string | null, threadName: string, args: string | null}} Item */
/** @typedef {{first: number, length: number, rows: Item[]}} Page */

const ROW = 20;
/** Browsers limit an element's height, so the scroll bar of a longer list is proportional. */
const TALLEST = 4_000_000;
const FETCHED = 200;

export class LazyList {
  /** The first row in sight, and the one that the keys act on. */
  #first = 0;
  #current = -1;
  /** @type {Page} */
  #page = { first: 0, length: 0, rows: [] };
  #pending = new AbortController();
  #isFetching = false;
  #scrolledTo = 0;
  /** @type {() => Parameters} */
  parameters = () => ({});

  /**
   * @param {string} question
   * @param {(item: Item, index: number) => HTMLElement} render
   * @param {(length: number) => void} onLength
   * @param {AbortSignal} left
   */
  constructor(question, render, onLength, left) {
    this.question = question;
    this.render = render;
    this.onLength = onLength;
    this.rows = box("rows");
    this.spacer = box("", this.rows);
    this.element = Object.assign(box("body", this.spacer), { tabIndex: 0, ariaLabel: question });
    this.element.onscroll = () => this.#onScroll();
    this.element.onkeydown = (event) => this.#onKey(event);
    this.element.addEventListener("wheel", (event) => this.#onWheel(event), { passive: false });
    const sizes = new ResizeObserver(() => this.#draw());
    sizes.observe(this.element);
    left.addEventListener("abort", () => {
      sizes.disconnect();
      this.#pending.abort();
    });
    watch(["layout"], () => this.#isFetching || this.#fetch({ first: this.#page.first }), left);
  }

  get #visible() {
    return clamp(Math.floor(this.element.clientHeight / ROW), 1, FETCHED / 2);
  }

  get #lastFirst() {
    return Math.max(0, this.#page.length - this.#visible);
  }

  /** Shows the list from its start, or from a time. @param {number} [at] */
  open(at) {
    this.#current = -1;
    this.#fetch({ at }, true);
  }

  /** @param {Parameters} place */
  async #fetch(place, movesThere = false) {
    this.#pending.abort();
    this.#pending = new AbortController();
    const { signal } = this.#pending;
    this.#isFetching = true;
    this.element.ariaBusy = "true";
    try {
      const wasAtEnd = this.#first > 0 && this.#first === this.#lastFirst && state.isFollowing;
      this.#page = await ask(this.question, { ...this.parameters(), ...place, count: FETCHED }, signal);
      this.#isFetching = false;
      this.onLength(this.#page.length);
      this.#moveTo(movesThere ? this.#page.first : wasAtEnd ? Infinity : this.#first);
    } catch (error) {
      if (signal.aborted) return;
      this.#isFetching = false;
      this.element.ariaBusy = "false";
      this.#page = { first: 0, length: 0, rows: [] };
      this.onLength(0);
      this.rows.replaceChildren(note(styled("bad", explain(error))));
    }
  }

  /** @param {number} first */
  #moveTo(first) {
    this.#first = clamp(first, 0, this.#lastFirst);
    this.#draw();
    const { element } = this;
    element.scrollTop =
      (this.#first / (this.#lastFirst || 1)) * (element.scrollHeight - element.clientHeight);
    this.#scrolledTo = element.scrollTop;
  }

  #onScroll() {
    const { scrollTop, scrollHeight, clientHeight } = this.element;
    if (scrollTop === this.#scrolledTo) return;
    this.#scrolledTo = scrollTop;
    this.#first = Math.round(Math.min(1, scrollTop / (scrollHeight - clientHeight - 1)) * this.#lastFirst);
    this.#draw();
  }

  /** @param {WheelEvent} event */
  #onWheel(event) {
    event.preventDefault();
    const rows = event.deltaMode === 0 ? event.deltaY / ROW : event.deltaY;
    this.#moveTo(this.#first + Math.sign(rows) * Math.ceil(Math.abs(rows)));
  }

  /** @param {KeyboardEvent} event */
  #onKey(event) {
    const steps = {
      ArrowUp: -1,
      ArrowDown: 1,
      PageUp: -this.#visible,
      PageDown: this.#visible,
      Home: -Infinity,
      End: Infinity,
      Enter: 0,
    };
    if (!(event.key in steps)) return;
    event.preventDefault();
    const from = clamp(this.#current, this.#first - 1, this.#first + this.#visible - 1);
    this.#current = clamp(
      from + steps[/** @type {keyof typeof steps} */ (event.key)],
      0,
      this.#page.length - 1,
    );
    this.#moveTo(clamp(this.#first, this.#current - this.#visible + 1, this.#current));
    if (event.key === "Enter") this.#choose(this.#current);
  }

  /** @param {number} index */
  #choose(index) {
    const item = this.#page.rows[index - this.#page.first];
    this.#current = index;
    this.#draw();
    if (item) goTo(item);
  }

  #draw() {
    const { first, length, rows } = this.#page;
    const end = Math.min(this.#first + this.#visible, length);
    this.spacer.style.height = `${Math.min(this.#lastFirst * ROW, TALLEST) + this.element.clientHeight}px`;
    if (this.#isFetching) return;
    // A damaged chunk makes an answer shorter than the list's length promises.
    if (this.#first < first || (end > first + FETCHED && length > 0)) {
      this.#fetch({ first: Math.max(0, this.#first - FETCHED / 5) });
      return;
    }
    const lines = rows.slice(this.#first - first, end - first).map((item, offset) => {
      const index = this.#first + offset;
      return Object.assign(this.render(item, index), {
        onclick: () => this.#choose(index),
        ariaCurrent: index === this.#current ? "true" : null,
      });
    });
    this.rows.replaceChildren(...(length > 0 ? lines : [note("There are none.")]));
    this.element.ariaBusy = "false";
  }
}
