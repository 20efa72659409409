//! Joins `B` with `E` into zones, and `b` with `e` into spans. They come in time order.
//!
//! Once too many wait for their ends, the rest are sorted by track and paired one track at a time.

use std::hash::BuildHasher;

use anyhow::Result;
use rustc_hash::{FxBuildHasher, FxHashMap, FxHashSet};
use tickscope_wire::extra::{self, Entry, Imported, Link, Value};
use tickscope_wire::folded::ZONES_FIELD;
use tickscope_wire::{gap, wait};

use super::Sorter;
use super::open_events::{Beginning, OpenEvents};
use crate::model::field::with_field;
use crate::model::json::{clang, scan, text};
use crate::model::open_spans::imported_track;
use crate::{Catalog, Event, Flags, Kind, Nanos};

/// The most bytes of beginnings that wait in memory. On one track, more are taken to have no ends.
const MAX_OPEN: usize = 48 << 20;
/// About what a track takes while anything on it is open.
const TRACK_WEIGHT: usize = 1200;

/// What a beginning and its end share.
#[derive(PartialEq, Eq, Hash)]
enum Track {
    Thread(u32),
    /// Category, scope and id, and the process if the id is local to it.
    Async(Vec<u8>, Option<u32>),
}

pub(crate) struct Pairer<'a> {
    catalog: &'a Catalog,
    /// The catalog's number for each stack that an exported wait may name.
    stacks: &'a FxHashMap<u64, u32>,
    out: &'a mut Sorter,
    /// The end of the trace.
    end: Nanos,
    open: FxHashMap<Track, OpenEvents>,
    /// The events that are left for later. Each has its track's hash as its start, and minus its
    /// start as its duration.
    postponed: Option<Sorter>,
    /// The budget of the sorter `postponed`. It is `None` once that is being drained.
    sort_budget: Option<usize>,
    open_bytes: usize,
    has_overflowed: bool,
    /// The count of `E` events that have the name of none of their open zones, and the name of the first.
    misnamed: Option<(u64, String)>,
}

