//! Requests to stop.

pub mod inherited;

use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::SeqCst;

use anyhow::Result;
use rustix::process::Signal;
use tickscope_trace::output;
use tokio::runtime::{Builder, Runtime};
use tokio::signal::unix::{self, SignalKind};

static IS_END_EXPECTED: AtomicBool = AtomicBool::new(false);

/// From now on Ctrl-C is the way to end the command, and no failure.
pub fn take_interrupts_as_the_end() {
    IS_END_EXPECTED.store(true, SeqCst);
}

/// One thread is enough: receiving is checking and appending, and the cores are the program's.
pub fn runtime() -> Result<Runtime> {
    Ok(Builder::new_current_thread().enable_all().build()?)
}

/// Ctrl-C and its kin. From its creation on they end the process only through this.
pub struct Interrupts {
    signals: [unix::Signal; 4],
    pub last: Option<Signal>,
}

impl Interrupts {
    pub fn new() -> Result<Interrupts> {
        let take = |signal: Signal| unix::signal(SignalKind::from_raw(signal.as_raw()));
        // Once it is taken, a write past the file size limit is an error and not a death.
        drop(take(Signal::XFSZ)?);
        let signals =
            [take(Signal::INT)?, take(Signal::TERM)?, take(Signal::HUP)?, take(Signal::QUIT)?];
        Ok(Interrupts { signals, last: None })
    }

    /// The next one, even if the collector was started to ignore it.
    pub async fn next_to_pass_on(&mut self) -> Signal {
        let [interrupt, terminate, hang_up, quit] = &mut self.signals;
        *self.last.insert(tokio::select! {
            _ = interrupt.recv() => Signal::INT,
            _ = terminate.recv() => Signal::TERM,
            _ = hang_up.recv() => Signal::HUP,
            _ = quit.recv() => Signal::QUIT,
        })
    }

    /// The next request to stop. A shell has its background jobs ignore SIGINT, and scripts still
    /// use that to stop a collector.
    pub async fn next(&mut self) -> Signal {
        loop {
            let signal = self.next_to_pass_on().await;
            if signal == Signal::INT || !inherited::was_ignored(signal.as_raw()) {
                return signal;
            }
        }
    }

    /// Ends the process at the next signal, leaving no partial output. A terminal that closes may send
    /// SIGHUP twice, and the second does not count.
    pub async fn abandon_on_next(&mut self) -> ! {
        let has_hung_up = self.last == Some(Signal::HUP);
        let mut signal = self.next().await;
        while has_hung_up && signal == Signal::HUP {
            signal = self.next().await;
        }
        crate::terminal::end_progress();
        output::abandon_all_and_exit(if IS_END_EXPECTED.load(SeqCst) {
            0
        } else {
            128 + signal.as_raw()
        })
    }
}

/// For commands that do their work on the main thread.
pub fn clean_up_when_interrupted() -> Result<()> {
    let runtime = runtime()?;
    let mut interrupts = runtime.block_on(async { Interrupts::new() })?;
    std::thread::spawn(move || runtime.block_on(interrupts.abandon_on_next()));
    Ok(())
}
