// An async span with those below it, each as busy, ready and waiting.

import { box, element, link, styled } from "../dom.js";
import { atLeast, count, counted, time } from "../format.js";
import { goTo } from "../state.js";

/** @import {Call} from "../types.js" */

/** @typedef {{span: Call, depth: number, busy: number, ready: number, polls: [Call, number][], pollCount: number}} Member */
/** @typedef {{members: Member[], memberCount: number, isCut: boolean}} Request */

/** @param {Request} request */
export function requestTable({ members, memberCount, isCut }) {
  const from = members[0]?.span.start ?? 0;
  const to = Math.max(from + 1, ...members.map(({ span }) => span.start + span.duration));
  /** @param {HTMLElement} part @param {number} start @param {number} duration */
  const placed = (part, start, duration) => {
    part.style.left = `${(100 * (start - from)) / (to - from)}%`;
    part.style.width = `${(100 * duration) / (to - from)}%`;
    return part;
  };
  const lines = members.map(({ span, depth, busy, ready, polls, pollCount }) => {
    const name = element(
      "td",
      {},
      link(span.name, () => goTo(span)),
    );
    name.style.paddingLeft = `${Math.min(depth, 12) * 12}px`;
    const parts = polls.flatMap(([poll, woken]) => [
      woken > 0 && placed(styled("ready", ""), poll.start - woken, woken),
      placed(
        element("button", {
          type: "button",
          className: "busy",
          title: `A poll of ${time(poll.duration)}`,
          onclick: () => goTo(poll),
        }),
        poll.start,
        poll.duration,
      ),
    ]);
    const life = box("life", placed(styled("waiting", ""), span.start, span.duration), ...parts);
    const waiting = Math.max(0, span.duration - busy - ready);
    const times =
      pollCount > 0
        ? [time(busy), ready > 0 ? time(ready) : "-", atLeast(waiting, span.unfinished)]
        : ["", "", ""];
    const cells = [life, atLeast(span.duration, span.unfinished), ...times].map((cell) =>
      element("td", {}, cell),
    );
    return element("tr", {}, name, ...cells);
  });
  const headings = [
    ["Span"],
    [""],
    ["Time"],
    ["Busy", "busy"],
    ["Ready", "ready"],
    ["Waiting", "waiting"],
  ].map(([title, key]) => element("th", {}, key && styled(`key ${key}`, ""), title));
  const shown = Math.max(
    0,
    ...members.filter((it) => it.pollCount > it.polls.length).map((it) => it.polls.length),
  );
  const remarks = [
    memberCount > members.length &&
      `These are the first ${count(members.length)} of ${counted(memberCount, "span")}.`,
    shown > 0 && `A bar has only the first ${count(shown)} polls.`,
    isCut && "The request has too many events, and the later ones are left out.",
  ];
  return box(
    "request",
    element("table", {}, element("tr", {}, ...headings), ...lines),
    styled("quiet", remarks.filter(Boolean).join(" ")),
  );
}
