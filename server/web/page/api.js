import { encoded } from "./question.js";
import { state } from "./state.js";
import { isStored, storedAnswer } from "./stored.js";

/** @import {Parameters} from "./question.js" */

export class NoAnswer extends Error {}

/** Every question is about the run that is shown, unless it says otherwise.
 * @param {string} question @param {Parameters} parameters */
export const address = (question, parameters) =>
  `api/${question}?${encoded({ run: state.status.trace?.name, ...parameters })}`;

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
  if (isStored) return /** @type {T} */ (await storedAnswer(question, parameters));
  return (await request(question, parameters, { signal })).json();
}

/** @param {unknown} error */
export const explain = (error) => (error instanceof Error ? error.message : String(error));
