use std::collections::BTreeSet;
use std::io::Write;
use std::path::PathBuf;

use anyhow::Result;
use clap::Args;
use serde::Serialize;
use serde_json::json;
use tickscope_trace::Window;
use tickscope_trace::catalog::{Id, Process};
use tickscope_trace::{Compression, Kind, Trace};

use crate::sheet::{Cell, Column, Sheet};
use crate::{closing_lines, terminal, units};

/// Show what a trace holds, and what it lacks
#[derive(Args)]
#[command(after_help = "Example:\n  collector info trace.tick --json")]
pub(crate) struct Arguments {
    /// A trace, a folder of them, or - for stdin
    file: PathBuf,
    /// Print JSON
    #[arg(long)]
    json: bool,
    /// List the chunks of events instead
    #[arg(long)]
    chunks: bool,
}

/// The most rows of a table, which then shows the busiest threads, or the first processes.
const MAX_ROWS: usize = 50;

/// The file as the user has it, which for JSON is not the trace's own.
struct Stored {
    format: &'static str,
    compression: Compression,
    len: Option<u64>,
    /// The length of the events before compression, which is known for a `.tick` file.
    raw_len: Option<u64>,
}

#[derive(Serialize)]
struct ThreadRow<'a> {
    pid: &'a Id,
    tid: &'a Id,
    name: &'a str,
    events: u64,
    zones: u64,
    dropped_zones: u64,
}

impl Arguments {
    pub(crate) fn execute(self) -> Result<()> {
        let source = super::source(&self.file)?;
        let (format, len, trace) = (source.format, source.len, source.into_trace()?);
        let fixed = format.fixed_compression().and_then(|fixed| fixed.parse().ok());
        let stored = Stored {
            format: format.extension().trim_start_matches('.'),
            compression: fixed.unwrap_or(trace.compression()),
            len,
            raw_len: fixed.is_none().then_some(trace.totals().raw_bytes),
        };
        let mut out = terminal::results();
        match (self.chunks, self.json) {
            (true, true) => chunks(&trace).write_json(&mut out)?,
            (true, false) => chunks(&trace).write_table(&mut out)?,
            (false, true) => writeln!(out, "{}", terminal::plain_json(&as_json(&trace, &stored)?))?,
            (false, false) => writeln!(out, "{}", as_text(&trace, &stored))?,
        }
        Ok(out.flush()?)
    }
}

fn counts(trace: &Trace) -> Vec<(&'static str, u64)> {
    let totals = trace.totals();
    vec![
        ("events", totals.events()),
        ("zones", totals.zones()),
        ("folded_zones", totals.folded_zones),
        ("unfinished_zones", totals.unfinished_zones),
        ("dropped_zones", totals.dropped_zones),
        ("dropped_others", totals.dropped_others),
        ("gaps", totals.count(Kind::Gap)),
        ("async_spans", totals.count(Kind::Span)),
        ("plot_samples", totals.count(Kind::Plot).saturating_sub(totals.automatic_samples)),
        ("automatic_samples", totals.automatic_samples),
        ("messages", totals.count(Kind::Message)),
        ("frames", totals.count(Kind::Frame)),
        ("allocations", totals.count(Kind::Alloc)),
        ("lock_holds", totals.count(Kind::LockHold)),
        ("flows", totals.count(Kind::Flow)),
        ("samples", totals.count(Kind::Sample)),
        ("lost_samples", totals.lost_samples),
        ("threads", trace.active_threads() as u64),
        ("processes", trace.active_processes().count() as u64),
    ]
}

fn threads(trace: &Trace) -> Vec<ThreadRow<'_>> {
    let catalog = trace.catalog();
    let rows =
        catalog.threads.iter().zip(&trace.totals().threads).map(|(thread, totals)| ThreadRow {
            pid: &catalog.processes[thread.process as usize].pid,
            tid: &thread.tid,
            name: &thread.name,
            events: totals.events,
            zones: totals.zones,
            dropped_zones: totals.dropped_zones,
        });
    rows.filter(|row| row.events > 0).collect()
}

fn as_json(trace: &Trace, stored: &Stored) -> Result<String> {
    #[derive(Serialize)]
    struct Info<'a> {
        #[serde(flatten)]
        counts: serde_json::Value,
        #[serde(flatten)]
        facts: serde_json::Value,
        thread_list: Vec<ThreadRow<'a>>,
    }
    let (totals, catalog) = (trace.totals(), trace.catalog());
    let processes = trace.active_processes().map(|process| {
        let cpus = process.cpus.iter().map(|cpu| json!({"cpu": cpu.number, "package": cpu.package, "die": cpu.die, "core": cpu.core, "thread": cpu.thread}));
        let [command, build] = process.provenance().map_or([None, None], |both| both.map(|it| Some(it.1)));
        json!({"pid": process.pid, "name": process.name, "host": process.host, "command": command, "build": build, "ending": process.ending.as_ref().map(ToString::to_string), "cpus": cpus.collect::<Vec<_>>(), "missing": process.missing})
    });
    let phases = trace.phases().into_iter().map(|(phase, count)| (units::phase(phase), count));
    let triggers = catalog.triggers().map(|(process, trigger)| {
        json!({
            "kind": trigger.kind.name(),
            "text": trigger.text,
            "reason": trigger.to_string(),
            "start_ns": trigger.start - totals.start,
            "duration_ns": trigger.duration,
            "pid": catalog.processes[process as usize].pid,
        })
    });
    let incidents = || catalog.processes.iter().map(|process| &process.incident);
    let facts = json!({
        "duration_ns": totals.end - totals.start,
        "start_unix_ns": catalog.epoch.map(|epoch| epoch + totals.start),
        "format": stored.format,
        "compression": stored.compression.name(),
        "compression_level": stored.raw_len.and(stored.compression.level()),
        "source_offset_ns": closing_lines::nanos_into_parent(trace),
        "file_bytes": stored.len,
        "uncompressed_bytes": stored.raw_len,
        "phases": serde_json::Value::from_iter(phases),
        "warnings": trace.warnings(),
        "triggers": triggers.collect::<Vec<_>>(),
        "further_triggers": incidents().fold(0, |sum, it| it.unlisted.saturating_add(sum)),
        "skipped_triggers": incidents().fold(0, |sum, it| it.skipped.saturating_add(sum)),
        "process_list": processes.collect::<Vec<_>>(),
    });
    Ok(serde_json::to_string_pretty(&Info {
        counts: counts(trace).into_iter().collect(),
        facts,
        thread_list: threads(trace),
    })?)
}

