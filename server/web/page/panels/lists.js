// Messages, and raw events.

import { box, button, element, styled } from "../dom.js";
import { atLeast, count, counted, moment } from "../format.js";
import { partOfQuestion, watchQuestion } from "../question.js";
import { state } from "../state.js";
import { searchBox } from "./controls.js";
import { LazyList } from "./lazy-list.js";

/** @import {Item} from "./lazy-list.js" */

/** @param {Item} item @param {number} index */
const leading = (item, index) => [
  styled("quiet", count(index)),
  styled("quiet", moment(item.start)),
  styled("quiet", item.threadName),
];

/** @param {string} className @param {...string} titles those after the leading ones */
const headings = (className, ...titles) =>
  box(className, ...["#", "Start", "Thread", ...titles].map((title) => styled("quiet", title)));

/** @param {Item} item */
function text({ kind, name, args }) {
  const isError =
    kind === "gap" || (kind === "message" && /^\{"level":"(error|panic|fault)"/.test(args ?? ""));
  return element(
    "span",
    { className: isError ? "bad" : "", title: `${name} ${args ?? ""}` },
    name.replaceAll("\n", " ⏎ "),
    " ",
    styled("quiet", args === "{}" ? "" : (args ?? "")),
  );
}

/**
 * @param {string} noun
 * @param {(item: Item, index: number) => HTMLElement} render
 * @param {AbortSignal} left
 */
function listOf(noun, render, left) {
  const total = styled("quiet", "");
  const list = new LazyList(
    `${noun}s`,
    render,
    (length) => total.replaceChildren(counted(length, noun)),
    left,
  );
  const openHere = () => list.open(state.selected?.start ?? state.view.from);
  return { list, openHere, bar: box("bar", button("Scroll to the view", openHere), total) };
}

/** @param {AbortSignal} left */
export function messages(left) {
  const { list, openHere, bar } = listOf(
    "message",
    (item, index) => box("row message", ...leading(item, index), text(item)),
    left,
  );
  bar.prepend(
    searchBox(
      "messageSearch",
      { ariaLabel: "Search the messages", placeholder: "Search texts, fields and threads" },
      left,
    ),
  );
  list.parameters = () => partOfQuestion(["messages", "where"]);
  watchQuestion(list.parameters, () => list.open(), left);
  openHere();
  return [bar, headings("headings message", "Message"), list.element];
}

/** @param {AbortSignal} left */
export function events(left) {
  /** @param {Item} item @param {number} index */
  const render = (item, index) =>
    box(
      "row",
      ...leading(item, index),
      styled("quiet", item.kind === "other" && item.phase ? `phase ${item.phase}` : item.kind),
      styled("", item.duration ? atLeast(item.duration, item.unfinished) : ""),
      text(item),
    );
  const { list, openHere, bar } = listOf("event", render, left);
  openHere();
  return [bar, headings("headings", "Kind", "Time", "Name and fields"), list.element];
}
