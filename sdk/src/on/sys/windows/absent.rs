//! What only Unix needs: guards against `fork`, signals, sandboxes and programs that close descriptors.

use std::fs::File;
use std::io;
use std::path::Path;

use tickscope_wire::Nanos;

use crate::on::sys::SignOfLife;

/// A file or a socket of the worker. Windows programs do not close handles that they did not open.
pub(crate) struct Descriptor<T>(T);

impl<T> Descriptor<T> {
    pub(crate) fn new(opened: T) -> io::Result<Descriptor<T>> {
        Ok(Descriptor(opened))
    }

    pub(crate) fn get(&self) -> io::Result<&T> {
        Ok(&self.0)
    }

    /// Our sockets are opened so that no child inherits them.
    pub(crate) fn close_in_children(&self, _: SignOfLife) {}
}

pub(crate) fn leave_shared_descriptors(_: Option<&Descriptor<File>>) -> Option<Descriptor<File>> {
    None
}

/// Windows has nothing like `/proc` and `/sys`.
pub(crate) struct KernelFile;

impl KernelFile {
    pub(crate) fn open(_: &Path) -> io::Result<KernelFile> {
        Err(io::ErrorKind::Unsupported.into())
    }

    pub(crate) fn read(&self) -> Option<String> {
        None
    }
}

/// A return from `main` ends every thread on Windows, so none needs watching.
pub(crate) struct ProgramThreads;

impl ProgramThreads {
    pub(crate) fn open() -> Option<ProgramThreads> {
        None
    }

    pub(crate) fn have_all_ended(&self, _: usize) -> bool {
        false
    }
}

pub(crate) fn is_newly_sandboxed() -> bool {
    false
}

pub(crate) fn prepare_for_sandbox() {}

pub(crate) fn check_room_for(_: u64) -> io::Result<()> {
    Ok(())
}

pub(crate) fn forked_at() -> Option<Nanos> {
    None
}

/// Runs `work` where it is, since Windows reserves at least 64 KiB for a stack.
pub(crate) fn on_large_stack<T>(work: impl FnOnce() -> T) -> io::Result<T> {
    Ok(work())
}

/// No handler ever interrupts a thread on Windows.
pub(crate) fn without_signals<T>(work: impl FnOnce() -> T) -> T {
    work()
}

/// Only the child of a `fork` calls this.
pub(crate) fn remove_request_handlers() {}

/// Only a library that is unloaded calls this, and ours is pinned.
pub(crate) fn remove_thread_hook() {}

/// Only the child of a `fork` asks.
pub(crate) fn is_allocator_free() -> bool {
    true
}
