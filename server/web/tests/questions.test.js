// The panels give the command line's answers.

import assert from "node:assert/strict";
import { execFileSync } from "node:child_process";
import { test } from "node:test";
import { bytes, change, count, shortened, time } from "../page/format.js";
import { settle } from "./harness.js";
import {
  answer,
  COLLECTOR,
  cells,
  EVIL,
  event,
  eventually,
  generator,
  hasRows,
  open,
  options,
  PROGRAMS,
  panel,
  pointAt,
  recordSamples,
  run,
  tells,
  times,
  viewOf,
  visit,
  write,
  writeGame,
  writeRandom,
} from "./lab.js";

async function flameTip(page, x, row) {
  await settle(page);
  await panel(page)
    .locator("canvas")
    .hover({ position: { x, y: 18 * row + 9 } });
  return page.locator("#tooltip").textContent();
}

/** Waits until the first block of a row has this name and this amount. */
const flameBegins = (page, row, expected) =>
  eventually(async () =>
    assert.deepEqual((await flameTip(page, 5, row)).split(/\n|, /).slice(0, 2), expected),
  );

for (const seed of [1, 2]) {
  test(`statistics, Find and the flame graph equal report, for the seed ${seed}`, async (context) => {
    const random = generator(seed);
    writeRandom("random.json", random);
    const { page, shows } = await open(context, "view random.json");
    for (const [round, conditions] of [
      [],
      ["route=/a"],
      ["size>=30", "route!=/b"],
      ["route~img|a"],
    ].entries()) {
      const from = 1000 * random(100_000);
      const to = from + 1000 * (50_000 + random(150_000));
      const group = (round + seed) % 2 ? "route" : "";
      const report = `report random.json --from ${from}ns --to ${to}ns${conditions.map((it) => ` --where ${it}`).join("")}`;
      const asked = { from, to, where: conditions.join(" && "), group };

      await visit(page, { ...asked, tab: "statistics" });
      for (const [nth, flag, share] of [
        [0, "", "self_ns"],
        [1, " --async", "busy_ns"],
      ]) {
        const rows = answer(`${report}${flag}${group && ` --group-by ${group}`}`).map((row) => [
          row.name,
          ...(group ? [row.group ?? "-"] : []),
          count(row.count),
          ...["total_ns", share, "p50_ns", "p90_ns", "p99_ns", "max_ns"].map((key) => time(row[key] ?? 0)),
        ]);
        await hasRows(page, rows, nth);
      }
      for (const [flag, noun] of [
        ["", "calls"],
        [" --async", "async spans"],
      ]) {
        const [row] = answer(report + flag);
        await visit(page, { ...asked, tab: "find", find: row.name });
        await shows(`${count(row.count)} ${noun} · total ${time(row.total_ns)} · p50 ${time(row.p50_ns)}`);
      }
      await visit(page, { ...asked, tab: "flame" });
      const paths = answer(`${report} --tree`);
      await flameBegins(page, 1, [paths[0].name, time(paths[0].total_ns)]);
      await page.getByLabel("Bottom-up").check();
      const own = (name) => paths.reduce((sum, path) => sum + (path.name === name ? path.self_ns : 0), 0);
      const [{ name }] = paths.toSorted((a, b) => own(b.name) - own(a.name));
      await flameBegins(page, 1, [name, time(own(name))]);
    }
  });
}

test("a flame graph of very many paths marks a lower bound, and reads it all when asked", async (context) => {
  // The path that is the widest in all comes late, so that it is narrow at first.
  const random = generator(7);
  const call = (index) =>
    times(4, (depth) =>
      event("X", index < 8000 ? `rare ${random(60)}` : "steady", 100 * index + depth, {
        dur: 90 - 20 * depth,
      }),
    );
  write("paths.json", times(12_000, call));
  const { page, shows, tab } = await open(context, "view paths.json");
  await tab("Flame graph");
  await shows("What lies below narrow blocks is left out");
  await flameBegins(page, 1, ["steady", time(4000 * 90_000)]);
  assert.match(await flameTip(page, 5, 4), /^steady\n≥ 11\d ms/);
  await panel(page).getByRole("button", { name: "Read it all" }).click();
  await flameBegins(page, 4, ["steady", time(4000 * 30_000)]);
});

