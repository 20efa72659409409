// A real browser judges what the collector writes.

import assert from "node:assert/strict";
import { execFileSync } from "node:child_process";
import { createHash } from "node:crypto";
import fs from "node:fs";
import { tmpdir } from "node:os";
import path from "node:path";
import { after, before, test } from "node:test";
import { gzipSync } from "node:zlib";
import { launch } from "./harness.js";

const COLLECTOR = path.resolve(process.env.CARGO_TARGET_DIR ?? "../../target", "debug/collector");

const cwd = fs.mkdtempSync(`${tmpdir()}/formats-`);
const options = { cwd, env: { ...process.env, XDG_CACHE_HOME: `${cwd}/cache`, TMPDIR: cwd } };
const run = (line) => execFileSync(COLLECTOR, line.split(" "), { ...options, stdio: "pipe" });
const read = (file) => fs.readFileSync(`${cwd}/${file}`);
let browser;
let page;

before(async () => {
  browser = await launch();
  page = await browser.newPage();
});

after(async () => {
  await browser.close();
  fs.rmSync(cwd, { recursive: true });
});

/** Decompresses as DevTools and the Firefox Profiler do. */
const gunzip = (bytes) =>
  page.evaluate((base64) => {
    const file = new Blob([Uint8Array.from(atob(base64), (byte) => byte.charCodeAt(0))]);
    return new Response(file.stream().pipeThrough(new DecompressionStream("gzip"))).text();
  }, bytes.toString("base64"));

test("the browser refuses a second gzip member", async () => {
  assert.equal(await gunzip(gzipSync("[]")), "[]");
  await assert.rejects(gunzip(Buffer.concat([gzipSync("["), gzipSync("]")])));
});

test("the browser reads all of a .json.gz of many chunks, and of none", async () => {
  const traceEvents = [];
  for (let ts = 0; ts < 40_000; ts++) {
    traceEvents.push({ ph: "X", name: `zone ${ts % 7}`, pid: 1, tid: 1 + (ts % 3), ts, dur: 1 });
    if (ts % 100 === 0) traceEvents.push({ ph: "b", name: "span", cat: "c", id: ts, pid: 1, ts });
  }
  // It hardly shrinks, so its piece outgrows the first buffer.
  const noise = createHash("shake256", { outputLength: 300_000 }).digest("base64");
  fs.writeFileSync(`${cwd}/many.json`, JSON.stringify({ traceEvents, noise }));
  fs.writeFileSync(`${cwd}/none.json`, "[]");
  for (const [name, events] of [
    ["many", 40_800],
    ["none", 0],
  ]) {
    run(`convert ${name}.json plain.json --force`);
    for (const level of ["", " --compression gzip:12"]) {
      run(`convert ${name}.json out.json.gz --force${level}`);
      const text = await gunzip(read("out.json.gz"));
      assert.ok(text === read("plain.json").toString(), name + level);
      assert.equal(JSON.parse(text).traceEvents.length, events);
    }
  }
});
