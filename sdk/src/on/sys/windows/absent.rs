//! What only Unix needs: guards against `fork`, signals, sandboxes and programs that close descriptors.

use std::io;
use std::path::Path;

use tickscope_wire::Nanos;

/// A file or a socket of the worker. Windows programs do not close handles that they did not open.
pub struct Descriptor<T>(T);

impl<T> Descriptor<T> {
    pub fn new(opened: T) -> io::Result<Descriptor<T>> {
        Ok(Descriptor(opened))
    }

    pub fn get(&self) -> io::Result<&T> {
        Ok(&self.0)
    }

    /// Our sockets are opened so that no child inherits them.
    pub fn close_in_children(&self) {}
}

pub fn leave_shared_descriptors() {}

/// Windows has nothing like `/proc` and `/sys`.
pub struct KernelFile;

impl KernelFile {
    pub fn open(_: &Path) -> io::Result<KernelFile> {
        Err(io::ErrorKind::Unsupported.into())
    }

    pub fn read(&self) -> Option<String> {
        None
    }
}

/// A return from `main` ends every thread on Windows, so none needs watching.
pub struct ProgramThreads;

impl ProgramThreads {
    pub fn open() -> Option<ProgramThreads> {
        None
    }

    pub fn have_all_ended(&self, _: usize) -> bool {
        false
    }
}

pub fn is_newly_sandboxed() -> bool {
    false
}

pub fn prepare_for_sandbox() {}

pub fn check_room_for(_: u64) -> io::Result<()> {
    Ok(())
}

pub fn forked_at() -> Option<Nanos> {
    None
}

/// Runs `work` where it is, since Windows reserves at least 64 KiB for a stack.
pub fn on_large_stack<T>(work: impl FnOnce() -> T) -> io::Result<T> {
    Ok(work())
}

/// No handler ever interrupts a thread on Windows.
pub fn without_signals<T>(work: impl FnOnce() -> T) -> T {
    work()
}

/// Only the child of a `fork` calls this.
pub fn remove_request_handlers() {}

/// Only a library that is unloaded calls this, and ours is pinned.
pub fn remove_thread_hook() {}
