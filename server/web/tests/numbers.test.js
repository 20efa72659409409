// The page shows what is in the trace, and says what it leaves out.

import assert from "node:assert/strict";
import fs from "node:fs";
import { test } from "node:test";
import { count } from "../page/format.js";
import { settle } from "./harness.js";
import {
  answer,
  cells,
  cwd,
  event,
  eventually,
  open,
  PROGRAMS,
  panel,
  pointAt,
  run,
  tells,
  times,
  viewOf,
  visit,
  write,
  writeGame,
} from "./lab.js";

const span = (name, id, ts, dur) => [
  event("b", name, ts, { cat: "c", id }),
  event("e", name, ts + dur, { cat: "c", id }),
];

test("a long trace with flows shows its zones", async (context) => {
  const flow = (call) => [
    event("s", "job", 2000 * call + 50, { cat: "tickscope.flow", id: call + 1 }),
    event("f", "job", 2000 * call + 1150, { cat: "tickscope.flow", id: call + 1, tid: 2, bp: "e" }),
  ];
  const pair = (call) => [
    event("X", "send", 2000 * call, { dur: 1000 }),
    event("X", "receive", 2000 * call + 1100, { dur: 500, tid: 2 }),
  ];
  write("flows.json", [...times(30_000, pair), ...times(10, flow)]);
  run(`run -o flows.tick -- ${PROGRAMS}/program flow-pairs=100000`);
  for (const file of ["flows.json", "flows.tick"]) {
    const { page, shows } = await open(context, `view ${file}`);
    const { zones, duration_ns } = answer(`info ${file}`);
    await shows(`${count(zones)} zones`, "#summary");
    await visit(page, { view: `0_${duration_ns}` });
    const { x, width } = await page.locator("#timeline").boundingBox();
    // A recording has gaps where its thread did not run, so the trace says where to point.
    for (const nth of [1500, zones / 2]) {
      const [{ start_ns }] = answer(`dump ${file} --nth ${nth} --count 1`);
      await tells(page, "", x + (width * start_ns) / duration_ns, 29, /send/);
    }
  }
});

test("numbers keep their digits, and a plot's range is that of the view", async (context) => {
  const plots = [1, 2, 2, 3, 4, 6, 2000, 5, 5, 5].flatMap((steps, second) =>
    Object.entries({ big: 1_234_561 + second, heap: 1e9 + 4e5 * second, steps }).map(([name, value]) =>
      event("C", name, second * 1e6, { args: { value } }),
    ),
  );
  const zone =
    '{"ph":"X","name":"fields","ts":0,"dur":1e7,"pid":1,"tid":1,"args":{"id":9007199254740993,"hash":18446744073709551615,"empty":""}}';
  fs.writeFileSync(`${cwd}/numbers.json`, `[${zone},${JSON.stringify(plots).slice(1)}`);
  const { page, shows } = await open(context, "view numbers.json");
  await page.locator("#splitter").dragTo(page.locator("#panel"));
  await tells(page, "big", 420, 40, /^big\n1,234,564$/);
  await tells(page, "heap", 600, 10, /1,000,000,000 to 1,003,600,000/);
  await pointAt(page, "thread 1", 600, 29);
  await page.mouse.down();
  await page.mouse.up();
  await shows('id9007199254740993hash18446744073709551615empty""');
  await visit(page, { view: "3200000000_5800000000" });
  await tells(page, "steps", 600, 10, /In view: 3 to 6$/);
});

test("a range of bytes has enough digits to show a change", async () => {
  const { spread } = await import("../page/format.js");
  assert.equal(spread(1e9, 1e9 + 3.6e6, "bytes"), "1.00 GB to 1.0036 GB");
});

test("spans that are one cell from afar lie on their own lines up close", async (context) => {
  write("burst.json", [
    event("X", "all", 0, { dur: 6e7 }),
    ...times(8, (id) => span(`request ${id}`, id, 3e7 + 100 * id, 5000)),
  ]);
  const { page } = await open(context, "view burst.json");
  await visit(page, { view: "29999000000_30007000000" });
  for (let line = 0; line < 8; line++)
    await tells(page, "async", 600, 29 + 18 * line, new RegExp(`^request ${line}\\n`));
});

