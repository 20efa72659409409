//! Requests to stop: signals on Unix, and console events on Windows.

#[cfg(unix)]
mod inherited;
#[cfg_attr(unix, path = "unix.rs")]
#[cfg_attr(windows, path = "windows.rs")]
mod native;

use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::SeqCst;
use std::time::{Duration, Instant};

use anyhow::Result;
use tickscope_trace::output;
use tokio::runtime::{Builder, Runtime};

pub(crate) use self::native::{Interrupt, pass_on, prepare_command};

/// For this long, a repeat of the request to stop is taken for the same request.
const REPEAT_WINDOW: Duration = Duration::from_millis(250);

static IS_END_EXPECTED: AtomicBool = AtomicBool::new(false);

/// From now on Ctrl-C is the way to end the command, and no failure.
pub(crate) fn take_interrupts_as_the_end() {
    IS_END_EXPECTED.store(true, SeqCst);
}

/// One thread is enough: receiving is checking and appending, and the cores are the program's.
pub(crate) fn runtime() -> Result<Runtime> {
    Ok(Builder::new_current_thread().enable_all().build()?)
}

/// Listens for Ctrl-C and the other requests to stop. Once it exists, none of them ends the process by itself.
pub(crate) struct Interrupts {
    listeners: native::Listeners,
    pub last: Option<Interrupt>,
}

impl Interrupts {
    pub(crate) fn new() -> Result<Interrupts> {
        Ok(Interrupts { listeners: native::Listeners::new()?, last: None })
    }

    /// The next interrupt, even one that the collector was started to ignore.
    pub(crate) async fn next_to_pass_on(&mut self) -> Interrupt {
        *self.last.insert(self.listeners.next().await)
    }

    /// The next interrupt that asks the collector itself to stop.
    pub(crate) async fn next(&mut self) -> Interrupt {
        loop {
            let interrupt = self.next_to_pass_on().await;
            if !interrupt.is_ignored() {
                return interrupt;
            }
        }
    }

    /// Ends the process at the next interrupt, leaving no partial output. One request may arrive twice,
    /// and counts once: `timeout` signals its command and then its process group, and a terminal that
    /// closes may hang up again at any time.
    pub(crate) async fn abandon_on_next(&mut self) -> ! {
        let (first, began) = (self.last, Instant::now());
        let is_repeat = |interrupt| {
            first == Some(interrupt)
                && (interrupt == Interrupt::HANG_UP || began.elapsed() < REPEAT_WINDOW)
        };
        let mut interrupt = self.next().await;
        while is_repeat(interrupt) {
            interrupt = self.next().await;
        }
        crate::terminal::end_progress();
        output::abandon_all_and_exit(if IS_END_EXPECTED.load(SeqCst) {
            0
        } else {
            interrupt.exit_status()
        })
    }
}

/// Has an interrupt remove partial outputs and end the process. It is for commands that do their work
/// on the main thread.
pub(crate) fn clean_up_when_interrupted() -> Result<()> {
    let runtime = runtime()?;
    let mut interrupts = runtime.block_on(async { Interrupts::new() })?;
    std::thread::spawn(move || runtime.block_on(interrupts.abandon_on_next()));
    Ok(())
}
