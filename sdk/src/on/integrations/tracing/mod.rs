//! `tracing`'s spans as zones and async spans, and its events as messages.

mod entered;
mod fields;
mod messages;
mod naming;
mod state;
mod table;

use tickscope_ring::Ticks;
use tickscope_ring::record::{Amendment, Token};
use tickscope_wire::extra::Sink;
use tracing_core::span::{Attributes, Id, Record};
use tracing_core::{Event, Metadata};

use self::entered::{Entered, Entry, Key};
use self::fields::OwnEntries;
use self::state::State;
use self::table::Table;
use crate::on::record::blob::Blob;
use crate::on::record::field;
use crate::on::record::registration::{Description, SiteId, keyed};
use crate::on::record::ring::Loss;
use crate::on::record::span::{self, POLLED, Span};
use crate::on::record::zone::Zone;
use crate::on::state::{clock, gate};

/// When a span is left before those within it, so many of the innermost go on in new zones.
const MAX_REOPENED: usize = 8;
/// Their earlier zones are taken back if they are empty and took at most so many nanoseconds. That is
/// what `guard = next.entered()` leaves.
const LONGEST_OVERLAP: u64 = 100_000;

/// What `TracingLayer` does when it records.
pub struct Recorder {
    states: Table<State>,
    /// The fields that name a span.
    name_keys: Vec<String>,
}

fn describe<'a>(metadata: &Metadata<'a>, category: &'a str) -> Description<'a> {
    Description {
        name: if metadata.is_span() { metadata.name() } else { "" },
        category,
        file: metadata.file().unwrap_or_default(),
        line: metadata.line().unwrap_or_default(),
        ..Description::default()
    }
}

#[inline]
fn site(metadata: &'static Metadata<'static>, loss: Loss) -> Option<SiteId> {
    keyed([std::ptr::from_ref(metadata).addr(), 0], loss, || describe(metadata, metadata.target()))
}

#[inline]
fn is_on() -> bool {
    gate::level() != gate::SHUT
}

#[inline]
fn attach(zone: u32, entries: &OwnEntries) {
    if let Some(token) = Token::from_bits(zone).filter(|_| !entries.0.is_empty()) {
        let mut blob = Blob::new();
        blob.put(&entries.0);
        field::attach(token, &blob);
    }
}

/// Begins a zone for a span, and returns its number.
#[inline]
fn open_zone(span: &Span, entries: &OwnEntries) -> u32 {
    let zone = Zone::__open(span.site, &[]);
    attach(zone.number(), entries);
    span.claim(&zone);
    zone.into_number()
}

impl Recorder {
    pub fn new() -> Recorder {
        Recorder { states: Table::new(), name_keys: Vec::new() }
    }

    pub fn name_by(&mut self, key: &str) {
        self.name_keys.push(key.to_owned());
    }

    #[inline]
    fn key(&self, id: &Id) -> Key {
        (self.states.address(), id.into_u64())
    }

    /// Lends the spans that this thread is within, once those that other threads have left are gone.
    #[inline]
    fn on_thread<T>(&self, lend: impl FnOnce(&mut Entered) -> T) -> Option<T> {
        entered::with(|entered| {
            entered.just_left = None;
            while let Some((place, ticks)) = entered.next_stray_exit() {
                self.end_entry(entered, place, Some(ticks));
            }
            lend(entered)
        })
    }

    fn named(&self, fields: OwnEntries, metadata: &Metadata<'_>, span: Option<Span>) -> OwnEntries {
        let has_site = span.is_none_or(|span| span.site.0 != gate::first_id());
        naming::with_name(fields, metadata, &self.name_keys, has_site)
    }

    /// `ancestors` gives the ids of the spans around it, the innermost first.
    #[inline]
    pub fn new_span<I: Iterator<Item = Id>>(
        &self,
        attributes: &Attributes<'_>,
        id: &Id,
        ancestors: impl FnOnce() -> I,
    ) {
        let metadata = attributes.metadata();
        // An engine's spans are made once, and need their names when recording is switched on later.
        if !is_on() && !naming::is_of_an_engine(metadata) {
            return;
        }
        let fields = OwnEntries::of(|visitor| attributes.record(visitor));
        let (parent, parent_span) = self.parent_of(attributes, ancestors);
        let span = site(metadata, Loss::Other).and_then(|site| Span::new(site, parent_span));
        let mut state = State::new(metadata, self.named(fields, metadata, span));
        (state.span, state.parent) = (span, parent);
        self.states.insert(id.into_u64(), state);
    }

    /// `tracing`'s id for a new span's parent, and that parent's id in the trace.
    #[inline]
    fn parent_of<I: Iterator<Item = Id>>(
        &self,
        attributes: &Attributes<'_>,
        ancestors: impl FnOnce() -> I,
    ) -> (Option<u64>, u64) {
        let is_own = |entry: &&Entry| entry.key.0 == self.states.address();
        let innermost = self.on_thread(|entered| entered.entries.iter().rfind(is_own).copied());
        match innermost.flatten() {
            _ if attributes.is_root() => (None, 0),
            Some(entry) if attributes.is_contextual() => (Some(entry.key.1), entry.span),
            None if attributes.is_contextual() => (None, POLLED.get()),
            _ => {
                // A parent that is given may never be entered, and would otherwise have no beginning.
                let announce = |state: &mut State| {
                    state.announce();
                    state.span.map_or(0, |span| span.id)
                };
                let known = |id: u64| Some((Some(id), self.states.with(id, announce)?));
                ancestors().find_map(|id| known(id.into_u64())).unwrap_or_default()
            }
        }
    }

