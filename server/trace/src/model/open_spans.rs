//! Finds the parents of spans, which come in the order of their starts.

use std::hash::BuildHasher;

use rustc_hash::{FxBuildHasher, FxHashMap};
use tickscope_wire::extra::{self, Link};

use super::json::scan;
use crate::{Catalog, Event, Kind, Nanos};

/// Past this many spans at once, the children of a new one have no parent.
const MAX_OPEN: usize = 1 << 20;
/// The search for the parent of an imported span that overlaps others goes no further than this.
const MAX_SEARCH: usize = 64;

/// The `scope` of a span whose id is one of Perfetto's tracks. Those nest whatever their categories.
pub(crate) const TRACK_SCOPE: &str = r#""perfetto.track""#;

/// How a span is known to its children and its polls.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
enum Key {
    /// A process, and the id that a program gave it.
    Recorded(u32, u64),
    /// The hash of what an imported span shares with those that nest within it.
    Imported(u64),
}

/// The id that a program gave a span, or the span that a zone is a poll of. An imported span has none.
pub(crate) fn span_of(event: &Event, extra: &[u8]) -> Option<u64> {
    match event.kind {
        Kind::Span => extra::imported(extra).members.is_empty().then_some(event.value),
        _ => Link::Span.of(extra),
    }
}

/// What the beginnings and ends of imported spans that nest have in common: their category, scope
/// and id, and the process if the id is local to it.
pub(crate) fn imported_track(
    catalog: &Catalog,
    event: &Event,
    extra: &[u8],
) -> Option<(Vec<u8>, Option<u32>)> {
    let members = extra::imported(extra).members;
    let id = scan::member(members, "id").or_else(|| scan::member(members, "id2"))?;
    let scope = scan::member(members, "scope").unwrap_or_default();
    let process = id.starts_with(br#"{"local""#).then(|| catalog.process_number(event.thread));
    let category = if scope == TRACK_SCOPE.as_bytes() { "" } else { catalog.category(event) };
    Some(([category.as_bytes(), scope, id].join(&0xff), process))
}

/// Keeps a `T` for each span that is open. That suffices to find parents, since a span starts while
/// its parent is open.
pub(crate) struct OpenSpans<'a, T> {
    catalog: &'a Catalog,
    /// The end and the `T` of each open span with one key, the innermost last.
    spans: FxHashMap<Key, Vec<(Nanos, T)>>,
    len: usize,
    /// The length at which the spans that have ended are next cleared out.
    sweep_at: usize,
}

impl<'a, T> OpenSpans<'a, T> {
    pub(crate) fn new(catalog: &'a Catalog) -> OpenSpans<'a, T> {
        OpenSpans { catalog, spans: FxHashMap::default(), len: 0, sweep_at: 0 }
    }

    /// Takes the next span. `make` is given its parent's `T`, and makes its own.
    pub(crate) fn place(
        &mut self,
        span: &Event,
        extra: &[u8],
        make: impl FnOnce(Option<&mut T>) -> T,
    ) {
        if self.len >= self.sweep_at {
            self.sweep(span.start);
        }
        let process = self.catalog.process_number(span.thread);
        // An imported span is within another only if it starts before that one's end, and ends by then.
        let (key, parent, open_at, lasts_until) = match imported_track(self.catalog, span, extra) {
            Some(track) => {
                let key = Key::Imported(FxBuildHasher.hash_one(track));
                (key, Some(key), span.start + 1, span.end())
            }
            None => {
                let parent = Link::Parent.of(extra).map(|id| Key::Recorded(process, id));
                (Key::Recorded(process, span.value), parent, span.start, span.start)
            }
        };
        let parent = parent.and_then(|key| self.spans.get_mut(&key)).and_then(|around| {
            while around.pop_if(|(end, _)| *end < open_at).is_some() {}
            around.iter_mut().rev().take(MAX_SEARCH).find(|(end, _)| *end >= lasts_until)
        });
        let own = make(parent.map(|(_, parent)| parent));
        if self.spans.len() < MAX_OPEN {
            let spans = self.spans.entry(key).or_insert_with(|| Vec::with_capacity(1));
            spans.push((span.end(), own));
        }
        self.len += 1;
    }

    fn sweep(&mut self, now: Nanos) {
        self.spans.retain(|_, spans| {
            spans.retain(|(end, _)| *end >= now);
            !spans.is_empty()
        });
        self.len = self.spans.values().map(Vec::len).sum();
        self.sweep_at = 1024 + 2 * self.len;
    }
}
