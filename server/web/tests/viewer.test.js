// One run of one program.

import assert from "node:assert/strict";
import fs from "node:fs";
import http from "node:http";
import path from "node:path";
import { test } from "node:test";
import { settle, start } from "./harness.js";
import {
  COLLECTOR,
  cwd,
  EVIL,
  listen,
  open,
  options,
  PROGRAMS,
  panel,
  pointAt,
  recordSamples,
  run,
  SLOW,
  viewOf,
  writeGame,
} from "./lab.js";

writeGame("game.json", 5000);
writeGame("faster.json", 4000);

test("the page opens at the range that `why` suggests", async (context) => {
  const line = run("why game.json").match(/collector (view .*)/)[1];
  const { page, shows } = await open(context, line);
  assert.deepEqual(await viewOf(page, (from) => from > 0), [12_340e6, 12_420e6]);
  await pointAt(page, EVIL, 600, 47);
  await shows(EVIL, "#tooltip");
});

test("the page works out a colour as the browser would", async (context) => {
  const { page } = await open(context, "view game.json");
  const worst = await page.evaluate(async () => {
    const { oklch } = await import("./paint.js");
    const pen = new OffscreenCanvas(1, 1).getContext("2d");
    const painted = (fillStyle) => {
      Object.assign(pen, { fillStyle }).fillRect(0, 0, 1, 1);
      return [...pen.getImageData(0, 0, 1, 1).data];
    };
    const differences = [];
    for (const lightness of [0.36, 0.55, 0.9])
      for (let hue = 0; hue < 360; hue += 7) {
        const theirs = painted(`oklch(${lightness} 0.14 ${hue})`);
        differences.push(...painted(oklch(lightness, 0.14, hue)).map((ours, at) => ours - theirs[at]));
      }
    return Math.max(...differences.map(Math.abs));
  });
  assert.ok(worst <= 1, `a channel is off by ${worst}`);
});

test("a click on the slow frame leads to its zone, whose name stays text", async (context) => {
  const { page, shows, tab } = await open(context, "view game.json", { screen: { deviceScaleFactor: 2 } });
  await page.locator("#frame-strip").click({ position: { x: (12.38 / 30.08) * 1200, y: 50 } });
  assert.deepEqual(await viewOf(page, (from) => from > 0), [12_328e6, 12_432e6]);
  await pointAt(page, EVIL, 600, 47);
  await shows(EVIL, "#tooltip");
  await page.mouse.down();
  await page.mouse.up();
  await shows("70.0 ms");
  assert.equal(await panel(page).locator("h2").textContent(), EVIL);
  await panel(page).getByRole("button", { name: "update" }).click();
  await shows("Self time8.00 ms");
  await shows(`frame${SLOW}`);

  await tab("Statistics");
  await shows(/update178\.0 ms8\.00 ms/);
  await tab("Flame graph");
  await panel(page)
    .locator("canvas")
    .hover({ position: { x: 100, y: 45 } });
  await shows("89.7% of all", "#tooltip");

  const [download] = await Promise.all([page.waitForEvent("download"), page.click("#save")]);
  await download.saveAs(`${cwd}/range.json.gz`);
  assert.deepEqual(
    JSON.parse(run("report range.json.gz --json")).map((row) => row.name),
    ["update", EVIL],
  );
  assert.equal(await page.title(), "game.json");
});

test("a long zone and a spike show when all else is folded", async (context) => {
  const { page, shows } = await open(context, "view game.json");
  const x = ((12.375 + 0.3) / (30.079 * 1.02)) * 1200;
  await pointAt(page, EVIL, x, 47);
  await shows(EVIL, "#tooltip");
  let tips = "";
  for (let offset = -4; offset <= 4; offset++) {
    await pointAt(page, "mem", x + offset, 40);
    tips += await page.locator("#tooltip").textContent();
  }
  assert.match(tips, /999/);
});

test("wheel, drag and keys move the view, and the URL brings it back", async (context) => {
  const { page, shows } = await open(context, "view game.json");
  await page.mouse.move(600, 400);
  await page.mouse.wheel(0, -3000);
  const [from, to] = await viewOf(page, (start, end) => end - start < 1e9);
  await page.mouse.down();
  await page.mouse.move(300, 400);
  await page.mouse.up();
  const [dragged] = await viewOf(page, (start) => start > from);
  assert.ok(Math.abs(dragged - from - (to - from) / 4) < 1e4);
  for (const key of ["a", "w", "Enter", "ArrowDown"]) {
    await page.keyboard.press(key);
    await settle(page);
  }
  await shows("solve", "#panel h2");
  await page.waitForURL(/event=zone_.*_1_0&/);
  const url = page.url();
  await page.reload();
  await shows("solve", "#panel h2");
  assert.equal(page.url(), url);

  await page.locator("#labels .process").click();
  await page.locator("#labels .track").first().waitFor({ state: "detached" });
  await page.keyboard.press("0");
  await viewOf(page, (start) => start < 0);
  await page.keyboard.press("t");
  assert.equal(await page.locator("html").getAttribute("data-theme"), "dark");
  await page.keyboard.press("?");
  await shows("Zoom in and out", "dialog[open]");
});

