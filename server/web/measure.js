// The browser's half of the viewer's benchmark. Prints one JSON object.
// Usage: node measure.js COLLECTOR FILE

import fs from "node:fs";
import { launch, settle, start } from "./tests/harness.js";

const [binary, file] = process.argv.slice(2);
const browser = await launch();
const at = (values, share) => values.sort((a, b) => a - b)[Math.floor(share * values.length)];

/** From the command to a painted timeline, in a browser that is running. */
async function open() {
  const page = await browser.newPage({ viewport: { width: 1600, height: 900 } });
  const began = performance.now();
  const collector = await start(binary, ["view", file, "--no-open"]);
  await page.goto(collector.url, { waitUntil: "commit" });
  await page.evaluate(async () => {
    while (document.getElementById("timeline")?.ariaBusy !== "false")
      await new Promise(requestAnimationFrame);
  });
  return { page, collector, ms: performance.now() - began };
}

const paints = [];
for (let run = 0; run < 7; run++) {
  const { page, collector, ms } = await open();
  paints.push(ms);
  await page.close();
  await collector.stop();
}

// Views of every width from the whole trace down to 100 ns, each at another place.
const { page, collector } = await open();
const { duration } = await (await fetch(`${collector.url}api/layout`)).json();
const VIEWS = 400;
const queries = [];
page.on(
  "requestfinished",
  (request) => request.url().includes("/scene?") && queries.push(request.timing().responseEnd),
);
for (let view = 0; view < VIEWS; view++) {
  const width = duration * (100 / duration) ** (view / VIEWS);
  const from = ((view * 0.618034) % 1) * (duration - width);
  await page.evaluate(
    (hash) => location.replace(hash),
    `#view=${Math.round(from)}_${Math.round(from + width)}`,
  );
  await settle(page);
}
// The first answers make the summaries. Then come ranges from all of the trace down to a ten thousandth.
const PANELS = {
  statistics: "",
  flame: "&of=zones",
  find: "&find=a1",
};
const RANGES = 40;
const panels = {};
for (const [panel, more] of Object.entries(PANELS)) {
  const timed = async (from, to) => {
    const began = performance.now();
    const answer = await fetch(
      `${collector.url}api/${panel}?from=${Math.round(from)}&to=${Math.round(to)}${more}`,
    );
    if (!answer.ok) throw new Error(await answer.text());
    await answer.json();
    return performance.now() - began;
  };
  const [first, later] = [await timed(0, duration + 1), []];
  for (let range = 0; range < RANGES; range++) {
    const width = duration * 1e-4 ** (range / RANGES);
    const from = ((range * 0.618034) % 1) * (duration - width);
    later.push(await timed(from, from + width));
  }
  Object.assign(panels, {
    [`${panel}_first_ms`]: first,
    [`${panel}_p50_ms`]: at(later, 0.5),
    [`${panel}_longest_ms`]: Math.max(...later),
  });
}
const session = await page.context().newCDPSession(page);
await session.send("HeapProfiler.collectGarbage");
const heap = await session.send("Runtime.getHeapUsage");
const peak = fs.readFileSync(`/proc/${collector.child.pid}/status`, "utf8").match(/VmHWM:\s*(\d+)/)[1];
await collector.stop();
await browser.close();

console.log(
  JSON.stringify({
    paint_ms: at(paints, 0.5),
    p50_ms: at(queries, 0.5),
    p99_ms: at(queries, 0.99),
    ...panels,
    page_mb: heap.usedSize / 1e6,
    collector_mb: peak / 1000,
  }),
);
