use std::process::ExitCode;

use anyhow::Result;
use clap::{CommandFactory, Parser, Subcommand};

use crate::commands::{
    convert, diff, dump, filter, info, list, listen, merge, recover, report, run, sample, split,
    view, why,
};
use crate::{signals, terminal};

const EXAMPLES: &str = "\
Examples:
  collector run -- ./game                 record one run into trace.json.gz
  collector --listen                      record every program that connects
  collector --listen -o trace.tick        the same, without the export to JSON
  collector --listen --keep-when 'frame>50ms'
                                          save only the time around slow frames
  collector view trace.tick               show it in the browser
  collector report trace.tick             show where the time went
  collector why trace.tick                explain the slowest frame
  collector split big.json.gz -o parts --size 100MB

TIME is 250ms, 1.5s and the like, counted from the start of the trace. BYTES is 100MB or 64MiB.
Exit status: 0 done, 1 failed or `diff` found a regression, 2 wrong usage.";

/// Captures the traces of programs that use tickscope, and cuts, queries and shows them.
#[derive(Parser)]
#[command(name = "collector", version, after_help = EXAMPLES)]
#[command(arg_required_else_help = true, args_conflicts_with_subcommands = true)]
#[command(subcommand_negates_reqs = true)]
pub(crate) struct Cli {
    #[command(flatten)]
    listen: listen::Arguments,
    #[command(subcommand)]
    command: Option<Command>,
}

#[derive(Subcommand)]
enum Command {
    Run(run::Arguments),
    Sample(sample::Arguments),
    View(view::Arguments),
    Info(info::Arguments),
    Report(report::Arguments),
    Why(why::Arguments),
    Dump(dump::Arguments),
    Diff(diff::Arguments),
    Convert(convert::Arguments),
    Filter(filter::Arguments),
    Split(split::Arguments),
    Merge(merge::Arguments),
    List(list::Arguments),
    Recover(recover::Arguments),
    /// Print a script that completes these commands in a shell
    #[command(
        after_help = "Example:\n  collector completions bash > ~/.local/share/bash-completion/completions/collector"
    )]
    Completions {
        shell: clap_complete::Shell,
    },
}

impl Cli {
    pub(crate) fn execute(self) -> Result<ExitCode> {
        let command = match self.command {
            None => return self.listen.execute().map(|()| ExitCode::SUCCESS),
            Some(Command::Run(arguments)) => return arguments.execute(),
            Some(Command::Sample(arguments)) => {
                return arguments.execute().map(|()| ExitCode::SUCCESS);
            }
            Some(command) => command,
        };
        signals::clean_up_when_interrupted()?;
        match command {
            Command::Run(_) | Command::Sample(_) => Ok(()),
            Command::View(arguments) => arguments.execute(),
            Command::Info(arguments) => arguments.execute(),
            Command::Report(arguments) => arguments.execute(),
            Command::Why(arguments) => arguments.execute(),
            Command::Dump(arguments) => arguments.execute(),
            Command::Diff(arguments) => return arguments.execute(),
            Command::Filter(arguments) => arguments.execute(),
            Command::Split(arguments) => arguments.execute(),
            Command::Merge(arguments) => arguments.execute(),
            Command::List(arguments) => arguments.execute(),
            Command::Convert(arguments) => arguments.execute(),
            Command::Recover(arguments) => arguments.execute(),
            Command::Completions { shell } => {
                let mut script = Vec::new();
                clap_complete::generate(shell, &mut Cli::command(), "collector", &mut script);
                terminal::print(String::from_utf8(script)?)
            }
        }
        .map(|()| ExitCode::SUCCESS)
    }
}
