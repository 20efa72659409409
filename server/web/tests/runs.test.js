// Several runs, captures that grow, and what can go wrong with them.

import assert from "node:assert/strict";
import { spawnSync } from "node:child_process";
import { once } from "node:events";
import fs from "node:fs";
import { test } from "node:test";
import { setTimeout as sleep } from "node:timers/promises";
import { start } from "./harness.js";
import {
  answer,
  COLLECTOR,
  cwd,
  event,
  eventually,
  listen,
  open,
  options,
  PROGRAMS,
  question,
  run,
  tells,
  times,
  viewOf,
  write,
} from "./lab.js";

test("a collector lists its runs, compares with the one before, and Back returns", async (context) => {
  const { page, shows, textOf, record } = await listen(context, "-o edit.tick");
  await record("zones=100").ended;
  await shows("100 zones", "#summary");
  await page.locator("#follow").waitFor({ state: "hidden" });
  await record("zones=250 last").ended;
  await shows("251 zones", "#summary");
  await page.waitForURL(/run=edit-2\.tick/);
  await page.getByRole("button", { name: "Compare with previous" }).click();
  await shows(/^work100250/, "#panel tr");
  await shows(/^last01.*new/, "#panel tr");
  assert.deepEqual(await textOf("#runs"), ["edit.tickedit-2.tick"]);

  await page.getByLabel("Run", { exact: true }).selectOption("edit.tick");
  await shows("100 zones", "#summary");
  await page.waitForURL(/run=edit\.tick/);
  await page.reload();
  await shows("100 zones", "#summary");
  await page.goBack();
  await shows("251 zones", "#summary");
  await shows(/^work100250/, "#panel tr");
});

test("Back keeps a change that came just before a jump", async (context) => {
  run(`run -o quick.tick -- ${PROGRAMS}/program zones=10`);
  const { page } = await open(context, "view quick.tick");
  await page.waitForURL(/run=quick\.tick/);
  await page.evaluate(async () => {
    const { jump, update } = await import(new URL("state.js", location.href));
    update({ tab: "statistics" });
    jump();
    update({ tab: "messages" });
  });
  await page.waitForURL(/tab=messages/);
  await page.goBack();
  await page.getByRole("tab", { name: "Statistics", selected: true }).waitFor();
});

test("a folder shows as a whole, and each of its files", async (context) => {
  fs.mkdirSync(`${cwd}/runs`);
  for (const zones of [10, 20]) run(`run -o runs/${zones}.tick -- ${PROGRAMS}/program zones=${zones}`);
  const { page, shows } = await open(context, "view runs");
  await shows(`${answer("info runs").zones} zones`, "#summary");
  await page.getByLabel("Run", { exact: true }).selectOption("20.tick");
  await shows("20 zones", "#summary");
  await page.getByRole("button", { name: "Compare with previous" }).click();
  await shows(/^work1020/, "#panel tr");
});

test("a rotating capture is one timeline, with steady labels and a pause that holds", async (context) => {
  fs.mkdirSync(`${cwd}/rotated`);
  const { page, shows, textOf, record, tab } = await listen(context, "--rotate-every 1s -o rotated/t.tick");
  const cuts = (count) => {
    const known = fs.readdirSync(`${cwd}/rotated`).length;
    return eventually(() => assert.ok(fs.readdirSync(`${cwd}/rotated`).length >= known + count));
  };
  record("labels basics hang");
  await shows("frames: audio", "#labels .track");
  record("updates=6000");
  await shows(/my game.*program/, "#series");
  await page.locator("#splitter").dragTo(page.locator("#panel"), { targetPosition: { x: 5, y: 200 } });
  // A program's automatic plots begin some time after its first zone.
  const isOwn = (label) => !["process CPU", "resident memory"].includes(label);
  const labels = async () => (await textOf("#labels .track, #labels .process, #series")).filter(isOwn);
  await cuts(1);
  const before = await labels();
  await cuts(2);
  assert.deepEqual(await labels(), before);
  await tells(page, "the main thread", 600, 47, /^deadlock/);
  await tells(page, /^mem$/, 600, 40, /4\.096 kB/);

  await page.keyboard.press("Space");
  const paused = await viewOf(page, (from) => from !== undefined);
  await cuts(2);
  await shows("Paused", "#follow");
  assert.deepEqual([await viewOf(page, () => true), await page.locator("#runs").isHidden()], [paused, true]);
  await tab("Statistics");
  await shows(/^deadlock1≥/, "#panel tr");
});

