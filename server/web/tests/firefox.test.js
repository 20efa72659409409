// The main way through the page, in Firefox over WebDriver BiDi.

import assert from "node:assert/strict";
import { test } from "node:test";
import puppeteer from "puppeteer-core";
import { time } from "../page/format.js";
import { start } from "./harness.js";
import { answer, COLLECTOR, cwd, EVIL, eventually, headline, options, run, SLOW, writeGame } from "./lab.js";

test("Firefox finds the slow frame, explains it, goes back, filters, and opens a saved file", async (context) => {
  writeGame("game.json", 5000);
  const { url, stop } = await start(COLLECTOR, ["view", "game.json", "--no-open"], options);
  context.after(stop);
  const browser = await puppeteer.launch({
    browser: "firefox",
    executablePath: process.env.FIREFOX ?? "/usr/bin/firefox-esr",
    // With no names, it can reach nothing but the collector.
    extraPrefsFirefox: { "network.dns.disabled": true },
    defaultViewport: { width: 1200, height: 800 },
    timeout: 120_000,
  });
  context.after(() => browser.close());
  const [page, errors] = [await browser.newPage(), []];
  page.on("pageerror", (error) => errors.push(error));
  const shows = (text, where = "#panel", prepare = async () => {}) =>
    eventually(async () => {
      await prepare();
      const found = await page.$eval(where, (it) => it.textContent);
      assert.ok(found.includes(text), `${where} has ${found}, not ${text}`);
    });
  const pointBelow = (selector, below) => async () => {
    const top = await page.$eval(selector, (it) => it.getBoundingClientRect().top);
    await page.mouse.move(601, top + below);
    await page.mouse.move(600, top + below);
  };
  const viewBegins = (pattern) =>
    eventually(async () => assert.match(await page.evaluate(() => location.hash), pattern));
  const tab = (name) => page.click(`#tabs ::-p-text(${name})`);

  await page.goto(url);
  await viewBegins(/view=-/);
  await page.keyboard.press("g");
  await viewBegins(/view=12328/);
  await shows(`${EVIL}\n70.0 ms`, "#tooltip", pointBelow("#labels .label:nth-child(3)", 47));
  await page.keyboard.press("y");
  await shows(`+${time(answer("why game.json").causes[0].excess_ns)}`);
  await viewBegins(/tab=why/);
  await page.evaluate(() => history.go(-2));
  await viewBegins(/view=-/);

  await page.type("#filter", `frame<=${SLOW}\n`);
  await tab("Statistics");
  const total = time(answer(`report game.json --where frame<=${SLOW}`)[0].total_ns);
  await shows(`update1,235${total}`);
  await tab("Flame graph");
  await shows(`update\n${total}`, "#tooltip", pointBelow("#panel canvas", 27));
  await tab("Events");
  await shows("15,005 events");

  run("why game.json -o game.html");
  await page.goto(`file://${cwd}/game.html`);
  await shows(headline("game.json"));
  await shows(`${EVIL}\n70.0 ms`, "#tooltip", pointBelow("#labels .label:nth-child(3)", 47));
  await page.mouse.down();
  await page.mouse.up();
  await shows("Self time70.0 ms");
  assert.deepEqual(errors, []);
});
