//! Only on Linux does a copy of the SDK record through another.

pub(crate) fn find_keeper() -> Option<std::ptr::NonNull<std::ffi::c_void>> {
    None
}

pub(crate) fn pin_library() -> bool {
    false
}
