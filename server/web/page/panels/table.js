import { element, link, withShare } from "../dom.js";

/**
 * @template Row
 * @typedef {object} Column
 * @property {string} title
 * @property {(row: Row) => Node | string} show
 * @property {(row: Row) => number | string} key what it is sorted by
 * @property {boolean} [hasBars] whether each cell shows its share of the greatest
 */

/**
 * @template Row
 * @param {string} title
 * @param {(row: Row) => number} key
 * @param {(value: number) => string} format
 * @returns {Column<Row>}
 */
export const numeric = (title, key, format, hasBars = false) => ({
  title,
  key,
  show: (row) => format(key(row)),
  hasBars,
});

/**
 * A table that a click on a heading sorts.
 * @template Row
 * @param {Column<Row>[]} columns
 * @param {Row[]} rows
 */
export function table(columns, rows) {
  const greatest = columns.map(({ key }) => rows.reduce((most, row) => Math.max(most, Number(key(row))), 1));
  const lines = rows.map((row) => {
    const cells = columns.map(({ show, key, hasBars }, index) => {
      const cell = element("td", { className: hasBars ? "share" : "" }, show(row));
      return hasBars ? withShare(cell, Number(key(row)) / greatest[index]) : cell;
    });
    return { row, line: element("tr", {}, ...cells) };
  });
  const body = element("tbody", {}, ...lines.map(({ line }) => line));
  const headings = columns.map(({ title, key }, index) => {
    const sort = () => {
      const isAscending = heading.ariaSort ? heading.ariaSort === "descending" : index === 0;
      for (const other of headings) other.ariaSort = null;
      heading.ariaSort = isAscending ? "ascending" : "descending";
      lines.sort(
        (a, b) =>
          (Number(key(a.row) > key(b.row)) - Number(key(a.row) < key(b.row))) * (isAscending ? 1 : -1),
      );
      body.append(...lines.map(({ line }) => line));
    };
    /** @type {HTMLElement} */
    const heading = element("th", {}, link(title, sort));
    return heading;
  });
  return element("table", {}, element("thead", {}, element("tr", {}, ...headings)), body);
}
