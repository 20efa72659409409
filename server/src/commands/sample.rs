use std::time::Duration;

use anyhow::{Context, Result};
use clap::Args;
use tickscope_trace::Nanos;

use crate::capture::{self, KeepOptions, Recorder, Server};
use crate::sampling::{self, Sampler, Scope};
use crate::signals::{self, Interrupts};
use crate::{system, terminal, units};

/// Sample the call stacks of a program that is running already, and leave it unharmed
#[derive(Args)]
#[command(after_help = "\
It runs until the time is over, the program and its new children have ended, or Ctrl-C.

Example:
  collector sample --pid 4242 --for 10s -o server.tick")]
pub(crate) struct Arguments {
    /// The process
    #[arg(long, value_parser = clap::value_parser!(u32).range(1..=i64::from(i32::MAX)))]
    pid: u32,
    /// Stop after this time
    #[arg(long = "for", value_name = "TIME", value_parser = units::parse_period)]
    duration: Option<Nanos>,
    /// Samples for each second that a thread runs
    #[arg(long, value_name = "HZ", default_value_t = sampling::USUAL_RATE, value_parser = sampling::rate_parser())]
    sample_rate: u32,
    #[command(flatten)]
    capture: capture::Options,
}

impl Arguments {
    pub(crate) fn execute(self) -> Result<()> {
        signals::runtime()?.block_on(self.sample())
    }

    async fn sample(&self) -> Result<()> {
        let mut interrupts = Interrupts::new()?;
        let mut recorder = Recorder::new(&self.capture, &KeepOptions::default())?;
        system::raise_descriptor_limit();
        let (sampler, mut chunks) = Sampler::start(self.sample_rate, Scope::Process(self.pid))
            .with_context(|| format!("cannot sample the process {}", self.pid))?;
        terminal::announce(format_args!("sampling {}", self.pid));
        recorder.start_viewer(&self.capture)?;

        let time = self.duration.map_or(Duration::MAX, |nanos| Duration::from_nanos(nanos as u64));
        let (mut sampler, mut end) = (Some(sampler), std::pin::pin!(tokio::time::sleep(time)));
        while !recorder.has_failed() {
            tokio::select! {
                chunk = chunks.recv() => match chunk {
                    Some((program, chunk)) => recorder.append_own(&program, chunk),
                    None => break,
                },
                () = &mut end, if sampler.is_some() => sampler = None,
                _ = interrupts.next(), if sampler.is_some() => sampler = None,
            }
        }
        drop(sampler);
        if !Server::save(recorder, &mut interrupts).await? {
            terminal::note("the process did not run in that time, so nothing was saved");
        } else if self.capture.view && interrupts.last.is_none() {
            capture::linger(&mut interrupts).await;
        }
        Ok(())
    }
}
