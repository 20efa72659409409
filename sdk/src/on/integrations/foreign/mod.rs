//! What the packages for C, Python and CUDA need, whose sites are made in another language and whose zones are numbers.

mod fiber;
mod keeping;
mod lock;
mod task;

use std::ffi::{OsStr, c_void};
use std::fmt::{Display, Write};
use std::hash::BuildHasher;

pub use crate::on::lifecycle::{deliver_before_signal, finish_before_exit};
pub use crate::on::state::keeper::{Keeper, become_keeper, set_late_source};
pub use fiber::{enter_fiber, leave_fiber};
pub use keeping::KEEPER;
pub use lock::LockState;
use rustc_hash::FxBuildHasher;
pub use task::{ChildSpan, Fields, Poll, Task};
pub use tickscope_ring::Ticks;
use tickscope_ring::record::Token;
pub use tickscope_wire::Level;
use tickscope_wire::extra::{self, Sink};
use tickscope_wire::meta::COLOR_FIELD;

pub use super::track::Track;
use crate::on::record::blob::{Blob, Entries};
pub use crate::on::record::field::KeyPlace;
pub use crate::on::record::flow::Flow;
pub use crate::on::record::memory::{alloc_with_stack, heap_alloc, heap_free, in_pool};
use crate::on::record::own_entries::OwnEntries;
use crate::on::record::registration::{Description, keyed};
pub use crate::on::record::registration::{Registration, SiteId};
pub use crate::on::record::ring::{Loss, lose};
use crate::on::record::span;
use crate::on::record::zone::Zone;
use crate::on::record::{allocation_stack, events, field};
pub use crate::on::state::own_memory::as_own;
use crate::on::state::runtime::Runtime;
use crate::on::state::settings::Options;
pub use crate::on::state::warn;
use crate::on::state::{clock, gate, thread};
pub use crate::types::value::Value;

/// A name and a place in the source. The texts end before their first byte that is not UTF-8.
#[derive(Clone, Copy, Default, Hash)]
pub struct Place<'a> {
    pub name: &'a [u8],
    /// The whole path of a function, which tells it from others of its name.
    pub path: &'a [u8],
    pub category: &'a [u8],
    pub file: &'a [u8],
    pub line: u32,
    pub color: Option<u32>,
}

/// The bytes before the first one that is not UTF-8.
pub fn valid_prefix(bytes: &[u8]) -> &str {
    bytes.utf8_chunks().next().map_or("", |chunk| chunk.valid())
}

impl<'a> Place<'a> {
    fn describe(self) -> Description<'a> {
        let Place { name, path, category, file, line, color } = self;
        let [name, path, category, file] = [name, path, category, file].map(valid_prefix);
        Description { name, path, category, file, line, color, ..Description::default() }
    }

    /// The id of the site that all equal places share. It costs a hash of the texts.
    #[inline]
    pub fn find(self, loss: Loss) -> Option<SiteId> {
        keyed([FxBuildHasher.hash_one(self), self.name.len() as u64], loss, || self.describe())
    }
}

