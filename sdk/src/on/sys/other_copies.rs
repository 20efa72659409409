//! Finds the Python package's copy of the SDK.

use std::ffi::{CStr, c_int, c_void};
use std::ptr::NonNull;

/// The symbol that the package's extension module exports, if that is loaded. No other process is asked for a symbol,
/// since a failed look-up allocates and changes `dlerror`.
pub(crate) fn find_keeper() -> Option<NonNull<c_void>> {
    unsafe extern "C" fn visit(
        object: *mut libc::dl_phdr_info,
        _: usize,
        path: *mut c_void,
    ) -> c_int {
        const PART: &[u8] = b"/tickscope/_core.";
        // SAFETY: the loader passes a valid description, and the pointer from below.
        unsafe {
            let name = (*object).dlpi_name;
            let is_it = !name.is_null()
                && CStr::from_ptr(name).to_bytes().windows(PART.len()).any(|part| part == PART);
            if is_it {
                path.cast::<*const libc::c_char>().write(name);
            }
            is_it.into()
        }
    }
    let mut path = std::ptr::null::<libc::c_char>();
    // SAFETY: `visit` stores a path that lasts, since that module is never unloaded.
    unsafe {
        if libc::dl_iterate_phdr(Some(visit), (&raw mut path).cast()) == 0 {
            return None;
        }
        let module = NonNull::new(libc::dlopen(path, libc::RTLD_LAZY | libc::RTLD_NOLOAD))?;
        NonNull::new(libc::dlsym(module.as_ptr(), c"tickscope_keeper".as_ptr()))
    }
}

/// Keeps the library that this code lies in from being unloaded, and returns whether that worked.
pub(crate) fn pin_library() -> bool {
    // SAFETY: `dladdr` fills `found` where it succeeds, with the path of a library that is loaded.
    unsafe {
        let mut found = std::mem::zeroed::<libc::Dl_info>();
        let flags = libc::RTLD_LAZY | libc::RTLD_NOLOAD | libc::RTLD_NODELETE;
        libc::dladdr(pin_library as *const c_void, &mut found) != 0
            && !libc::dlopen(found.dli_fname, flags).is_null()
    }
}
