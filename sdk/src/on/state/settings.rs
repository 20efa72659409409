//! The `TICKSCOPE_*` variables, and the builder's stand-ins for them.

use std::ffi::{CStr, OsStr, OsString};
use std::path::PathBuf;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicBool, AtomicUsize};
use std::time::Duration;

use bytesize::ByteSize;
use once_cell::sync::OnceCell;
use tickscope_ring::Layout;
use tickscope_wire::{Event, Nanos, folded, incident};

use super::own_memory::as_own;
use super::warn;
use crate::on::sys;
use crate::types::AlreadyStarted;

const MIN_MEMORY: u64 = 256 << 10;
/// The default memory is this much for each core, within the bounds that follow.
const MEMORY_PER_CORE: u64 = 8 << 20;
const LEAST_DEFAULT_MEMORY: u64 = 64 << 20;
const MOST_DEFAULT_MEMORY: u64 = 256 << 20;
const STACKS_VARIABLE: &CStr = c"TICKSCOPE_ALLOC_STACKS";
const DEFAULT_MAX_TOTAL: u64 = 1_000_000_000;
const MAX_TOKEN: usize = 1024;
pub(crate) const DEFAULT_EXIT_WAIT: Duration = Duration::from_secs(2);

static OPTIONS: OnceCell<Options> = OnceCell::new();

/// What the builder set, spelled as the variables are, so that one parser checks both.
#[derive(Default)]
pub(crate) struct Options(Vec<(&'static str, OsString)>);

impl std::fmt::Debug for Options {
    /// Leaves the values out, because one may be the token.
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.debug_list().entries(self.0.iter().map(|(variable, _)| variable)).finish()
    }
}

impl Drop for Options {
    fn drop(&mut self) {
        as_own(|| self.0 = Vec::new());
    }
}

impl Options {
    pub(crate) fn set(&mut self, variable: &'static str, value: &OsStr) {
        as_own(|| self.0.push((variable, value.to_owned())));
    }

    pub(crate) fn apply(self) -> Result<(), AlreadyStarted> {
        OPTIONS.set(self).map_err(|_| AlreadyStarted)
    }

    fn raw(&self, variable: &str) -> Option<OsString> {
        let built =
            || self.0.iter().rfind(|(name, _)| *name == variable).map(|(_, value)| value.clone());
        std::env::var_os(variable).filter(|value| !value.is_empty()).or_else(built)
    }

    /// The setting, or `None` if it is not set or, with a warning, is not what is `expected`.
    fn parsed<T>(
        &self,
        variable: &str,
        expected: &str,
        parse: impl Fn(&str) -> Option<T>,
    ) -> Option<T> {
        let raw = self.raw(variable)?;
        let value = raw.to_str().and_then(|text| parse(text.trim()));
        if value.is_none() {
            warn(format_args!("ignoring {variable}={raw:?}: expected {expected}"));
        }
        value
    }

    fn switch(&self, variable: &str) -> Option<bool> {
        self.parsed(variable, "`on` or `off`", parse_switch)
    }

    /// The setting as a path. It is made absolute now, since the program may change its directory.
    fn path(&self, variable: &str) -> Option<PathBuf> {
        self.raw(variable).map(|path| std::path::absolute(&path).unwrap_or_else(|_| path.into()))
    }
}

fn parse_switch(text: &str) -> Option<bool> {
    match &*text.to_ascii_lowercase() {
        "on" | "1" | "true" | "yes" => Some(true),
        "off" | "0" | "false" | "no" => Some(false),
        _ => None,
    }
}

/// Which handlers the user asked for.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Handlers {
    Off,
    /// The handlers for a crash, and none for a request to end.
    Faults,
    /// All handlers, from the first event on.
    On,
}

/// Where a collector listens.
pub(crate) struct Address {
    pub host_and_port: String,
    pub is_encrypted: bool,
}

/// What is kept of incidents: the time around a trigger, and the most bytes in all files.
#[derive(Clone, Copy)]
pub(crate) struct Keeping {
    pub before: Nanos,
    pub after: Nanos,
    pub max_total: u64,
}

pub(crate) enum Destination {
    Collector(Address),
    File(PathBuf),
    /// A file for each incident.
    Incidents(PathBuf, Keeping),
}

pub(crate) struct Settings {
    pub enabled: bool,
    /// Records only while a collector is connected.
    pub is_on_demand: bool,
    /// Where the trace goes. It is `None` if the address is wrong: a mistyped one must not send the
    /// trace elsewhere.
    pub destination: Option<Destination>,
    pub memory: Budget,
    pub wait_when_full: bool,
    /// Zones of fewer nanoseconds than this are always folded.
    pub min_duration: u32,
    /// How long the exit waits for the collector. `None` is for ever.
    pub exit_wait: Option<Duration>,
    pub token: String,
    /// The certificates to trust, in place of the system's.
    pub authorities: Option<PathBuf>,
    pub black_box: Option<PathBuf>,
    /// Which handlers to install. `None` leaves that to whether this is a program or a library.
    pub handlers: Option<Handlers>,
    /// `collector run` has started this process, or one that has led to it.
    pub is_under_run: bool,
    pub quiet: bool,
    pub use_counter: bool,
    pub measures_machine: bool,
    /// Where the kernel describes the machine.
    pub sysfs: PathBuf,
}

