// The URL is the question, so that a reload, a link or Back comes back to it.

import { adopt, encoded, question, watchQuestion } from "./question.js";
import { state, update, watch } from "./state.js";

const parameters = () => new URLSearchParams(location.hash.slice(1));

/** The URL's times count from where the trace began before it lost its first files. */
const shift = () => state.status.trace?.moved ?? 0;

/** The run that the URL names. */
export const runInUrl = () => parameters().get("run");

/** Returns whether it named a stretch of time. */
export const readUrl = () => adopt(parameters(), shift());

/** The run that the collector has last told of, although it may not have been able to read it.
 * @type {string | null} */
let shownRun = null;
let jumpsWritten = 0;
// Browsers limit how often the history may change.
let isDue = false;

/** @param {number} jumps how many have led to the present view */
function writeUrl(jumps) {
  // Another run is on its way, and the URL already has its view.
  if (!shownRun || (state.run && state.run !== shownRun)) return;
  const hash = `#${encoded({ run: shownRun, ...question(shift()) })}`;
  if (hash !== location.hash) history[jumps > jumpsWritten ? "pushState" : "replaceState"](null, "", hash);
  jumpsWritten = jumps;
}

function writeSoon() {
  if (isDue) return;
  isDue = true;
  setTimeout(() => {
    isDue = false;
    writeUrl(state.jumps);
  }, 100);
}

/** @param {string | null} run */
export function noteShown(run) {
  if (run !== shownRun) writeSoon();
  shownRun = run;
}

export function keepUrl() {
  // Back must return to the view as it was left, with the changes of its last moment.
  watch(["jumps"], () => {
    if (isDue && runInUrl() === shownRun) writeUrl(state.jumps - 1);
    writeSoon();
  });
  watchQuestion(question, writeSoon);
  // `hashchange` would come a moment later, when a write that was due may have undone the change.
  addEventListener("popstate", () => {
    const run = runInUrl();
    jumpsWritten = state.jumps;
    if (run && run !== shownRun) return update({ run });
    if (state.run) update({ run: shownRun });
    if (!readUrl()) update({ isFollowing: true });
  });
}
