// Zones, samples or allocations by their paths. The callers are on top, or from the bottom up, below.

import { addTooltip, box, choice, element, link, note } from "../dom.js";
import { bytes, count, counted, percent, time } from "../format.js";
import { bar, barColors, functionColors, label, prepare } from "../paint.js";
import { selectedSpan, state, watch } from "../state.js";
import { questionPanel } from "./loader.js";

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

/**
 * @param {Answer[]} nodes
 * @param {(amount: number) => string} amount
 * @param {{search: HTMLInputElement, found: HTMLElement, isPartial: boolean}} finder
 * @param {AbortSignal} replaced
 */
function graph(nodes, amount, { search, found, isPartial }, replaced) {
  const blocks = arrange(nodes);
  const canvas = element("canvas", {
    tabIndex: 0,
    role: "img",
    ariaLabel: "Flame graph. A click or the arrow keys zoom to a block.",
  });
  canvas.style.height = `${ROW * (1 + blocks.reduce((most, { depth }) => Math.max(most, depth), 0))}px`;
  let focus = blocks[0];
  const toX = (/** @type {number} */ at, width = canvas.clientWidth) =>
    Math.max(0, Math.min(1, (at - focus.start) / (focus.total || 1))) * width;

  const draw = () => {
    const { pen, width } = prepare(canvas);
    const text = search.value.trim().toLowerCase();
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
  const zoomTo = (block) => {
    focus = block ?? focus;
    draw();
  };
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
  watch(["isDark"], draw, replaced);
  search.addEventListener("input", draw, { signal: replaced });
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

/** @param {number} samples */
const inSamples = (samples) => counted(samples, "sample");

/** @param {AbortSignal} left */
export function flame(left) {
  let [shown, span, of] = [new AbortController(), selectedSpan(), choice("Flame graph of", subjects(), "")];
  const [inverted, remark] = [element("input", { type: "checkbox" }), element("span")];
  const own = element("input", { type: "checkbox" });
  const ownLabel = element("label", {}, own, " Only the program's functions");
  const search = element("input", {
    className: "short",
    ariaLabel: "Search the flame graph",
    placeholder: "Search",
  });
  const found = element("span");
  let whole = false;
  const readAll = () => {
    whole = true;
    reload();
  };
  /** @param {{nodes: Answer[], narrow: number, isOutline: boolean, isFull: boolean}} answer */
  const render = ({ nodes, narrow, isOutline, isFull }) => {
    shown.abort();
    shown = new AbortController();
    found.textContent = "";
    if (nodes.length === 0) return note("There is nothing of that here.");
    const amount = { samples: inSamples, leaked: bytes, allocated: bytes }[of.value] ?? time;
    const leftOut = nodes.reduce((most, [, depth]) => Math.max(most, depth), 0) + 2 - MAX_DEPTH;
    const remarks = [
      leftOut > 0 && `The deepest ${count(leftOut)} levels are left out. Bottom-up shows them.`,
      narrow > 0 && `${counted(narrow, "block")} too narrow to draw.`,
      isFull && "There are too many paths, and the last ones count as their callers' own time.",
      isOutline && "What lies below narrow blocks is left out.",
    ].filter(Boolean);
    return box(
      "",
      remarks.length > 0 && box("bar quiet", remarks.join(" "), isOutline && link("Read it all", readAll)),
      graph(
        nodes,
        amount,
        { search, found, isPartial: remarks.length > 0 },
        AbortSignal.any([left, shown.signal]),
      ),
    );
  };
  const more = () => {
    const only = state.range?.thread;
    remark.textContent = only === undefined ? "" : "It is on one thread.";
    ownLabel.hidden = !["samples", "waits"].includes(of.value);
    const looks = { inverted: inverted.checked, own: own.checked, whole };
    return { ...(of.value === "request" && span), of: of.value, ...looks, only };
  };
  const { bar, loader, reload } = questionPanel("flame", render, left, { more });
  const followSelection = () => {
    if (selectedSpan() === span) return;
    const old = of;
    [span, of] = [selectedSpan(), choice("Flame graph of", subjects(), "")];
    old.replaceWith(of);
    reload();
  };
  watch(["selected"], followSelection, left);
  bar.prepend(of, element("label", {}, inverted, " Bottom-up"), ownLabel, search, found);
  bar.append(remark);
  return [bar, loader.target];
}
