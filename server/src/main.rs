//! The `collector` binary: captures traces, and cuts, queries and shows them.

mod cache;
mod capture;
mod cli;
mod closing_lines;
mod commands;
mod cuda;
mod explanation;
mod folder;
#[cfg_attr(
    not(all(target_os = "linux", any(target_arch = "x86_64", target_arch = "aarch64"))),
    path = "no_functions.rs"
)]
mod functions;
mod question;
mod sampling;
mod sheet;
mod signals;
mod system;
mod terminal;
mod units;
mod viewer;

use std::process::ExitCode;

use clap::Parser;

fn main() -> ExitCode {
    let outcome = cli::Cli::parse().execute();
    terminal::end_progress();
    match outcome {
        Ok(status) => status,
        // Whoever reads the results has seen enough, as `head` does.
        Err(error) if terminal::is_closed_pipe(&error) => ExitCode::SUCCESS,
        Err(error) => {
            if let Some(usage) = error.downcast_ref::<clap::Error>() {
                usage.exit();
            }
            terminal::note(format_args!("error: {error:#}"));
            ExitCode::FAILURE
        }
    }
}
