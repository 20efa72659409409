//! The signals that ask a process to stop.

use std::io;

use rustix::process::{Pid, Signal};
use tokio::process::Child;
use tokio::signal::unix::{self, SignalKind};

use super::inherited;
pub(crate) use super::inherited::prepare_command;

/// A request to stop.
#[derive(Clone, Copy, PartialEq)]
pub(crate) struct Interrupt(Signal);

impl Interrupt {
    pub(crate) const CTRL_C: Interrupt = Interrupt(Signal::INT);
    pub(super) const HANG_UP: Interrupt = Interrupt(Signal::HUP);

    /// Whether the collector was started to ignore it. SIGINT always counts: a shell has its background
    /// jobs ignore that, and scripts still use it to stop a collector.
    pub(super) fn is_ignored(self) -> bool {
        self != Interrupt::CTRL_C && inherited::was_ignored(self.0.as_raw())
    }

    /// The status that a shell reports for a process that this has ended.
    pub(super) fn exit_status(self) -> i32 {
        128 + self.0.as_raw()
    }
}

pub(super) struct Listeners([unix::Signal; 4]);

impl Listeners {
    pub(super) fn new() -> io::Result<Listeners> {
        let take = |signal: Signal| unix::signal(SignalKind::from_raw(signal.as_raw()));
        // Once it is taken, a write past the file size limit is an error and not a death.
        drop(take(Signal::XFSZ)?);
        Ok(Listeners([
            take(Signal::INT)?,
            take(Signal::TERM)?,
            take(Signal::HUP)?,
            take(Signal::QUIT)?,
        ]))
    }

    pub(super) async fn next(&mut self) -> Interrupt {
        let [interrupt, terminate, hang_up, quit] = &mut self.0;
        Interrupt(tokio::select! {
            _ = interrupt.recv() => Signal::INT,
            _ = terminate.recv() => Signal::TERM,
            _ = hang_up.recv() => Signal::HUP,
            _ = quit.recv() => Signal::QUIT,
        })
    }
}

/// Sends an interrupt on to the command. `has_had_key` remembers whether a key has interrupted it before.
pub(crate) fn pass_on(Interrupt(signal): Interrupt, command: &mut Child, has_had_key: &mut bool) {
    // A terminal sends its keys' signals to the command as well, which must not get one twice.
    let is_key = [Signal::INT, Signal::QUIT].contains(&signal);
    let has_it_too = is_key && !std::mem::replace(has_had_key, true) && is_in_foreground();
    if let Some(pid) =
        command.id().and_then(|pid| Pid::from_raw(pid as i32)).filter(|_| !has_it_too)
    {
        let _ = rustix::process::kill_process(pid, signal);
    }
}

fn is_in_foreground() -> bool {
    let terminal = std::fs::File::open("/dev/tty");
    terminal.is_ok_and(|terminal| {
        rustix::termios::tcgetpgrp(terminal) == Ok(rustix::process::getpgrp())
    })
}