test("the page tells a suspended, a stopped and a restarted collector apart", async (context) => {
  const { page, shows, record, child, url } = await listen(context, "-o link.tick");
  record("updates=6000");
  await shows("Live", "#follow");
  child.kill("SIGSTOP");
  await shows("suspended", "#problem");
  assert.ok(await page.locator("#follow").isHidden());
  child.kill("SIGCONT");
  await shows("Live", "#follow");
  child.kill("SIGKILL");
  await once(child, "exit");
  await shows("has stopped", "#problem");
  assert.ok(await page.locator("#follow").isHidden());
  const again = await start(
    COLLECTOR,
    ["view", "link.tick", "--no-open", "--port", new URL(url).port],
    options,
  );
  context.after(again.stop);
  await shows("was restarted", "#problem");
});

test("a file that is overwritten or deleted says so", async (context) => {
  run(`run -o same.tick -- ${PROGRAMS}/program zones=10`);
  run(`run -o other.tick -- ${PROGRAMS}/program descend=3`);
  const { page, shows } = await open(context, "view same.tick");
  fs.writeFileSync(`${cwd}/same.tick`, fs.readFileSync(`${cwd}/other.tick`));
  await shows("overwritten", "#loss");
  await shows("3 zones", "#summary");
  await tells(page, "main", 600, 29, /^level/);
  fs.rmSync(`${cwd}/same.tick`);
  await shows("deleted", "#loss");
});

const mayMount = spawnSync("unshare", ["-Urm", "true"]).status === 0;

test("a full disk is told", {
  skip: !mayMount && "this kernel allows no user namespaces",
}, async (context) => {
  fs.mkdirSync(`${cwd}/small`);
  const script =
    'mount -t tmpfs -o size=128k none small && exec "$0" --listen 127.0.0.1:0 -o small/t.tick --view --no-open';
  const collector = await start("unshare", ["-Urm", "sh", "-c", script, COLLECTOR], options);
  const { page, shows, record } = await open(context, collector, { state: "empty" });
  const { goOn } = record("zones=10 hear trees=20000", { TICKSCOPE_ON_FULL: "wait" });
  await shows("10 zones", "#summary");
  goOn();
  await shows(/cannot write small\/t\.tick.*No space left/, "#problem");
  assert.ok(await page.locator("#follow").isHidden());
});

test("a program that is killed gets an ending, and its next run is a new one", async (context) => {
  const { page, shows, record } = await listen(context, "-o killed.tick");
  const { program, ended } = record("zones=10 hear");
  await shows("10 zones", "#summary");
  program.kill("SIGKILL");
  await ended;
  await shows("a kill", "#crash");
  record("zones=7 hear");
  await shows(/ 7 zones/, "#summary");
  assert.ok(await page.locator("#crash").isHidden());
  await page.getByLabel("Run", { exact: true }).selectOption("killed.tick");
  await shows(/ 10 zones/, "#summary");
  await shows("a kill", "#crash");
});

test("a crash has a banner that leads to the end", async (context) => {
  assert.throws(() => run(`run -o crash.tick -- ${PROGRAMS}/program updates=30 open segv`));
  const { page, shows } = await open(context, "view crash.tick");
  await shows(/^program .* crashed: SIGSEGV/, "#crash");
  await page.getByRole("button", { name: "Show the end" }).click();
  await viewOf(page, (from) => from > 1e8);
  await shows("open", "#panel h2");
});

test("the end of one program of two is its own, and a fault names its thread and zone", async (context) => {
  const { page, shows, record } = await listen(context, "-o pair.tick");
  record("updates=6000");
  await shows("Live", "#follow");
  const { program, ended } = record("zones=3 open say hear");
  await once(program.stdout, "data");
  program.kill("SIGKILL");
  await ended;
  await shows("a kill", "#crash");
  await page.getByRole("button", { name: "Show the end" }).click();
  await shows("open", "#panel h2");

  assert.throws(() => run(`run -o fault.tick -- ${PROGRAMS}/program open segv-on-worker`));
  const fault = await open(context, "view fault.tick");
  await fault.shows("crashed: SIGSEGV, on loader in parse.", "#crash");
});

test("a program that survives a signal has not crashed", async (context) => {
  const { page, shows, record } = await listen(context, "-o survivor.tick");
  const { program, ended } = record("handle-abort updates=5 survive-abort updates=6000");
  await shows("Live", "#follow");
  await eventually(async () => {
    if (await page.locator("#crash").isVisible()) return;
    assert.match(await page.locator("#summary").textContent(), /^[6-9]\.\d+ s/);
  });
  assert.ok(await page.locator("#crash").isHidden());
  program.kill("SIGKILL");
  await ended;
  await shows("a kill", "#crash");
});

