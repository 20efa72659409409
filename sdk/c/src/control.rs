//! Settings, names, and saving what has been recorded.

use std::ffi::c_int;
use std::time::Duration;

use tickscope::__private::foreign::{self, as_own, valid_prefix, warn};

use crate::text::{Lossy, Text, os_str};

/// Applies `count` settings, each of the form `VARIABLE=VALUE`.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn tickscope_configure(settings: *const Text, count: usize) {
    // SAFETY: the header's macro passes an array and its length.
    let settings = unsafe { std::slice::from_raw_parts(settings, count) };
    let pairs = settings.iter().filter_map(|setting| {
        let mut parts = setting.bytes().splitn(2, |&byte| byte == b'=');
        let (variable, value) = (parts.next()?, parts.next());
        let value = value.filter(|_| variable.starts_with(b"TICKSCOPE"));
        if value.is_none() {
            warn(format_args!("ignoring `{}`: a setting is TICKSCOPE_NAME=VALUE", Lossy(variable)));
        }
        Some((valid_prefix(variable), os_str(value?)))
    });
    as_own(|| {
        if !foreign::configure(pairs) {
            warn(format_args!(
                "ignoring TICKSCOPE_CONFIGURE: call it once, before the first event"
            ));
        }
    });
}

#[unsafe(no_mangle)]
pub extern "C" fn tickscope_now() -> i64 {
    foreign::monotonic()
}

#[unsafe(no_mangle)]
pub extern "C" fn tickscope_process_name(name: Text) {
    tickscope::set_process_name(name.name());
}

#[unsafe(no_mangle)]
pub extern "C" fn tickscope_set_enabled(enabled: c_int) {
    tickscope::set_enabled(enabled != 0);
}

#[unsafe(no_mangle)]
pub extern "C" fn tickscope_is_enabled() -> c_int {
    foreign::is_enabled().into()
}

#[unsafe(no_mangle)]
pub extern "C" fn tickscope_flush(milliseconds: u32) -> c_int {
    tickscope::flush(Duration::from_millis(milliseconds.into())).into()
}

#[unsafe(no_mangle)]
pub extern "C" fn tickscope_snapshot(path: Text) -> c_int {
    let complain =
        |error: &_| warn(format_args!("no snapshot in {}: {error}", Lossy(path.bytes())));
    as_own(|| tickscope::snapshot(os_str(path.bytes())).inspect_err(complain).is_ok()).into()
}

/// Asks for a snapshot of the last `milliseconds`. Returns zero if the request was refused.
#[unsafe(no_mangle)]
pub extern "C" fn tickscope_snapshot_last(path: Text, milliseconds: u32) -> c_int {
    let last = Duration::from_millis(milliseconds.into());
    let saving = tickscope::snapshot_last(os_str(path.bytes()), last);
    as_own(|| !saving.is_done() || saving.wait().is_ok()).into()
}
