// What the tests share: a folder, a browser, and ways to read the page.

import assert from "node:assert/strict";
import { execFileSync, spawn, spawnSync } from "node:child_process";
import { once } from "node:events";
import fs from "node:fs";
import { tmpdir } from "node:os";
import path from "node:path";
import { after } from "node:test";
import { setTimeout as sleep } from "node:timers/promises";
import { launch, settle, start } from "./harness.js";

const target = path.resolve(process.env.CARGO_TARGET_DIR ?? "../../target");
export const COLLECTOR = `${target}/debug/collector`;
// The end-to-end tests have built them.
export const PROGRAMS = `${target}/tmp/programs/debug`;
export const EVIL = "<img src=x onerror=\"document.title='taken'\">";
export const SLOW = 1234;

export const cwd = fs.mkdtempSync(`${tmpdir()}/viewer-`);
export const options = { cwd, env: { ...process.env, XDG_CACHE_HOME: `${cwd}/cache`, TMPDIR: cwd } };
export const run = (line) =>
  execFileSync(COLLECTOR, line.split(" "), { ...options, encoding: "utf8", stdio: "pipe" });
export const answer = (line) => JSON.parse(run(`${line} --json`));
export const write = (file, events) => fs.writeFileSync(`${cwd}/${file}`, JSON.stringify(events));
export const event = (ph, name, ts, more) => ({ ph, name, ts, pid: 1, tid: 1, ...more });
export const times = (count, make) => Array.from({ length: count }, (_, index) => make(index)).flat();

/** Records `sampled.tick`. Where the kernel forbids sampling, it skips the test and returns false. */
export function recordSamples(context) {
  const words = ["run", "--sample", "-o", "sampled.tick", "--", `${PROGRAMS}/hidden-work`, "300"];
  const { status, stderr } = spawnSync(COLLECTOR, words, { ...options, encoding: "utf8" });
  assert.equal(status, 0, stderr);
  const refusal = stderr.match(/the kernel refuses.*\(os error (1|13|38)\).*/);
  if (refusal) context.skip(refusal[0]);
  return !refusal;
}

const PATIENCE_MS = Number(process.env.PATIENCE_MS ?? 30_000);
let chromium;

after(async () => {
  await (await chromium)?.close();
  fs.rmSync(cwd, { recursive: true });
});

/** 3,000 frames of 10 ms, of which one takes 80. */
export function writeGame(file, solve) {
  const at = (ts) => ({ pid: 1, tid: 1, ts });
  const events = [{ ph: "M", name: "thread_name", pid: 1, tid: 1, args: { name: EVIL } }];
  for (let frame = 0, ts = 0; frame <= 3000; ts += frame++ === SLOW ? 80_000 : 10_000) {
    const dur = frame === SLOW ? 78_000 : 8000;
    events.push({ ph: "i", cat: "tickscope.frame", name: "frame", ...at(ts) });
    events.push({ ph: "X", name: "update", dur, args: { frame }, ...at(ts) });
    events.push({
      ph: "X",
      name: frame === SLOW ? EVIL : "solve",
      dur: frame === SLOW ? 70_000 : solve,
      ...at(ts + 100),
    });
    events.push({ ph: "C", name: "mem", args: { value: frame === SLOW ? 999 : frame % 7 }, ...at(ts) });
    events.push({
      ph: "i",
      cat: "tickscope.message",
      name: `${frame === SLOW ? EVIL : "tick"} ${frame}`,
      ...at(ts + 9000),
    });
  }
  fs.writeFileSync(`${cwd}/${file}`, JSON.stringify(events));
}

/** Starts a collector and opens its page. `line` may be a collector that has started, or only have a `url`. */
export async function open(context, line, { state = "ready", screen } = {}) {
  const collector = line.url ? line : await start(COLLECTOR, `${line} --no-open`.split(" "), options);
  context.after(() => collector.child?.kill("SIGKILL"));
  chromium ??= launch();
  const page = await (await chromium).newPage({
    viewport: { width: 1200, height: 800 },
    ...screen,
  });
  const errors = [];
  page.setDefaultTimeout(PATIENCE_MS);
  page.on("pageerror", (error) => errors.push(error));
  context.after(async () => {
    const injected = await page.locator("img:not(header > img)").count();
    await page.close();
    assert.deepEqual([errors, injected], [[], 0]);
  });
  await page.goto(collector.url);
  await page.locator(`body[data-state=${state}]`).waitFor();
  if (state === "ready") await settle(page);
  const textOf = (where) => page.locator(where).filter({ visible: true }).allTextContents();
  const shows = (text, where = "#panel") =>
    eventually(async () => {
      const found = await textOf(where);
      assert.ok(
        found.some((it) => text.test?.(it) ?? it.includes(text)),
        `${where} has ${found.join("|").slice(0, 900)}, not ${text}`,
      );
    });
  const tab = (name) => page.getByRole("tab", { name }).click();
  const enter = async (label, text) => {
    await page.getByLabel(label).fill(text);
    await page.keyboard.press("Enter");
  };
  /** Starts `program` with these steps, recording to this collector. */
  const record = (steps, settings) => {
    const env = { ...options.env, TICKSCOPE_ADDR: collector.lines[0].split(" ").pop(), ...settings };
    const program = spawn(`${PROGRAMS}/program`, steps.split(" "), {
      env,
      stdio: ["pipe", "pipe", "ignore"],
    });
    context.after(() => program.kill("SIGKILL"));
    return { program, ended: once(program, "exit"), goOn: () => program.stdin.write("\n") };
  };
  return { page, shows, textOf, tab, enter, record, ...collector };
}

