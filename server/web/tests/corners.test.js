// What the page is asked stays what it answers, whatever way the user takes.

import assert from "node:assert/strict";
import fs from "node:fs";
import { test } from "node:test";
import { time } from "../page/format.js";
import { settle } from "./harness.js";
import {
  answer,
  cells,
  cwd,
  event,
  eventually,
  headline,
  open,
  PROGRAMS,
  panel,
  pointAt,
  question,
  recordSamples,
  run,
  tells,
  times,
  viewOf,
  visit,
  write,
  writeGame,
} from "./lab.js";

const span = (name, id, ts, dur, args) => [
  event("b", name, ts, { cat: "c", id, args }),
  event("e", name, ts + dur, { cat: "c", id }),
];
const mark = (name, ts) => event("i", name, ts, { cat: "tickscope.frame" });

async function click(page, label, x, below) {
  await pointAt(page, label, x, below);
  await page.mouse.down();
  await page.mouse.up();
}

test("frames that a zone starts are explained as the command line does", async (context) => {
  writeGame("game.json", 5000);
  const { page, shows } = await open(context, "view game.json --frame-zone update");
  await page.keyboard.press("g");
  await page.keyboard.press("y");
  await shows(headline("game.json --frame-zone update"), "#panel h2");
  await shows("took 80.0 ms", "#panel h2");
});

test("why keeps its frame and its series through a reload and Back", async (context) => {
  const series = (name, tid, period, slow) =>
    times(100, (index) => {
      const ts = index * period + (index > slow ? period : 0);
      return [mark(name, ts), event("X", name, ts, { tid, dur: index === slow ? 1.9 * period : period / 2 })];
    });
  write("two.json", [...series("frame", 1, 10_000, 70), ...series("audio", 2, 5000, 20)]);
  const { page, shows, tab } = await open(context, "view two.json");
  await click(page, "frames: frame", 300, 29);
  await page.keyboard.press("y");
  const { at } = await question(page);
  const asked = headline(`two.json --at ${at}ns`);
  assert.notEqual(asked, headline("two.json"));
  await shows(asked, "#panel h2");
  await page.reload();
  await shows(asked, "#panel h2");
  await tab("Statistics");
  await question(page);
  await page.goBack();
  await shows(asked, "#panel h2");

  await page.keyboard.press("Escape");
  await page.getByLabel("Series of frames").selectOption({ label: "audio" });
  await page.keyboard.press("y");
  await shows("The frame of `audio` at 0.100000000s took 10.0 ms", "#panel h2");
  await question(page);
  await page.reload();
  await shows("The frame of `audio` at 0.100000000s took 10.0 ms", "#panel h2");
});

test("a file that is overwritten and chosen again gives the new numbers", async (context) => {
  const calls = (count) => times(count, (call) => event("X", "work", 10 * call, { dur: 5 }));
  write("now.json", calls(3));
  const { page, shows, tab } = await open(context, "view now.json");
  await tab("Compare");
  for (const count of [5, 8]) {
    write("then.json", calls(count));
    const [chooser] = await Promise.all([
      page.waitForEvent("filechooser"),
      page.getByText("Choose a file").click(),
    ]);
    await chooser.setFiles(`${cwd}/then.json`);
    await shows(new RegExp(`^work${count}3`), "#panel tr");
    // A browser tells of no change if the file is the one that is chosen already.
    assert.equal(await page.locator("input[type=file]").inputValue(), "");
  }
});

test("a link has the search for threads, and so the selected zone's thread", async (context) => {
  const thread = (tid) => [
    event("M", "thread_name", 0, { tid, args: { name: `worker ${tid + 100}` } }),
    event("X", `job ${tid}`, 0, { tid, dur: 1000 }),
  ];
  write("threads.json", times(60, thread));
  const { page } = await open(context, "view threads.json");
  await page.getByLabel("Search the tracks").fill("142");
  await tells(page, "worker 142", 600, 29, /^job 42/);
  await click(page, "worker 142", 600, 29);
  await question(page);
  const other = await open(context, { url: page.url() });
  await other.shows("job 42", "#panel h2");
  assert.deepEqual(await other.textOf("#labels .track"), ["worker 142 (42)"]);
});

test("a plot keeps its digits, and a flat line after a spike has the line's value", async (context) => {
  const sample = (name, ts, value) => event("C", name, ts, { args: { value } });
  write("plots.json", [
    ...[sample("exact", 0, 1234.5), sample("exact", 1e6, 1999.875)],
    ...[5, 777, 5].map((value, step) => sample("spike", 1000 + step, value)),
  ]);
  const { page } = await open(context, "view plots.json");
  await page.keyboard.press("0");
  await tells(page, "exact", 600, 10, /1,234\.5 to 1,999\.875$/);
  await tells(page, "spike", 600, 40, /^spike\n5$/);
});

