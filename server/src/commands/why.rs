use std::path::PathBuf;

use anyhow::Result;
use clap::Args;
use tickscope_trace::query::Question;
use tickscope_trace::query::why::{self, Explanation};
use tickscope_trace::{Nanos, Selection};

use super::arguments::Conditions;
use crate::explanation::{difference, headline, in_words};
use crate::{closing_lines, terminal, units};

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
pub(crate) struct Arguments {
    /// A trace, a folder of them, or - for stdin
    file: PathBuf,
    /// A zone, a span or a series of frames [default: what an incident was kept for, or else the frames]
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
    pub(crate) fn execute(self) -> Result<()> {
        let trace = super::open(&self.file)?;
        let selection =
            Selection { conditions: self.fields.check(&[&trace], None)?, ..Selection::ALL };
        let question =
            Question { frame_zone: self.frame_zone.clone(), ..Question::about(selection) };
        closing_lines::losses(&trace);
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
