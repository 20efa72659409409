//! The name that a thread has in the trace.

use std::cell::Cell;
use std::fmt::Write;

use tickscope_ring::record::Code;
use tickscope_wire::extra;

use super::blob::{Blob, Entries};
use crate::on::state::keeper;
use crate::on::state::{MAX_LABEL, prefix, thread};
use crate::on::sys;

thread_local! {
    static NAME: Cell<([u8; MAX_LABEL], usize)> = const { Cell::new(([0; MAX_LABEL], 0)) };
    /// Whether the name is still to be written, because the ring had no room for it, or was a fiber's.
    static IS_OWED: Cell<bool> = const { Cell::new(false) };
}

pub(crate) fn set_thread_name(name: &str) {
    let name = prefix(name, MAX_LABEL);
    let mut bytes = [0; MAX_LABEL];
    bytes[..name.len()].copy_from_slice(name.as_bytes());
    NAME.set((bytes, name.len()));
    if keeper::is_thread_attached() {
        write();
    }
}

pub(crate) fn write_if_owed() {
    if IS_OWED.get() {
        write();
    }
}

pub(crate) fn write() {
    IS_OWED.set(thread::own_ring_in_fiber().is_some());
    if IS_OWED.get() {
        return;
    }
    let (bytes, len) = NAME.get();
    let mut blob = Blob::new();
    blob.text(extra::TAG_NAME, |text| match str::from_utf8(&bytes[..len]) {
        Ok(name) if len > 0 => text.write_str(name),
        _ => sys::with_thread_name(thread::has_ended(), |name| {
            text.write_str(prefix(name, MAX_LABEL))
        }),
    });
    IS_OWED.set(!blob.finish(Code::THREAD_NAME, 0));
}
