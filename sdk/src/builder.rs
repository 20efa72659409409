use std::path::Path;
use std::time::Duration;

use crate::backend::Options;
use crate::types::AlreadyStarted;

/// What a thread does when the memory for events is full.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum OnFull {
    /// Fold short zones, and as a last resort drop events and count them. No thread waits.
    Drop,
    /// Wait until the collector has taken some. Without a collector, that is until one appears.
    Wait,
}

/// The settings of the `TICKSCOPE_*` variables, in code.
///
/// A variable that is set wins over the builder, so that `collector run` and whoever deploys the
/// program keep the last word. `TICKSCOPE_ALLOC_STACKS` has no method, because the allocator needs it before `main`.
///
/// ```
/// tickscope::builder().address("127.0.0.1:9000").memory(16 << 20).apply()?;
/// # Ok::<(), tickscope::AlreadyStarted>(())
/// ```
#[derive(Debug, Default)]
#[must_use = "settings take effect through `apply`"]
pub struct Builder(Options);

fn switch(on: bool) -> &'static str {
    if on { "on" } else { "off" }
}

fn nanoseconds(duration: Duration) -> String {
    format!("{}ns", duration.as_nanos())
}

impl Builder {
    #[inline(always)]
    fn set<T: AsRef<std::ffi::OsStr>>(
        mut self,
        variable: &'static str,
        value: impl FnOnce() -> T,
    ) -> Self {
        if crate::types::COMPILED_IN {
            self.0.set(variable, value().as_ref());
        }
        self
    }

    /// `TICKSCOPE`: whether to record from the start.
    #[inline(always)]
    pub fn enabled(self, enabled: bool) -> Self {
        self.set("TICKSCOPE", || switch(enabled))
    }

    /// `TICKSCOPE=on-demand`: record only while a collector is connected.
    #[inline(always)]
    pub fn on_demand(self) -> Self {
        self.set("TICKSCOPE", || "on-demand")
    }

    /// `TICKSCOPE_ADDR`: the collector, as `HOST:PORT`.
    #[inline(always)]
    pub fn address(self, address: impl ToString) -> Self {
        self.set("TICKSCOPE_ADDR", || address.to_string())
    }

    /// `TICKSCOPE_CA`: a PEM file with the certificates that an encrypted link trusts.
    #[inline(always)]
    pub fn certificates(self, path: impl AsRef<Path>) -> Self {
        self.set("TICKSCOPE_CA", || path.as_ref())
    }

    /// `TICKSCOPE_FILE`: a `.tick` file to write, in place of a collector.
    #[inline(always)]
    pub fn file(self, path: impl AsRef<Path>) -> Self {
        self.set("TICKSCOPE_FILE", || path.as_ref())
    }

    /// `TICKSCOPE_KEEP_BEFORE`: write only incidents to the [file](Self::file), with this much time before each.
    #[inline(always)]
    pub fn keep_before(self, time: Duration) -> Self {
        self.set("TICKSCOPE_KEEP_BEFORE", || nanoseconds(time))
    }

    /// `TICKSCOPE_KEEP_AFTER`: write only incidents to the [file](Self::file), with this much time after each.
    #[inline(always)]
    pub fn keep_after(self, time: Duration) -> Self {
        self.set("TICKSCOPE_KEEP_AFTER", || nanoseconds(time))
    }

    /// `TICKSCOPE_MAX_TOTAL`: about the most bytes that the files of incidents take together.
    #[inline(always)]
    pub fn max_total(self, bytes: u64) -> Self {
        self.set("TICKSCOPE_MAX_TOTAL", || bytes.to_string())
    }

    /// `TICKSCOPE_MEMORY`: the bytes that rings, backlog and names may hold together.
    #[inline(always)]
    pub fn memory(self, bytes: u64) -> Self {
        self.set("TICKSCOPE_MEMORY", || bytes.to_string())
    }

    /// `TICKSCOPE_ON_FULL`: what a thread does when that memory is full.
    #[inline(always)]
    pub fn on_full(self, policy: OnFull) -> Self {
        self.set("TICKSCOPE_ON_FULL", || if policy == OnFull::Wait { "wait" } else { "drop" })
    }

    /// `TICKSCOPE_MIN_DURATION`: zones that are shorter than this are counted and timed, and get no
    /// place on the timeline. It may be up to a second.
    #[inline(always)]
    pub fn min_duration(self, duration: Duration) -> Self {
        self.set("TICKSCOPE_MIN_DURATION", || nanoseconds(duration))
    }

    /// `TICKSCOPE_EXIT_WAIT`: how long the program's end waits for a connected collector.
    /// [`Duration::MAX`] also waits for one to appear.
    #[inline(always)]
    pub fn exit_wait(self, wait: Duration) -> Self {
        self.set("TICKSCOPE_EXIT_WAIT", || match u64::try_from(wait.as_nanos()) {
            Ok(nanos) => format!("{nanos}ns"),
            Err(_) => "forever".into(),
        })
    }

    /// `TICKSCOPE_TOKEN`: the secret shared with the collector.
    #[inline(always)]
    pub fn token(self, token: &str) -> Self {
        self.set("TICKSCOPE_TOKEN", || token)
    }

    /// `TICKSCOPE_BLACKBOX`: a folder for buffers that outlive `kill -9`.
    #[inline(always)]
    pub fn black_box(self, folder: impl AsRef<Path>) -> Self {
        self.set("TICKSCOPE_BLACKBOX", || folder.as_ref())
    }

    /// `TICKSCOPE_HANDLERS`: whether to install the signal handlers and the panic hook.
    #[inline(always)]
    pub fn handlers(self, install: bool) -> Self {
        self.set("TICKSCOPE_HANDLERS", || switch(install))
    }

    /// `TICKSCOPE_HANDLERS=faults`: install the handlers for a crash, and none for a request to end.
    #[inline(always)]
    pub fn fault_handlers_only(self) -> Self {
        self.set("TICKSCOPE_HANDLERS", || "faults")
    }

    /// `TICKSCOPE_QUIET`: whether to keep silent about a trace that reached no collector.
    #[inline(always)]
    pub fn quiet(self, quiet: bool) -> Self {
        self.set("TICKSCOPE_QUIET", || switch(quiet))
    }

    /// `TICKSCOPE_CLOCK`: whether to read the monotonic clock in place of the processor's counter.
    #[inline(always)]
    pub fn system_clock(self, use_it: bool) -> Self {
        self.set("TICKSCOPE_CLOCK", || if use_it { "system" } else { "auto" })
    }

    /// `TICKSCOPE_MACHINE`: whether to record CPU use, resident memory, power and topology.
    #[inline(always)]
    pub fn machine(self, record: bool) -> Self {
        self.set("TICKSCOPE_MACHINE", || switch(record))
    }

    /// `TICKSCOPE_SYSFS`: the folder in which the kernel describes the machine.
    #[inline(always)]
    pub fn sysfs(self, folder: impl AsRef<Path>) -> Self {
        self.set("TICKSCOPE_SYSFS", || folder.as_ref())
    }

    /// Makes these the settings that the first event starts with.
    #[inline(always)]
    pub fn apply(self) -> Result<(), AlreadyStarted> {
        self.0.apply()
    }
}