test("find counts calls and steps through them", async (context) => {
  const { page, shows } = await open(context, "view game.json");
  await page.keyboard.press("/");
  await page.keyboard.type("UPD");
  await shows("3,001 calls");
  await panel(page).getByRole("button", { name: "Slowest", exact: true }).last().click();
  await viewOf(page, (from, to) => from > 12e9 && to < 13e9);
  await page.getByRole("button", { name: "Next" }).click();
  await shows(/8\.00 ms, at 12\.420\s000 s/);
  await page.getByRole("button", { name: "Previous" }).click();
  await shows("78.0 ms, at");
  await page.getByLabel("Name of a zone").fill("nothing");
  await shows("No zone or async span here has that");
});

test("messages are searched, and both lists scroll to their ends", async (context) => {
  const { page, shows, tab } = await open(context, "view game.json");
  const scrollToEnd = () =>
    panel(page)
      .locator(".body")
      .evaluate((list) => list.scrollTo(0, list.scrollHeight));
  await tab("Events");
  await shows("15,005 events");
  await scrollToEnd();
  await shows(/^15,004.*tick 3000/, ".row:last-child");
  assert.ok((await panel(page).locator(".row").count()) < 30);
  await tab("Messages");
  await shows("3,001 messages");
  await scrollToEnd();
  await shows(/^3,000.*tick 3000/, ".row:last-child");
  await page.getByLabel("Search the messages").fill(`> ${SLOW}`);
  await shows(/view1 message/);
  await panel(page)
    .locator(".row", { hasText: `${EVIL} ${SLOW}` })
    .click();
  await page.waitForURL(/event=message_\d+_12349000000/);
});

test("a second trace is compared, and a wrong one is explained", async (context) => {
  const { page, shows, tab } = await open(context, "view game.json");
  await tab("Compare");
  await page.setInputFiles("input[type=file]", {
    name: "notes.txt",
    mimeType: "text/plain",
    buffer: Buffer.from("hello"),
  });
  await shows("this is no trace");
  await page.setInputFiles("input[type=file]", `${cwd}/faster.json`);
  await shows("+25.0%", "#panel .bad");
});

test("a live program is followed, paused, and shown with its source", async (context) => {
  const source = path.resolve("../tests/programs");
  const { page, shows, record } = await listen(context, `-o live.tick --source ${source}`);
  await shows("Waiting for a program", "#notice");
  const { goOn } = record("open zones=10 hear zones=5000 hear last");
  await shows("11 zones", "#summary");
  await page.locator("#fold-all").dblclick();
  await page.keyboard.press("Space");
  await shows("Paused", "#follow");
  const paused = await viewOf(page, (from) => from !== undefined);
  goOn();
  await shows("5,011 zones", "#summary");
  assert.deepEqual(await viewOf(page, () => true), paused);
  await page.keyboard.press("/");
  await page.keyboard.type("open");
  await panel(page).locator("td").getByRole("button", { name: "open" }).click();
  await page.getByRole("tab", { name: "Details" }).click();
  await shows(/≥ .*its end is not known/);
  await shows('open_zone!("open"', ".code [aria-current]");

  goOn();
  await shows("5,012 zones", "#summary");
  await page.locator("#follow").waitFor({ state: "hidden" });
  await shows('open_zone!("open"', ".code [aria-current]");
});

test("a leak, a double free and a lock's wait are shown at their size and place", async (context) => {
  run(`run -o resources.tick -- ${PROGRAMS}/resources pools contend flows heap`);
  const { page, shows, tab } = await open(context, "view resources.tick");
  await tab("Memory");
  await shows(/leaky110\.0 MB110\.0 MB/, "#panel tr");
  await page.getByRole("button", { name: "double free of 0x40 from arena" }).click();
  await tab("Details");
  await shows("Within careless");
  await page.keyboard.press("0");
  await tab("Locks");
  await shows("holder in hog blocked main in patient");
  await panel(page).locator("td button").click();
  await tab("Details");
  await shows(/Held by holder, for 2\d\d ms/);
  await settle(page);
  await pointAt(page, "main", 300, 47);
  await shows("waits for queue", "#tooltip");
});

