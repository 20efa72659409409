import { state } from "./state.js";

/** @typedef {Record<string, string | number | boolean | undefined>} Parameters */

export class NoAnswer extends Error {}

/** Every question is about the run that is shown, and heeds the filter, unless it says otherwise.
 * @param {string} question @param {Parameters} parameters */
export function address(question, parameters) {
  const all = { run: state.status.trace?.name, where: state.filter || undefined, ...parameters };
  const given = Object.entries(all).filter(([, value]) => value !== undefined);
  const spelled = given.map(([key, value]) => [
    key,
    String(typeof value === "number" ? Math.round(value) : value),
  ]);
  return `api/${question}?${new URLSearchParams(spelled)}`;
}

/** @param {string} question @param {Parameters} parameters @param {RequestInit} options */
export async function request(question, parameters, options = {}) {
  const response = await fetch(address(question, parameters), options).catch((cause) => {
    throw new NoAnswer("The collector does not answer.", { cause });
  });
  if (!response.ok) throw new Error(await response.text());
  return response;
}

/**
 * @template T
 * @param {string} question
 * @param {Parameters} parameters
 * @param {AbortSignal} [signal] also stops the collector's work
 * @returns {Promise<T>}
 */
export async function ask(question, parameters = {}, signal = undefined) {
  return (await request(question, parameters, { signal })).json();
}

/** @param {unknown} error */
export const explain = (error) => (error instanceof Error ? error.message : String(error));