impl<'a> Pairer<'a> {
    pub(crate) fn new(
        (catalog, stacks): (&'a Catalog, &'a FxHashMap<u64, u32>),
        out: &'a mut Sorter,
        end: Nanos,
        sort_budget: usize,
    ) -> Pairer<'a> {
        Pairer {
            catalog,
            stacks,
            out,
            end,
            open: FxHashMap::default(),
            postponed: None,
            sort_budget: Some(sort_budget / 2),
            open_bytes: 0,
            has_overflowed: false,
            misnamed: None,
        }
    }

    pub(crate) fn warnings(&self) -> impl Iterator<Item = String> {
        let overflow = self.has_overflowed.then(|| {
            "too many events were open at once on one thread or under one id; some count as unfinished though they have an end".into()
        });
        let misnamed = self.misnamed.iter().map(|(count, name)| {
            format!("`E` events with the name of no open `B` end nothing: {count} of them, the first {name:?}")
        });
        overflow.into_iter().chain(misnamed)
    }

    pub(crate) fn take(&mut self, event: Event, extra: &[u8]) -> Result<()> {
        let event = Event { flags: Flags(event.flags.0 & !Flags::OPEN.0), ..event };
        match (event.value as u8, self.track(&event, extra), &mut self.postponed) {
            (b'X', ..) => self.abandon(event, extra),
            (_, Some(track), Some(postponed)) => postpone(&track, event, extra, postponed),
            (b'B' | b'b', Some(track), None) => {
                let (name, open) = (
                    FxBuildHasher.hash_one(clang::written_name(self.catalog, &event, extra)),
                    self.open.entry(track).or_default(),
                );
                // The sorter puts the shallower of two equal zones first.
                let depth = open.len().min(u16::MAX.into()) as u16;
                open.push(Beginning {
                    event: Event { depth, ..event },
                    extra: extra.to_vec(),
                    name,
                });
                self.open_bytes += weight(extra) + if depth == 0 { TRACK_WEIGHT } else { 0 };
                if self.open_bytes > MAX_OPEN { self.make_room() } else { Ok(()) }
            }
            (_, track, _) => {
                match track.and_then(|track| self.take_beginning(track, &event, extra)) {
                    Some(begin) => self.join(begin.event, &begin.extra, Some((&event, extra))),
                    None => self.out.push(event, extra),
                }
            }
        }
    }

    fn make_room(&mut self) -> Result<()> {
        let Some(budget) = self.sort_budget else {
            self.has_overflowed = true;
            return self.abandon_all();
        };
        let postponed = self.postponed.insert(Sorter::new(budget));
        self.open_bytes = 0;
        std::mem::take(&mut self.open).into_iter().try_for_each(|(track, open)| {
            open.into_beginnings()
                .try_for_each(|it| postpone(&track, it.event, &it.extra, postponed))
        })
    }

    /// Pairs what was left for later, and adds all that stays open as unfinished.
    pub(crate) fn finish(&mut self) -> Result<()> {
        let (postponed, mut track) = (self.postponed.take(), 0);
        self.sort_budget = None;
        postponed.into_iter().try_for_each(|postponed| {
            postponed.drain(|event, extra| {
                if std::mem::replace(&mut track, event.start) != event.start {
                    self.abandon_all()?;
                }
                self.take(Event { start: -event.duration, duration: 0, ..event }, extra)
            })
        })?;
        self.abandon_all()
    }

    fn track(&self, event: &Event, extra: &[u8]) -> Option<Track> {
        if (event.value as u8).is_ascii_uppercase() {
            return Some(Track::Thread(event.thread));
        }
        imported_track(self.catalog, event, extra).map(|(id, process)| Track::Async(id, process))
    }

    /// The innermost beginning of the end's name, if it has one, and of its process, if there is one.
    fn take_beginning(&mut self, track: Track, end: &Event, extra: &[u8]) -> Option<Beginning> {
        let (catalog, open) = (self.catalog, self.open.get_mut(&track)?);
        let (name, process) =
            (catalog.name(end, extra), |event: &Event| catalog.process_number(event.thread));
        let found = open.take((!name.is_empty()).then(|| FxBuildHasher.hash_one(name)), |begin| {
            process(begin) == process(end)
        });
        let is_empty = open.len() == 0;
        if found.is_none() && !is_empty && matches!(track, Track::Thread(_)) {
            self.misnamed.get_or_insert_with(|| (0, format!("{name:.100}"))).0 += 1;
        }
        if is_empty && matches!(track, Track::Async(..)) {
            self.open.remove(&track);
        }
        found.inspect(|begin| {
            self.open_bytes -= weight(&begin.extra) + if is_empty { TRACK_WEIGHT } else { 0 }
        })
    }

    /// Adds the whole event. Without an `end`, it lasts as long as the trace.
    fn join(&mut self, begin: Event, extra: &[u8], end: Option<(&Event, &[u8])>) -> Result<()> {
        let duration = end.map_or(self.end, |(end, _)| end.start) - begin.start;
        let whole = Event { kind: Kind::Zone, value: 0, duration, ..begin };
        if begin.value != u64::from(b'b') && end.is_none_or(|(_, extra)| extra.is_empty()) {
            return self.out.push(whole, extra);
        }
        let (own, ending) =
            (extra::imported(extra), extra::imported(end.map_or(&[], |(_, extra)| extra)));
        // Of two fields with one key the end's counts, as the format says.
        let with_fields = |json: Imported<'_>| {
            let (mut joined, ending) =
                (json.replacing_in(extra), end.map_or(&[][..], |(_, extra)| extra));
            extra::copy_entries(ending, &mut joined, |head| extra::field_key(head).is_some());
            joined
        };
        if begin.value != u64::from(b'b') {
            let (members, args) =
                (join_members(own.members, ending.members), join_args(own.args, ending.args));
            let joined = Imported { members: &members, args: &args, ..Imported::default() };
            return self.out.push(whole, &with_fields(joined));
        }
        if let Some((event, extra)) = self.exported_event(whole, extra, own.args) {
            return self.out.push(event, &extra);
        }
        let end_members = if end.is_some() { ending.members } else { own.members };
        let joined = Imported { end_members, end_args: ending.args, ..own };
        let end_thread = end.map_or(begin.thread, |(end, _)| end.thread);
        let span = Event { kind: Kind::Span, value: end_thread.into(), ..whole };
        self.out.push(span, &with_fields(joined))
    }

    /// The event that tickscope's own export wrote as this pair of `b` and `e`, if it wrote the pair:
    /// a wait, a hold, a run, a gap, folded zones or a recorded span. `extra` and `args` are the `b` event's.
    fn exported_event(&self, whole: Event, extra: &[u8], args: &str) -> Option<(Event, Vec<u8>)> {
        let count =
            |key: &str| with_field(&whole, extra, key, |count| count.to_string().parse().ok())?;
        let own_kind = Kind::of_lasting_category(self.catalog.category(&whole));
        if let Some(kind) = own_kind.filter(|kind| !kind.traits().value_argument.is_empty()) {
            let value = count(kind.traits().value_argument).unwrap_or(0);
            let (site, value, keys): (_, _, &[&str]) = match kind {
                Kind::Folded => (0, value, &[ZONES_FIELD]),
                Kind::Wait => {
                    let stack = self.stacks.get(&value).map_or(0, |&stack| stack.into());
                    (whole.site, stack, &[wait::WAKER, wait::WAKER_PROCESS])
                }
                _ => (whole.site, value, &[]),
            };
            let field = |key: &&str| Some(Entry::Field(key, Value::Unsigned(count(key)?)).to_vec());
            let fields = keys.iter().filter_map(field).flatten().collect();
            return Some((Event { kind, value, site, ..whole }, fields));
        }
        if own_kind == Some(Kind::Gap) {
            let counts = [gap::OTHERS, gap::SHED, gap::SAMPLES].map(|key| Some((key, count(key)?)));
            let value = count("dropped_zones").unwrap_or(0);
            let row = Event { kind: Kind::Gap, site: 0, value, ..whole };
            return Some((row, gap::fields(counts.into_iter().flatten())));
        }
        let id = Link::Span.of(extra)?;
        let mut recorded = Imported { args, ..Imported::default() }.to_vec(extra::name(extra));
        extra::copy_entries(extra, &mut recorded, |head| {
            head == Link::Parent.head() || extra::field_key(head).is_some()
        });
        Some((Event { kind: Kind::Span, value: id, ..whole }, recorded))
    }

    fn abandon(&mut self, begin: Event, extra: &[u8]) -> Result<()> {
        self.join(Event { flags: Flags::UNFINISHED, ..begin }, extra, None)
    }

    fn abandon_all(&mut self) -> Result<()> {
        self.open_bytes = 0;
        let mut open =
            std::mem::take(&mut self.open).into_values().flat_map(OpenEvents::into_beginnings);
        open.try_for_each(|begin| self.abandon(begin.event, &begin.extra))
    }
}

