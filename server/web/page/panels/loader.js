// Fills a part of a panel with the answer to a question that may take long.

import { ask, explain } from "../api.js";
import { box, element, note, styled } from "../dom.js";
import { moment, time } from "../format.js";
import { watchQuestion } from "../question.js";
import { length, state, watch, whenGrown } from "../state.js";
import { isStored } from "../stored.js";
import { orderOfTables } from "./table.js";

/** @import {Parameters} from "../question.js" */

/** A quick answer replaces the last one without a flash in between. */
const QUICK_MS = 150;

export class Loader {
  #pending = new AbortController();

  /** @param {HTMLElement} target @param {AbortSignal} left */
  constructor(target, left) {
    this.target = target;
    left.addEventListener("abort", () => this.#pending.abort());
  }

  get isBusy() {
    return this.target.ariaBusy === "true";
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
   * @param {boolean} isRefresh whether the last answer stays until this one is there
   */
  async load(question, parameters, render, isRefresh = false) {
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
      () => signal.aborted || isRefresh || this.target.replaceChildren(note("Reading the trace…", progress)),
      QUICK_MS,
    );
    this.target.ariaBusy = "true";
    try {
      const answer = await ask(question, parameters, signal);
      if (!signal.aborted) this.show(render(answer));
    } catch (error) {
      if (!signal.aborted) this.show(note(styled(isStored ? "" : "bad", explain(error))));
    }
  }
}

/** What a panel's figures cover. @param {boolean} heedsRange */
function scope(heedsRange) {
  const { range, layout, status, filter } = state;
  const whole = status.trace?.isLive ? `The first ${time(layout.duration)}` : "The whole trace";
  const where = filter ? `, where ${filter}` : "";
  if (!heedsRange) return `${whole}${where}.`;
  return range
    ? `The selected ${time(length(range))}, from ${moment(range.from, 1000)}${where}.`
    : `${whole}${where}.${isStored ? "" : " Drag on the ruler to select a range."}`;
}

/** The parameters that choose events. */
export const SELECTION = ["from", "to", "where"];

/**
 * A panel that shows the answer to a part of the question. It asks again when that part or the trace has changed.
 * @template T
 * @param {string} question
 * @param {() => Parameters} asked
 * @param {(answer: T) => Node} render
 * @param {AbortSignal} left
 * @param {() => Node | false} [instead] what to show in place of asking
 */
export function questionPanel(question, asked, render, left, instead = () => false) {
  const [loader, label] = [new Loader(box("body"), left), styled("quiet", "")];
  const reload = (isRefresh = false) => {
    const [parameters, hint, order] = [asked(), instead(), orderOfTables()];
    label.textContent = "where" in parameters ? scope("from" in parameters) : "";
    if (left.aborted) return;
    if (hint) return loader.show(hint);
    loader.load(
      question,
      { sort: order?.field, ascending: order?.isAscending, ...parameters },
      render,
      isRefresh,
    );
  };
  let [timer, range] = [0, state.range];
  const onChange = () => {
    clearTimeout(timer);
    // A range changes with each move of the pointer.
    if (range === state.range) return reload();
    range = state.range;
    loader.show(...loader.target.childNodes);
    loader.target.ariaBusy = "true";
    timer = setTimeout(() => reload(), QUICK_MS);
  };
  watchQuestion(asked, onChange, left);
  watch(["orders"], () => loader.target.querySelector(".cut") && reload(true), left);
  whenGrown(
    () => reload(true),
    left,
    () => loader.isBusy,
  );
  reload();
  return { bar: box("bar", label), loader, reload };
}