/// The settings, read once.
pub(crate) fn get() -> &'static Settings {
    static SETTINGS: OnceCell<Settings> = OnceCell::new();
    SETTINGS.get_or_init(|| read(OPTIONS.get_or_init(Options::default)))
}

fn read(options: &Options) -> Settings {
    let memory = options.parsed("TICKSCOPE_MEMORY", "a size such as 64MiB", parse_size);
    let black_box = options.path("TICKSCOPE_BLACKBOX");
    if memory.is_some_and(|bytes| bytes < MIN_MEMORY) {
        warn(format_args!("TICKSCOPE_MEMORY is below the least that works; using 256KiB"));
    }
    let exit_wait =
        options.parsed("TICKSCOPE_EXIT_WAIT", "a duration such as 2s, or `forever`", |text| {
            if text == "forever" {
                Some(None)
            } else {
                tickscope_wire::parse_duration(text).map(Some)
            }
        });
    let choice = |variable: &str, usual: &str, other: &str| {
        let expected = format!("`{usual}` or `{other}`");
        let is_other = |text: &str| (text == usual || text == other).then_some(text == other);
        options.parsed(variable, &expected, is_other).unwrap_or(false)
    };
    let mut token =
        options.raw("TICKSCOPE_TOKEN").unwrap_or_default().to_string_lossy().into_owned();
    if token.len() > MAX_TOKEN {
        warn(format_args!("ignoring TICKSCOPE_TOKEN: it is longer than {MAX_TOKEN} bytes"));
        token.clear();
    }
    let mode = options.parsed("TICKSCOPE", "`on`, `off` or `on-demand`", |text| {
        let is_on_demand = text.eq_ignore_ascii_case("on-demand");
        Some((is_on_demand || parse_switch(text)?, is_on_demand))
    });
    let (enabled, is_on_demand) = mode.unwrap_or((true, false));
    let expected = if sys::CAN_WALK_STACKS { "a size such as 512KiB" } else { "it only on Linux" };
    options.parsed(STACKS_VARIABLE.to_str().unwrap_or_default(), expected, parse_stack_interval);
    // A black box takes all its room on disk at once, in every process.
    let memory = memory.or(black_box.as_ref().map(|_| LEAST_DEFAULT_MEMORY));
    Settings {
        enabled,
        is_on_demand,
        is_under_run: options.raw("TICKSCOPE_RUN").is_some(),
        destination: destination(options, is_on_demand),
        authorities: options.path("TICKSCOPE_CA"),
        memory: Budget(memory.unwrap_or_else(default_memory).clamp(MIN_MEMORY, Layout::MAX_BYTES)),
        wait_when_full: choice("TICKSCOPE_ON_FULL", "drop", "wait"),
        min_duration: min_duration(options),
        exit_wait: exit_wait.unwrap_or(Some(DEFAULT_EXIT_WAIT)),
        token,
        black_box,
        handlers: options.parsed("TICKSCOPE_HANDLERS", "`on`, `off` or `faults`", |text| {
            let switch = parse_switch(text).map(|on| if on { Handlers::On } else { Handlers::Off });
            switch.or((text == "faults").then_some(Handlers::Faults))
        }),
        quiet: options.switch("TICKSCOPE_QUIET").unwrap_or(false),
        use_counter: !choice("TICKSCOPE_CLOCK", "auto", "system"),
        measures_machine: options.switch("TICKSCOPE_MACHINE").unwrap_or(true),
        sysfs: options.path("TICKSCOPE_SYSFS").unwrap_or_else(|| "/sys".into()),
    }
}

fn parse_size(text: &str) -> Option<u64> {
    text.parse::<ByteSize>().ok().map(|size| size.as_u64())
}

/// The memory for this machine. A program that limits its addresses gets the least.
fn default_memory() -> u64 {
    let cores = std::thread::available_parallelism().map_or(1, |cores| cores.get() as u64);
    let wanted = (cores * MEMORY_PER_CORE).clamp(LEAST_DEFAULT_MEMORY, MOST_DEFAULT_MEMORY);
    let fits = wanted > LEAST_DEFAULT_MEMORY && sys::check_room_for(wanted).is_ok();
    if fits { wanted } else { LEAST_DEFAULT_MEMORY }
}

fn min_duration(options: &Options) -> u32 {
    let parse = |text: &str| {
        let nanos = tickscope_wire::parse_duration(text)?.as_nanos();
        u32::try_from(nanos).ok().filter(|&nanos| nanos <= folded::LONGEST)
    };
    options
        .parsed("TICKSCOPE_MIN_DURATION", "a duration of up to 1s, such as 10us", parse)
        .unwrap_or(0)
}

