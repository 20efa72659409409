// Starts real collectors, and real Chromium on their pages.

import { spawn } from "node:child_process";
import { createInterface } from "node:readline";
import { chromium } from "playwright-core";

export const launch = () => chromium.launch({ executablePath: process.env.CHROMIUM ?? "/usr/bin/chromium" });

/** Starts a collector, and resolves once it has printed the viewer's URL. */
export async function start(binary, words, options = {}) {
  const child = spawn(binary, words, { stdio: ["pipe", "pipe", "ignore"], ...options });
  const ended = new Promise((resolve) => child.on("exit", resolve));
  const stop = () => child.kill("SIGINT") && ended;
  const lines = [];
  for await (const line of createInterface(child.stdout)) {
    lines.push(line);
    const url = line.match(/^viewing at (.*)/)?.[1];
    if (url) return { url, lines, stop, child };
  }
  throw new Error(`the collector ended with ${await ended}`);
}

/** Waits until the timeline and the panel show all that was asked of them. */
export async function settle(page) {
  await page.evaluate(
    () => new Promise((resume) => requestAnimationFrame(() => requestAnimationFrame(resume))),
  );
  await page.locator("#timeline[aria-busy=false]").waitFor();
  await page.locator("[aria-busy=true]").first().waitFor({ state: "detached" });
}
