// Zones by their paths, over all threads. The callers are on top.

import { addTooltip, element, note } from "../dom.js";
import { counted, percent, time } from "../format.js";
import { bar, barColors, functionColors, label, prepare } from "../paint.js";
import { state, watch } from "../state.js";
import { rangePanel } from "./loader.js";

/** @typedef {[name: string, depth: number, total: number, self: number, count: number, isFunction: boolean]} Answer */
/** @typedef {{name: string, depth: number, start: number, total: number, self: number, count: number, isFunction: boolean}} Block */

const ROW = 18;
/** A taller canvas is past what browsers allow. */
const MAX_DEPTH = 400;

/** Lays each node out right of its siblings, below one that stands for all. @param {Answer[]} nodes */
function arrange(nodes) {
  const next = [0];
  const blocks = nodes.map(([name, depth, total, self, count, isFunction]) => {
    const start = next[depth];
    next.splice(depth, Infinity, start + total, start);
    return { name, depth: depth + 1, start, total, self, count, isFunction };
  });
  return [
    { name: "all", depth: 0, start: 0, total: next[0], self: 0, count: 0, isFunction: false },
    ...blocks.filter(({ depth }) => depth < MAX_DEPTH),
  ];
}

/** @param {Answer[]} nodes @param {boolean} isOfSamples @param {AbortSignal} replaced */
function graph(nodes, isOfSamples, replaced) {
  const amount = isOfSamples ? (/** @type {number} */ samples) => counted(samples, "sample") : time;
  const blocks = arrange(nodes);
  const canvas = element("canvas", {
    tabIndex: 0,
    role: "img",
    ariaLabel: "Flame graph. A click or the arrow keys zoom to a block.",
  });
  canvas.style.height = `${ROW * (1 + Math.max(...blocks.map(({ depth }) => depth)))}px`;
  let focus = blocks[0];
  const toX = (/** @type {number} */ at) =>
    Math.max(0, Math.min(1, (at - focus.start) / (focus.total || 1))) * canvas.clientWidth;

  const draw = () => {
    const { pen } = prepare(canvas);
    for (const { name, depth, start, total, isFunction } of blocks) {
      const [left, right, [fill, ink]] = [
        toX(start),
        toX(start + total),
        isFunction ? functionColors(name) : barColors(name),
      ];
      if (right - left < 0.3) continue;
      Object.assign(pen, { fillStyle: fill, globalAlpha: depth < focus.depth ? 0.45 : 1 });
      bar(pen, left, right - 1, depth * ROW, ROW - 1);
      pen.fillStyle = ink;
      label(pen, name, left, right, (depth + 0.5) * ROW, amount(total));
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
  canvas.onkeydown = ({ key }) => {
    const [before, after] = [blocks.slice(0, blocks.indexOf(focus)), blocks.slice(blocks.indexOf(focus) + 1)];
    if (key === "ArrowDown" && after[0]?.depth > focus.depth) zoomTo(after[0]);
    else if (key === "ArrowUp") zoomTo(before.findLast(({ depth }) => depth < focus.depth));
    else if (key === "ArrowLeft") zoomTo(before.findLast(({ depth }) => depth === focus.depth));
    else if (key === "ArrowRight") zoomTo(after.find(({ depth }) => depth === focus.depth));
  };
  addTooltip(canvas, (event) => {
    const block = blockAt(event);
    if (!block) return [];
    const share = `${amount(block.total)}, ${percent(block.total / (blocks[0].total || 1))} of all`;
    return [
      block.name,
      share,
      ...(block.depth > 0
        ? [`Self ${amount(block.self)}${isOfSamples ? "" : ` · ${counted(block.count, "call")}`}`]
        : []),
    ];
  });
  const sizes = new ResizeObserver(draw);
  sizes.observe(canvas);
  replaced.addEventListener("abort", () => sizes.disconnect());
  watch(["isDark"], draw, replaced);
  return canvas;
}

/** @param {AbortSignal} left */
export function flame(left) {
  let shown = new AbortController();
  const samples = element("input", { type: "checkbox", checked: state.layout.samples > 0 });
  const render = (/** @type {Answer[]} */ nodes) => {
    shown.abort();
    shown = new AbortController();
    if (nodes.length === 0) return note(`There are no ${samples.checked ? "samples" : "zones"} here.`);
    return graph(nodes, samples.checked, AbortSignal.any([left, shown.signal]));
  };
  const [heading, body] = rangePanel("flame", render, left, () => ({ samples: samples.checked }));
  if (state.layout.samples > 0)
    heading.prepend(element("label", {}, samples, " Samples: functions, in grey, below their zones"));
  return [heading, body];
}
