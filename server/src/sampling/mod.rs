//! Samples the call stacks and context switches of a command from outside.

#[cfg(all(target_os = "linux", any(target_arch = "x86_64", target_arch = "aarch64")))]
mod linux;

use std::sync::Arc;
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::SeqCst;

use anyhow::Result;
use tickscope_wire::meta::Program;
use tokio::sync::mpsc::{self, UnboundedReceiver};

#[cfg(all(target_os = "linux", any(target_arch = "x86_64", target_arch = "aarch64")))]
use self::linux::spawn;

#[cfg(not(all(target_os = "linux", any(target_arch = "x86_64", target_arch = "aarch64"))))]
fn spawn(_: u32, _: Arc<AtomicBool>, _: mpsc::UnboundedSender<Chunk>) -> Result<()> {
    anyhow::bail!("--sample needs Linux on x86-64 or AArch64")
}

/// A whole chunk, with the process that its stream is about.
pub type Chunk = (Arc<Program>, Vec<u8>);

/// Dropping it has the last chunks sent, and then closes their channel.
pub struct Sampler(Arc<AtomicBool>);

impl Sampler {
    /// Samples every command that the calling thread starts from now on, `rate` times for each
    /// second that one of its threads runs.
    pub fn start(rate: u32) -> Result<(Sampler, UnboundedReceiver<Chunk>)> {
        let (should_stop, (sender, chunks)) =
            (Arc::<AtomicBool>::default(), mpsc::unbounded_channel());
        spawn(rate, should_stop.clone(), sender).map(|()| (Sampler(should_stop), chunks))
    }
}

impl Drop for Sampler {
    fn drop(&mut self) {
        self.0.store(true, SeqCst);
    }
}
