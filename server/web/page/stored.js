// The answers of a page that was saved as one file. The collector has worked them all out, and this only looks them up.

import { encoded } from "./question.js";

/** @import {Parameters} from "./question.js" */
/** @import {Span, Status} from "./types.js" */

/**
 * @typedef {object} About
 * @property {string} name
 * @property {string} opening the URL's fragment to begin with
 * @property {(Span & {level: number | string, width: number})[]} levels the scenes, the coarsest first
 * @property {string} leftOut
 * @property {string} madeBy
 */

const blocks = new Map(
  [...document.querySelectorAll("[data-answer]")].map((block) => [block.getAttribute("data-answer"), block]),
);

export const isStored = blocks.size > 0;

/** Whether the page can answer some question of this name. @param {string} question */
export const canAnswer = (question) =>
  !isStored || [...blocks.keys()].some((key) => key?.startsWith(`${question}?`));

/** @param {string} key */
export async function unpacked(key) {
  const { body } = await fetch(`data:;base64,${blocks.get(key)?.textContent}`);
  return new Response(body?.pipeThrough(new DecompressionStream("gzip")));
}

/** @template T @param {() => Promise<T>} make @returns {() => Promise<T>} */
function once(make) {
  /** @type {Promise<T> | undefined} */
  let made;
  return () => {
    made ??= make();
    return made;
  };
}

/** @type {() => Promise<About>} */
export const about = once(async () => (await unpacked("about?")).json());

/** @type {() => Promise<{start: number, name: string, threadName: string, args: string | null}[]>} */
const messages = once(async () => (await unpacked("messages?")).json());

/** @param {string} address */
const withoutId = (address) => address.replace(/_\d+$/, "_0");

/** What `inspect` and `inside` say of each event near the subject, by its address. */
const details = once(async () => {
  const text = blocks.has("details?") ? await (await unpacked("details?")).text() : "";
  const lines = text.split("\n").map((line) => /** @type {[string, string]} */ (line.split("\t")));
  return new Map([
    ...lines.map(([address, both]) => /** @type {const} */ ([withoutId(address), both])).reverse(),
    ...lines,
  ]);
});

/** @param {Parameters} parameters */
async function pageOfMessages({ messages: search, first = 0, at, count }) {
  const text = String(search ?? "").toLowerCase();
  const all = (await messages()).filter((row) =>
    [row.name, row.threadName, row.args].some((it) => it?.toLowerCase().includes(text)),
  );
  const from = typeof at === "number" ? all.filter((row) => row.start < at).length : Number(first);
  return { first: from, length: all.length, rows: all.slice(from, from + Number(count)) };
}

/** @returns {Promise<Status>} */
async function status() {
  const { name } = await about();
  const flags = { isLive: false, isOpen: false, isReplacement: false, isDeleted: false };
  const trace = { name, file: 0, version: 0, moved: 0, ...flags };
  return {
    trace,
    runs: [],
    isOfACapture: false,
    followsRuns: false,
    compared: null,
    failure: null,
    progress: {},
  };
}

/** @param {string} question @param {Parameters} parameters @returns {Promise<unknown>} */
export async function storedAnswer(question, { run: _, sort: __, ascending: ___, ...parameters }) {
  if (question === "status") return status();
  if (question === "messages") return pageOfMessages(parameters);
  const event = String(parameters.event);
  const keys = [parameters, { ...parameters, event: withoutId(event) }].map(
    (it) => `${question}?${encoded(it)}`,
  );
  const key = keys.find((it) => blocks.has(it));
  if (key) {
    const answer = await (await unpacked(key)).json();
    if (answer.error) throw new Error(answer.error);
    return answer;
  }
  const part = ["inspect", "inside"].indexOf(question);
  const found = part >= 0 && JSON.parse((await details()).get(event) ?? "[]")[part];
  if (found) return found;
  const hint =
    parameters.from === undefined || parameters.from === null ? "" : " Esc selects the whole trace.";
  throw new Error(
    `This file does not hold that answer. \`collector view\` gives it, from the trace itself.${hint}`,
  );
}
