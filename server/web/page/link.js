// Tells whether the collector is still there.

import { update } from "./state.js";

const PING_MS = 500;
const PATIENCE_MS = 2500;

export const TROUBLES = {
  stopped: "The collector has stopped. Start it again, and open its new URL.",
  suspended: "The collector does not answer. It may be suspended, as by Ctrl-Z.",
  restarted: "The collector was restarted. Open the new URL that it has printed.",
};

/** @returns {Promise<keyof typeof TROUBLES | null>} */
async function trouble() {
  try {
    const answer = await fetch("api/ping", { signal: AbortSignal.timeout(PATIENCE_MS) });
    // Another collector has another token.
    return answer.ok ? null : "restarted";
  } catch (error) {
    return error instanceof TypeError ? "stopped" : "suspended";
  }
}

export async function watchLink() {
  for (;;) {
    update({ trouble: await trouble() });
    await new Promise((resume) => setTimeout(resume, PING_MS));
  }
}