test("the filter dims the timeline, narrows the messages, and explains a wrong key", async (context) => {
  const route = (name, ts, route) => [
    event("X", name, ts, { dur: 400, args: { route } }),
    event("i", `served ${name}`, ts, { cat: "tickscope.message", args: { route } }),
  ];
  write("routes.json", [...route("first", 0, "/a"), ...route("second", 500, "/b")]);
  const { page, shows, tab, enter } = await open(context, "view routes.json");
  await tab("Messages");
  await shows("2 messages");
  await enter("Filter by fields", "route=/b");
  await shows(/1 message.*served second/);
  await tells(page, "thread 1", 300, 29, /^first.*Left out by the filter$/s);
  await tells(page, "thread 1", 900, 29, /^second\n400 µs$/);
  await enter("Filter by fields", "rout=/b");
  await shows(/`rout`.*route/, "#filter-problem");
  await shows(/`rout`.*route/);
  await enter("Filter by fields", "route=/b");
  await tab("Statistics");
  await enter("Group by", "route");
  await shows(/^second\/b1400 µs/, "#panel tr");
});

test("Compare shows all that diff does", async (context) => {
  for (const [seed, file] of ["before.json", "after.json"].entries()) {
    const frames = times(40, (frame) =>
      event("i", "frame", frame * (7000 + 300 * seed), { cat: "tickscope.frame" }),
    );
    write(file, [
      ...writeRandom(file, generator(seed + 5)),
      ...frames,
      event("X", file, 5, { dur: 1, tid: 3 }),
    ]);
  }
  const { page, tab } = await open(context, "view after.json --compare before.json");
  await tab("Compare");
  const rows = answer("diff before.json after.json");
  const lacking = (row) => (row.count_after ? "new" : "gone");
  const expected = rows.map((row) => [
    row.kind === "zone" ? row.name : `${row.name} ${row.kind}`,
    ...[row.count_before, row.count_after].map(count),
    ...["p50", "p90", "p99", "mean"].flatMap((it) => [
      ...[row[`${it}_before_ns`], row[`${it}_after_ns`]].map((nanos) => (nanos === null ? "" : time(nanos))),
      row[`${it}_change_percent`] === null ? lacking(row) : change(row[`${it}_change_percent`]),
    ]),
  ]);
  assert.equal(new Set(rows.map((row) => row.kind)).size, 3);
  const withoutBrackets = (row) => row.map((cell) => cell.replace(/^\((.*)\)$/, "$1"));
  await eventually(async () =>
    assert.deepEqual((await cells(page)).map(withoutBrackets).sort(), expected.sort()),
  );
});

test("a field selects what lies within it for the flame graph, its search, Locks and why", async (context) => {
  const lock = (ph, ts) =>
    event(ph, "cache", ts, { cat: "tickscope.lock.hold", id: ts >> 3, args: { lock: 2 } });
  const request = (index) => {
    const [ts, route, slow] = [
      1000 * index,
      index % 2 ? "/b" : "/a",
      index === 4 ? 300 : index === 7 ? 500 : 0,
    ];
    return [
      event("X", "serve", ts, { dur: 200 + slow, args: { route } }),
      event("X", "parse", ts + 10, { dur: 50 + slow }),
      event("X", "parse more", ts + 20, { dur: 20 }),
      ...[lock("b", ts + 104), lock("e", ts + 106)],
    ];
  };
  write("within.json", times(24, request));
  const { page, shows, tab, enter } = await open(context, "view within.json");
  await enter("Filter by fields", "route=/a || route=/b");
  await shows("cannot be joined", "#filter-problem");
  await enter("Filter by fields", "route=/a");
  await tab("Flame graph");
  await page.getByLabel("Search the flame graph").fill("PARSE");
  await shows("900 µs, 33.3% of all");
  await tab("Locks");
  await shows(/^cache1224\.0 µs/, "#panel tr");
  await tab("Statistics");
  await panel(page).locator("tr", { hasText: "serve" }).getByRole("button").last().click();
  await page.keyboard.press("y");
  await shows(run("why within.json serve --where route=/a").split("\n")[0], "#panel h2");
  await enter("Filter by fields", "route=/b");
  await shows("the filter leaves this call out");
});

test("one key explains a frame, and its cause leads to the zone", async (context) => {
  writeGame("game.json", 5000);
  const { page, shows, tab } = await open(context, "view game.json");
  await page.keyboard.press("g");
  await page.keyboard.press("y");
  await shows(run("why game.json").split("\n")[0], "#panel h2");
  const { causes } = answer("why game.json");
  assert.deepEqual(
    (await cells(page)).map(([excess]) => excess),
    causes.map((cause) => `+${time(cause.excess_ns)}`),
  );
  await panel(page).locator("td button").first().click();
  await tab("Details");
  await shows(EVIL, "#panel h2");
  await panel(page).getByRole("button", { name: "update" }).click();
  await page.getByRole("button", { name: "Why slow?" }).click();
  await shows(run("why game.json update").split("\n")[0], "#panel h2");
});