fn postpone(track: &Track, event: Event, extra: &[u8], postponed: &mut Sorter) -> Result<()> {
    let start = FxBuildHasher.hash_one(track) as Nanos;
    postponed.push(Event { start, duration: -event.start, depth: 0, ..event }, extra)
}

/// About what an open beginning takes.
fn weight(extra: &[u8]) -> usize {
    400 + 2 * extra.len()
}

/// `first`, and behind it the members of `second` whose keys it lacks; each behind a comma.
fn union(first: &str, second: &str) -> Vec<u8> {
    let keys: FxHashSet<_> = scan::members(first).map(|(key, _)| key).collect();
    let members =
        scan::members(first).chain(scan::members(second).filter(|(key, _)| !keys.contains(key)));
    members.flat_map(|(key, value)| [b",", key, b":", value]).collect::<Vec<_>>().concat()
}

/// The members of a beginning and its end together. The end's reading of the thread's clock becomes
/// a duration, as an `X` event has it.
fn join_members(begin: &str, end: &str) -> String {
    let mut members = union(begin, end);
    let thread_time = |members| scan::nanos(scan::member(members, "tts")?).ok();
    if let (Some(from), Some(to), None) =
        (thread_time(begin), thread_time(end), scan::member(begin, "tdur"))
    {
        members.extend_from_slice(br#","tdur":"#);
        text::micros(&mut members, to - from);
    }
    String::from_utf8(members).unwrap_or_default()
}

/// The `args` of a beginning and its end together. Of two with one key the end's counts, as the
/// format says.
fn join_args(begin: &str, end: &str) -> String {
    match (begin, end) {
        (_, "") | (_, "{}") if !begin.is_empty() => begin.to_owned(),
        ("" | "{}", _) => end.to_owned(),
        _ if begin.starts_with('{') && end.starts_with('{') => {
            format!("{{{}}}", String::from_utf8_lossy(&union(end, begin)[1..]))
        }
        _ => format!(r#"{{"begin":{begin},"end":{end}}}"#),
    }
}
