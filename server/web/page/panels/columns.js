// Columns that several tables have.

import { link } from "../dom.js";
import { state, update } from "../state.js";

/** @import {Column} from "./table.js" */

/** A column of names, each of which leads to its calls.
 * @template {{name: string}} Row @param {string} title @returns {Column<Row>} */
export const nameColumn = (title) => ({
  title,
  field: "name",
  show: ({ name }) => link(name || "(no name)", () => update({ search: `"${name}"`, tab: "find" })),
});

/** The column of the field that the rows are grouped by, if they are.
 * @template {{group: string | null}} Row @returns {Column<Row>[]} */
export const groupColumns = () =>
  state.group ? [{ title: state.group, field: "group", show: (row) => row.group ?? "-" }] : [];
