//! What a user asks about a trace. The command line's arguments and the viewer's URL are read into these same types.

use std::collections::BTreeSet;
use std::fmt::Display;

use anyhow::Result;
use clap::Args;
use clap::error::ErrorKind;
use regex::Regex;
use serde::{Deserialize, Deserializer};
use tickscope_trace::catalog::Trigger;
use tickscope_trace::query::why::{self, Explanation};
use tickscope_trace::query::{self, Question};
use tickscope_trace::view::{self, Address};
use tickscope_trace::{Condition, Nanos, Selection, Trace};

use crate::{terminal, units};

/// An error that ends the process as a wrong argument does.
pub(crate) fn wrong_usage(message: impl Display) -> anyhow::Error {
    let line = format!("{}\n", terminal::plain(&message.to_string()));
    clap::Error::raw(ErrorKind::ValueValidation, line).into()
}

#[derive(Args, Deserialize)]
#[command(next_help_heading = "Selection")]
pub(crate) struct Selecting {
    /// Only what reaches past this time
    #[arg(long, value_name = "TIME", value_parser = units::parse_time)]
    from: Option<Nanos>,
    /// Only what starts before this time
    #[arg(long, value_name = "TIME", value_parser = units::parse_time)]
    to: Option<Nanos>,
    /// Only events whose name holds a match
    #[arg(long, value_name = "REGEX", allow_hyphen_values = true)]
    #[serde(skip)]
    name: Option<Regex>,
    /// Only threads whose name holds a match, or whose id is one
    #[arg(long, value_name = "REGEX")]
    #[serde(skip)]
    thread: Option<Regex>,
    /// Only events whose category holds a match
    #[arg(long, value_name = "REGEX")]
    #[serde(skip)]
    category: Option<Regex>,
    /// Only zones and spans that last this long
    #[arg(long, value_name = "TIME", value_parser = units::parse_time)]
    min_duration: Option<Nanos>,
    #[command(flatten)]
    #[serde(flatten)]
    pub fields: Conditions,
}

#[derive(Args, Deserialize)]
pub(crate) struct Conditions {
    /// Only events whose field passes, or that of the nearest zone or span around them: KEY=VALUE, KEY!=VALUE, KEY~REGEX, or KEY with <, <=, >, >= and a number. Several must all hold
    #[arg(long = "where", value_name = "CONDITION")]
    #[serde(default, rename = "where", deserialize_with = "between_ampersands")]
    texts: Vec<String>,
}

fn between_ampersands<'de, D: Deserializer<'de>>(joined: D) -> Result<Vec<String>, D::Error> {
    let joined = String::deserialize(joined)?;
    Ok(joined.split("&&").map(str::trim).filter(|it| !it.is_empty()).map(String::from).collect())
}

impl Conditions {
    /// The conditions, unless one is malformed. Their keys are not looked for.
    pub(crate) fn if_well_formed(&self) -> Option<Vec<Condition>> {
        self.texts.iter().map(|text| text.parse().ok()).collect()
    }

    /// Says where the keys do occur, after an answer that was empty.
    pub(crate) fn tell_of_keys(&self, trace: &Trace) -> Result<()> {
        let keys = self.texts.iter().filter_map(|text| Some(text.parse::<Condition>().ok()?.key));
        for key in BTreeSet::from_iter(keys) {
            terminal::note(query::where_key_occurs(trace, &key)?);
        }
        Ok(())
    }

    /// Parses the conditions. Fails if one is malformed, or if its key or `other_key` is in none of
    /// the traces.
    pub(crate) fn check(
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

#[derive(Args, Deserialize)]
pub(crate) struct Grouping {
    /// A row for each name and each value of this field, or of thread, process, host or rank
    #[arg(long, value_name = "KEY")]
    #[serde(rename = "group")]
    pub group_by: Option<String>,
    /// Let a frame run from one start of this zone to the next
    #[arg(long, value_name = "NAME")]
    #[serde(skip)]
    pub frame_zone: Option<String>,
}

impl Grouping {
    pub(crate) fn question(&self, selection: Selection) -> Question {
        Question {
            group_by: self.group_by.clone(),
            frame_zone: self.frame_zone.clone(),
            ..Question::about(selection)
        }
    }
}

pub(crate) fn check_range(from: Option<Nanos>, to: Option<Nanos>) -> Result<()> {
    match from.zip(to) {
        Some((from, to)) if from >= to => Err(wrong_usage("--from must be before --to")),
        _ => Ok(()),
    }
}

impl Selecting {
    pub(crate) fn check(&self) -> Result<()> {
        check_range(self.from, self.to)
    }

    /// The selection in a trace. Fails unless the trace has the keys of the conditions, and
    /// `other_key`.
    pub(crate) fn of(&self, trace: &Trace, other_key: Option<&str>) -> Result<Selection> {
        Ok(self.with_conditions(trace, self.fields.check(&[trace], other_key)?))
    }

    pub(crate) fn with_conditions(&self, trace: &Trace, conditions: Vec<Condition>) -> Selection {
        Selection {
            window: view::window(trace, self.from, self.to),
            name: self.name.clone(),
            thread: self.thread.clone(),
            only_thread: None,
            category: self.category.clone(),
            min_duration: self.min_duration.unwrap_or(0),
            conditions,
        }
    }
}

/// The frame, call or request that `why` is asked about.
#[derive(Args, Default, Deserialize)]
pub(crate) struct Subject {
    /// A zone, a span or a series of frames [default: what an incident was kept for, or else the frames]
    #[serde(skip)]
    pub name: Option<String>,
    /// Explain the one that covers this time, in place of the slowest
    #[arg(long, value_name = "TIME", value_parser = units::parse_time)]
    at: Option<Nanos>,
    /// Let a frame run from one start of this zone to the next
    #[arg(long, value_name = "NAME")]
    #[serde(skip)]
    pub frame_zone: Option<String>,
    /// One very call, and a process's series of frames, which only a click can name.
    #[arg(skip)]
    #[serde(rename = "why")]
    call: Option<Address>,
    #[arg(skip)]
    #[serde(skip)]
    pub series: Option<(u32, String)>,
}

impl Subject {
    /// The trigger that chooses the subject, if the user has left that open.
    pub(crate) fn trigger(&self, trace: &Trace) -> Option<(u32, Trigger)> {
        let Subject { name: None, at: None, frame_zone: None, call: None, series: None } = self
        else {
            return None;
        };
        why::main_trigger(trace)
    }

    /// The question for the calls among which the subject is.
    pub(crate) fn among(&self, conditions: Vec<Condition>) -> Question {
        let selection = Selection { conditions, ..Selection::ALL };
        Question { frame_zone: self.frame_zone.clone(), ..Question::about(selection) }
    }

    pub(crate) fn explain(&self, trace: &Trace, conditions: Vec<Condition>) -> Result<Explanation> {
        let (question, at) = (self.among(conditions), self.at.map(|at| view::absolute(trace, at)));
        if let Some(address) = &self.call {
            let (call, name) = address.event(trace)?;
            why::explain_call(trace, &question, &name, call)
        } else if let Some((process, name)) = &self.series {
            why::explain_frame(trace, &question, (*process, name), at)
        } else if let Some(trigger) = self.trigger(trace) {
            why::explain_trigger(trace, &question, &trigger)
        } else {
            why::explain(trace, &question, self.name.as_deref(), at)
        }
    }
}
