// After any steps, the page shows what the command line answers to the question in the URL.

import assert from "node:assert/strict";
import { spawnSync } from "node:child_process";
import fs from "node:fs";
import { test } from "node:test";
import { count, moment, time } from "../page/format.js";
import {
  COLLECTOR,
  cells,
  cwd,
  event,
  eventually,
  generator,
  open,
  options,
  panel,
  question,
  times,
  write,
  writeRandom,
} from "./lab.js";

const STEPS = Number(process.env.STEPS ?? 60);
const TABS = ["Details", "Why", "Statistics", "Statistics", "Flame graph", "Find", "Messages"];
const FILTERS = ["", "", "route=/a", "size>=30 && route!=/b", "nothing=1"];

/** Runs the command line on the URL's run, with its filter. */
function say({ run, where = "" }, command, ...words) {
  const conditions = where.split(" && ").flatMap((it) => (it ? ["--where", it] : []));
  const all = [command, `walk/${run}`, ...words, ...conditions];
  return spawnSync(COLLECTOR, all, { ...options, encoding: "utf8", maxBuffer: 1e8 });
}

/** The same as JSON, or the words of the error. */
function ask(...line) {
  const { status, stdout, stderr } = say(...line, "--json");
  return status === 0 ? JSON.parse(stdout) : stderr;
}

const report = (asked, ...words) =>
  ask(
    asked,
    "report",
    ...(asked.from ? ["--from", `${Math.max(0, asked.from)}ns`, "--to", `${asked.to}ns`] : []),
    ...words,
  );

/** The event of an address. */
function eventAt({ run }, address) {
  const [kind, , ...numbers] = address.split("_");
  const [start, duration, depth] = numbers.map(Number);
  const near = ask({ run }, "dump", "--at", `${start}ns`, "--count", "20");
  return near.find(
    (it) => [it.kind, it.start_ns, it.duration_ns, it.depth].join() === [kind, start, duration, depth].join(),
  );
}

/** For each panel, the command line's answer, and a check of the page against it. */
const PANELS = {
  details: (asked) => [
    asked.event ? eventAt(asked, asked.event) : null,
    (it, text) =>
      assert.ok(
        text.includes(it ? `Start${moment(it.start_ns)}` : "Click a zone") && text.startsWith(it?.name ?? ""),
      ),
  ],
  why(asked) {
    const call = asked.why && eventAt(asked, asked.why);
    const subject = call
      ? [call.name, "--at", `${call.start_ns}ns`]
      : asked.at
        ? ["--at", `${asked.at}ns`]
        : [];
    const found = ask(asked, "why", ...subject);
    // The command line has no way to name one of several calls that cover a time.
    const isAnother = call && found.subject?.start_ns !== call.start_ns;
    const check = (_, text) => {
      if (!isAnother) return assert.ok(text.includes(say(asked, "why", ...subject).stdout.split("\n")[0]));
      const start = `at ${(call.start_ns / 1e9).toFixed(9)}s took`;
      assert.ok(text.includes(start) || /leaves this call out|no event has|no selected/.test(text));
    };
    return [isAnother ? {} : found, check];
  },
  statistics: (asked) => [
    report(asked, ...(asked.group ? ["--group-by", asked.group] : [])),
    async (rows, _, page) => {
      const width = asked.group ? 4 : 3;
      const expected = rows.map((row) => [
        row.name,
        ...(asked.group ? [row.group ?? "-"] : []),
        count(row.count),
        time(row.total_ns),
      ]);
      const shown = (await cells(page)).filter(([name]) => name.startsWith("zone"));
      assert.deepEqual(shown.map((row) => row.slice(0, width)).sort(), expected.sort());
    },
  ],
  flame: (asked) => [
    report(asked, "--tree"),
    async (paths, text, page) => {
      if (paths.length === 0) return assert.match(text, /nothing of that/);
      await panel(page)
        .locator("canvas")
        .hover({ position: { x: 5 + Math.random(), y: 9 } });
      const all = paths.reduce((sum, path) => sum + path.self_ns, 0);
      assert.ok((await page.locator("#tooltip").textContent()).startsWith(`all\n${time(all)}`));
    },
  ],
  find(asked) {
    if (!asked.find) return [null, (_, text) => assert.match(text, /Type the name/)];
    const rows = report(
      asked,
      "--name",
      `^${asked.find.slice(1, -1)}$`,
      ...(asked.key ? ["--group-by", asked.key] : []),
    );
    const check = (rows, text) => {
      const row = rows.find((it) => !asked.key || it.group === (asked.value ?? null));
      assert.ok(
        text.includes(
          row
            ? `${count(row.count)} call${row.count === 1 ? "" : "s"} · total ${time(row.total_ns)}`
            : "No zone",
        ),
      );
    };
    return [rows, check];
  },
  messages: (asked) => [
    ask(asked, "dump", "--count", "99999"),
    (events, text) =>
      assert.ok(text.includes(`view${events.filter((it) => it.kind === "message").length} messages`)),
  ],
};