test("a request shows its children and polls, and its flame graph has its own work", async (context) => {
  run(`run -o tasks.tick -- ${PROGRAMS}/tasks tree`);
  const { page, shows, tab } = await open(context, "view tasks.tick");
  await tab("Statistics");
  await panel(page)
    .locator("table")
    .nth(1)
    .locator("tr", { hasText: /^request/ })
    .getByRole("button")
    .last()
    .click();
  await tab("Details");
  await shows("Waiting", ".request");
  const members = await cells(page);
  assert.deepEqual(
    members.map(([name]) => name),
    ["request", "query", "query", "query", "render", "query", "audit", "query"],
  );
  assert.equal(members[0][2], time(answer("report tasks.tick --async --name ^request$")[0].max_ns));
  await page.keyboard.press("y");
  await shows(run("why tasks.tick request").split("\n")[0], "#panel h2");
  await tab("Flame graph");
  const polls = answer("report tasks.tick --async --name ^request$")[0].polls;
  const tips = new Set();
  for (let x = 5; x < 1200; x += 60) tips.add(await flameTip(page, x, 1));
  const own = [...tips].find((tip) => tip.startsWith("request"));
  assert.ok(own.includes(members[0][3]) && Number(own.match(/(\d+) calls/)[1]) < polls, own);
});

test("a request's life splits into busy, ready and waiting as report has it", async (context) => {
  run(`run -o split.tick -- ${PROGRAMS}/tasks split`);
  const { page, shows, tab } = await open(context, "view split.tick");
  await tells(page, "async", 600, 47, /^inner/);
  await page.mouse.down();
  await page.mouse.up();
  await tells(page, "main", 60, 29, /^task.*Not of the selected request$/s);
  await tab("Statistics");
  await panel(page)
    .locator("table")
    .nth(1)
    .locator("tr", { hasText: /^task/ })
    .getByRole("button")
    .last()
    .click();
  await tab("Details");
  const [task] = answer("report split.tick --async --name task");
  const waiting = task.total_ns - task.busy_ns - task.ready_ns;
  await shows(
    `task≥ ${time(task.total_ns)}${time(task.busy_ns)}${time(task.ready_ns)}≥ ${time(waiting)}`,
    ".request",
  );
});

test("samples have a list of functions, and a view from the bottom up", async (context) => {
  if (!recordSamples(context)) return;
  const { page, shows, tab } = await open(context, "view sampled.tick");
  const rows = answer("report sampled.tick --samples");
  await tab("Functions");
  await shows("three_quarters");
  const shown = (await cells(page)).map(([name, own, total]) => [
    name,
    ...[own, total].map((it) => it.split(" ")[0]),
  ]);
  assert.deepEqual(
    shown.sort(),
    rows.map((row) => [shortened(row.name), count(row.self_samples), count(row.total_samples)]).sort(),
  );
  await tab("Flame graph");
  await page.getByLabel("Bottom-up").check();
  await eventually(async () =>
    assert.match(await flameTip(page, 5, 1), new RegExp(`\\n${count(rows[0].self_samples)} samples`)),
  );
});

test("a function leads to its lines and its callers, and waits have a flame graph", async (context) => {
  if (!recordSamples(context)) return;
  const { page, shows, tab } = await open(context, "view sampled.tick");
  await tab("Functions");
  await page.getByLabel("Only the program's functions").check();
  await panel(page).getByRole("button", { name: "hidden_work::three_quarters" }).click();
  await shows(/hidden-work.rs:\d+.*Called by/);
  const [, caller] = answer("report sampled.tick --samples --own --callers hidden_work::three_quarters");
  const [[name, samples]] = await cells(page, 1);
  assert.deepEqual([name, samples.split(" ")[0]], [caller.name, count(caller.total_samples)]);

  await tab("Flame graph");
  await page.getByLabel("Flame graph of").selectOption("waits");
  await page.getByLabel("Bottom-up").check();
  const [longest] = answer("report sampled.tick --waits");
  await eventually(async () => assert.ok((await flameTip(page, 5, 1)).startsWith(`(${longest.reason})`)));
});

test("the row of processors tells how much a thread ran, also from afar", async (context) => {
  const pair = (ph, ts, id) => event(ph, "CPU 0", ts, { cat: "tickscope.running", id, args: { cpu: 0 } });
  write("runs.json", [
    event("M", "thread_name", 0, { args: { name: "seldom" } }),
    ...times(60_000, (run) => [pair("b", run * 100, run), pair("e", run * 100 + 11, run)]),
  ]);
  const { page } = await open(context, "view runs.json");
  await tells(page, "seldom", 700, 26, /^Running 1[12](\.\d)?% of this/);
});