test("a saved frame has no zone of the next", async (context) => {
  writeGame("game.json", 5000);
  const { page } = await open(context, "view game.json");
  await page.keyboard.press("g");
  await viewOf(page, (from) => from > 12e9);
  const [download] = await Promise.all([page.waitForEvent("download"), page.click("#save")]);
  await download.saveAs(`${cwd}/own.json.gz`);
  assert.deepEqual(
    answer("report own.json.gz").map((row) => row.count),
    [1, 1],
  );
});

test("a span on a lower line stays in sight, and a double click zooms to it", async (context) => {
  write("lines.json", [
    event("X", "all", 0, { dur: 100_000 }),
    ...times(30, (id) => span(`request ${id}`, id, 40_000 + id, 20_000, { odd: id % 2 })),
  ]);
  const { page, shows } = await open(context, "view lines.json");
  const isOn = async (y) => {
    await settle(page);
    for (const x of [601, 600]) await page.mouse.move(x, y);
    return (await page.locator("#tooltip:visible").allTextContents()).join().startsWith("request 27\n");
  };
  const seek = async () => {
    const { y, height } = await page.locator("#timeline").boundingBox();
    for (let at = y + 2; at < y + height; at += 9) if (await isOn(at)) return at;
    assert.fail("the span is out of sight");
  };
  for (const where of ["", "odd=1"]) {
    await visit(page, { view: "0_100000000", where, y: where ? 100 : 400 });
    await page.mouse.dblclick(600, await seek());
    await shows("request 27", "#panel h2");
    await viewOf(page, (from, to) => to - from === 26e6);
    await eventually(seek);
  }
});

test("spans that agree in all but their fields each have their own", async (context) => {
  write(
    "twins.json",
    times(4, (id) => span("fetch", id, 0, 1000, { shard: `s${id}` })),
  );
  const { page, shows, tab, enter } = await open(context, "view twins.json");
  const shown = new Set();
  for (let line = 0; line < 4; line++) {
    await click(page, "async", 600, 29 + 18 * line);
    await settle(page);
    shown.add((await panel(page).textContent()).match(/shard(s\d)/)[1]);
  }
  assert.equal(shown.size, 4);
  await page.keyboard.press("Escape");
  await enter("Filter by fields", "shard=s2");
  await settle(page);
  await click(page, "async", 500, 29);
  await shows("shards2");
  await tab("Events");
  await panel(page).locator(".row", { hasText: "s3" }).click();
  await tab("Details");
  await shows("shards3");
});

test("a pinned track that is taller than the timeline leaves the others within reach", async (context) => {
  write("tall.json", [
    ...times(60, (depth) => event("X", `level ${depth}`, depth, { dur: 1000 - 2 * depth })),
    event("X", "other", 0, { dur: 1000, tid: 2 }),
  ]);
  const { page } = await open(context, "view tall.json");
  await page.locator(".label", { hasText: "thread 1" }).hover();
  await page.getByRole("button", { name: "Pin", exact: true }).first().click();
  await page.locator("#timeline").evaluate((it) => it.scrollTo(0, 9999));
  await tells(page, "thread 2", 600, 29, /^other/);
});

test("a wait that never ends is a lower bound, and nested matches count once", async (context) => {
  const lock = (kind, ts, tid) =>
    event("b", "queue", ts, { cat: `tickscope.lock.${kind}`, id: tid, tid, args: { lock: 2 } });
  write("stuck.json", [
    ...[event("X", "parse file", 0, { dur: 9000 }), event("X", "parse line", 1000, { dur: 4000 })],
    ...[lock("hold", 1000, 1), lock("wait", 2000, 2)],
  ]);
  const { page, shows, tab } = await open(context, "view stuck.json");
  await tab("Locks");
  await shows(/1≥ 8\.00 ms1≥ 7\.00 ms≥ 7\.00 ms$/, "#panel tr");
  assert.match(run("report stuck.json --locks"), /≥ 7\.00 ms +≥ 7\.00 ms/);
  await visit(page, { tab: "find", find: "parse" });
  await shows("2 calls · total 9.00 ms");
});

test("the GPU panel has a device's time, its kernels and the host's zones", async (context) => {
  const name = "void at::native::reduce_kernel<512, 1>(at::native::ReduceOp<float>)";
  const point = (ph, ts, pid) => event(ph, "ac2g", ts, { cat: "ac2g", id: 1, bp: "e", pid });
  write("gpu.json", [
    ...[event("X", "load", 0, { dur: 6000 }), event("X", "forward", 6000, { dur: 1000 })],
    ...[
      point("s", 6500, 1),
      point("f", 7000, 0),
      event("X", name, 7000, { dur: 3000, cat: "kernel", pid: 0 }),
    ],
  ]);
  const { shows, tab } = await open(context, "view gpu.json");
  await tab("GPU");
  await shows(/^GPU 03\.00 ms, 30\.0%7\.00 ms$/, "#panel tr");
  await shows(/^reduce_kernel<512, 1>GPU 013\.00 ms/, "#panel tr");
  await shows(/^forward3\.00 ms1\.00 ms$/, "#panel tr");
  await shows(/^load0 ns6\.00 ms$/, "#panel tr");
});

