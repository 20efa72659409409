// Starts the page, and keeps it in step with the collector.

import { ask, NoAnswer } from "./api.js";
import { part } from "./dom.js";
import { startHeader } from "./header.js";
import { watchLink } from "./link.js";
import { setTheme } from "./paint.js";
import { startPanels } from "./panels/tabs.js";
import { between, follow, isFollowingLive, jump, LIVE_WIDTH, showSpan, state, update } from "./state.js";
import { startKeys } from "./timeline/keys.js";
import { startPointer } from "./timeline/pointer.js";
import { startStrips } from "./timeline/strips.js";
import { startTimeline } from "./timeline/timeline.js";
import { startTools } from "./tools.js";
import { keepUrl, readUrl, runInUrl } from "./url.js";

/** @import {Layout, Span, Status, TraceStatus} from "./types.js" */

const POLL_MS = 120;

/** The trace whose first events have been shown. @type {number | undefined} */
let openedFile;

/** Keeps the same events in view when the trace's start has moved. @param {number} by */
function keepPlace(by) {
  const moved = (/** @type {Span} */ span) => ({ ...span, ...between(span.from - by, span.to - by) });
  const { view, range, selected } = state;
  update({
    view: moved(view),
    range: range && moved(range),
    selected: selected && { ...selected, start: selected.start - by },
  });
}

function showActivity() {
  showSpan(between(...state.layout.activity), 0.01);
  update({ isFollowing: true });
}

/** Shows a trace for the first time. @param {TraceStatus} trace */
function open(trace) {
  const isInUrl = (runInUrl() ?? (openedFile === undefined && trace.name)) === trace.name;
  if (!isInUrl && openedFile !== undefined) jump();
  openedFile = trace.file;
  if (isInUrl && !trace.isReplacement && readUrl()) return;
  update({ isFollowing: true });
  if (isFollowingLive()) follow(LIVE_WIDTH);
  else showActivity();
}

async function poll() {
  const { run } = state;
  /** @type {Status} */
  const status = await ask("status", { run: run ?? undefined });
  const [before, now] = [state.status.trace, status.trace];
  /** @type {Layout} */
  const layout =
    now && now.version !== before?.version ? await ask("layout", { run: now.name }) : state.layout;
  if (run !== state.run) return;
  if (before && now?.file !== before.file)
    update({ selected: null, range: null, collapsed: [], pinned: [], against: null, question: {} });
  else if (before && now && now.moved !== before.moved) keepPlace(now.moved - before.moved);
  document.body.dataset.state = layout.events > 0 ? "ready" : "empty";
  part("notice").textContent =
    now && !now.isLive ? "This trace has no events." : "Waiting for a program to record something…";
  // Whoever looks at a collector's newest run wants to see the next one too.
  const isNewest = status.followsRuns && run === status.runs.at(-1);
  update({ status, layout, run: isNewest ? null : run });

  if (now && layout.events > 0 && now.file !== openedFile) open(now);
  else if (isFollowingLive()) follow();
  else if (state.isFollowing && before?.isOpen && !now?.isOpen) showActivity();
}

async function pollForEver() {
  for (;;) {
    // A run that is gone gives way to the collector's choice. `watchLink` tells of a collector that is gone.
    await poll().catch((error) => error instanceof NoAnswer || update({ run: null }));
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

applyTheme();
startHeader();
startTools();
startTimeline();
startStrips();
startPointer();
startKeys();
startPanels();
keepUrl();
update({ run: runInUrl() });
pollForEver();
watchLink();
