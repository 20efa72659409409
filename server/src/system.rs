//! What the collector asks of the operating system beside files and sockets.

use rustix::process::{Resource, Rlimit, getrlimit, setrlimit};
use tickscope_trace::Nanos;

/// Each program or input takes a descriptor, and the usual soft limit is below our own. A command
/// that is to inherit the user's limit must be started before this.
pub fn raise_descriptor_limit() {
    let maximum = getrlimit(Resource::Nofile).maximum;
    let _ = setrlimit(Resource::Nofile, Rlimit { current: maximum, maximum });
}

/// The clock that programs on this machine record by.
pub fn monotonic_now() -> Nanos {
    let now = rustix::time::clock_gettime(rustix::time::ClockId::Monotonic);
    now.tv_sec * 1_000_000_000 + now.tv_nsec
}
