//! The jobs that the worker hands to the helper thread, since it does not share the program's
//! descriptors: printing warnings and resolving host names.

use std::io;
use std::net::SocketAddr;
use std::sync::{Mutex, MutexGuard, PoisonError};
use std::thread::Thread;

use once_cell::sync::OnceCell;

use super::warn;
use crate::on::sys;

#[derive(Default)]
pub(crate) struct HelperJobs {
    helper: OnceCell<Thread>,
    warnings: Mutex<Vec<String>>,
    host: Mutex<Option<&'static str>>,
    addresses: Mutex<Option<io::Result<Vec<SocketAddr>>>>,
}

fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}

impl HelperJobs {
    /// Makes the calling thread the helper, which does the jobs.
    pub(crate) fn register_helper(&self) {
        let _ = self.helper.set(std::thread::current());
    }

    pub(crate) fn wake_helper(&self) {
        if let Some(helper) = self.helper.get() {
            helper.unpark();
        }
    }

    /// Asks the helper to print a line on stderr.
    pub(crate) fn warn(&self, line: String) {
        lock(&self.warnings).push(line);
        self.wake_helper();
    }

    /// Asks the helper to resolve `HOST:PORT`, which can take seconds.
    pub(crate) fn look_up(&self, host: &'static str) {
        *lock(&self.host) = Some(host);
        self.wake_helper();
    }

    /// The answer to [`HelperJobs::look_up`], once it is there.
    pub(crate) fn take_addresses(&self) -> Option<io::Result<Vec<SocketAddr>>> {
        lock(&self.addresses).take()
    }

    /// Prints the waiting warnings. When this returns, every line so far is out, whichever thread
    /// printed it.
    pub(crate) fn print_warnings(&self) {
        lock(&self.warnings).drain(..).for_each(|line| warn(format_args!("{line}")));
    }

    /// Does the jobs. A lookup is given up once `is_wanted` is false.
    pub(crate) fn run(&self, is_wanted: impl Fn() -> bool) {
        self.print_warnings();
        let host = lock(&self.host).take();
        if let Some(addresses) = host.map(|host| sys::resolve(host, is_wanted)) {
            *lock(&self.addresses) = Some(addresses);
        }
    }
}