fn as_text(trace: &Trace, stored: &Stored) -> String {
    format!("{}\n{}\n\n{}", facts(trace, stored), process_table(trace), thread_table(trace))
}

/// A line for each fact about the trace as a whole.
fn facts(trace: &Trace, stored: &Stored) -> String {
    let (totals, catalog) = (trace.totals(), trace.catalog());
    let mut file = vec![stored.format.to_owned()];
    file.extend(stored.len.map(units::size));
    file.extend(
        stored.raw_len.map(|raw| format!("{} from {}", stored.compression, units::size(raw))),
    );
    let phases =
        trace.phases().into_iter().map(|(phase, count)| format!("{}={count}", units::phase(phase)));
    let started =
        catalog.epoch.and_then(|epoch| u64::try_from(epoch + totals.start).ok()).map(|nanos| {
            humantime::format_rfc3339_millis(
                std::time::UNIX_EPOCH + std::time::Duration::from_nanos(nanos),
            )
            .to_string()
        });

    let mut facts =
        vec![("file", file.join(", ")), ("duration", units::time(totals.end - totals.start))];
    facts.extend(started.map(|started| ("started", started)));
    facts.extend(
        closing_lines::offset_in_parent(trace)
            .map(|at| ("cut", format!("its time zero is at {at} of its source"))),
    );
    let is_shown =
        |&(key, count): &(&str, u64)| count > 0 || matches!(key, "zones" | "dropped_zones");
    facts.extend(
        counts(trace).into_iter().filter(is_shown).map(|(key, count)| (key, units::count(count))),
    );
    facts.push(("phases", phases.collect::<Vec<_>>().join(" ")));
    let machine: BTreeSet<_> = catalog.processes.iter().flat_map(Process::facts).collect();
    facts.extend(machine.iter().take(MAX_ROWS).map(|(key, value)| (&**key, value.clone())));
    if machine.len() > MAX_ROWS {
        facts.push(("", format!("and {} more, which --json lists", machine.len() - MAX_ROWS)));
    }
    facts
        .iter()
        .map(|(key, value)| {
            format!("{:<19}{}\n", terminal::plain(&key.replace('_', " ")), terminal::plain(value))
        })
        .collect()
}

fn process_table(trace: &Trace) -> String {
    let catalog = trace.catalog();
    let processes = Vec::from_iter(trace.active_processes()).into_iter().map(|process| {
        vec![
            process.name.clone(),
            process.pid.to_string(),
            match &process.ending {
                Some(ending) => ending.to_string(),
                // Except in a trace that was cut, only a process that tickscope recorded has an
                // origin.
                None if process.origin != 0 && catalog.parent.is_none() => {
                    "not in the trace".into()
                }
                None => String::new(),
            },
        ]
    });
    short_table(&["process", ">pid", "ending"], processes)
}

fn thread_table(trace: &Trace) -> String {
    let mut threads = threads(trace);
    if threads.len() > MAX_ROWS {
        threads.sort_by_key(|row| std::cmp::Reverse(row.events));
    }
    let threads = threads.iter().map(|row| {
        let counts = [row.events, row.zones, row.dropped_zones].map(units::count);
        [row.name.to_owned(), row.pid.to_string(), row.tid.to_string()]
            .into_iter()
            .chain(counts)
            .collect()
    });
    short_table(&["thread", ">pid", ">tid", ">events", ">zones", ">dropped"], threads)
}

fn short_table(headings: &[&str], rows: impl ExactSizeIterator<Item = Vec<String>>) -> String {
    match (rows.len().saturating_sub(MAX_ROWS), terminal::table(headings, rows.take(MAX_ROWS))) {
        (0, table) => table,
        (more, table) => format!("{table}\nand {more} more, which --json lists"),
    }
}

fn chunks(trace: &Trace) -> Sheet<'_> {
    const COLUMNS: &[Column] = &[
        ("offset", ">at byte"),
        ("events", ">events"),
        ("start_ns", ">start"),
        ("end_ns", ">end"),
    ];
    let moment = |time| {
        let nanos = time - trace.totals().start;
        Cell::Shown(json!(nanos), units::moment(nanos))
    };
    let rows = trace.chunks_in(Window::ALL).map(move |chunk| {
        let offset = chunk.offset().map_or(Cell::nothing(), Cell::Count);
        vec![offset, Cell::Count(chunk.events.into()), moment(chunk.start), moment(chunk.end)]
    });
    Sheet::new(COLUMNS, rows)
}
