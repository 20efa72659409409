//! Samples the call stacks and context switches of programs from outside.

#[cfg(all(target_os = "linux", any(target_arch = "x86_64", target_arch = "aarch64")))]
mod linux;

use std::net::SocketAddr;
use std::sync::{Arc, mpsc};

use anyhow::Result;
use clap::Args;
use clap::builder::RangedI64ValueParser;
use tickscope_wire::meta::Program;
use tokio::sync::mpsc::{UnboundedReceiver, unbounded_channel};

#[cfg(all(target_os = "linux", any(target_arch = "x86_64", target_arch = "aarch64")))]
use self::linux::spawn;

#[cfg(not(all(target_os = "linux", any(target_arch = "x86_64", target_arch = "aarch64"))))]
fn spawn(
    _: u32,
    _: Scope,
    _: mpsc::Receiver<Client>,
    _: tokio::sync::mpsc::UnboundedSender<Chunk>,
) -> Result<()> {
    anyhow::bail!("sampling needs Linux on x86-64 or AArch64")
}

pub(crate) const USUAL_RATE: u32 = 1000;

pub(crate) fn rate_parser() -> RangedI64ValueParser<u32> {
    clap::value_parser!(u32).range(1..=20_000)
}

/// The options that `--listen` and `run` share.
#[derive(Args)]
#[group(skip)]
pub(crate) struct Options {
    /// Also sample the call stacks and context switches of the programs on this machine
    #[arg(long)]
    sample: bool,
    /// Samples for each second that a thread runs
    #[arg(long, value_name = "HZ", default_value_t = USUAL_RATE, requires = "sample", value_parser = rate_parser())]
    sample_rate: u32,
}

impl Options {
    pub(crate) fn rate(&self) -> Option<u32> {
        self.sample.then_some(self.sample_rate)
    }
}

/// Whom to sample. The threads and children that they start later are sampled too.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Scope {
    /// Every command that the calling thread starts from now on.
    Commands,
    /// The clients that [`Sampler::follow`] is given.
    Attached,
    /// One process, until it has ended.
    Process(u32),
}

/// A program that has connected, with the two ends of its connection. What it says of itself may be false.
#[cfg_attr(
    not(all(target_os = "linux", any(target_arch = "x86_64", target_arch = "aarch64"))),
    expect(dead_code)
)]
pub(crate) struct Client {
    pub program: Program,
    pub peer: SocketAddr,
    pub local: SocketAddr,
}

/// A whole chunk, with the process that its stream is about.
pub(crate) type Chunk = (Arc<Program>, Vec<u8>);

/// A running sampler. Dropping it has the last chunks sent, and then closes their channel.
pub(crate) struct Sampler(mpsc::Sender<Client>);

impl Sampler {
    /// Takes `rate` samples for each second that a thread runs.
    pub(crate) fn start(rate: u32, scope: Scope) -> Result<(Sampler, UnboundedReceiver<Chunk>)> {
        let ((clients, inbox), (sender, chunks)) = (mpsc::channel(), unbounded_channel());
        spawn(rate, scope, inbox, sender).map(|()| (Sampler(clients), chunks))
    }

    /// Samples a client, if the scope is [`Scope::Attached`] and the kernel confirms who it is.
    pub(crate) fn follow(&self, client: Client) {
        let _ = self.0.send(client);
    }
}
