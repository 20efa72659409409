//! Arguments that several commands take.

use std::cell::Cell;
use std::collections::BTreeSet;
use std::fmt::Display;
use std::io::Write;
use std::path::Path;

use anyhow::Result;
use clap::Args;
use clap::error::ErrorKind;
use regex::Regex;
use tickscope_trace::Window;
use tickscope_trace::output::Output;
use tickscope_trace::query::{self, Question};
use tickscope_trace::{Compression, Condition, Format, Nanos, Selection, Trace};

use crate::sheet::Sheet;
use crate::{terminal, units};

/// An error that ends the process as a wrong argument does.
pub(super) fn wrong_usage(message: impl Display) -> anyhow::Error {
    let line = format!("{}\n", terminal::plain(&message.to_string()));
    clap::Error::raw(ErrorKind::ValueValidation, line).into()
}

#[derive(Args)]
pub(super) struct Writing {
    /// Compress the output so, such as zstd or gzip:9 [default: as the input]
    #[arg(long, value_name = "ALG[:LEVEL]")]
    pub compression: Option<Compression>,
    /// Replace the output if it exists
    #[arg(long)]
    pub force: bool,
}

impl Writing {
    pub(super) fn check(&self, format: Format) -> Result<()> {
        format.compression(self.compression, Compression::LZ4).map(drop).map_err(wrong_usage)
    }

    /// Begins the output file, and so fails now if it could not be written later.
    pub(super) fn create(&self, path: &Path) -> Result<Output> {
        self.check(Format::of_name(path)?)?;
        Output::create(path, self.force)
    }
}

#[derive(Args)]
#[command(next_help_heading = "Selection")]
pub(super) struct Selecting {
    /// Only what reaches past this time
    #[arg(long, value_name = "TIME", value_parser = units::parse_time)]
    from: Option<Nanos>,
    /// Only what starts before this time
    #[arg(long, value_name = "TIME", value_parser = units::parse_time)]
    to: Option<Nanos>,
    /// Only events whose name holds a match
    #[arg(long, value_name = "REGEX", allow_hyphen_values = true)]
    name: Option<Regex>,
    /// Only threads whose name holds a match, or whose id is one
    #[arg(long, value_name = "REGEX")]
    thread: Option<Regex>,
    /// Only events whose category holds a match
    #[arg(long, value_name = "REGEX")]
    category: Option<Regex>,
    /// Only zones and spans that last this long
    #[arg(long, value_name = "TIME", value_parser = units::parse_time)]
    min_duration: Option<Nanos>,
    #[command(flatten)]
    pub fields: Conditions,
}

#[derive(Args)]
pub(super) struct Conditions {
    /// Only events whose field passes, or that of the nearest zone or span around them: KEY=VALUE, KEY!=VALUE, KEY~REGEX, or KEY with <, <=, >, >= and a number. Several must all hold
    #[arg(long = "where", value_name = "CONDITION")]
    texts: Vec<String>,
}

impl Conditions {
    /// Says where the keys do occur, after an answer that was empty.
    pub(super) fn tell_of_keys(&self, trace: &Trace) -> Result<()> {
        let keys = self.texts.iter().filter_map(|text| Some(text.parse::<Condition>().ok()?.key));
        for key in BTreeSet::from_iter(keys) {
            terminal::note(query::where_key_occurs(trace, &key)?);
        }
        Ok(())
    }

    /// Parses the conditions. Fails if one is malformed, or if its key or `other_key` is in none of
    /// the traces.
    pub(super) fn check(
        &self,
        traces: &[&Trace],
        other_key: Option<&str>,
    ) -> Result<Vec<Condition>> {
        let parse = |text: &String| {
            text.parse::<Condition>().or_else(|why| {
                Err(wrong_usage(format_args!(
                    "--where `{text}`: {why}; {}",
                    query::known_keys(traces)?
                )))
            })
        };
        let conditions: Vec<_> = self.texts.iter().map(parse).collect::<Result<_>>()?;
        let keys: Vec<_> =
            conditions.iter().map(|condition| &*condition.key).chain(other_key).collect();
        query::check_keys(traces, &keys).map(|()| conditions)
    }
}

#[derive(Args)]
pub(super) struct Grouping {
    /// A row for each name and each value of this field, or of thread, process, host or rank
    #[arg(long, value_name = "KEY")]
    pub group_by: Option<String>,
    /// Let a frame run from one start of this zone to the next
    #[arg(long, value_name = "NAME")]
    pub frame_zone: Option<String>,
}

impl Grouping {
    pub(super) fn question(&self, selection: Selection) -> Question {
        Question {
            group_by: self.group_by.clone(),
            frame_zone: self.frame_zone.clone(),
            ..Question::about(selection)
        }
    }
}

impl Selecting {
    pub(super) fn check(&self) -> Result<()> {
        match self.from.zip(self.to) {
            Some((from, to)) if from >= to => Err(wrong_usage("--from must be before --to")),
            _ => Ok(()),
        }
    }

    /// The selection in a trace. Fails unless the trace has the keys of the conditions, and
    /// `other_key`.
    pub(super) fn of(&self, trace: &Trace, other_key: Option<&str>) -> Result<Selection> {
        Ok(self.with_conditions(trace, self.fields.check(&[trace], other_key)?))
    }

    pub(super) fn with_conditions(&self, trace: &Trace, conditions: Vec<Condition>) -> Selection {
        let time = |time: Nanos| trace.totals().start + time;
        Selection {
            window: Window::new(
                self.from.map_or(Nanos::MIN, time),
                self.to.map_or(Nanos::MAX, time),
            ),
            name: self.name.clone(),
            thread: self.thread.clone(),
            only_thread: None,
            category: self.category.clone(),
            min_duration: self.min_duration.unwrap_or(0),
            conditions,
        }
    }
}

#[derive(Args)]
pub(crate) struct Printing {
    /// Print a JSON array, with times in nanoseconds
    #[arg(long, conflicts_with = "csv")]
    json: bool,
    /// Print CSV, with times in nanoseconds
    #[arg(long)]
    csv: bool,
    /// Print only the first N rows
    #[arg(long, value_name = "N")]
    top: Option<usize>,
    /// Whether any sheet so far had a row.
    #[arg(skip)]
    pub had_rows: Cell<bool>,
}

impl Printing {
    pub(crate) fn is_table(&self) -> bool {
        !self.json && !self.csv
    }

    pub(crate) fn print(&self, mut sheet: Sheet<'_>) -> Result<()> {
        self.had_rows.set(self.had_rows.get() || !sheet.is_empty());
        let (sheet, mut out) = (sheet.top(self.top.unwrap_or(usize::MAX)), terminal::results());
        match (self.json, self.csv) {
            (true, _) => sheet.write_json(&mut out)?,
            (_, true) => sheet.write_csv(&mut out)?,
            _ => sheet.write_table(&mut out)?,
        }
        Ok(out.flush()?)
    }
}
