//! A shared library with its own copy of the SDK.
#![allow(unsafe_code)]

/// Records `count` zones.
#[unsafe(no_mangle)]
pub extern "C" fn plugin_work(count: u32) {
    for _ in 0..count {
        tickscope::zone!("plugin");
    }
}
