// Starts the page, and keeps it in step with the collector.

import { ask } from "./api.js";
import { part } from "./dom.js";
import { startHeader } from "./header.js";
import { watchLink } from "./link.js";
import { setTheme } from "./paint.js";
import { startPanels } from "./panels/tabs.js";
import {
  between,
  follow,
  isFollowingLive,
  jump,
  LIVE_WIDTH,
  NO_LAYOUT,
  NOTHING_CHOSEN,
  showSpan,
  state,
  update,
} from "./state.js";
import { about, isStored } from "./stored.js";
import { startKeys } from "./timeline/keys.js";
import { startPointer } from "./timeline/pointer.js";
import { startStrips } from "./timeline/strips.js";
import { startTimeline } from "./timeline/timeline.js";
import { startTools } from "./tools.js";
import { keepUrl, noteShown, readUrl, runInUrl } from "./url.js";

/** @import {Layout, Span, Status, TraceStatus} from "./types.js" */

const POLL_MS = 120;

/** The trace whose first events have been shown. @type {number | undefined} */
let openedFile;

/** Keeps the same events in view when the trace's start has moved. @param {number} by */
function keepPlace(by) {
  const moved = (/** @type {Span} */ span) => ({ ...span, ...between(span.from - by, span.to - by) });
  const { view, range, selected, explained, explainedAt } = state;
  update({
    view: moved(view),
    range: range && moved(range),
    selected: selected && { ...selected, start: selected.start - by },
    explained: explained && { ...explained, start: explained.start - by },
    explainedAt: explainedAt === null ? null : explainedAt - by,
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
  const status = await ask("status", { run });
  const [before, now] = [state.status.trace, status.trace];
  /** @type {Layout} */
  const layout = !now
    ? NO_LAYOUT
    : now.version === before?.version
      ? state.layout
      : await ask("layout", { run: now.name });
  if (run !== state.run) return;
  document.body.dataset.state = layout.events > 0 ? "ready" : "empty";
  const isAwaited = now ? now.isLive : !status.failure;
  const lack = now ? "This trace has no events." : "This run cannot be shown.";
  part("notice").textContent = isAwaited ? "Waiting for a program to record something…" : lack;
  if (before && now?.file !== before.file) {
    update(NOTHING_CHOSEN);
    if (!now) openedFile = Number.NaN;
  }
  // Whoever looks at a collector's newest run wants to see the next one too, unless it is an incident.
  const isNewest = status.followsRuns && run === status.runs.at(-1)?.[0];
  const staysOn = status.isOfACapture && !status.followsRuns ? now?.name : null;
  update({ status, layout, run: isNewest ? null : (run ?? staysOn ?? null) });
  if (now && now.file === before?.file && now.moved !== before.moved) keepPlace(now.moved - before.moved);
  noteShown(now ? (layout.events > 0 ? now.name : null) : run);

  if (now && layout.events > 0 && now.file !== openedFile) open(now);
  else if (isFollowingLive()) follow();
  else if (state.isFollowing && before?.isOpen && !now?.isOpen) showActivity();
}

async function pollForEver() {
  for (;;) {
    // The next status tells of a run that is gone, and `watchLink` of a collector that is.
    await poll().catch(() => {});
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
if (isStored) {
  document.body.dataset.stored = "";
  if (!location.hash) history.replaceState(null, "", `#${(await about()).opening}`);
  poll();
} else {
  update({ run: runInUrl() });
  pollForEver();
  watchLink();
}
