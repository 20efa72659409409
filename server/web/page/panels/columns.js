// Columns that several tables have.

import { link, long } from "../dom.js";
import { go, state } from "../state.js";
import { canAnswer } from "../stored.js";

/** @import {Column} from "./table.js" */

/** Shows the calls with a name in Find.
 * @param {string} name @param {boolean} areSpans @param {typeof state.searchedGroup} searchedGroup */
export const findCalls = (name, areSpans, searchedGroup = null) =>
  go({ search: `"${name}"`, prefersSpans: areSpans, searchedGroup, tab: "find" });

/** A row's name, which leads to that row's calls. @param {{name: string, group?: string | null}} row */
export function linkToCalls({ name, group }, areSpans = false) {
  const searchedGroup = state.group && group !== undefined ? { key: state.group, value: group } : null;
  const shown = name || "(no name)";
  return canAnswer("find") ? link(shown, () => findCalls(name, areSpans, searchedGroup)) : long(shown);
}

/** @template {{name: string}} Row @param {string} title @returns {Column<Row>} */
export const nameColumn = (title, areSpans = false) => ({
  title,
  field: "name",
  show: (row) => linkToCalls(row, areSpans),
});

/** The column of the field that the rows are grouped by, if they are.
 * @template {{group: string | null}} Row @returns {Column<Row>[]} */
export const groupColumns = () =>
  state.group
    ? [{ title: state.group, field: "group", show: (row) => long(row.group ?? "-"), isText: true }]
    : [];
