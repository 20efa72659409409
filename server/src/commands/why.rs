use std::path::PathBuf;

use anyhow::Result;
use clap::Args;
use tickscope_trace::Selection;
use tickscope_trace::output::Output;
use tickscope_trace::query::why::{self, Cause, Explanation, Group, Groups};
use tickscope_trace::transform::{self, Thinning};

use crate::explanation::{advice, chain, difference, headline, own_fields, verdict};
use crate::question::{Conditions, Subject};
use crate::viewer::Finding;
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
  collector why game.tick --at 61.25s -o hitch.html
  collector why server.tick request --where route=/login
  collector why incidents request --all
  collector why pytorch.json.gz ProfilerStep")]
pub(crate) struct Arguments {
    /// A trace, a folder of them, or - for stdin
    file: PathBuf,
    #[command(flatten)]
    subject: Subject,
    /// Explain every unusually slow one, and group them by their causes
    #[arg(long, conflicts_with_all = ["at", "output"])]
    all: bool,
    #[command(flatten)]
    fields: Conditions,
    /// Print a JSON object, with times in nanoseconds
    #[arg(long)]
    json: bool,
    /// Also save the answer with its timeline, as one file that opens with nothing installed
    #[arg(short, long, value_name = "OUT.html", value_parser = units::parse_page)]
    output: Option<PathBuf>,
    /// Replace that file if it exists
    #[arg(long, requires = "output")]
    force: bool,
    /// Remove the fields with this key first, as `filter` does
    #[arg(long, value_name = "KEY", requires = "output")]
    drop_field: Vec<String>,
}

impl Arguments {
    pub(crate) fn execute(self) -> Result<()> {
        let output =
            self.output.as_ref().map(|path| Output::create(path, self.force)).transpose()?;
        let mut trace = super::open(&self.file)?;
        if !self.drop_field.is_empty() {
            transform::check_dropped(&trace, &self.drop_field)?;
            let thinning =
                Thinning { dropped_fields: self.drop_field.clone(), ..Thinning::default() };
            trace = transform::filtered(&trace, &Selection::ALL, &thinning)?;
        }
        let conditions = self.fields.check(&[&trace], None)?;
        closing_lines::losses(&trace);
        let trigger = self.subject.trigger(&trace).map(|(_, trigger)| trigger);
        if self.all {
            let kept_for = trigger.filter(|it| it.duration > 0).map(|it| it.text);
            let name = self.subject.name.as_deref().or(kept_for.as_deref());
            let groups = why::explain_all(&trace, &self.subject.among(conditions), name)?;
            return self.print(serde_json::to_value(&groups)?, self.group_lines(&groups));
        }
        if let Some(trigger) = trigger {
            terminal::note(format_args!("this trace was kept because {trigger}"));
        }
        let explanation = (self.subject.explain(&trace, conditions))
            .inspect_err(|_| drop(self.fields.tell_of_keys(&trace)))?;
        if explanation.subject.peers < ENOUGH_PEERS {
            terminal::note(format_args!(
                "warning: {} peers are too few to be sure of what is typical; record for longer",
                explanation.subject.peers
            ));
        }
        let mut json = serde_json::to_value(&explanation)?;
        json["advice"] = advice(&explanation.subject, &explanation.causes).into();
        let lines = self.lines(&explanation);
        if let Some(output) = output {
            if let Some(zone) = &self.subject.frame_zone {
                trace = transform::with_frames_at(&trace, zone)?;
            }
            let (explanation, dropped_fields) = (Ok(explanation), &self.drop_field);
            Finding { path: &self.file, trace, explanation, dropped_fields, code: None }
                .save(output)?;
        }
        self.print(json, lines)
    }

    fn print(&self, json: serde_json::Value, lines: Vec<String>) -> Result<()> {
        if self.json {
            return terminal::print(terminal::plain_json(&json.to_string()));
        }
        lines.iter().try_for_each(|line| terminal::print(terminal::plain(line)))
    }

    fn group_lines(
        &self,
        Groups { name, calls, typical_ns, left_out, groups }: &Groups,
    ) -> Vec<String> {
        let slow = groups.iter().map(|group| group.calls).sum::<usize>() + left_out;
        let mut lines = vec![format!(
            "{} of the {} calls of `{name}` {} unusually slow. A typical one takes {}.",
            units::count(slow as u64),
            units::count(*calls),
            if slow == 1 { "is" } else { "are" },
            units::time(*typical_ns)
        )];
        lines.extend(
            (*left_out > 0)
                .then(|| format!("The groups have only the {} slowest.", slow - left_out)),
        );
        for Group { calls, stalls, excess_ns, cause, slowest } in groups.iter().take(SHOWN) {
            let [calls, stalls] = [(calls, "call"), (stalls, "stall")]
                .map(|(it, noun)| units::counted(*it as u64, noun));
            let (excess, start) = (units::time(*excess_ns), units::moment(slowest.start_ns));
            lines.push(String::new());
            lines.push(format!("{calls} in {stalls} with one cause, {excess} too long in all. The slowest is at {start}:"));
            lines.extend(cause.iter().flat_map(cause_lines));
            lines.extend(
                cause.is_none().then(|| format!("{:9}  No one part took longer than usual.", "")),
            );
        }
        if groups.len() > SHOWN {
            lines.extend([
                String::new(),
                format!("--json lists {} smaller groups.", groups.len() - SHOWN),
            ]);
        }
        lines
    }

    fn lines(&self, found: &Explanation) -> Vec<String> {
        let Explanation { subject, causes, meanwhile, fields, .. } = found;
        let mut lines = vec![headline(subject)];
        lines.extend(own_fields(subject));
        lines.push(String::new());
        lines.extend(causes.iter().take(SHOWN).flat_map(cause_lines));
        match causes.len() {
            0 => lines.push("No part of it took longer than usual.".into()),
            1..=SHOWN => {}
            all => lines.push(format!("{:9}  and {} smaller, which --json lists", "", all - SHOWN)),
        }
        for sentence in [verdict(found), advice(subject, causes)].into_iter().flatten() {
            lines.extend([String::new(), sentence]);
        }
        if !meanwhile.is_empty() {
            lines.extend([
                String::new(),
                "This went on meanwhile, and need not be the cause:".into(),
            ]);
            lines.extend(meanwhile.iter().take(SHOWN).flat_map(cause_lines));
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

fn cause_lines(cause: &Cause) -> impl Iterator<Item = String> {
    chain(cause).into_iter().map(|(depth, cause, words)| {
        format!(
            "{:>9}  {:indent$}{words}",
            format!("+{}", units::time(cause.excess_ns)),
            "",
            indent = 2 * depth
        )
    })
}
