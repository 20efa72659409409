use std::ffi::OsString;
use std::net::Ipv4Addr;
use std::os::unix::fs::PermissionsExt;
use std::os::unix::process::ExitStatusExt;
use std::path::Path;
use std::process::{ExitCode, ExitStatus};
use std::time::{Duration, Instant};

use anyhow::{Context, Result};
use clap::Args;
use rustix::process::{Pid, Signal};
use tickscope_trace::Cause;
use tickscope_trace::recover::{BlackBox, Death};
use tokio::process::{Child, Command};

use crate::capture::{self, Server, Until};
use crate::sampling::Sampler;
use crate::signals::{self, Interrupts};
use crate::{system, terminal};

/// Record a command and its children into one trace, however they end
#[derive(Args)]
#[command(after_help = "\
The exit status is the command's.

Examples:
  collector run -- ./game --level 3
  collector run --sample -- ./any-program
  collector run -o tests.tick -- cargo test --features tickscope/tracing-enabled")]
pub struct Arguments {
    #[command(flatten)]
    capture: capture::Options,
    /// Also sample the call stacks and context switches of every thread
    #[arg(long)]
    sample: bool,
    /// Samples for each second that a thread runs
    #[arg(long, value_name = "HZ", default_value_t = 1000, requires = "sample", value_parser = clap::value_parser!(u32).range(1..=20_000))]
    sample_rate: u32,
    /// The program and its arguments
    #[arg(required = true, trailing_var_arg = true, value_name = "COMMAND")]
    command: Vec<OsString>,
}

impl Arguments {
    pub fn execute(self) -> Result<ExitCode> {
        let status = tokio::task::LocalSet::new().block_on(&signals::runtime()?, self.run())?;
        let code = status.code().or(status.signal().map(|signal| 128 + signal));
        Ok(ExitCode::from(code.unwrap_or(1) as u8))
    }

    async fn run(&self) -> Result<ExitStatus> {
        let mut interrupts = Interrupts::new()?;
        let mut server = Server::bind((Ipv4Addr::LOCALHOST, 0).into(), &self.capture)?;
        server.start_viewer(&self.capture)?;
        let private = std::fs::Permissions::from_mode(0o700);
        let boxes =
            tempfile::Builder::new().prefix("tickscope-run-").permissions(private).tempdir();
        let boxes = boxes.context("cannot make a folder for the black box; set TMPDIR")?;

        let sampler =
            self.sample.then(|| Sampler::start(self.sample_rate)).transpose().unwrap_or_else(
                |error| {
                    terminal::note(format_args!(
                        "warning: not sampling, but still recording zones: {error:#}"
                    ));
                    None
                },
            );
        let sampler = sampler.map(|(sampler, chunks)| (sampler, server.take_samples(chunks)));
        let mut child = Command::new(&self.command[0])
            .args(&self.command[1..])
            .env("TICKSCOPE_ADDR", server.address()?.to_string())
            .env("TICKSCOPE_BLACKBOX", boxes.path())
            // What a program cannot deliver in time is in its black box, so it has no loss to report.
            .env("TICKSCOPE_QUIET", "1")
            .env_remove("TICKSCOPE_FILE")
            .spawn()
            .with_context(|| format!("cannot run {}", self.command[0].display()))?;
        let pid = child.id().unwrap_or(0);
        system::raise_descriptor_limit();

        let status = supervise(&mut child, &mut server, &mut interrupts).await?;
        let death = Death { pid, time: system::monotonic_now(), cause: cause_of(status) };
        tokio::select! {
            () = outwait_children(&mut server, boxes.path()) => {}
            _ = interrupts.next() => {}
        }

        if let Some((sampler, task)) = sampler {
            drop(sampler);
            task.await?;
        }
        let mut recorder = server.stop().await?;
        for black_box in
            BlackBox::find(boxes.path())?.iter().filter(|black_box| !black_box.is_in_use())
        {
            if let Err(error) = recorder.recover(black_box, &death) {
                terminal::note(format_args!("warning: cannot read a black box: {error:#}"));
            }
        }
        drop(boxes);
        if !Server::save(recorder, &mut interrupts).await? {
            terminal::note(
                "nothing was recorded: is the program built with tickscope's feature `tracing-enabled`?",
            );
        } else if self.capture.view && interrupts.last != Some(Signal::TERM) {
            capture::linger(&mut interrupts).await;
        }
        Ok(status)
    }
}

/// Records until the command ends, and passes signals on to it.
async fn supervise(
    child: &mut Child,
    server: &mut Server,
    interrupts: &mut Interrupts,
) -> Result<ExitStatus> {
    let mut is_first_signal = true;
    loop {
        let is_recording = !server.recorder().has_failed();
        tokio::select! {
            status = child.wait() => return Ok(status?),
            // The command goes on if the file fails; the error is shown when it has ended.
            () = server.serve(Until::Failure, None), if is_recording => {}
            signal = interrupts.next() => {
                // A terminal sends Ctrl-C to the command as well, which must not get it twice.
                let has_it_too = std::mem::take(&mut is_first_signal) && signal == Signal::INT && is_in_foreground();
                if let Some(pid) = child.id().and_then(|id| Pid::from_raw(id as i32)).filter(|_| !has_it_too) {
                    let _ = rustix::process::kill_process(pid, signal);
                }
            }
        }
    }
}

fn is_in_foreground() -> bool {
    let terminal = std::fs::File::open("/dev/tty");
    terminal.is_ok_and(|terminal| {
        rustix::termios::tcgetpgrp(terminal) == Ok(rustix::process::getpgrp())
    })
}

/// Records the processes that outlive the command.
async fn outwait_children(server: &mut Server, boxes: &Path) {
    const LOOK: Duration = Duration::from_millis(20);
    let is_any_alive =
        || BlackBox::find(boxes).is_ok_and(|boxes| boxes.iter().any(BlackBox::is_in_use));
    let mut unannounced_since = Some(Instant::now());
    while !server.recorder().has_failed() && (server.recorder().connected() > 0 || is_any_alive()) {
        let until =
            if server.recorder().connected() > 0 { Until::NobodyIsLeft } else { Until::Failure };
        let _ = tokio::time::timeout(LOOK, server.serve(until, None)).await;
        if unannounced_since.take_if(|since| since.elapsed() > Duration::from_secs(1)).is_some() {
            terminal::note(
                "the command has ended, but a process that it started still records; Ctrl-C saves now",
            );
        }
    }
}

/// In the words that the SDK uses for the endings that it sees itself.
fn cause_of(status: ExitStatus) -> Cause {
    let Some(signal) = status.signal() else {
        return status.code().map_or(Cause::EXIT, Cause::status);
    };
    let name = signal_hook::low_level::signal_name(signal);
    name.and_then(Cause::signal_named).unwrap_or(Cause::signal(signal as u32))
}
