// The tabs below the timeline. Each panel is built when it is shown, and stops its work when left.

import { element, onDrag, part } from "../dom.js";
import { go, state, watch } from "../state.js";
import { canAnswer } from "../stored.js";
import { compare } from "./compare.js";
import { details } from "./details.js";
import { find } from "./find.js";
import { flame } from "./flame.js";
import { functions } from "./functions.js";
import { gpu } from "./gpu.js";
import { events, messages } from "./lists.js";
import { locks, memory } from "./resources.js";
import { statistics } from "./statistics.js";
import { why } from "./why.js";

/** @type {[id: string, title: string, build: (left: AbortSignal) => HTMLElement[]][]} */
const PANELS = [
  ["details", "Details", details],
  ["why", "Why", why],
  ["statistics", "Statistics", statistics],
  ["flame", "Flame graph", flame],
  ["functions", "Functions", functions],
  ["find", "Find", find],
  ["memory", "Memory", memory],
  ["locks", "Locks", locks],
  ["gpu", "GPU", gpu],
  ["compare", "Compare", compare],
  ["messages", "Messages", messages],
  ["events", "Events", events],
];

export function startPanels() {
  const [panel, splitter] = [part("panel"), part("splitter")];
  const tabs = PANELS.map(([id, title]) =>
    element(
      "button",
      {
        type: "button",
        role: "tab",
        hidden: id !== "details" && !canAnswer(id),
        onclick: () => go({ tab: id }),
      },
      title,
    ),
  );
  part("tabs").append(...tabs);
  let [shown, file] = [new AbortController(), state.status.trace?.file];
  const show = () => {
    const chosen = Math.max(
      0,
      PANELS.findIndex(([id]) => id === state.tab),
    );
    tabs.forEach((tab, index) => {
      tab.ariaSelected = String(index === chosen);
    });
    shown.abort();
    shown = new AbortController();
    panel.ariaLabel = PANELS[chosen][1];
    panel.replaceChildren(...(state.status.trace ? PANELS[chosen][2](shown.signal) : []));
  };
  watch(["tab"], show);
  watch(["status"], () => {
    if (file === state.status.trace?.file) return;
    file = state.status.trace?.file;
    show();
  });

  const resize = (/** @type {number} */ height) => panel.style.setProperty("height", `${height}px`);
  onDrag(splitter, (down) => {
    const height = panel.clientHeight;
    return (now) => resize(height - (now.clientY - down.clientY));
  });
  splitter.onkeydown = (event) => {
    if (event.key !== "ArrowUp" && event.key !== "ArrowDown") return;
    event.preventDefault();
    resize(panel.clientHeight + (event.key === "ArrowUp" ? 30 : -30));
  };
}
