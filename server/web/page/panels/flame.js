// Zones, samples or allocations by their paths. The callers are on top, or from the bottom up, below.

import { addTooltip, box, choice, element, link, note } from "../dom.js";
import { bytes, count, counted, percent, time } from "../format.js";
import { bar, barColors, functionColors, label, prepare } from "../paint.js";
import { partOfQuestion } from "../question.js";
import { selectedSpan, state, update, watch } from "../state.js";
import { isStored } from "../stored.js";
import { findCalls } from "./columns.js";
import { checkbox, searchBox } from "./controls.js";
import { linkToFunction } from "./functions.js";
import { questionPanel, SELECTION } from "./loader.js";

/** @typedef {[name: string, depth: number, total: number, self: number, count: number, isFunction: boolean, isCut: boolean]} Answer */
/**
 * @typedef {object} Block
 * @property {string} name
 * @property {number} depth
 * @property {number} start
 * @property {number} total
 * @property {number} self
 * @property {number} count
 * @property {boolean} isFunction
 * @property {string} sign stands before the amounts, which are lower bounds below a block that is cut
 */

const ROW = 18;
/** A taller canvas is past what browsers allow. */
const MAX_DEPTH = 400;

/** Lays each node out right of its siblings, below one that stands for all. @param {Answer[]} nodes */
function arrange(nodes) {
  const [next, signs] = [[0], [""]];
  const blocks = nodes.map(([name, depth, total, self, count, isFunction, isCut]) => {
    const [start, sign] = [next[depth], signs[depth]];
    next.splice(depth, Infinity, start + total, start);
    signs[depth + 1] = isCut ? "≥ " : sign;
    return { name, depth: depth + 1, start, total, self, count, isFunction, sign };
  });
  return [
    { name: "all", depth: 0, start: 0, total: next[0], self: 0, count: 0, isFunction: false, sign: "" },
    ...blocks.filter(({ depth }) => depth < MAX_DEPTH),
  ];
}

/** The amount of the blocks that match. One below another counts once.
 * @param {Block[]} blocks @param {(block: Block) => boolean} matches */
function amountOf(blocks, matches) {
  let [sum, countedUntil] = [0, 0];
  for (const { start, total } of blocks.filter(matches)) {
    if (start >= countedUntil) [sum, countedUntil] = [sum + total, start + total];
  }
  return sum;
}

/** Where the block in focus leads. @param {Block} block */
function linkFrom({ name, isFunction }) {
  if (!isFunction) return link("Its calls", () => findCalls(name, false));
  return subject() === "samples" ? linkToFunction(name, "Its callers and source") : "";
}

/**
 * @param {Answer[]} nodes
 * @param {(amount: number) => string} amount
 * @param {{found: HTMLElement, onward: HTMLElement, isPartial: boolean}} bar where it tells of the search and of the block in focus
 * @param {AbortSignal} replaced
 */
function graph(nodes, amount, { found, onward, isPartial }, replaced) {
  const blocks = arrange(nodes);
  const canvas = element("canvas", {
    tabIndex: 0,
    role: "img",
    ariaLabel: "Flame graph. A click or the arrow keys zoom to a block.",
  });
  canvas.style.height = `${ROW * (1 + blocks.reduce((most, { depth }) => Math.max(most, depth), 0))}px`;
  const keyOf = (/** @type {Block} */ { depth, start, name }) => `${depth}_${start}_${name.slice(-40)}`;
  let focus = blocks[0];
  const toX = (/** @type {number} */ at, width = canvas.clientWidth) =>
    Math.max(0, Math.min(1, (at - focus.start) / (focus.total || 1))) * width;

  const draw = () => {
    const { pen, width } = prepare(canvas);
    const text = state.flameSearch.trim().toLowerCase();
    const matches = (/** @type {Block} */ { name, depth }) => depth > 0 && name.toLowerCase().includes(text);
    const sum = amountOf(blocks, matches);
    found.textContent =
      text && `${isPartial ? "≥ " : ""}${amount(sum)}, ${percent(sum / (blocks[0].total || 1))} of all`;
    for (const block of blocks) {
      const { name, depth, start, total, isFunction, sign } = block;
      const [left, right] = [toX(start, width), toX(start + total, width)];
      if (right - left < 0.3) continue;
      const [fill, ink] = isFunction ? functionColors(name) : barColors(name);
      const isFaint = text ? !matches(block) : depth < focus.depth;
      Object.assign(pen, { fillStyle: fill, globalAlpha: isFaint ? 0.35 : 1 });
      bar(pen, left, right - 1, depth * ROW, ROW - 1);
      pen.fillStyle = ink;
      label(pen, name, left, right, (depth + 0.5) * ROW, sign + amount(total));
    }
  };
  /** @param {MouseEvent} event */
  const blockAt = ({ offsetX, offsetY }) =>
    blocks.find(
      ({ depth, start, total }) =>
        depth === Math.floor(offsetY / ROW) && toX(start) <= offsetX && offsetX < toX(start + total),
    );
  /** @param {Block | undefined} block */
  const zoomTo = (block) => block && update({ block: block.depth > 0 ? keyOf(block) : "" });
  const findFocus = () => {
    focus = (state.block && blocks.find((block) => keyOf(block) === state.block)) || blocks[0];
    onward.replaceChildren(focus.depth > 0 && !isStored ? linkFrom(focus) : "");
  };
  findFocus();
  watch(["block"], findFocus, replaced);
  canvas.onclick = (event) => zoomTo(blockAt(event));
  canvas.onkeydown = (event) => {
    const { key } = event;
    if (key.startsWith("Arrow")) event.preventDefault();
    const [before, after] = [blocks.slice(0, blocks.indexOf(focus)), blocks.slice(blocks.indexOf(focus) + 1)];
    if (key === "ArrowDown" && after[0]?.depth > focus.depth) zoomTo(after[0]);
    else if (key === "ArrowUp") zoomTo(before.findLast(({ depth }) => depth < focus.depth));
    else if (key === "ArrowLeft") zoomTo(before.findLast(({ depth }) => depth === focus.depth));
    else if (key === "ArrowRight") zoomTo(after.find(({ depth }) => depth === focus.depth));
  };
  addTooltip(canvas, (event) => {
    const block = blockAt(event);
    if (!block) return [];
    const { name, depth, total, self, count, sign } = block;
    const share = `${sign}${amount(total)}, ${percent(total / (blocks[0].total || 1))} of all`;
    const calls = amount === time && count > 0 ? ` · ${sign}${counted(count, "call")}` : "";
    return [name, share, ...(depth > 0 ? [`Self ${sign}${amount(self)}${calls}`] : [])];
  });
  const sizes = new ResizeObserver(draw);
  sizes.observe(canvas);
  replaced.addEventListener("abort", () => sizes.disconnect());
  watch(["isDark", "flameSearch", "block"], draw, replaced);
  return canvas;
}