for (const seed of (process.env.SEEDS ?? "1,2").split(",").map(Number)) {
  test(`the page follows its URL through random steps, for the seed ${seed}`, async (context) => {
    const random = generator(seed);
    const any = (list) => list[random(list.length)];
    fs.rmSync(`${cwd}/walk`, { recursive: true, force: true });
    fs.mkdirSync(`${cwd}/walk`);
    for (const file of ["walk/a.json", "walk/b.json"]) {
      const frames = times(60, (frame) =>
        event("i", "frame", 5000 * frame + random(2000), { cat: "tickscope.frame" }),
      );
      write(file, [...writeRandom(file, random), ...frames]);
    }
    const { page, tab, enter } = await open(context, "view walk");
    const chooseRun = () => page.getByLabel("Run", { exact: true }).selectOption(any(["a.json", "b.json"]));
    const press = async (key) => {
      await page.locator("#timeline").focus();
      await page.keyboard.press(key);
    };
    const steps = {
      zoom: () => press(any(["w", "w", "s", "a", "d", "0"])),
      async select() {
        await press("Escape");
        await press("Enter");
        await press(any(["ArrowDown", "ArrowRight", "ArrowLeft"]));
      },
      range: () => press(any(["m", "g", "Escape"])),
      why: () => press("y"),
      filter: () => enter("Filter by fields", any(FILTERS)),
      panel: () => tab(any(TABS)),
      async group() {
        await tab("Statistics");
        await enter("Group by", any(["", "route"]));
      },
      async name() {
        const names = await panel(page).locator("td:first-child button", { hasText: /^zone/ }).all();
        if (names.length > 0 && (await question(page)).tab === "statistics") await any(names).click();
      },
      run: chooseRun,
      reload: () => page.reload(),
      async back() {
        const before = page.url();
        await page.goBack();
        if (!/run=.\.json/.test(page.url())) await page.goto(before);
      },
    };
    await chooseRun();
    await page.waitForURL(/run=.\.json/);
    const taken = [];
    for (let step = 0; step < STEPS; step++) {
      taken.push(any(Object.keys(steps)));
      await steps[taken.at(-1)]();
      await eventually(async () => {
        const asked = await question(page);
        assert.equal(await page.title(), asked.run);
        assert.equal(await page.locator("#filter").inputValue(), asked.where ?? "");
        const [expected, check] = PANELS[asked.tab](asked);
        const text = await panel(page).textContent();
        try {
          if (typeof expected === "string") assert.ok(await panel(page).locator(".note .bad").isVisible());
          else await check(expected, text, page);
        } catch (cause) {
          throw new Error(`after ${taken}, at ${page.url()}: ${text.slice(0, 400)}`, { cause });
        }
      });
    }
  });
}