test("a name leads to the calls of its row, and Back to the table", async (context) => {
  const routes = ["/a", "/a", "a && b", undefined, undefined, undefined, undefined];
  const call = (route, id) => [
    event("X", "serve", 1000 * id, { dur: 100 + id, args: { route } }),
    ...span("serve", id, 1000 * id + 200, 500, { route }),
  ];
  write("rows.json", routes.flatMap(call));
  const { page, shows, tab, enter } = await open(context, "view rows.json");
  await tab("Statistics");
  await enter("Group by", "route");
  for (const [nth, flag, noun] of [
    [0, "", "call"],
    [1, " --async", "async span"],
  ]) {
    const rows = answer(`report rows.json --group-by route${flag}`);
    assert.equal(rows.length, 3);
    for (const { group, count, total_ns } of rows) {
      const row = panel(page)
        .locator("table")
        .nth(nth)
        .locator("tr", { has: page.getByText(group ?? "-", { exact: true }) });
      await row.getByRole("button", { name: "serve" }).click();
      await shows(`${count} ${noun}${count > 1 ? "s" : ""} · total ${time(total_ns)}`, "#panel h3");
      await question(page);
      await page.goBack();
      await shows("a && b", "#panel tr");
    }
  }
});

test("a wrong run or filter in the URL, and a run that cannot be read, are each told", async (context) => {
  fs.mkdirSync(`${cwd}/mixed`);
  run(`run -o mixed/good.tick -- ${PROGRAMS}/program requests=10`);
  const { page, shows } = await open(context, "view mixed");
  for (const [where, words] of [
    ["rout=/a", "`rout`"],
    ["route", "expected KEY=VALUE"],
    ["a=1 || a=2", "cannot be joined"],
  ]) {
    await visit(page, { where, tab: "statistics" });
    await shows(words, "#filter-problem");
    await shows(words);
  }
  await page.evaluate(() => location.assign("#run=nothing.tick"));
  await shows("there is no run called nothing.tick", "#problem");
  assert.ok(await page.locator("#timeline").isHidden());
  await page.getByLabel("Run", { exact: true }).selectOption("good.tick");
  await shows("zones", "#summary");
  fs.writeFileSync(`${cwd}/mixed/bad.json`, "hello");
  await page.getByLabel("Run", { exact: true }).selectOption("bad.json");
  await shows("bad.json", "#problem");
  assert.ok(await page.locator("#timeline").isHidden());
  await page.waitForURL(/run=bad/);
  await page.goBack();
  await tells(page, "main", 600, 10, /.*/);
  await shows("zones", "#summary");
});

test("panels keep their settings, and messages are found by their fields", async (context) => {
  write("kept.json", [
    ...[event("X", "outer", 0, { dur: 900 }), event("X", "inner", 100, { dur: 700 })],
    ...["ada", "bob"].map((user, ts) =>
      event("i", "signed in", ts, { cat: "tickscope.message", args: { user } }),
    ),
  ]);
  const { page, shows, tab } = await open(context, "view kept.json");
  await tab("Messages");
  await page.getByLabel("Search the messages").fill("BOB");
  await tab("Statistics");
  await panel(page).locator("th").getByText("Self").click();
  await tab("Flame graph");
  await page.getByLabel("Bottom-up").check();
  await page.getByLabel("Search the flame graph").fill("inner");
  await question(page);
  await page.reload();
  await shows("700 µs, 77.8% of all");
  assert.ok(await page.getByLabel("Bottom-up").isChecked());
  await tab("Statistics");
  await eventually(async () => assert.equal((await cells(page))[0][0], "inner"));
  await tab("Messages");
  await shows(/1 message.*bob/);
});

test("a function in the flame graph leads to its callers and its source", async (context) => {
  if (!recordSamples(context)) return;
  run(`convert sampled.tick sourced.tick --source ${fs.realpathSync("../tests/programs")}`);
  const { page, shows } = await open(context, "view sourced.tick");
  await visit(page, { tab: "flame", own: true, inverted: true });
  await panel(page)
    .locator("canvas")
    .click({ position: { x: 5, y: 27 } });
  await page.getByRole("button", { name: "Its callers and source" }).click();
  await shows("Called by");
  const [{ file, line }] = answer("report sourced.tick --samples --own --lines");
  const text = fs.readFileSync(file.startsWith("/") ? file : `../../${file}`, "utf8").split("\n")[line - 1];
  await shows(`${line}${text}`, ".code [aria-current]");
});