/** What a flame graph can be of, each with its words. @returns {[string, string][]} */
function subjects() {
  const { samples, waits, hasAllocationStacks } = state.layout;
  /** @type {[string, string, boolean][]} */
  const all = [
    ["request", "The selected request's own work", Boolean(selectedSpan())],
    ["samples", "Samples: functions, in grey, below their zones", samples > 0],
    ["zones", "Zones", state.layout.zones > 0 || !(samples > 0 || hasAllocationStacks)],
    ["waits", "Waits: where threads were off the processor, and why", waits > 0],
    ["leaked", "Leaked bytes", hasAllocationStacks],
    ["allocated", "Allocated bytes", hasAllocationStacks],
  ];
  return all.filter(([, , isThere]) => isThere).map(([value, words]) => [value, words]);
}

/** What the user has chosen, if that is there, or else the likeliest. */
const subject = () => (subjects().find(([value]) => value === state.flameOf) ?? subjects()[0])[0];

/** @param {number} samples */
const inSamples = (samples) => counted(samples, "sample");

/** @param {AbortSignal} left */
export function flame(left) {
  let shown = new AbortController();
  const [of, found, onward, remark] = [0, 1, 2, 3].map(() => element("span"));
  const own = checkbox("Only the program's functions", "isOwn", left);
  const search = searchBox(
    "flameSearch",
    { className: "short", ariaLabel: "Search the flame graph", placeholder: "Search" },
    left,
  );
  /** @param {{nodes: Answer[], narrow: number, isPruned: boolean, isFull: boolean}} answer */
  const render = ({ nodes, narrow, isPruned, isFull }) => {
    shown.abort();
    shown = new AbortController();
    found.replaceChildren();
    onward.replaceChildren();
    if (nodes.length === 0) return note("There is nothing of that here.");
    const amount = { samples: inSamples, leaked: bytes, allocated: bytes }[subject()] ?? time;
    const leftOut = nodes.reduce((most, [, depth]) => Math.max(most, depth), 0) + 2 - MAX_DEPTH;
    const remarks = [
      leftOut > 0 && `The deepest ${count(leftOut)} levels are left out. Bottom-up shows them.`,
      narrow > 0 && `${counted(narrow, "block")} too narrow to draw.`,
      isFull && "There are too many paths, and the last ones count as their callers' own time.",
      isPruned && "What lies below narrow blocks is left out.",
    ].filter(Boolean);
    return box(
      "",
      remarks.length > 0 &&
        box(
          "bar quiet",
          remarks.join(" "),
          isPruned && !isStored && link("Read it all", () => update({ isWhole: true })),
        ),
      graph(
        nodes,
        amount,
        { found, onward, isPartial: remarks.length > 0 },
        AbortSignal.any([left, shown.signal]),
      ),
    );
  };
  const hasFunctions = () => ["samples", "waits"].includes(subject());
  const asked = () => ({
    of: subject(),
    ...partOfQuestion(subject() === "request" ? ["event"] : [...SELECTION, "thread"]),
    ...partOfQuestion(["inverted", hasFunctions() ? "own" : "whole"]),
  });
  const showControls = () => {
    const list = choice("Flame graph of", subjects(), subject());
    list.onchange = () => update({ flameOf: list.value, block: "" });
    const known = of.querySelector("select");
    if (known?.textContent === list.textContent) known.value = subject();
    else of.replaceChildren(list);
    of.hidden = list.hidden;
    own.hidden = !hasFunctions() || isStored;
    remark.textContent =
      state.range?.thread === undefined || subject() === "request" ? "" : "It is on one thread.";
  };
  showControls();
  watch(["selected", "range", "flameOf", "layout"], showControls, left);
  const { bar, loader } = questionPanel("flame", asked, render, left);
  bar.prepend(of, checkbox("Bottom-up", "isInverted", left), own, search, found, onward);
  bar.append(remark);
  return [bar, loader.target];
}