    pub fn record(&self, id: &Id, values: &Record<'_>) {
        if !is_on() {
            return;
        }
        let fields = OwnEntries::of(|visitor| values.record(visitor));
        self.on_thread(|entered| {
            let place = entered.find(self.key(id));
            place.into_iter().for_each(|place| attach(entered.entries[place].zone, &fields));
        });
        self.states.with(id.into_u64(), |state| {
            let all = self.named(fields.after(&state.entries), state.metadata, state.span);
            state.replace_entries(all);
        });
    }

    /// `metadata` is needed only for a span that was made while recording was off.
    #[inline]
    pub fn enter(&self, id: &Id, metadata: impl FnOnce() -> Option<&'static Metadata<'static>>) {
        if !is_on() {
            return;
        }
        let (key, outer_span) = (self.key(id), || POLLED.get());
        let begin = |state: &mut State| {
            if !state.span.is_some_and(|span| span.is_of_this_process()) {
                state.span = Span::new(site(state.metadata, Loss::Zone)?, 0);
            }
            let (span, began) = (state.span?, state.enter());
            let zone = open_zone(&span, &state.entries);
            Some(Entry { key, span: span.id, zone, began, outer_span: outer_span() })
        };
        self.on_thread(|entered| {
            let entry = self.states.with(key.1, begin).or_else(|| {
                self.states.insert(key.1, State::new(metadata()?, OwnEntries::default()));
                self.states.with(key.1, begin)
            });
            entry.flatten().into_iter().for_each(|entry| entered.push(entry));
        });
    }

    #[inline]
    pub fn exit(&self, id: &Id) {
        self.on_thread(|entered| {
            let Some(place) = entered.find(self.key(id)) else { return self.exit_elsewhere(id) };
            let entry = self.end_entry(entered, place, None);
            let ticks = entry.began.map(|began| clock::now().wrapping_sub(began));
            self.states.with(entry.key.1, |state| state.leave(ticks.unwrap_or(0)));
            entered.just_left = ticks.map(|ticks| (entry, ticks));
        });
    }

    /// The span was not entered on this thread: a guard was held over an `.await`.
    fn exit_elsewhere(&self, id: &Id) {
        let leave = |state: &mut State| {
            let span = state.span.filter(|_| state.open_entries > 0)?;
            state.is_async = true;
            state.leave(0);
            Some(span.id)
        };
        if is_on()
            && let Some(span) = self.states.with(id.into_u64(), leave).flatten()
        {
            entered::report_stray_exit(span);
        }
    }

    /// Ends an entry's zone, now or when the clock read `ticks`.
    #[inline]
    fn end_entry(&self, entered: &mut Entered, place: usize, ticks: Option<Ticks>) -> Entry {
        let end = |zone: u32| match ticks {
            Some(ticks) if zone != 0 => span::amend(Amendment::EndedAt, [zone.into(), ticks]),
            _ => drop(Zone::from_number(zone)),
        };
        // Zones must nest, so those within it end too.
        for inner in entered.entries[place + 1..].iter_mut().rev().filter(|it| it.zone != 0) {
            end(inner.zone);
            let zone = std::mem::take(&mut inner.zone);
            span::amend(Amendment::WithdrawZone, [zone.into(), LONGEST_OVERLAP]);
        }
        end(entered.entries[place].zone);
        let entry = entered.remove(place);
        let reopened = place.max(entered.entries.len().saturating_sub(MAX_REOPENED));
        for inner in &mut entered.entries[reopened..] {
            let reopen = |state: &mut State| Some(open_zone(&state.span?, &state.entries));
            if inner.key.0 == self.states.address() && is_on() {
                inner.zone = self.states.with(inner.key.1, reopen).flatten().unwrap_or(0);
            }
        }
        entry
    }

    #[inline]
    pub fn close(&self, id: &Id) {
        let last = entered::with(|entered| entered.just_left.take()).flatten();
        let Some(state) = self.states.remove(id.into_u64()) else { return };
        let drop_entry = last.filter(|&(entry, ticks)| {
            entry.key == self.key(id) && entry.began.is_some_and(|it| state.is_drop(it, ticks))
        });
        if let Some((entry, _)) = drop_entry.filter(|(entry, _)| entry.zone != 0) {
            span::amend(Amendment::WithdrawZone, [entry.zone.into(), i64::MAX as u64]);
        }
        let parent = state.parent;
        if state.close(drop_entry.is_some())
            && let Some(parent) = parent
        {
            self.states.with(parent, |parent| parent.is_async = true);
        }
    }

    pub fn event(&self, event: &Event<'_>) {
        if is_on() {
            self.on_thread(|_| ());
            messages::record(event);
        }
    }
}