test("a run that grew while another was shown is compared whole", async (context) => {
  const { page, shows, record, tab } = await listen(context, "-o both.tick");
  await record("zones=5").ended;
  await shows("5 zones", "#summary");
  await page.locator("#follow").waitFor({ state: "hidden" });
  const { goOn, ended } = record("zones=70 hear zones=330");
  await shows("70 zones", "#summary");
  await page.getByLabel("Run", { exact: true }).selectOption("both.tick");
  await shows(/ 5 zones/, "#summary");
  goOn();
  await ended;
  await tab("Compare");
  await page.getByLabel("Compare with", { exact: true }).selectOption("both-2.tick");
  await shows(/^work4005/, "#panel tr");
});

test("what is pinned, folded and selected stays when the first files are deleted", async (context) => {
  fs.mkdirSync(`${cwd}/bounded`);
  const { page, shows, textOf, record } = await listen(
    context,
    "--rotate-every 1s --max-total 1MB -o bounded/t.tick",
  );
  const first = record("threads hear");
  await shows("sleeper", "#labels .track");
  const { program, goOn } = record(`open ${"hear requests=15000 ".repeat(200)}`, {
    TICKSCOPE_ON_FULL: "wait",
  });
  await page.getByLabel("Search the tracks").fill(String(program.pid));
  await shows(`(${program.pid})`, "#labels .process");
  first.goOn();
  await first.ended;
  const label = page.locator(".label", { hasText: `main (${program.pid})` });
  await label.hover();
  await label.getByRole("button", { name: "Pin", exact: true }).click();
  await tells(page, `main (${program.pid})`, 1100, 29, /^open/);
  await page.mouse.down();
  await page.mouse.up();
  await shows("open", "#panel h2");
  await label.locator(".track").click();
  await page.getByLabel("Search the tracks").fill("");
  const before = await question(page);
  while ((await textOf("#labels .process")).join().includes(`(${first.program.pid})`)) {
    goOn();
    await sleep(500);
  }
  const after = await question(page);
  assert.deepEqual([after.pinned, after.collapsed], [before.pinned, before.collapsed]);
  assert.equal(await label.getByRole("button", { name: "Unpin" }).count(), 1);
  assert.equal(await label.locator(".track").getAttribute("aria-expanded"), "false");
  await shows("Paused", "#follow");
});

test("an incident stays while the next one comes, and the list has their times and reasons", async (context) => {
  fs.mkdirSync(`${cwd}/kept`);
  const { page, shows, record } = await listen(
    context,
    "--keep-when update>300ms --keep-before 200ms --keep-after 100ms -o kept/t.tick",
  );
  const { goOn } = record("updates=20 hitch=400 updates=60 hear updates=20 hitch=700 updates=6000");
  await shows("zones", "#summary");
  const { run: shown } = await question(page);
  goOn();
  await shows(/Z, `?update`? took 4\d\d ms.*Z, `?update`? took 7\d\d ms/, "#runs");
  assert.equal((await question(page)).run, shown);
  assert.equal(await page.title(), shown);
});

test("Statistics and Compare follow a run that grows, and say how far they count", async (context) => {
  const { page, shows, record, tab } = await listen(context, "-o grows.tick");
  await record("zones=5").ended;
  await shows("5 zones", "#summary");
  await page.locator("#follow").waitFor({ state: "hidden" });
  const { goOn } = record("zones=10 hear zones=20 hear zones=40 hear");
  await shows("10 zones", "#summary");
  await tab("Statistics");
  await shows(/^The first \d/, "#panel .bar span");
  goOn();
  await shows(/^work30/, "#panel tr");
  await page.getByRole("button", { name: "Compare with previous" }).click();
  await shows(/^work530/, "#panel tr");
  goOn();
  await shows(/^work570/, "#panel tr");
});

test("the collector opens a browser on its URL", async (context) => {
  write(
    "small.json",
    times(3, (call) => event("X", "a", call, { dur: 1 })),
  );
  fs.mkdirSync(`${cwd}/bin`);
  fs.writeFileSync(`${cwd}/bin/xdg-open`, '#!/bin/sh\nprintf %s "$1" >opened', { mode: 0o755 });
  const { url, stop } = await start(COLLECTOR, ["view", "small.json"], {
    cwd,
    env: { ...options.env, PATH: `${cwd}/bin` },
  });
  context.after(stop);
  await eventually(() => assert.equal(fs.readFileSync(`${cwd}/opened`, "utf8"), url));
});
