//! The functions of `stacks.rs`, for the systems on which allocations get no call stacks.

use std::ffi::CStr;

use tickscope_wire::meta::Module;

pub(crate) const CAN_WALK_STACKS: bool = false;

pub(crate) fn with_variable<T>(_: &CStr, _: impl FnOnce(&str) -> Option<T>) -> Option<T> {
    None
}

pub(crate) fn walk_stack(_: &mut [usize]) -> usize {
    0
}

pub(crate) fn modules_if_changed(_: &mut u64) -> Vec<Module> {
    Vec::new()
}
