use std::path::PathBuf;

use anyhow::Result;
use clap::Args;
use tickscope_trace::query::Question;
use tickscope_trace::query::why::{self, Cause, CauseKind, Difference, Explained, Explanation};
use tickscope_trace::{Nanos, Selection};

use super::arguments::Conditions;
use crate::{summary, terminal, units};

/// The most causes and fields that the terminal shows.
const SHOWN: usize = 5;
/// With fewer peers than this, the answer comes with a warning.
const ENOUGH_PEERS: usize = 4;

/// Explain the slowest frame, call or request, by comparing it with typical ones
#[derive(Args)]
#[command(after_help = "\
Examples:
  collector why game.tick
  collector why game.tick --at 61.25s
  collector why server.tick request --where route=/login
  collector why pytorch.json.gz ProfilerStep")]
pub struct Arguments {
    /// A trace, a folder of them, or - for stdin
    file: PathBuf,
    /// A zone, an async span or a series of frames [default: what an incident was kept for, or else the frames]
    name: Option<String>,
    /// Explain the one that covers this time, in place of the slowest
    #[arg(long, value_name = "TIME", value_parser = units::parse_time)]
    at: Option<Nanos>,
    /// Let a frame run from one start of this zone to the next
    #[arg(long, value_name = "NAME")]
    frame_zone: Option<String>,
    #[command(flatten)]
    fields: Conditions,
    /// Print a JSON object, with times in nanoseconds
    #[arg(long)]
    json: bool,
}

impl Arguments {
    pub fn execute(self) -> Result<()> {
        let trace = super::open(&self.file)?;
        let selection =
            Selection { conditions: self.fields.check(&[&trace], None)?, ..Selection::ALL };
        let question =
            Question { frame_zone: self.frame_zone.clone(), ..Question::about(selection) };
        summary::losses(&trace);
        let at = self.at.map(|time| trace.totals().start + time);
        let is_free = self.name.is_none() && at.is_none() && self.frame_zone.is_none();
        let explanation = match why::main_trigger(&trace).filter(|_| is_free) {
            Some(trigger) => {
                terminal::note(format_args!("this trace was kept because {}", trigger.1));
                why::explain_trigger(&trace, &question, &trigger)?
            }
            None => why::explain(&trace, &question, self.name.as_deref(), at)?,
        };
        if explanation.subject.peers < ENOUGH_PEERS {
            terminal::note(format_args!(
                "warning: {} peers are too few to be sure of what is typical; record for longer",
                explanation.subject.peers
            ));
        }
        if self.json {
            return terminal::print(terminal::plain_json(&serde_json::to_string(&explanation)?));
        }
        self.lines(&explanation).iter().try_for_each(|line| terminal::print(terminal::plain(line)))
    }

    fn lines(&self, Explanation { subject, causes, fields }: &Explanation) -> Vec<String> {
        let mut lines = vec![headline(subject), String::new()];
        let shown = causes.iter().take(SHOWN);
        lines.extend(shown.map(|it| {
            format!("{:>9}  {}", format!("+{}", units::time(it.excess_ns)), in_words(it))
        }));
        match causes.len() {
            0 => lines.push("No part of it took longer than usual.".into()),
            1..=SHOWN => {}
            all => lines.push(format!("{:9}  and {} smaller, which --json lists", "", all - SHOWN)),
        }
        lines.extend(fields.first().map(|_| String::new()));
        lines.extend(fields.iter().take(SHOWN).map(difference));
        if fields.len() > SHOWN {
            lines.push(format!("{} more fields differ, which --json lists.", fields.len() - SHOWN));
        }

        let file = self.file.to_string_lossy();
        let file = shlex::try_quote(&file).unwrap_or_default();
        let (from, to) = (subject.start_ns, subject.start_ns + subject.duration_ns.max(1));
        let tree = if subject.kind == "async" { "--async --tree" } else { "--tree" };
        let range = format!("--from {} --to {}", units::moment(from), units::moment(to));
        lines.push(String::new());
        lines.push(format!("Its calls:    collector report {file} {tree} {range}"));
        lines.push(format!("Its timeline: collector view {file} {range}"));
        lines
    }
}

fn headline(subject: &Explained) -> String {
    let what = match (subject.kind, &*subject.name) {
        ("frame", "frame") => "The frame".into(),
        ("frame", name) => format!("The frame of `{name}`"),
        (_, name) => format!("`{name}`"),
    };
    format!(
        "{what} at {} {} {}. A typical one of the {} takes {}.",
        units::moment(subject.start_ns),
        if subject.unfinished { "never ended, and was open for" } else { "took" },
        units::time(subject.duration_ns),
        units::count(subject.calls),
        units::time(subject.typical_ns)
    )
}

fn place(path: &[String]) -> String {
    const INNERMOST: usize = 6;
    match path.len() {
        0 => "outside of all zones".into(),
        1..=INNERMOST => format!("in {}", path.join(" > ")),
        len => format!("in … > {}", path[len - INNERMOST..].join(" > ")),
    }
}

fn in_words(cause: &Cause) -> String {
    let Cause { name, calls, typical_calls, .. } = cause;
    let place = place(&cause.path);
    let what = match cause.kind {
        CauseKind::Zone if *calls > 0 && *typical_calls == 0 => {
            format!("{place}, which a typical one does not call")
        }
        CauseKind::Zone if 2 * calls > 3 * typical_calls => {
            format!(
                "{place}, with {} calls in place of {}",
                units::count(*calls),
                units::count(*typical_calls)
            )
        }
        CauseKind::Zone if cause.path.is_empty() => place,
        CauseKind::Zone => format!("{place} itself"),
        CauseKind::Function => format!("running `{name}`, {place}"),
        CauseKind::Waiting => format!("off the processor {place}"),
        CauseKind::Lock => format!("waiting for the lock `{name}` {place}"),
        CauseKind::Await => format!("at an await {place}"),
        CauseKind::Scheduler => format!("woken and not polled {place}"),
    };
    let thread = if cause.elsewhere { format!(", on {}", cause.thread) } else { String::new() };
    let behind = cause.behind.as_ref().map_or(String::new(), |it| {
        let verb = if cause.kind == CauseKind::Lock { "held it" } else { "was" };
        format!(", while {} {verb} {}", it.thread, self::place(&it.path))
    });
    format!("{what}{thread}{behind}")
}

fn difference(Difference { key, value, typical, zone }: &Difference) -> String {
    let whose = zone.as_ref().map_or("It has".into(), |zone| format!("Its `{zone}` has"));
    let [value, typical] = [value, typical].map(|it| match it.to_string() {
        _ if it.is_null() => "none".into(),
        text if text.chars().count() > 80 => format!("{text:.80}…"),
        text => text,
    });
    format!("{whose} {key} = {value}, where a typical one has {typical}.")
}
