//! The spans of another language's coroutines, and fields that are gathered before their event.

use std::fmt::Write;

use tickscope_ring::Ticks;
use tickscope_wire::extra::{self, Sink};

use super::{SiteId, Value};
use crate::on::record::blob::Entries;
pub use crate::on::record::future::Polling as Poll;
use crate::on::record::future::{FutureSpan, Role};
use crate::on::record::own_entries::OwnEntries;
use crate::on::record::span::{POLLED, Span};
use crate::on::state::clock;

/// A coroutine's span, which ends when this is dropped.
pub struct Task {
    life: FutureSpan,
    /// When it was woken, and by which span.
    woken: Option<(Ticks, u64)>,
}

impl Task {
    /// One whose parent is the span that first polls it.
    pub fn awaited() -> Task {
        Task { life: FutureSpan::new(Role::Future, None), woken: None }
    }

    /// One that is ready from now on, and whose parent is the span that is being polled.
    pub fn spawned(site: SiteId) -> Task {
        Task { life: FutureSpan::of_task(Role::Task, Some(site)), woken: None }
    }

    /// One that will be either of those.
    pub fn made(site: SiteId) -> Task {
        Task { life: FutureSpan::of_task(Role::TaskFunction, Some(site)), woken: None }
    }

    pub fn has_begun(&self) -> bool {
        self.life.has_begun
    }

    pub fn may_be_of(&self, site: SiteId) -> bool {
        self.life.span.is_none_or(|span| span.site.0 == site.0)
    }

    pub fn wake(&mut self) {
        self.woken.get_or_insert_with(|| (clock::now(), POLLED.get()));
    }

    pub fn poll(&mut self, site: SiteId) -> Poll {
        let woken = self.woken.take();
        self.life.begin_poll(site, woken.map(|(at, _)| at), || woken.map_or(0, |(_, by)| by))
    }
}

/// Fields, and perhaps a name that is made at run time.
pub struct Fields(pub(super) OwnEntries);

impl Default for Fields {
    fn default() -> Fields {
        Fields(OwnEntries::new())
    }
}

impl Fields {
    /// It must come before any field.
    pub fn set_name(&mut self, name: &str) {
        self.0.text(extra::TAG_NAME, |text| text.write_str(name));
    }

    pub fn add(&mut self, key: &str, value: Value<'_>) {
        self.0.field(key, value);
    }
}

/// A span with no polls, within the one that is being polled. It ends when this is dropped.
pub struct ChildSpan(Option<Span>, Fields);

impl ChildSpan {
    pub fn begin(site: Option<SiteId>, fields: Fields) -> ChildSpan {
        let span = site.and_then(|site| Span::new(site, POLLED.get()));
        ChildSpan(span.inspect(|span| span.record_beginning(&fields.0)), fields)
    }

    pub fn add_all(&mut self, fields: &Fields) {
        self.1.0.put(fields.0.bytes());
    }
}

impl Drop for ChildSpan {
    fn drop(&mut self) {
        if let Some(span) = self.0 {
            span.record_end(&self.1.0);
        }
    }
}