test("a zone's samples are a flame graph, and its waiting is told", async (context) => {
  if (!recordSamples(context)) return;
  const { page, shows } = await open(context, "view sampled.tick");
  // Where the zone begins, and when its thread ran, differs from run to run.
  const seek = async (text, below) => {
    for (let x = 500; !text.test(await page.locator("#tooltip").textContent()); x += 5) {
      assert.ok(x < 1200, `nothing matches ${text}`);
      await pointAt(page, "worker", x, below);
      await settle(page);
    }
  };
  await seek(/sample/, 47);
  await seek(/^split/, 29);
  await page.mouse.down();
  await page.mouse.up();
  await shows(/Running\d.*Waiting\d.*Samples\d/);
  await panel(page).getByRole("button", { name: "Flame graph" }).click();
  await shows("on one thread");
  // One sample at the zone's edge leaves fewer callers shared by all, so the depth differs too.
  const graph = panel(page).locator("canvas");
  const { height } = await graph.boundingBox();
  let names = "";
  for (let y = 18 + 9; y < height; y += 18) {
    await graph.hover({ position: { x: 100, y } });
    names += await page.locator("#tooltip").textContent();
  }
  assert.match(names, /^split.*three_quarters/s);
  assert.doesNotMatch(names, /start_thread/);
});

test("statistics tell async spans from their polls, and lead to the slowest of each", async (context) => {
  const request = (id, ts, dur) => [
    { ph: "b", cat: "web", name: "request", id, ts, args: { id } },
    { ph: "X", name: "request", ts, dur: 5 - id, args: { poll: id } },
    { ph: "e", cat: "web", name: "request", id, ts: ts + dur },
  ];
  const events = [request(1, 0, 100), request(2, 50, 700), request(3, 900, 100)];
  fs.writeFileSync(`${cwd}/requests.json`, JSON.stringify(events.flat()));
  const { page, shows, tab } = await open(context, "view requests.json");
  for (const [sums, slowest, details] of [
    [/^request39\.00 µs/, "4.00 µs", "poll1"],
    [/^request3900 µs/, "700 µs", /Time700 µsKindasync.*id2/],
  ]) {
    await tab("Statistics");
    await panel(page).locator("tr", { hasText: sums }).getByRole("button", { name: slowest }).click();
    await tab("Details");
    await shows(details);
  }
});

test("twins are told apart, an overlap takes no self time, and a cut file says so", async (context) => {
  const zones = [
    ["a", 0, 100],
    ["b", 50, 100],
    ["c", 60, 10],
  ].map(([name, ts, dur]) => ({ ph: "X", name, ts, dur }));
  fs.writeFileSync(
    `${cwd}/odd.json`,
    JSON.stringify([...zones, ...["first", "second"].map((name) => ({ ph: "i", name, ts: 5 }))]),
  );
  run("convert odd.json odd.tick");
  fs.truncateSync(`${cwd}/odd.tick`, fs.statSync(`${cwd}/odd.tick`).size - 1);
  const { page, shows, tab } = await open(context, "view odd.tick");
  await shows("cut off", "#loss");
  for (const [row, expected] of [
    [2, "second"],
    [0, "Self time100 µs"],
  ]) {
    await page.keyboard.press("Escape");
    await page.keyboard.press("0");
    await tab("Events");
    await panel(page).locator(".row").nth(row).click();
    await tab("Details");
    await shows(expected);
  }
});

test("an empty trace and a collector that is gone are told", async (context) => {
  fs.writeFileSync(`${cwd}/empty.json`, "[]");
  const { shows, stop } = await open(context, "view empty.json", { state: "empty" });
  await shows("no events", "#notice");
  assert.equal(await stop(), 0);
  await shows("has stopped", "#problem");
});

test("the token and the host are checked", async (context) => {
  const { url } = await open(context, "view game.json");
  const status = (address, headers) =>
    new Promise((resolve) =>
      http.get(address, { headers, agent: false }, (answer) => resolve(answer.resume().statusCode)),
    );
  const { origin } = new URL(url);
  const tries = [
    [`${url}api/layout`],
    [`${url}api/layout`, { host: "other.example" }],
    [`${origin}/`],
    [`${origin}/${"0".repeat(32)}/api/layout`],
  ];
  assert.deepEqual(await Promise.all(tries.map((each) => status(...each))), [200, 403, 403, 403]);
});

test("the cache is used, notices a change, and stays within its size", async () => {
  const entries = () =>
    fs.readdirSync(`${cwd}/own/tickscope`).map((name) => fs.statSync(`${cwd}/own/tickscope/${name}`).ino);
  const zones = async (count, size = "1GB") => {
    const zone = '{"ph":"X","name":"a","ts":1,"dur":1}';
    if (count) fs.writeFileSync(`${cwd}/cached.json`, `[${zone.repeat(count)}]`.padEnd(200));
    const env = { ...options.env, XDG_CACHE_HOME: `${cwd}/own`, TICKSCOPE_CACHE_SIZE: size };
    const { url, stop } = await start(COLLECTOR, ["view", "cached.json", "--no-open"], { cwd, env });
    const layout = await (await fetch(`${url}api/layout`)).json();
    await stop();
    return layout.zones;
  };
  assert.equal(await zones(1), 1);
  const first = entries();
  assert.deepEqual([await zones(), entries()], [1, first]);
  assert.deepEqual([await zones(2), entries().length], [2, 2]);
  assert.deepEqual([await zones(3, "1B"), entries().length], [3, 0]);
});