fn destination(options: &Options, is_on_demand: bool) -> Option<Destination> {
    match options.path("TICKSCOPE_FILE") {
        None => address(options).map(Destination::Collector),
        Some(_) if is_on_demand => {
            warn(format_args!(
                "not recording: TICKSCOPE=on-demand waits for a collector, and TICKSCOPE_FILE has none"
            ));
            None
        }
        Some(path) => Some(match keeping(options) {
            Some(keeping) => Destination::Incidents(path, keeping),
            None => Destination::File(path),
        }),
    }
}

fn keeping(options: &Options) -> Option<Keeping> {
    let [before, after] = ["TICKSCOPE_KEEP_BEFORE", "TICKSCOPE_KEEP_AFTER"].map(|variable| {
        options.parsed(variable, "a duration such as 2s", |text| {
            let nanos = tickscope_wire::parse_duration(text)?.as_nanos();
            Some(nanos.min(Event::MAX_TIME as u128 / 4) as Nanos)
        })
    });
    before.or(after).map(|_| Keeping {
        before: before.unwrap_or(incident::KEEP_BEFORE),
        after: after.unwrap_or(incident::KEEP_AFTER),
        max_total: options
            .parsed("TICKSCOPE_MAX_TOTAL", "a size such as 1GB", parse_size)
            .unwrap_or(DEFAULT_MAX_TOTAL),
    })
}

fn address(options: &Options) -> Option<Address> {
    let raw = options.raw("TICKSCOPE_ADDR").unwrap_or_else(|| "127.0.0.1:7186".into());
    let text = raw.to_str().unwrap_or_default().trim();
    let host_and_port = text.strip_prefix("tls://").unwrap_or(text);
    let is_right = host_and_port.rsplit_once(':').is_some_and(|(host, port)| {
        let is_host = !host.is_empty() && !host.contains(['/', ' ']);
        is_host && port.parse::<std::num::NonZeroU16>().is_ok()
    });
    if !is_right {
        warn(format_args!(
            "not recording: TICKSCOPE_ADDR={raw:?} is not HOST:PORT, such as 127.0.0.1:7186"
        ));
    }
    let is_encrypted = host_and_port != text;
    is_right.then(|| Address { host_and_port: host_and_port.to_owned(), is_encrypted })
}

fn parse_stack_interval(text: &str) -> Option<usize> {
    let bytes = text.trim().parse::<ByteSize>().ok()?.as_u64();
    usize::try_from(bytes).ok().filter(|&bytes| bytes > 0 && sys::CAN_WALK_STACKS)
}

static IS_ASKED_FOR_STACKS: AtomicBool = AtomicBool::new(false);

/// Notes that the program has asked for the call stack of one event.
pub(crate) fn ask_for_stacks() {
    if !has_stacks() {
        IS_ASKED_FOR_STACKS.store(true, Relaxed);
    }
}

/// Whether any event may have a call stack.
pub(crate) fn has_stacks() -> bool {
    IS_ASKED_FOR_STACKS.load(Relaxed) || stack_interval().is_some()
}

/// The mean number of allocated bytes between two call stacks, if any are taken. The allocator asks
/// long before the other settings are read.
pub(crate) fn stack_interval() -> Option<usize> {
    const NEVER: usize = usize::MAX;
    static INTERVAL: AtomicUsize = AtomicUsize::new(0);
    if INTERVAL.load(Relaxed) == 0 {
        let interval = as_own(|| sys::with_variable(STACKS_VARIABLE, parse_stack_interval));
        INTERVAL.store(interval.unwrap_or(NEVER), Relaxed);
    }
    Some(INTERVAL.load(Relaxed)).filter(|&interval| interval != NEVER)
}

/// How `TICKSCOPE_MEMORY` is divided. What the rings, the backlog and the names leave is the
/// workers' own: the chunks that they are building, and what they remember of each thread.
#[derive(Clone, Copy)]
pub(crate) struct Budget(u64);

impl Budget {
    pub(crate) fn total(self) -> u64 {
        self.0
    }

    /// A little of the rings' share goes to a worker's folds, which matters only if it is small.
    pub(crate) fn rings(self) -> u64 {
        self.0 / 8 * 5 - (self.0 / 5).min(1 << 20)
    }

    pub(crate) fn backlog(self) -> usize {
        (self.0 / 16 * 3) as usize
    }

    /// The share for names. It is capped, because the collector takes no more than 64 MiB of names
    /// from a program.
    pub(crate) fn names(self) -> usize {
        (self.0 / 16).min(48 << 20) as usize
    }

    /// The most workers at once.
    pub(crate) fn workers(self) -> usize {
        (self.0 >> 24).clamp(1, 16) as usize
    }

    /// The most threads that can be in the middle of a fold.
    pub(crate) fn folders(self) -> usize {
        (self.0 >> 20).clamp(2, 256) as usize
    }

    pub(crate) fn chunk_events(self) -> usize {
        (self.0 / 2048).clamp(256, 16_384) as usize
    }
}
