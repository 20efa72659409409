// The bar at the top, and the banners below it.

import { address } from "./api.js";
import { byId, element, link, part } from "./dom.js";
import { count, counted, time } from "./format.js";
import { TROUBLES } from "./link.js";
import { between, fit, follow, isLive, jump, runBefore, state, update, watch, zoomTo } from "./state.js";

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
  const { runs: names, trace } = state.status;
  [runs.hidden, part("name").hidden] = [names.length < 2, names.length >= 2];
  part("compare-before").hidden = !runBefore();
  if (names.join("\n") !== [...runs.options].map(({ value }) => value).join("\n"))
    runs.replaceChildren(...names.map((name) => element("option", { value: name }, name)));
  const shown = state.run ?? trace?.name ?? "";
  if (runs.value !== shown) runs.value = shown;
}

function showCrash() {
  const { processes, duration } = state.layout;
  const [first, ...others] = processes.filter(([, , isCrash]) => isCrash);
  part("crash").hidden = !first;
  if (!first) return;
  const more = others.length > 0 ? `, and ${counted(others.length, "other program")} too` : "";
  part("crash").replaceChildren(
    `${first[0]} crashed: ${first[1]}${more}. `,
    link("Show the end", () => zoomTo(between(Math.max(0, duration - 1e8), duration))),
  );
}

export function startHeader() {
  part("fit").onclick = fit;
  part("follow").onclick = () => (state.isFollowing ? update({ isFollowing: false }) : follow());
  part("show-help").onclick = () => byId("help", HTMLDialogElement).showModal();
  part("save").onclick = () => {
    const href = address("save", { ...(state.range ?? state.view) });
    element("a", { href, download: "" }).click();
  };
  part("compare-before").onclick = () => update({ against: runBefore(), tab: "compare" });
  runs.onchange = () => {
    jump();
    update({ run: runs.value });
    part("timeline").focus();
  };
  watch(["status", "layout", "isFollowing", "trouble"], showSummary);
  watch(["status"], showRuns);
  watch(["layout"], showCrash);
}
