//! Records `tracing`'s spans as zones, and as spans of the trace where they are async. Its events
//! become messages.

mod entered;
mod fields;
mod messages;
mod naming;
mod state;
mod table;

use tickscope_ring::record::{Amendment, Code};
use tickscope_ring::{Priority, Ticks};
use tracing_core::span::{Attributes, Id, Record};
use tracing_core::{Event, Metadata};

use self::entered::{Entered, Entry, Key};
use self::state::State;
use self::table::Table;
use crate::on::record::own_entries::OwnEntries;
use crate::on::record::registration::{Description, SiteId, keyed};
use crate::on::record::ring::Loss;
use crate::on::record::span::{self, POLLED, Span};
use crate::on::record::zone::Zone;
use crate::on::state::gate;

/// When a span is left before the spans within it, this many of the innermost go on in new zones.
const MAX_REOPENED: usize = 8;
/// The earlier zones of such reopened spans are taken back if they are empty and took at most this
/// many nanoseconds. `guard = next.entered()` leaves such zones.
const LONGEST_OVERLAP: u64 = 100_000;

/// What `TracingLayer` does when it records.
pub(crate) struct Recorder {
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

#[inline(always)]
fn site(metadata: &'static Metadata<'static>, loss: Loss) -> Option<SiteId> {
    keyed([std::ptr::from_ref(metadata).addr() as u64, 0], loss, || {
        describe(metadata, metadata.target())
    })
}

#[inline]
fn is_on() -> bool {
    gate::level() != gate::SHUT
}

#[inline(always)]
fn attach(zone: u32, entries: &OwnEntries) {
    if zone != 0 && !entries.bytes().is_empty() {
        entries.record(Code::FIELDS, zone.into(), None, Priority::Begin);
    }
}

/// Begins a zone for a span, and returns its number.
#[inline(always)]
fn open_zone(span: &Span, entries: &OwnEntries) -> u32 {
    let zone = Zone::__open(span.site, &[]);
    attach(zone.number(), entries);
    span.claim(&zone);
    zone.into_number()
}

impl Recorder {
    pub(crate) fn new() -> Recorder {
        Recorder { states: Table::new(), name_keys: Vec::new() }
    }

    pub(crate) fn name_by(&mut self, key: &str) {
        self.name_keys.push(key.to_owned());
    }

    #[inline]
    fn key(&self, id: &Id) -> Key {
        (self.states.address(), id.into_u64())
    }

    /// Lends the spans that this thread is within, once those that other threads have left are gone.
    #[inline(always)]
    fn on_thread<T>(&self, lend: impl FnOnce(&mut Entered) -> T) -> Option<T> {
        entered::with(|entered| {
            if entered.may_have_stray_exits() {
                self.end_stray_entries(entered);
            }
            lend(entered)
        })
    }

    #[cold]
    fn end_stray_entries(&self, entered: &mut Entered) {
        while let Some((place, ticks)) = entered.next_stray_exit() {
            self.end_out_of_turn(entered, place, Some(ticks));
        }
    }

    #[inline(always)]
    fn add_name(&self, fields: &mut OwnEntries, metadata: &Metadata<'_>, span: Option<Span>) {
        let has_site = span.is_none_or(|span| span.site.0 != gate::first_id());
        naming::add_name(fields, metadata, &self.name_keys, has_site);
    }

    /// Makes the state of a new span. `ancestors` gives the ids of the spans around it, the
    /// innermost first.
    #[inline]
    pub(crate) fn new_span<I: Iterator<Item = Id>>(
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
        let mut entries = OwnEntries::new();
        fields::collect(&mut entries, |visitor| attributes.record(visitor));
        let (parent, parent_span) = self.parent_of(attributes, ancestors);
        let span = site(metadata, Loss::Other).and_then(|site| Span::new(site, parent_span));
        self.add_name(&mut entries, metadata, span);
        self.states.insert(id.into_u64(), || State::new(metadata, entries, span, parent));
    }

    /// `tracing`'s id for a new span's parent, and that parent's id in the trace.
    #[inline(always)]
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

