// Fills a part of a panel with the answer to a question that may take long.

import { ask, explain } from "../api.js";
import { box, element, note, styled } from "../dom.js";
import { moment, time } from "../format.js";
import { length, state, update, watch, whenGrown } from "../state.js";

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
      if (!signal.aborted) this.show(note(styled("bad", explain(error))));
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
    : `${whole}${where}. Drag on the ruler to select a range.`;
}

/**
 * A panel that shows the answer to a question. It asks again when the range, the filter or the trace has
 * changed, or a control in its bar.
 * @template T
 * @param {string} question
 * @param {(answer: T) => Node} render
 * @param {AbortSignal} left
 * @param {object} [options]
 * @param {() => Parameters | Node} [options.more] what else to ask for, or what to show in place of asking
 * @param {(keyof typeof state)[]} [options.keys] what else that depends on
 * @param {boolean} [options.heedsRange]
 */
export function questionPanel(question, render, left, options = {}) {
  const { more = () => ({}), keys = [], heedsRange = true } = options;
  const [loader, label] = [new Loader(box("body"), left), styled("quiet", "")];
  const reload = (isRefresh = false) => {
    const [{ range, order }, asked] = [state, more()];
    label.textContent = scope(heedsRange);
    if (left.aborted) return;
    if (asked instanceof Node) return loader.show(asked);
    const sorted = { sort: order?.field, ascending: order?.isAscending };
    loader.load(question, { from: range?.from, to: range?.to, ...sorted, ...asked }, render, isRefresh);
  };
  let timer = 0;
  const reloadSoon = () => {
    clearTimeout(timer);
    loader.target.ariaBusy = "true";
    timer = setTimeout(() => reload(), QUICK_MS);
  };
  watch(heedsRange ? ["range"] : [], reloadSoon, left);
  watch(["filter", ...keys], () => reload(), left);
  watch(["order"], () => loader.target.querySelector(".cut") && reload(true), left);
  whenGrown(
    () => reload(true),
    left,
    () => loader.isBusy,
  );
  reload();
  const bar = box("bar", label);
  bar.addEventListener("change", ({ target }) => {
    if (target instanceof Element && target.matches("select, [type=checkbox]")) reload();
  });
  return { bar, loader, reload };
}

/** The box in which the user names a field to group by. @param {AbortSignal} left */
export function groupInput(left) {
  const input = element("input", {
    className: "short",
    ariaLabel: "Group by",
    placeholder: "Group by a field",
    value: state.group,
  });
  const problem = styled("bad", "");
  input.onchange = async () => {
    const group = input.value.trim();
    try {
      await ask("check", { group: group || undefined }, left);
      update({ group });
      problem.textContent = "";
    } catch (error) {
      problem.textContent = explain(error);
    }
  };
  return [input, problem];
}
