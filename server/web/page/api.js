/** @typedef {Record<string, string | number | boolean | undefined>} Parameters */

/** @param {string} question @param {Parameters} parameters */
export function address(question, parameters) {
  const given = Object.entries(parameters).filter(([, value]) => value !== undefined);
  const spelled = given.map(([key, value]) => [
    key,
    String(typeof value === "number" ? Math.round(value) : value),
  ]);
  return `api/${question}?${new URLSearchParams(spelled)}`;
}

/** @param {string} question @param {Parameters} parameters @param {RequestInit} options */
export async function request(question, parameters, options = {}) {
  const response = await fetch(address(question, parameters), options);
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
export function explain(error) {
  // That is how `fetch` reports a connection that failed.
  if (error instanceof TypeError)
    return "The collector does not answer. Start it again, and open its new URL.";
  return error instanceof Error ? error.message : String(error);
}