    pub(crate) fn record(&self, id: &Id, values: &Record<'_>) {
        if !is_on() {
            return;
        }
        let mut late = OwnEntries::new();
        fields::collect(&mut late, |visitor| values.record(visitor));
        self.on_thread(|entered| {
            let place = entered.find(self.key(id));
            if let Some(place) = place {
                attach(entered.entries[place].zone, &late);
            }
        });
        self.states.with(id.into_u64(), |state| {
            let mut all = fields::updated(&state.entries, &late);
            self.add_name(&mut all, state.metadata, state.span);
            state.replace_entries(all);
        });
    }

    /// Begins a zone for the span. `metadata` is needed only for a span that was made while
    /// recording was off.
    #[inline]
    pub(crate) fn enter(
        &self,
        id: &Id,
        metadata: impl FnOnce() -> Option<&'static Metadata<'static>>,
    ) {
        if !is_on() {
            return;
        }
        if !self.enter_if_known(id)
            && let Some(metadata) = metadata()
        {
            self.states
                .insert(id.into_u64(), || State::new(metadata, OwnEntries::new(), None, None));
            self.enter_if_known(id);
        }
    }

    /// Begins a zone for the span. Returns false if the span has no state.
    #[inline(never)]
    fn enter_if_known(&self, id: &Id) -> bool {
        let key = self.key(id);
        let begin = |state: &mut State, entered: &mut Entered| {
            if !state.span.is_some_and(|span| span.is_of_this_process()) {
                tickscope_ring::cold_path();
                state.span = site(state.metadata, Loss::Zone).and_then(|site| Span::new(site, 0));
            }
            if let Some(span) = state.span {
                state.enter();
                let zone = open_zone(&span, &state.entries);
                entered.push(Entry { key, span: span.id, zone, outer_span: POLLED.get() });
            }
        };
        let is_known = |entered: &mut Entered| {
            self.states.with(key.1, |state| begin(state, entered)).is_some()
        };
        self.on_thread(is_known).unwrap_or(true)
    }

    pub(crate) fn exit(&self, id: &Id) {
        self.on_thread(|entered| {
            let Some(place) = entered.find(self.key(id)) else { return self.exit_elsewhere(id) };
            let entry = if place + 1 == entered.entries.len() {
                drop(Zone::from_number(entered.entries[place].zone));
                entered.remove(place)
            } else {
                self.end_out_of_turn(entered, place, None)
            };
            self.states.with(entry.key.1, State::leave);
        });
    }

    /// Handles the exit of a span that was not entered on this thread, as when its guard was held
    /// over an `.await`.
    #[cold]
    fn exit_elsewhere(&self, id: &Id) {
        let leave = |state: &mut State| {
            let span = state.span.filter(|_| state.open_entries > 0)?;
            state.is_async = true;
            state.leave();
            Some(span.id)
        };
        if is_on()
            && let Some(span) = self.states.with(id.into_u64(), leave).flatten()
        {
            entered::report_stray_exit(span);
        }
    }

    /// Ends an entry's zone, now or when the clock read `ticks`.
    #[cold]
    fn end_out_of_turn(&self, entered: &mut Entered, place: usize, ticks: Option<Ticks>) -> Entry {
        let end = |zone: u32| match ticks {
            Some(ticks) if zone != 0 => span::amend(Amendment::EndedAt, [zone.into(), ticks.0]),
            _ => drop(Zone::from_number(zone)),
        };
        // Zones must nest, so the zones within this one end too.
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

    pub(crate) fn close(&self, id: &Id) {
        let close = |state: &mut State| state.close().then_some(state.parent)?;
        if let Some(parent) = self.states.remove(id.into_u64(), close).flatten() {
            self.states.with(parent, |parent| parent.is_async = true);
        }
    }

    pub(crate) fn event(&self, event: &Event<'_>) {
        if is_on() {
            self.on_thread(|_| ());
            messages::record(event);
        } else if messages::is_frame_mark(event) {
            crate::on::record::events::frame(None);
        }
    }
}