test("allocation stacks have a flame graph", async (context) => {
  const env = { ...options.env, TICKSCOPE_ALLOC_STACKS: "16KiB", TICKSCOPE_ON_FULL: "wait" };
  execFileSync(COLLECTOR, ["run", "-o", "leaky.tick", "--", `${PROGRAMS}/leaky`, "mixed"], {
    ...options,
    env,
    stdio: "ignore",
  });
  const { page, tab } = await open(context, "view leaky.tick");
  await tab("Flame graph");
  const rows = answer("report leaky.tick --memory --stacks");
  for (const kind of ["leaked", "allocated"]) {
    await page.getByLabel("Flame graph of").selectOption(kind);
    const all = bytes(rows.reduce((sum, row) => sum + row[`${kind}_bytes`], 0));
    await flameBegins(page, 0, ["all", all]);
  }
});

test("threads are searched, folded and pinned, and names stay in sight", async (context) => {
  const thread = (tid) => [
    event("M", "thread_name", 0, { tid, args: { name: `worker ${tid + 100}` } }),
    event("X", `job ${tid}`, 0, { tid, dur: 1000 }),
  ];
  write("threads.json", times(60, thread));
  const { page, shows, textOf } = await open(context, "view threads.json");
  const tracks = (expected) =>
    eventually(async () => assert.deepEqual(await textOf("#labels .track"), expected));
  await page.getByLabel("Search the tracks").fill("KER 142");
  await tracks(["worker 142 (42)"]);
  await page.locator(".label", { hasText: "worker 142" }).hover();
  await page.getByRole("button", { name: "Pin", exact: true }).click();
  await page.getByLabel("Search the tracks").fill("");
  await page.locator("#timeline").evaluate((it) => it.scrollTo(0, 450));
  await shows(/^process 1 › worker 1[01]\d /, "#current-track span");
  await tells(page, "worker 142", 600, 29, /^job 42/);
  await page.getByRole("tab", { name: "Events" }).focus();
  await page.keyboard.press("c");
  await eventually(async () =>
    assert.equal(await page.locator("#labels .track[aria-expanded=true]").count(), 0),
  );
  await page.getByRole("button", { name: "Expand all" }).click();
  await page.keyboard.press("/");
  await page.keyboard.type("worker 117");
  await panel(page).getByRole("button", { name: "worker 117" }).click();
  await tracks(["worker 142 (42)", "worker 117 (17)"]);
});

test("arrows reach a call that is out of sight, keep the selection at the end, and Back returns", async (context) => {
  write(
    "three.json",
    times(3, (call) => event("X", `call ${call}`, 1e6 * call, { dur: 1000 })),
  );
  const { page, shows } = await open(context, "view three.json");
  await visit(page, { view: "-500000_1500000" });
  await pointAt(page, "thread 1", 600, 29);
  await page.mouse.down();
  await page.mouse.up();
  await page.getByRole("button", { name: "Theme" }).focus();
  for (const [key, expected] of [
    ["ArrowRight", 1],
    ["ArrowRight", 2],
    ["ArrowRight", 2],
    ["ArrowDown", 2],
    ["ArrowLeft", 1],
  ]) {
    await page.keyboard.press(key);
    await settle(page);
    await shows(`call ${expected}`, "#panel h2");
  }
  const near = await viewOf(page, (from, to) => from < 1e9 && 1e9 < to);
  await page.keyboard.press("0");
  await viewOf(page, (from, to) => to - from > 2e9);
  await page.goBack();
  await viewOf(page, (from) => from === near[0]);
  await tells(page, "thread 1", 600, 29, /^call 1/);
});

test("folded zones are in the statistics and on the timeline", async (context) => {
  const steps = "open flush=60000 jobs=4000 sleep=150 close";
  run(`run -o folded.tick -- env TICKSCOPE_MIN_DURATION=100ms ${PROGRAMS}/program ${steps}`);
  const place = answer("dump folded.tick --count 100").find(({ name }) => name === "(folded zones)");
  const middle = place.start_ns + Math.round(place.duration_ns / 2);
  const { page, shows, tab } = await open(context, "view folded.tick");
  await shows("24,003 zones (24,002 folded)", "header");
  await tab("Statistics");
  await eventually(async () => {
    const step = (await cells(page)).find(([name]) => name === "step");
    assert.deepEqual(step?.slice(1, 3), ["12,000", "12,000"]);
  });
  await visit(page, { view: `${middle - 1000}_${middle + 1000}` });
  await tells(page, "main", 600, 48, /^Folded zones/);
});

test("a view needs only one of its ends", async (context) => {
  write("ends.json", [event("X", "first", 0, { dur: 1000 }), event("X", "last", 9000, { dur: 1000 })]);
  for (const [option, ends] of [
    ["--from 4ms", [4e6, 10e6]],
    ["--to 4ms", [0, 4e6]],
  ]) {
    const { page } = await open(context, `view ends.json ${option}`);
    await page.waitForURL(/run=/, { waitUntil: "commit" });
    assert.deepEqual(await viewOf(page, () => true), ends);
  }
});
