//! Waits for locks, and holds of them.

use std::ffi::c_int;
use std::mem::offset_of;

use tickscope::__private::foreign::{LockState, Place, as_own};

use crate::text::{SizedText, Text};

#[repr(C)]
pub struct Lock {
    name: Text,
    file: Text,
    line: u32,
    state: LockState,
}

impl Lock {
    fn place(&self) -> Place<'_> {
        Place {
            name: self.name.bytes(),
            file: self.file.bytes(),
            line: self.line,
            ..Place::default()
        }
    }
}

/// Makes a lock on the heap, for a caller that has room only for a pointer. The allocation is not
/// recorded as the program's.
#[unsafe(no_mangle)]
pub extern "C" fn tickscope_lock_new(name: Text, file: Text, line: u32) -> Box<Lock> {
    as_own(|| Box::new(Lock { name, file, line, state: LockState::unused() }))
}

#[unsafe(no_mangle)]
pub extern "C" fn tickscope_lock_delete(lock: Option<Box<Lock>>) {
    as_own(|| drop(lock));
}

#[unsafe(no_mangle)]
pub extern "C" fn tickscope_lock_rename(lock: Option<&Lock>, name: SizedText) {
    lock.inspect(|lock| lock.state.rename(name.bytes()));
}

#[unsafe(no_mangle)]
pub extern "C" fn tickscope_lock_wait(lock: Option<&Lock>, is_shared: c_int) {
    lock.inspect(|lock| lock.state.begin_wait(is_shared != 0, || lock.place()));
}

#[unsafe(no_mangle)]
pub extern "C" fn tickscope_lock_give_up() {
    LockState::end_wait();
}

#[unsafe(no_mangle)]
pub extern "C" fn tickscope_lock_hold(lock: Option<&Lock>, is_shared: c_int) {
    lock.inspect(|lock| lock.state.begin_hold(is_shared != 0, || lock.place()));
}

#[unsafe(no_mangle)]
pub extern "C" fn tickscope_lock_release(lock: *const Lock, is_shared: c_int) {
    if !lock.is_null() {
        LockState::end_hold(lock.wrapping_byte_add(offset_of!(Lock, state)).cast(), is_shared != 0);
    }
}
