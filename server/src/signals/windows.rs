//! The console events that ask a process to stop.

use std::io;

use tokio::process::{Child, Command};
use tokio::signal::windows::{self, CtrlBreak, CtrlC, CtrlClose};
use windows_sys::Win32::Foundation::STATUS_CONTROL_C_EXIT;
use windows_sys::Win32::System::Console::{CTRL_BREAK_EVENT, CTRL_C_EVENT, CTRL_CLOSE_EVENT};

/// A request to stop.
#[derive(Clone, Copy, PartialEq)]
pub(crate) struct Interrupt(u32);

impl Interrupt {
    pub(crate) const CTRL_C: Interrupt = Interrupt(CTRL_C_EVENT);
    /// The console is being closed, and Windows ends the collector a few seconds later.
    pub(super) const HANG_UP: Interrupt = Interrupt(CTRL_CLOSE_EVENT);

    /// Windows does not deliver an event that a process ignores.
    pub(super) fn is_ignored(self) -> bool {
        false
    }

    /// The status of a process that a console event has ended.
    pub(super) fn exit_status(self) -> i32 {
        STATUS_CONTROL_C_EXIT
    }
}

pub(super) struct Listeners(CtrlC, CtrlBreak, CtrlClose);

impl Listeners {
    pub(super) fn new() -> io::Result<Listeners> {
        Ok(Listeners(windows::ctrl_c()?, windows::ctrl_break()?, windows::ctrl_close()?))
    }

    pub(super) async fn next(&mut self) -> Interrupt {
        Interrupt(tokio::select! {
            _ = self.0.recv() => CTRL_C_EVENT,
            _ = self.1.recv() => CTRL_BREAK_EVENT,
            _ = self.2.recv() => CTRL_CLOSE_EVENT,
        })
    }
}

/// A command inherits none of our handlers, so there is nothing to undo for it.
pub(crate) fn prepare_command(_: &mut Command) {}

/// Ends the command at the second interrupt, which `has_had_key` tells from the first.
///
/// The console gives each event to the command as well. But a program with a window of its own has no
/// console, and Windows has no gentler way to reach it. Its black box keeps its tail.
pub(crate) fn pass_on(_: Interrupt, command: &mut Child, has_had_key: &mut bool) {
    if std::mem::replace(has_had_key, true) {
        let _ = command.start_kill();
    }
}
