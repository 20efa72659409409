import { box, element, link, note, withShare } from "../dom.js";
import { count } from "../format.js";
import { state, update } from "../state.js";

/**
 * @template Row
 * @typedef {object} Column
 * @property {string} title
 * @property {keyof Row & string} field what it is sorted by
 * @property {(row: Row) => Node | string} show
 * @property {boolean} [isText] whether its cells are words, as those of the first column always are
 * @property {boolean} [hasBars] whether each cell shows its share of the greatest
 */

/**
 * @template Row
 * @param {string} title
 * @param {NoInfer<keyof Row & string>} field
 * @param {NoInfer<(value: number, row: Row) => string>} format
 * @returns {Column<Row>}
 */
export const numeric = (title, field, format, hasBars = false) => ({
  title,
  field,
  show: (row) => format(Number(row[field]), row),
  hasBars,
});

/** How the tables of the panel that is shown are sorted. */
export function orderOfTables() {
  const [, field, way] = state.orders.find((order) => order.startsWith(`${state.tab}.`))?.split(".") ?? [];
  return field ? { field, isAscending: way === "up" } : null;
}

/**
 * A table that a click on a heading sorts. One that lacks rows says so, and has the class `cut`.
 * @template Row
 * @param {Column<Row>[]} columns
 * @param {import("../types.js").Rows<Row>} list
 */
export function table(columns, { rows, count: all }) {
  const greatest = columns.map(({ field }) =>
    rows.reduce((most, row) => Math.max(most, Number(row[field])), 1),
  );
  const classOf = (/** @type {number} */ index) => (index === 0 || columns[index].isText ? "text" : "");
  const lines = rows.map((row) => {
    const cells = columns.map(({ show, field, hasBars }, index) => {
      const cell = element("td", { className: hasBars ? "share" : classOf(index) }, show(row));
      return hasBars ? withShare(cell, Number(row[field]) / greatest[index]) : cell;
    });
    return { row, line: element("tr", {}, ...cells) };
  });
  const headings = columns.map(({ title, field }, index) => {
    const onclick = () => {
      const [order, others] = [orderOfTables(), state.orders.filter((it) => !it.startsWith(`${state.tab}.`))];
      const isAscending = order?.field === field ? !order.isAscending : index === 0;
      update({ orders: [...others, `${state.tab}.${field}.${isAscending ? "up" : "down"}`] });
      sort();
    };
    return element("th", { className: classOf(index) }, link(title, onclick));
  });
  const body = element("tbody");
  function sort() {
    const order = orderOfTables();
    const index = columns.findIndex(({ field }) => field === order?.field);
    headings.forEach((heading, each) => {
      heading.ariaSort = each !== index ? null : order?.isAscending ? "ascending" : "descending";
    });
    const key = (/** @type {{row: Row}} */ { row }) => row[columns[index].field];
    if (index >= 0) lines.sort((a, b) => compare(key(a), key(b)) * (order?.isAscending ? 1 : -1));
    body.append(...lines.map(({ line }) => line));
  }
  sort();
  const isCut = all > rows.length;
  return box(
    isCut ? "cut" : "",
    element("table", {}, element("thead", {}, element("tr", {}, ...headings)), body),
    isCut && note(`These are the first ${count(rows.length)} of ${count(all)}.`),
  );
}

/** Orders cells as the server does: nothing, then numbers and texts that spell one, then other texts.
 * @param {unknown} a @param {unknown} b */
function compare(a, b) {
  const rank = (/** @type {unknown} */ cell) =>
    cell === null || cell === undefined ? 0 : cell !== "" && Number.isFinite(Number(cell)) ? 1 : 2;
  const bySize = rank(a) === 1 ? Number(a) - Number(b) : 0;
  return rank(a) - rank(b) || bySize || Number(String(a) > String(b)) - Number(String(a) < String(b));
}
