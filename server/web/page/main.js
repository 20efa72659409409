// Starts the page, and keeps it in step with the collector.

import { address, ask, explain } from "./api.js";
import { byId, part } from "./dom.js";
import { counted, time } from "./format.js";
import { setTheme } from "./paint.js";
import { startPanels } from "./panels/tabs.js";
import { fit, follow, isFollowingLive, LIVE_WIDTH, state, update, watch } from "./state.js";
import { startKeys } from "./timeline/keys.js";
import { startPointer } from "./timeline/pointer.js";
import { startStrips } from "./timeline/strips.js";
import { startTimeline } from "./timeline/timeline.js";
import { keepUrl, readUrl } from "./url.js";

/** @import {Layout, Status} from "./types.js" */

const POLL_MS = 120;

/** @param {string} text */
function showProblem(text) {
  Object.assign(part("problem"), { hidden: !text, textContent: text });
}

function showHeader() {
  const { layout, status } = state;
  const name = status.trace?.name ?? "tickscope";
  const dropped = layout.droppedZones > 0 ? [`${counted(layout.droppedZones, "zone")} dropped`] : [];
  const lost = layout.lostSamples > 0 ? [`${counted(layout.lostSamples, "sample")} lost`] : [];
  const cut =
    status.trace?.isOpen && !status.trace.isLive
      ? ["the file has no end: it is cut off, or its program is paused"]
      : [];
  const loss = [...cut, ...dropped, ...lost, ...layout.warnings].join("; ");
  const samples = layout.samples > 0 ? ` · ${counted(layout.samples, "sample")}` : "";
  document.title = name;
  part("name").textContent = name;
  part("summary").textContent =
    status.trace && `${time(layout.duration)} · ${counted(layout.zones, "zone")}${samples}`;
  Object.assign(part("loss"), { textContent: loss, title: loss });
  const label = state.isFollowing ? "Live: pause" : "Paused: follow";
  Object.assign(part("follow"), {
    hidden: !status.trace?.isLive,
    textContent: label,
    ariaPressed: String(state.isFollowing),
  });
}

async function poll() {
  /** @type {Status} */
  const status = await ask("status");
  const [before, now] = [state.status.trace, status.trace];
  /** @type {Layout} */
  const layout = now && now.version !== before?.version ? await ask("layout") : state.layout;
  const isFirst = state.layout.events === 0 && layout.events > 0;
  const hasEnded = state.isFollowing && before?.isOpen && !now?.isOpen;
  if (before && now?.file !== before.file)
    update({ selected: null, range: null, collapsed: [], isFollowing: true });
  document.body.dataset.state = layout.events > 0 ? "ready" : "empty";
  part("notice").textContent =
    now && !now.isLive ? "This trace has no events." : "Waiting for a program to record something…";
  update({ status, layout });

  if (isFirst && !before?.file && readUrl()) return;
  if (isFollowingLive()) follow(isFirst || now?.file !== before?.file ? LIVE_WIDTH : undefined);
  else if (isFirst || hasEnded || now?.file !== before?.file) {
    fit();
    update({ isFollowing: true });
  }
}

async function pollForEver() {
  for (;;) {
    try {
      await poll();
      showProblem("");
    } catch (error) {
      showProblem(explain(error));
    }
    await new Promise((resume) => setTimeout(resume, POLL_MS));
  }
}

const prefersDark = matchMedia("(prefers-color-scheme: dark)");
const applyTheme = () =>
  setTheme((localStorage.getItem("theme") ?? (prefersDark.matches ? "dark" : "light")) === "dark");
prefersDark.onchange = applyTheme;
part("theme").onclick = () => {
  localStorage.setItem("theme", state.isDark ? "light" : "dark");
  applyTheme();
};
part("fit").onclick = fit;
part("follow").onclick = () => (state.isFollowing ? update({ isFollowing: false }) : follow());
part("show-help").onclick = () => byId("help", HTMLDialogElement).showModal();
part("save").onclick = () => {
  const download = document.createElement("a");
  Object.assign(download, { href: address("save", state.range ?? state.view), download: "" }).click();
};
watch(["status", "layout", "isFollowing"], showHeader);

applyTheme();
startTimeline();
startStrips();
startPointer();
startKeys();
startPanels();
keepUrl();
pollForEver();
