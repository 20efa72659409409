// One HTML file, opened from the disk.

import assert from "node:assert/strict";
import { randomBytes } from "node:crypto";
import fs from "node:fs";
import { hostname } from "node:os";
import { test } from "node:test";
import { gunzipSync } from "node:zlib";
import { count, time } from "../page/format.js";
import { settle } from "./harness.js";
import {
  answer,
  cells,
  cwd,
  EVIL,
  event,
  eventually,
  headline,
  open,
  PROGRAMS,
  panel,
  run,
  SLOW,
  tells,
  times,
  visit,
  write,
  writeGame,
} from "./lab.js";

/** Opens a file alone in its folder, and fails if it asks for anything else. */
async function openSaved(context, file) {
  const url = `file://${cwd}/${file}`;
  const opened = await open(context, { url }, { screen: { offline: true } });
  const asked = [];
  opened.page.on(
    "request",
    (it) => it.url().startsWith("data:") || it.url().startsWith(url) || asked.push(it.url()),
  );
  context.after(() => assert.deepEqual(asked, []));
  await opened.page.reload();
  await settle(opened.page);
  return opened;
}

/** All that a file holds of its trace, unpacked. */
const contents = (file) =>
  [...fs.readFileSync(`${cwd}/${file}`, "utf8").matchAll(/data-answer="(.*?)">(.*?)</g)]
    .map(([, key, packed]) => key + gunzipSync(Buffer.from(packed, "base64")))
    .join("\n");

test("it opens on the slow frame and its cause, and has the timeline, details, statistics, flame graph and messages", async (context) => {
  writeGame("game.json", 5000);
  run("convert game.json game.html");
  const { page, shows, tab } = await openSaved(context, "game.html");
  await shows(headline("game.json"), "#panel h2");
  await shows("It has every event.", "#origin");
  await panel(page).locator("td button").first().click();
  await tab("Details");
  await shows(EVIL, "#panel h2");
  await panel(page).getByRole("button", { name: "update" }).click();
  await shows(new RegExp(`frame${SLOW}.*Self time8.00 ms`));
  await tab("Statistics");
  await shows(/update178\.0 ms8\.00 ms/);
  await page.keyboard.press("Escape");
  const rows = answer("report game.json").map((row) => [row.name, count(row.count), time(row.total_ns)]);
  await eventually(async () =>
    assert.deepEqual(
      (await cells(page)).map((row) => row.slice(0, 3)),
      rows,
    ),
  );
  await tab("Flame graph");
  await page.getByLabel("Search the flame graph").fill("solve");
  await shows("15.0 s, 62.3% of all");
  await tab("Messages");
  await shows("3,001 messages");
  await page.getByLabel("Search the messages").fill(`> ${SLOW}`);
  await panel(page)
    .locator(".row", { hasText: `${EVIL} ${SLOW}` })
    .click();
  await tab("Details");
  await shows("Kindmessage");
  await page.keyboard.press("g");
  await page.keyboard.press("y");
  await shows(headline("game.json"), "#panel h2");
  await visit(page, { tab: "statistics", from: 5, to: 6000 });
  await shows("This file does not hold that answer");
});

test("a long trace has every event near the subject, and says what it lacks", async (context) => {
  run(
    `run -o long.tick -- env TICKSCOPE_ON_FULL=wait ${PROGRAMS}/program requests=100000 updates=9 hitch=300 updates=9 requests=100000`,
  );
  run("why long.tick update -o long.html");
  const { page, shows, tab } = await openSaved(context, "long.html");
  await shows(headline("long.tick update"), "#panel h2");
  await shows(/every event from .* to .*Elsewhere short events are merged/, "#origin");
  await page.getByText("Where it comes from").click();
  for (const fact of [
    "collector why long.tick update",
    `host${hostname()}`,
    "program 'requests=100000' 'updates=9'",
    /build\/.*program, \d+ bytes, of 20/,
  ])
    await shows(fact, "#origin dl");
  await page.getByText("Where it comes from").click();

  const { start_ns, duration_ns } = answer("why long.tick update").subject;
  const near = answer(`dump long.tick --at ${start_ns + duration_ns}ns --count 3000`).findLast(
    (it) => it.name === "request",
  );
  await visit(page, { view: `${near.start_ns}_${near.start_ns + near.duration_ns}` });
  await tells(page, "main", 600, 29, new RegExp(`^request\\n${time(near.duration_ns)}`));
  await page.mouse.down();
  await page.mouse.up();
  await shows(`route${near.args.route}status${near.args.status}`);
  const [far] = answer("dump long.tick --nth 1000 --count 1");
  await visit(page, { view: `${far.start_ns}_${far.start_ns + 100_000}` });
  await tells(page, "main", 600, 29, /zones\nThe longest is request/);
  await tab("Statistics");
  await shows(/^request200,000/, "#panel tr");
});

test("a request comes with its spans", async (context) => {
  run(`run -o tasks.tick -- ${PROGRAMS}/tasks tree`);
  run("why tasks.tick request -o request.html");
  const { shows, tab } = await openSaved(context, "request.html");
  await shows(headline("tasks.tick request"), "#panel h2");
  await tab("Details");
  await shows(/request.*query.*render.*audit/, ".request");
});

test("a field that is dropped is nowhere in the file", () => {
  const call = (index) =>
    event("X", "serve", 100 * index, {
      dur: index === 7 ? 90 : 9,
      args: { user: "secret-name", size: index },
    });
  write("private.json", times(20, call));
  run("why private.json serve -o told.html");
  assert.match(contents("told.html"), /secret-name/);
  run("why private.json serve -o why.html --drop-field user");
  run("filter private.json -o filter.html --where user=secret-name --drop-field user");
  for (const file of ["why.html", "filter.html"]) {
    assert.doesNotMatch(contents(file), /secret/);
    assert.match(contents(file), /"size","7"/);
  }
  run(`run -o started.tick -- ${PROGRAMS}/program zones=12345`);
  run("filter started.tick -o anonymous.html --drop-field command --drop-field host");
  assert.doesNotMatch(contents("anonymous.html"), /zones=12345|\["host"|\["build"/);
});

test("it takes at most 10 MB, whatever the trace holds", async (context) => {
  const noise = (length) => randomBytes(length).toString("base64");
  const zone = (index) =>
    event("X", noise(300), 10 * index, { dur: 5, tid: index % 3000, args: { blob: noise(600) } });
  const others = (index) => [
    event("i", noise(300), 10 * index, { cat: "tickscope.message" }),
    event("M", "thread_name", 0, { tid: index, args: { name: noise(index < 3000 ? 900 : 3) } }),
  ];
  write("noise.json", [...times(20_000, zone), ...times(10_000, others)]);
  run("convert noise.json noise.html");
  assert.ok(fs.statSync(`${cwd}/noise.html`).size <= 10e6);
  const { shows } = await openSaved(context, "noise.html");
  await shows(/only [\d,]+ of the 10,000 messages\. It has only [\d,]+ of the 3,00\d tracks/, "#origin");
});
