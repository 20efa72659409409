use std::io::Write;
use std::path::PathBuf;

use anyhow::Result;
use clap::Args;
use serde::Serialize;
use tickscope_trace::query::Description;
use tickscope_trace::{Kind, Nanos, Selection};

use crate::question::Conditions;
use crate::sheet::JsonArray;
use crate::{terminal, units};

/// Print raw events, in the order of their starts
#[derive(Args)]
#[command(after_help = "\
Examples:
  collector dump trace.tick --at 1.5s
  collector dump trace.tick --nth 1000000 --count 5 --json")]
pub(crate) struct Arguments {
    /// A trace, a folder of them, or - for stdin
    file: PathBuf,
    /// Begin at this event; the first is 0
    #[arg(long, value_name = "N", conflicts_with = "at")]
    nth: Option<u64>,
    /// Begin at the first event that starts at this time or later
    #[arg(long, value_name = "TIME", value_parser = units::parse_time)]
    at: Option<Nanos>,
    /// Print this many
    #[arg(long, value_name = "K", default_value_t = 20)]
    count: u64,
    #[command(flatten)]
    fields: Conditions,
    /// Print a JSON array, with times in nanoseconds
    #[arg(long)]
    json: bool,
}

#[derive(Serialize)]
struct Numbered<'a> {
    index: u64,
    #[serde(flatten)]
    event: Description<'a>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    callers: Vec<String>,
}

impl Arguments {
    pub(crate) fn execute(self) -> Result<()> {
        let trace = super::open(&self.file)?;
        let first = match self.at {
            Some(time) => trace.index_at(trace.totals().start + time)?,
            None => self.nth.unwrap_or(0),
        };
        let (mut events, mut out, mut array) =
            (trace.events_from(first)?, terminal::results(), JsonArray::default());
        let selection =
            Selection { conditions: self.fields.check(&[&trace], None)?, ..Selection::ALL };
        let (mut matcher, mut left) = (selection.matcher(&trace), self.count);
        let mut functions = tickscope_trace::query::allocation_stacks::Functions::of(&trace);
        for index in first.. {
            let Some((event, extra)) =
                (left > 0).then(|| events.next_event()).transpose()?.flatten()
            else {
                break;
            };
            if !selection.conditions.is_empty()
                && (event.kind == Kind::Gap || !matcher.matches(&event, extra)?)
            {
                continue;
            }
            left -= 1;
            let callers = functions.callers(&trace, &event, extra);
            let event = Description::of(&trace, &event, extra);
            if self.json {
                array.push(&mut out, &Numbered { index, event, callers })?;
            } else {
                writeln!(out, "{index:>8}  {}", terminal::plain(&line(&event)))?;
            }
        }
        if self.json {
            array.end(&mut out)?;
        }
        let total = trace.totals().events();
        if first >= total {
            terminal::note(format_args!(
                "that is past the end: the trace has {}",
                units::counted(total, "event")
            ));
        } else if left == self.count {
            self.fields.tell_of_keys(&trace)?;
        }
        Ok(out.flush()?)
    }
}

fn line(event: &Description<'_>) -> String {
    let Description { kind, name, pid, tid, .. } = event;
    let kind = event
        .ph
        .filter(|_| *kind == "other")
        .map_or(kind.to_string(), |phase| format!("ph {phase}"));
    let duration = if event.duration_ns > 0 || kind == "zone" {
        units::time(event.duration_ns)
    } else {
        String::new()
    };
    let (start, thread, indent) = (
        units::moment(event.start_ns),
        format!("{pid}/{tid}"),
        2 * usize::from(event.depth.min(32)),
    );
    let details =
        [&event.args, &event.members].into_iter().flatten().map(|json| format!(" {json}"));
    let links = [
        event.span_id.map(|id| format!(" span {id}")),
        event.parent_span_id.map(|id| format!(" parent {id}")),
        event.ready_ns.map(|ready| format!(" ready for {}", units::time(ready))),
    ];
    let details = details.chain(links.into_iter().flatten());
    format!(
        "{start:>14} {duration:>8}  {thread:<13} {kind:<7} {:indent$}{name}{}",
        "",
        details.collect::<String>()
    )
}
