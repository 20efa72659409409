// Some lines of source code.

import { box, element, styled } from "../dom.js";
import { Loader } from "./loader.js";

/** @param {import("../types.js").Line} place @param {AbortSignal} left */
export function source({ file, line }, left) {
  const loader = new Loader(box(""), left);
  loader.load("source", { file, line }, (/** @type {[number, string][]} */ lines) => {
    const shown = lines
      .filter(([number]) => number >= line - 4)
      .map(([number, text]) =>
        element("div", { ariaCurrent: number === line ? "true" : null }, styled("", String(number)), text),
      );
    const missing = "The trace has no source code. Capture or convert it with --source DIR.";
    return shown.length > 0 ? box("code", ...shown) : styled("quiet", missing);
  });
  return box("wide", element("h3", {}, `${file}:${line}`), loader.target);
}
