// The longest time from a zone in an idle program to its count on the page. Prints one JSON object.
// Usage: node measure-live.js COLLECTOR LOAD

import { launch, start } from "./tests/harness.js";

const [binary, load] = process.argv.slice(2);
const browser = await launch();
const page = await browser.newPage();
const collector = await start(binary, [
  ..."run --view --no-open --force -o live.tick --".split(" "),
  load,
  "on-demand",
]);
await page.goto(collector.url);
const delays = [];
for (let zones = 1; zones <= 40; zones++) {
  // After a second without events the program's worker sleeps longer.
  await page.waitForTimeout(1200 + ((zones * 37) % 250));
  const began = performance.now();
  collector.child.stdin.write("\n");
  await page.evaluate(async (text) => {
    while (!document.getElementById("summary").textContent.includes(text))
      await new Promise(requestAnimationFrame);
  }, ` ${zones} zone`);
  delays.push(performance.now() - began);
}
await browser.close();
collector.child.kill("SIGTERM");
console.log(JSON.stringify({ longest_ms: Math.max(...delays.slice(1)) }));