export const listen = (context, more) =>
  open(context, `--listen 127.0.0.1:0 --view ${more}`, { state: "empty" });

/** Tries a check until it passes. The page answers in its own time. */
export async function eventually(check) {
  for (const end = Date.now() + PATIENCE_MS; Date.now() < end; await sleep(50)) {
    try {
      return await check();
    } catch {}
  }
  return check();
}

/** The panel, once it has its answer. Until then it shows the one before, such as that to half of a typed word. */
export const panel = (page) => page.locator("#panel:not(:has([aria-busy=true]))");

/** The cells of one of the panel's tables. */
export const cells = (page, nth = 0) =>
  panel(page).evaluate(
    (panel, nth) =>
      [...(panel.querySelectorAll("table")[nth]?.querySelectorAll("tr:has(td)") ?? [])].map((row) =>
        [...row.cells].map((cell) => cell.textContent),
      ),
    nth,
  );

/** Waits until a table has these rows, in any order. */
export const hasRows = (page, rows, nth = 0) =>
  eventually(async () => assert.deepEqual((await cells(page, nth)).sort(), rows.sort()));

/** Goes to a URL that has these parameters. */
export async function visit(page, parameters) {
  await page.evaluate((hash) => location.assign(`#${hash}`), String(new URLSearchParams(parameters)));
  await settle(page);
}

/** Waits until the tooltip at a place has some text. */
export const tells = (page, label, x, below, text) =>
  eventually(async () => {
    await pointAt(page, label, x + 1, below);
    await pointAt(page, label, x, below);
    assert.match(await page.locator("#tooltip").textContent(), text);
  });

/** The view in the URL, once it passes a check. */
export async function viewOf(page, check) {
  const parse = (url) =>
    new URLSearchParams(new URL(url).hash.slice(1)).get("view")?.split("_").map(Number) ?? [];
  await page.waitForURL((url) => check(...parse(url)), { waitUntil: "commit" });
  await settle(page);
  return parse(page.url());
}

export async function pointAt(page, label, x, below) {
  const { y } = await page.locator("#labels .track", { hasText: label }).first().boundingBox();
  await page.mouse.move(x, y + below);
}

export function generator(seed) {
  let state = seed;
  return (below) => {
    state = (Math.imul(state, 1_103_515_245) + 12_345) >>> 0;
    return (state >>> 8) % below;
  };
}

/** Trees of zones on two threads, async spans and messages, with fields on most. */
export function writeRandom(file, random) {
  const fields = () => (random(4) === 0 ? {} : { route: ["/a", "/b", EVIL][random(3)], size: random(100) });
  const events = [event("i", "start", 0)];
  const fill = (tid, from, to, depth) => {
    for (let ts = from + 1 + random(20), dur; ; ts += dur + 1 + random(20)) {
      dur = 1 + random(4000 >> (2 * depth));
      if (ts + dur >= to) return;
      events.push(event("X", `zone ${random(6)}`, ts, { tid, dur, args: fields() }));
      if (depth < 3 && random(2) === 0) fill(tid, ts, ts + dur, depth + 1);
    }
  };
  for (const tid of [1, 2]) fill(tid, 0, 300_000, 0);
  for (let id = 1; id <= 200; id++) {
    const [ts, name] = [random(290_000), `span ${random(3)}`];
    events.push(
      event("b", name, ts, { cat: "c", id, args: fields() }),
      event("e", name, ts + 1 + random(9000), { cat: "c", id }),
    );
    events.push(event("i", `said ${id}`, ts, { cat: "tickscope.message", args: fields() }));
  }
  write(file, events);
  return events;
}

/** The parameters of the page's URL, once the page has written them. */
export async function question(page) {
  await settle(page);
  await sleep(150);
  return Object.fromEntries(new URLSearchParams(new URL(page.url()).hash.slice(1)));
}

/** The first line of what `why` says. */
export const headline = (line) => run(`why ${line}`).split("\n")[0];
