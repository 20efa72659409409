// The bar at the top, and the banners below it.

import { address, ask } from "./api.js";
import { byId, element, facts, link, part, styled } from "./dom.js";
import { count, counted, time } from "./format.js";
import { TROUBLES } from "./link.js";
import {
  between,
  fit,
  follow,
  go,
  isLive,
  runBefore,
  select,
  state,
  update,
  watch,
  zoomTo,
} from "./state.js";
import { about, isStored } from "./stored.js";

/** @import {Call} from "./types.js" */

const runs = byId("runs", HTMLSelectElement);

function showSummary() {
  const { layout, status } = state;
  const { trace } = status;
  const remarks = [
    trace?.isReplacement && "the file was overwritten, and this is the new one",
    trace?.isDeleted && "the file was deleted",
    trace?.isOpen &&
      !trace.isLive &&
      !status.failure &&
      "the file has no end: it is cut off, or its program is paused",
    layout.droppedZones > 0 && `${counted(layout.droppedZones, "zone")} dropped`,
    layout.lostSamples > 0 && `${counted(layout.lostSamples, "sample")} lost`,
    ...layout.warnings,
  ];
  const loss = remarks.filter(Boolean).join("; ");
  const samples = layout.samples > 0 ? ` · ${counted(layout.samples, "sample")}` : "";
  const folded = layout.foldedZones > 0 ? ` (${count(layout.foldedZones)} folded)` : "";
  document.title = trace?.name ?? "tickscope";
  part("name").textContent = document.title;
  part("summary").textContent =
    trace && `${time(layout.duration)} · ${counted(layout.zones, "zone")}${folded}${samples}`;
  part("summary").title = part("summary").textContent ?? "";
  Object.assign(part("loss"), { textContent: loss, title: loss });
  Object.assign(part("follow"), {
    hidden: !isLive() || Boolean(status.failure),
    textContent: state.isFollowing ? "Live: pause" : "Paused: follow",
    ariaPressed: String(state.isFollowing),
  });
  const problems = [status.failure, state.trouble && TROUBLES[state.trouble]].filter(Boolean).join(" · ");
  Object.assign(part("problem"), { hidden: !problems, textContent: problems });
}

function showRuns() {
  const { runs: all, trace } = state.status;
  const hasChoice = all.length > (trace ? 1 : 0);
  [runs.hidden, part("name").hidden] = [!hasChoice, hasChoice];
  part("compare-before").hidden = !runBefore();
  const labels = all.map(([name, reason]) => (reason ? `${name} · ${reason}` : name));
  if (labels.join("\n") !== [...runs.options].map(({ textContent }) => textContent).join("\n"))
    runs.replaceChildren(...all.map(([value], index) => element("option", { value }, labels[index])));
  const shown = state.run ?? trace?.name ?? "";
  if (runs.value !== shown) runs.value = shown;
  runs.title = runs.selectedOptions[0]?.text ?? "";
}

/** A program that has told of a fatal signal and still records may well survive it. */
const SURVIVING = 1e9;
/** The crash that the banner is about. */
let bannerSubject = "";

async function showCrash() {
  const { processes, duration } = state.layout;
  const [first, ...others] = processes.filter(
    ({ isCrash, end }) => isCrash && !(isLive() && end > duration - SURVIVING),
  );
  const subject = JSON.stringify([state.status.trace?.file, first, others.length]);
  if (subject === bannerSubject) return;
  bannerSubject = subject;
  part("crash").hidden = true;
  if (!first) return;
  /** @type {{thread?: string | null, zone?: Call | null}} */
  const { thread, zone } = await ask("crash", { process: first.id, end: first.end }).catch(() => ({}));
  if (subject !== bannerSubject) return;
  const showEnd = () => {
    zoomTo(between(Math.max(0, first.end - 1e8), first.end));
    update({ trackSearch: zone ? "" : first.name, scroll: 0, selected: null, tab: "details" });
    if (zone) select(zone);
  };
  const place = thread ? `, on ${thread}${zone ? ` in ${zone.name}` : ""}` : "";
  const more = others.length > 0 ? `, and ${counted(others.length, "other program")} too` : "";
  part("crash").replaceChildren(
    `${first.name} crashed: ${first.ending}${place}${more}. `,
    link("Show the end", showEnd),
  );
  part("crash").hidden = false;
}

/** Tells where a page that is one file comes from, and what it lacks. */
async function showOrigin() {
  const { leftOut, madeBy } = await about();
  const summary = element(
    "summary",
    {},
    `This is a saved file. ${leftOut} `,
    styled("quiet", "Where it comes from…"),
  );
  part("origin").replaceChildren(summary, facts([["saved by", madeBy], ...state.layout.facts]));
  part("origin").hidden = false;
}

export function startHeader() {
  part("fit").onclick = fit;
  part("follow").onclick = () => (state.isFollowing ? update({ isFollowing: false }) : follow());
  part("show-help").onclick = () => byId("help", HTMLDialogElement).showModal();
  part("save").onclick = () => {
    const { from, to } = state.range ?? state.view;
    const href = address("save", { from, to });
    element("a", { href, download: "" }).click();
  };
  part("compare-before").onclick = () => go({ against: runBefore(), tab: "compare" });
  runs.onchange = () => {
    go({ run: runs.value });
    part("timeline").focus();
  };
  watch(["status", "layout", "isFollowing", "trouble"], showSummary);
  watch(["status"], showRuns);
  watch(["status"], showCrash);
  if (isStored) watch(["layout"], showOrigin);
}
