// Fills a part of a panel with the answer to a question that may take long.

import { ask, explain } from "../api.js";
import { box, element, note, styled } from "../dom.js";
import { moment, time } from "../format.js";
import { length, state, watch, whenSettled } from "../state.js";

/** @import {Parameters} from "../api.js" */

/** A quick answer replaces the last one without a flash in between. */
const QUICK_MS = 150;

export class Loader {
  #pending = new AbortController();

  /** @param {HTMLElement} target @param {AbortSignal} left */
  constructor(target, left) {
    this.target = target;
    left.addEventListener("abort", () => this.#pending.abort());
  }

  /** Gives up the question that is under way. @param {...Node} content */
  show(...content) {
    this.#pending.abort();
    this.target.ariaBusy = "false";
    this.target.replaceChildren(...content);
  }

  /**
   * @template T
   * @param {string} question
   * @param {Parameters} parameters
   * @param {(answer: T) => Node} render
   */
  async load(question, parameters, render) {
    this.#pending.abort();
    this.#pending = new AbortController();
    const { signal } = this.#pending;
    const progress = element("progress");
    watch(
      ["status"],
      () =>
        question in state.status.progress &&
        progress.setAttribute("value", String(state.status.progress[question])),
      signal,
    );
    setTimeout(
      () => signal.aborted || this.target.replaceChildren(note("Reading the trace…", progress)),
      QUICK_MS,
    );
    this.target.ariaBusy = "true";
    try {
      const answer = await ask(question, parameters, signal);
      if (!signal.aborted) this.show(render(answer));
    } catch (error) {
      if (!signal.aborted) this.show(note(styled("bad", explain(error))));
    }
  }
}

/**
 * A panel that shows the answer for the selected range, or else for the whole trace.
 * @template T
 * @param {string} question
 * @param {(answer: T) => Node} render
 * @param {AbortSignal} left
 * @param {() => Parameters} [more] what else to ask for, which a control in its bar may change
 */
export function rangePanel(question, render, left, more = () => ({})) {
  const loader = new Loader(box("body"), left);
  const label = styled("quiet", "");
  let timer = 0;
  const reload = () => {
    const { range } = state;
    label.textContent = range
      ? `The selected ${time(length(range))}, from ${moment(range.from, 1000)}${question === "flame" && range.thread !== undefined ? ", on one thread" : ""}`
      : `${state.status.trace?.isLive ? `The first ${time(state.layout.duration)}` : "The whole trace"}. Drag on the ruler to select a range.`;
    if (!left.aborted) loader.load(question, { ...range, ...more() }, render);
  };
  watch(
    ["range"],
    () => {
      clearTimeout(timer);
      timer = setTimeout(reload, QUICK_MS);
    },
    left,
  );
  whenSettled(reload, left);
  reload();
  const bar = box("bar", label);
  bar.addEventListener("change", reload);
  return [bar, loader.target];
}
