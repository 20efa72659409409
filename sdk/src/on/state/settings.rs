//! The `TICKSCOPE_*` variables, and the builder's stand-ins for them.

use std::ffi::{OsStr, OsString};
use std::path::PathBuf;
use std::time::Duration;

use bytesize::ByteSize;
use once_cell::sync::OnceCell;
use tickscope_ring::Layout;

use super::thread::as_own;
use super::warn;
use crate::types::AlreadyStarted;

const MIN_MEMORY: u64 = 256 << 10;
const MAX_TOKEN: usize = 1024;
pub const DEFAULT_EXIT_WAIT: Duration = Duration::from_secs(2);

static OPTIONS: OnceCell<Options> = OnceCell::new();

/// What the builder set, spelled as the variables are, so that one parser checks both.
#[derive(Default)]
pub struct Options(Vec<(&'static str, OsString)>);

impl std::fmt::Debug for Options {
    /// Leaves the values out: one may be the token.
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
    pub fn set(&mut self, variable: &'static str, value: &OsStr) {
        as_own(|| self.0.push((variable, value.to_owned())));
    }

    pub fn apply(self) -> Result<(), AlreadyStarted> {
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

    /// Made absolute now, since the program may change its directory.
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
pub enum Handlers {
    Off,
    /// Those for a crash, and none for a request to end.
    Faults,
    /// All, from the first event on.
    On,
}

pub enum Destination {
    Collector(String),
    File(PathBuf),
}

pub struct Settings {
    pub enabled: bool,
    /// `None` if the address is wrong: a mistyped one must not send the trace elsewhere.
    pub destination: Option<Destination>,
    pub memory: Budget,
    pub wait_when_full: bool,
    /// `None` is for ever.
    pub exit_wait: Option<Duration>,
    pub token: String,
    pub black_box: Option<PathBuf>,
    /// `None` leaves it to whether this is a program or a library.
    pub handlers: Option<Handlers>,
    pub quiet: bool,
    pub use_counter: bool,
    pub measures_machine: bool,
    /// Where the kernel describes the machine.
    pub sysfs: PathBuf,
}

/// The settings, read once.
pub fn get() -> &'static Settings {
    static SETTINGS: OnceCell<Settings> = OnceCell::new();
    SETTINGS.get_or_init(|| read(OPTIONS.get_or_init(Options::default)))
}

fn read(options: &Options) -> Settings {
    let memory = options.parsed("TICKSCOPE_MEMORY", "a size such as 64MiB", |text| {
        text.parse::<ByteSize>().ok().map(|size| size.as_u64())
    });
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
    Settings {
        enabled: options.switch("TICKSCOPE").unwrap_or(true),
        destination: destination(options),
        memory: Budget(memory.unwrap_or(64 << 20).clamp(MIN_MEMORY, Layout::MAX_BYTES)),
        wait_when_full: choice("TICKSCOPE_ON_FULL", "drop", "wait"),
        exit_wait: exit_wait.unwrap_or(Some(DEFAULT_EXIT_WAIT)),
        token,
        black_box: options.path("TICKSCOPE_BLACKBOX"),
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

fn destination(options: &Options) -> Option<Destination> {
    if let Some(path) = options.path("TICKSCOPE_FILE") {
        return Some(Destination::File(path));
    }
    let raw = options.raw("TICKSCOPE_ADDR").unwrap_or_else(|| "127.0.0.1:7186".into());
    let address = raw.to_str().map(str::trim).filter(|address| {
        address.rsplit_once(':').is_some_and(|(host, port)| {
            let is_host = !host.is_empty() && !host.contains(['/', ' ']);
            is_host && port.parse::<std::num::NonZeroU16>().is_ok()
        })
    });
    if address.is_none() {
        warn(format_args!(
            "not recording: TICKSCOPE_ADDR={raw:?} is not HOST:PORT, such as 127.0.0.1:7186"
        ));
    }
    address.map(|address| Destination::Collector(address.to_owned()))
}

/// How `TICKSCOPE_MEMORY` is divided. What these leave is the worker's own: the chunk that it is
/// building, and what it remembers of each thread.
#[derive(Clone, Copy)]
pub struct Budget(u64);

impl Budget {
    pub fn total(self) -> u64 {
        self.0
    }

    pub fn rings(self) -> u64 {
        self.0 / 8 * 5
    }

    pub fn backlog(self) -> usize {
        (self.0 / 16 * 3) as usize
    }

    /// The collector takes no more than 64 MiB of names from a program.
    pub fn names(self) -> usize {
        (self.0 / 16).min(48 << 20) as usize
    }

    pub fn chunk_events(self) -> usize {
        (self.0 / 2048).clamp(256, 16_384) as usize
    }
}
