use std::ffi::OsString;
use std::net::Ipv4Addr;
use std::process::{ExitCode, ExitStatus};
use std::time::{Duration, Instant};

use anyhow::{Context, Result};
use clap::Args;
use tickscope_trace::store::recover::Death;
use tokio::process::{Child, Command};

use crate::capture::{self, Recorder, Server, Until};
use crate::sampling::{self, Scope};
use crate::signals::{self, Interrupt, Interrupts};
use crate::{cuda, system, terminal};

/// How often the collector looks for processes that have ended.
const POLL_INTERVAL: Duration = Duration::from_millis(50);
/// How long a process that outlives the command has to begin recording.
const DAEMON_PATIENCE: Duration = Duration::from_secs(1);
const BLACK_BOX_VARIABLE: &str = "TICKSCOPE_BLACKBOX";
/// Marks the command and its children, with the collector's address.
const RUN_VARIABLE: &str = "TICKSCOPE_RUN";
/// The Python package looks for this as the interpreter starts.
const PYTHON_VARIABLE: &str = "TICKSCOPE_PYTHON";

/// Record a command and its children into one trace, however they end
#[derive(Args)]
#[command(after_help = "\
The exit status is the command's.

Examples:
  collector run -- ./game --level 3
  collector run --sample -- ./any-program
  collector run --python --cuda -- python job.py
  collector run -o tests.tick -- cargo test --features tickscope/tracing-enabled")]
pub(crate) struct Arguments {
    #[command(flatten)]
    capture: capture::Options,
    #[command(flatten)]
    sampling: sampling::Options,
    /// Make a zone of every Python call. That Python needs the package `tickscope`
    #[arg(long)]
    python: bool,
    /// With --python, make zones of calls into C too
    #[arg(long, requires = "python")]
    c_calls: bool,
    /// Record CUDA's kernels, copies and calls, and NVTX's ranges
    #[arg(long)]
    cuda: bool,
    /// The program and its arguments
    #[arg(required = true, trailing_var_arg = true, value_name = "COMMAND")]
    command: Vec<OsString>,
    #[command(flatten)]
    keep: capture::KeepOptions,
}

impl Arguments {
    pub(crate) fn execute(self) -> Result<ExitCode> {
        let status = tokio::task::LocalSet::new().block_on(&signals::runtime()?, self.run())?;
        terminal::end_progress();
        Ok(system::exit_like(status))
    }

    async fn run(&self) -> Result<ExitStatus> {
        let mut interrupts = Interrupts::new()?;
        let recorder = Recorder::new(&self.capture, &self.keep)?;
        let mut server = Server::bind((Ipv4Addr::LOCALHOST, 0).into(), recorder, None)?;
        server.recorder().start_viewer(&self.capture)?;
        let address = server.address()?.to_string();
        if let Some(rate) = self.sampling.rate() {
            server.start_sampling(rate, Scope::Commands);
        }
        let mut command = Command::new(&self.command[0]);
        signals::prepare_command(&mut command);
        match server.boxes.make_folder_if_needed()? {
            Some(folder) => command.env(BLACK_BOX_VARIABLE, folder),
            None => command.env_remove(BLACK_BOX_VARIABLE),
        };
        if self.python {
            command.env(PYTHON_VARIABLE, if self.c_calls { "c-calls" } else { "calls" });
        }
        if self.cuda {
            cuda::prepare(&mut command)?;
        }
        let mut child = command
            .args(&self.command[1..])
            .env("TICKSCOPE_ADDR", &address)
            .env(RUN_VARIABLE, &address)
            // What a program cannot deliver in time is in its black box, so it has no loss to report.
            .env("TICKSCOPE_QUIET", "1")
            .env_remove("TICKSCOPE_FILE")
            .spawn()
            .with_context(|| format!("cannot run {}", self.command[0].display()))?;
        let pid = child.id().unwrap_or(0);
        server.boxes.spared = Some(pid);
        system::raise_descriptor_limit();

        let status = supervise(&mut child, &mut server, &mut interrupts).await?;
        let death = Death { pid, time: system::monotonic_now(), cause: system::cause_of(status) };
        tokio::select! {
            () = outwait_children(&mut server, &address) => {}
            _ = interrupts.next() => {}
        }

        let recorder = server.stop(Some(&death)).await?;
        warn_of_survivors(&address);
        if !Server::save(recorder, &mut interrupts).await? {
            terminal::note(match self.python {
                true => {
                    "nothing was recorded: is that Python 3.12 or later, with the package `tickscope` installed?"
                }
                false if self.cuda => "nothing was recorded: the program has not started CUDA",
                false => {
                    "nothing was recorded: is the program built with tickscope's feature `tracing-enabled`?"
                }
            });
        } else if self.capture.view && interrupts.last.is_none_or(|last| last == Interrupt::CTRL_C)
        {
            capture::linger(&mut interrupts).await;
        }
        Ok(status)
    }
}

/// Records until the command ends, and passes interrupts on to it.
async fn supervise(
    child: &mut Child,
    server: &mut Server,
    interrupts: &mut Interrupts,
) -> Result<ExitStatus> {
    let (mut until, mut has_had_key) = (Until::Failure, false);
    loop {
        tokio::select! {
            status = child.wait() => return Ok(status?),
            () = server.serve(until, None) => {
                let failure = server.recorder().failure().unwrap_or_default();
                terminal::note(format_args!("warning: the command goes on unrecorded: {failure}"));
                until = Until::Cancelled;
            }
            interrupt = interrupts.next_to_pass_on() => signals::pass_on(interrupt, child, &mut has_had_key),
        }
    }
}

/// The id and the name of each process that the command has started and that still runs.
fn survivors(address: &str) -> Vec<(u32, String)> {
    system::processes_with_variable(RUN_VARIABLE, address.as_ref())
}

/// Records the processes that outlive the command.
async fn outwait_children(server: &mut Server, address: &str) {
    let (began, mut has_said_so) = (Instant::now(), false);
    while !server.recorder().has_failed() {
        let (is_connected, is_early) =
            (server.recorder().connected() > 0, began.elapsed() < DAEMON_PATIENCE);
        // A daemon's parent ends at once, and the daemon's first event may come a little later.
        if !(is_connected
            || server.boxes.is_any_in_use()
            || is_early && !survivors(address).is_empty())
        {
            return;
        }
        if !is_early && !std::mem::replace(&mut has_said_so, true) {
            terminal::note(
                "the command has ended, but a process that it started still records; Ctrl-C saves now",
            );
        }
        let until = if is_connected { Until::NobodyIsLeft } else { Until::Failure };
        let _ = tokio::time::timeout(POLL_INTERVAL, server.serve(until, None)).await;
    }
}

fn warn_of_survivors(address: &str) {
    if let [(pid, name), others @ ..] = &survivors(address)[..] {
        let others = if others.is_empty() {
            String::new()
        } else {
            format!(", with {} more,", others.len())
        };
        terminal::note(format_args!(
            "warning: {name} ({pid}){others} outlives the command, and the trace lacks what it does from now on; for a daemon, use `collector --listen`"
        ));
    }
}
