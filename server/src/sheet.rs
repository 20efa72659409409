//! Rows of typed cells, written as a table, as JSON or as CSV.

use std::io::{IsTerminal, Write};
use std::iter::Peekable;

use anyhow::Result;
use serde_json::{Value, json};

use crate::{terminal, units};

/// A table is laid out this many rows at a time, which bounds its memory.
const PAGE: usize = 5000;

#[derive(Clone)]
pub(crate) enum Cell {
    Text(String),
    Count(u64),
    Time(i128),
    /// A value, and how a table shows it.
    Shown(Value, String),
}

impl Cell {
    pub(crate) fn text(text: impl ToString) -> Cell {
        Cell::Text(text.to_string())
    }

    pub(crate) fn time(nanos: impl Into<i128>) -> Cell {
        Cell::Time(nanos.into())
    }

    pub(crate) fn group(value: &Option<String>) -> Cell {
        value.as_ref().map_or_else(Cell::nothing, Cell::text)
    }

    pub(crate) fn nothing() -> Cell {
        Cell::Shown(Value::Null, "-".into())
    }

    fn shown(self) -> String {
        match self {
            Cell::Text(text) | Cell::Shown(_, text) => text,
            Cell::Count(count) => units::count(count),
            Cell::Time(nanos) => units::time(nanos),
        }
    }

    fn value(self) -> Value {
        match self {
            Cell::Text(text) => text.into(),
            Cell::Count(count) => count.into(),
            Cell::Time(nanos) => {
                serde_json::Number::from_i128(nanos).map_or(json!(nanos as f64), Value::from)
            }
            Cell::Shown(value, _) => value,
        }
    }
}

/// A key for JSON and CSV, and a heading for a table: empty to leave the column out there, and
/// with a leading `>` to align it to the right.
pub(crate) type Column = (&'static str, &'static str);

pub(crate) const GROUP: Column = ("group", "group");

pub(crate) struct Sheet<'a> {
    columns: Vec<Column>,
    rows: Peekable<Box<dyn Iterator<Item = Vec<Cell>> + 'a>>,
}

impl<'a> Sheet<'a> {
    pub(crate) fn new(columns: &[Column], rows: impl Iterator<Item = Vec<Cell>> + 'a) -> Sheet<'a> {
        let rows: Box<dyn Iterator<Item = _>> = Box::new(rows);
        Sheet { columns: columns.to_vec(), rows: rows.peekable() }
    }

    pub(crate) fn is_empty(&mut self) -> bool {
        self.rows.peek().is_none()
    }

    /// Leaves out all but the first rows.
    pub(crate) fn top(self, count: usize) -> Sheet<'a> {
        Sheet::new(&self.columns, self.rows.take(count))
    }

    /// Leaves out the columns with these keys.
    pub(crate) fn without(self, keys: &[&str]) -> Sheet<'a> {
        let is_kept: Vec<_> = self.columns.iter().map(|column| !keys.contains(&column.0)).collect();
        let columns: Vec<_> =
            self.columns.into_iter().filter(|column| !keys.contains(&column.0)).collect();
        let kept = move |row: Vec<Cell>| {
            row.into_iter().zip(&is_kept).filter(|(_, it)| **it).map(|(cell, _)| cell).collect()
        };
        Sheet::new(&columns, self.rows.map(kept))
    }

    /// Leaves out the column `group`, unless the rows are grouped.
    pub(crate) fn grouped(self, is_grouped: bool) -> Sheet<'a> {
        if is_grouped { self } else { self.without(&[GROUP.0]) }
    }

    pub(crate) fn write_table(mut self, out: &mut impl Write) -> Result<()> {
        let headings: Vec<_> = self
            .columns
            .iter()
            .map(|column| column.1)
            .filter(|heading| !heading.is_empty())
            .collect();
        let shown = |row: Vec<Cell>| {
            let cells =
                row.into_iter().zip(&self.columns).filter(|(_, column)| !column.1.is_empty());
            cells.map(|(cell, _)| cell.shown()).collect()
        };
        let mut rows = self.rows.by_ref().map(shown).peekable();
        loop {
            writeln!(out, "{}", terminal::table(&headings, rows.by_ref().take(PAGE)))?;
            if rows.peek().is_none() {
                return Ok(());
            }
        }
    }

    fn objects(self) -> impl Iterator<Item = Value> {
        self.rows.map(move |row| {
            let keys = self.columns.iter().map(|column| column.0.to_owned());
            Value::from_iter(keys.zip(row.into_iter().map(Cell::value)))
        })
    }

    pub(crate) fn into_json(self) -> Value {
        self.objects().collect()
    }

    pub(crate) fn write_json(self, out: &mut impl Write) -> Result<()> {
        let mut array = JsonArray::default();
        for object in self.objects() {
            array.push(out, &object)?;
        }
        array.end(out)
    }

    pub(crate) fn write_csv(self, out: &mut impl Write) -> Result<()> {
        let is_terminal = std::io::stdout().is_terminal();
        let field = |cell: Cell| match cell.value() {
            Value::String(text) if is_terminal => as_spreadsheet_text(&terminal::plain(&text)),
            Value::String(text) => as_spreadsheet_text(&text),
            Value::Null => String::new(),
            value => value.to_string(),
        };
        let keys = self.columns.iter().map(|column| column.0.to_owned()).collect();
        let records = self
            .rows
            .map(|row| row.into_iter().take(self.columns.len()).map(field).collect::<Vec<_>>());
        let mut csv = csv::Writer::from_writer(out);
        for record in [keys].into_iter().chain(records) {
            // The I/O error is passed on as it is, so that a closed pipe is known for what it is.
            csv.write_record(record).map_err(|error| match error.into_kind() {
                csv::ErrorKind::Io(error) => error.into(),
                other => anyhow::anyhow!("{other:?}"),
            })?;
        }
        Ok(csv.flush()?)
    }
}

/// A text for a CSV cell. A spreadsheet would run one that begins like a formula, so that gets an
/// apostrophe.
fn as_spreadsheet_text(text: &str) -> String {
    let is_formula =
        text.starts_with(['\t', '\r', '\n']) || text.trim_start().starts_with(['=', '+', '-', '@']);
    if is_formula { format!("'{text}") } else { text.to_owned() }
}

/// Writes a JSON array of any length, an item on each line.
#[derive(Default)]
pub(crate) struct JsonArray {
    has_items: bool,
}

impl JsonArray {
    pub(crate) fn push(
        &mut self,
        out: &mut impl Write,
        item: &impl serde::Serialize,
    ) -> Result<()> {
        let separator = if std::mem::replace(&mut self.has_items, true) { ',' } else { '[' };
        Ok(write!(out, "{separator}\n{}", terminal::plain_json(&serde_json::to_string(item)?))?)
    }

    pub(crate) fn end(self, out: &mut impl Write) -> Result<()> {
        Ok(writeln!(out, "{}]", if self.has_items { '\n' } else { '[' })?)
    }
}