/// The id of a site that is a static. At its first use, `lend` must call the function that it gets with the place.
#[inline(always)]
pub fn site_id(
    site: &Registration,
    loss: Loss,
    lend: impl FnOnce(&dyn Fn(Place<'_>) -> Option<SiteId>) -> Option<SiteId>,
) -> Option<SiteId> {
    site.id_if_known()
        .or_else(|| is_enabled().then(|| lend(&|place| site.id(loss, || place.describe())))?)
}

/// Records a message. It gets up to `callers` frames of the call stack.
pub fn message(site: SiteId, level: Level, text: impl Display, color: Option<u32>, callers: usize) {
    let mut blob = Blob::new();
    blob.text(extra::TAG_TEXT, |out| write!(out, "{text}"));
    if let Some(color) = color {
        blob.text_field(COLOR_FIELD, |out| write!(out, "#{color:06x}"));
    }
    allocation_stack::add_callers(&mut blob, callers);
    events::finish_message(level, site, &blob);
}

/// The system's id of the calling thread.
pub fn thread_id() -> u32 {
    crate::on::sys::thread_id()
}

/// The time that traces count in, in nanoseconds.
pub fn monotonic() -> i64 {
    crate::on::sys::monotonic()
}

/// Runs code with all signals blocked, so that a thread which it starts takes none of the program's.
pub fn without_signals<T>(work: impl FnOnce() -> T) -> T {
    crate::on::sys::without_signals(work)
}

/// The raw clock, once recording has started and chosen it.
#[inline]
pub fn now() -> Option<Ticks> {
    Runtime::current().map(|_| clock::now())
}

#[inline]
pub fn is_enabled() -> bool {
    gate::level() != gate::SHUT
}

/// Where the calling thread keeps the pointer to its slot, where the gate is, and where the process's mark is.
pub fn hot_path_addresses() -> [*const c_void; 3] {
    [
        thread::fast_path_address().cast(),
        gate::address().cast(),
        crate::on::sys::process_mark_address().cast(),
    ]
}

/// Applies settings that are spelled as their variables. Returns false if recording has started.
pub fn configure<'a>(settings: impl Iterator<Item = (&'a str, &'a OsStr)>) -> bool {
    let mut options = Options::default();
    for (variable, value) in settings {
        options.set(as_own(|| variable.to_owned().leak()), value);
    }
    options.apply().is_ok()
}

/// The number that stands for an open zone. Any number is safe: one that belongs to no open zone is
/// ignored.
#[derive(Clone, Copy, Default)]
#[repr(transparent)]
pub struct OpenZone(u32);

impl OpenZone {
    #[inline(always)]
    pub fn begin(site: Option<SiteId>) -> OpenZone {
        OpenZone(site.map_or(0, |site| Zone::__open(site, &[]).into_number()))
    }

    /// The zone's token, if the number can be one. Every token has the top bit, and a record
    /// without that bit would be read as another kind.
    #[inline(always)]
    fn token(self) -> Option<Token> {
        Token::from_bits(self.0).filter(|_| self.0 >> 31 == 1)
    }

    #[inline(always)]
    fn into_guard(self) -> Zone {
        Zone::from_number(self.token().map_or(0, Token::bits))
    }

    #[inline(always)]
    pub fn end(self) {
        drop(self.into_guard());
    }

    /// Ends this zone and begins the next, on one reading of the clock.
    pub fn next(self, site: Option<SiteId>) -> OpenZone {
        let mut zone = self.into_guard();
        site.map_or(OpenZone(0), |site| {
            zone.__next(site, &[]);
            OpenZone(zone.into_number())
        })
    }

    pub fn rename(self, name: impl Display) {
        if let Some(token) = self.token() {
            let mut blob = Blob::new();
            blob.text(extra::TAG_NAME, |text| write!(text, "{name}"));
            field::attach(token, &blob);
        }
    }

    #[inline(always)]
    pub fn add<'a>(self, place: &KeyPlace, key: impl FnOnce() -> &'a str, value: Value<'_>) {
        if let Some(token) = self.token() {
            field::write_under(token, place, key, value);
        }
    }

    pub fn add_all(self, fields: &Fields) {
        if let Some(token) = self.token().filter(|_| !fields.0.bytes().is_empty()) {
            let mut blob = Blob::new();
            blob.put(fields.0.bytes());
            field::attach(token, &blob);
        }
    }

    pub fn set_color(self, color: u32) {
        self.add_formatted(COLOR_FIELD, format_args!("#{color:06x}"));
    }

    /// Adds up to `callers` frames of the call stack.
    pub fn add_stack(self, callers: usize) {
        if let Some(token) = self.token() {
            let mut blob = Blob::new();
            allocation_stack::add_callers(&mut blob, callers);
            field::attach(token, &blob);
        }
    }

    /// Adds a field whose text has to be formatted.
    pub fn add_formatted(self, key: &str, value: impl Display) {
        if let Some(token) = self.token() {
            let mut blob = Blob::new();
            blob.text_field(key, |text| write!(text, "{value}"));
            field::attach(token, &blob);
        }
    }
}

/// A span with no polls, which may end on any thread. The C header has its layout.
#[derive(Clone, Copy, Default)]
#[repr(C)]
pub struct Span {
    id: u64,
    started: Ticks,
    /// Zero if the beginning was not recorded.
    site: u32,
}

impl Span {
    pub fn begin(site: Option<SiteId>) -> Span {
        site.and_then(|site| span::Span::new(site, 0)).map_or_else(Span::default, |span| {
            span.record_beginning(&OwnEntries::new());
            Span { id: span.id, started: span.started, site: span.site.0 }
        })
    }

    /// Records the span's end. A span that has begun gets its end even while recording is off.
    pub fn end(self) {
        let Span { id, started, site } = self;
        if site <= tickscope_ring::record::MAX_SITE {
            span::Span { site: SiteId(site), id, parent: 0, started }
                .record_end(&OwnEntries::new());
        }
    }
}