test("a table is sorted before it is cut, and says that it is", async (context) => {
  const family = (call) => [
    event("X", `outer ${call}`, 20_000 * call, { dur: 10_000 }),
    ...times(2, (half) =>
      event("X", `inner ${call} ${half}`, 20_000 * call + 1 + 4999 * half, { dur: 4999 }),
    ),
  ];
  write("many-names.json", [...times(2400, family), event("X", "hot", 0, { dur: 9000, tid: 2 })]);
  const { page, shows, tab } = await open(context, "view many-names.json");
  await tab("Statistics");
  await shows("the first 2,000 of 7,201");
  await panel(page).locator("th").getByText("Self").click();
  await eventually(async () => assert.equal((await cells(page))[0][0], "hot"));
  assert.equal(answer("report many-names.json --sort self --top 1")[0].name, "hot");
});

test("parents, children and levels of a flame graph that are left out are counted", async (context) => {
  const levels = times(450, (depth) => event("X", `level ${depth}`, depth, { dur: 10_000 - 2 * depth }));
  write("deep.json", [
    ...levels,
    ...times(60, (child) => event("X", `child ${child}`, 500 + 100 * child, { dur: 90 })),
  ]);
  const { page, shows, tab } = await open(context, "view deep.json");
  await tab("Flame graph");
  await shows("The deepest 52 levels are left out");
  await visit(page, { tab: "find", find: '"level 449"' });
  await panel(page).locator("td").getByText("level 449").click();
  await tab("Details");
  await shows("Within 349 outer zones");
  await shows("the first 50 of 60");
});

test("a time that has not ended is marked in each panel", async (context) => {
  write("open.json", [
    event("X", "outer", 0, { dur: 9000, tid: 2 }),
    event("B", "stuck", 1000),
    event("X", "step", 2000, { dur: 7000 }),
  ]);
  const { page, shows, tab } = await open(context, "view open.json");
  await tab("Statistics");
  await shows(/^stuck1≥ 8\.00 ms≥ 1\.00 ms.*≥ 8\.00 ms$/, "#panel tr");
  await panel(page).locator("td").getByText("stuck").click();
  await shows(/total ≥ 8\.00 ms.*stuck.*≥ 8\.00 ms/);
  await panel(page).locator("td").getByText("stuck").click();
  await tab("Details");
  await shows(/Time≥ 8\.00 ms.*Self time≥ 1\.00 ms/);
  await tab("Events");
  await shows(/≥ 8\.00 msstuck/, ".row");
});

test("a saved frame opens as that frame, also within a long zone", async (context) => {
  writeGame("game.json", 5000);
  write("game.json", [
    ...JSON.parse(fs.readFileSync(`${cwd}/game.json`)),
    event("X", "main", 0, { dur: 31e6, tid: 2 }),
  ]);
  const { page } = await open(context, "view game.json");
  await page.keyboard.press("g");
  await viewOf(page, (from) => from > 12e9);
  const [download] = await Promise.all([page.waitForEvent("download"), page.click("#save")]);
  await download.saveAs(`${cwd}/frame.json.gz`);
  assert.deepEqual(
    answer("report frame.json.gz --frames").map((row) => [row.count, row.max_ns]),
    [[1, 80e6]],
  );
  const saved = await open(context, "view frame.json.gz");
  await tells(saved.page, "frames", 30, 29, /80\.0 ms/);
  await tells(saved.page, "frames", 1170, 29, /80\.0 ms/);
});

test("a trace opens on its activity, and Fit shows all of it", async (context) => {
  write("late.json", [
    event("i", "boot", 0),
    ...times(100, (call) => event("X", "work", 1e12 + 1000 * call, { dur: 1000 })),
  ]);
  const { page } = await open(context, "view late.json");
  await tells(page, "thread 1", 600, 29, /^work\n1\.00 ms/);
  await page.click("#fit");
  await viewOf(page, (from, to) => from < 0 && to > 1e15);
});

const shared = process.env.TICKSCOPE_SHARED;

test("so does Fuchsia's", { skip: !shared && "TICKSCOPE_SHARED is not set" }, async (context) => {
  const { page } = await open(context, `view ${shared}/traces/fuchsia.json.gz`);
  await settle(page);
  await viewOf(page, (from, to) => to - from < 60e9);
});
