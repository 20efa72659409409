//! What each kind of event is written as.

use std::collections::BTreeMap;
use std::hash::BuildHasher;

use anyhow::Result;
use rustc_hash::{FxBuildHasher, FxHashMap, FxHashSet};
use tickscope_wire::extra::{self, Link, Value};

use super::annotations::{self, write_fields, write_site};
use super::ids::Ids;
use super::samples;
use super::sequence::Sequence;
use super::slices::Slices;
use crate::formats::json::{SpanPlace, member_of};
use crate::formats::perfetto::THREAD_KEY;
use crate::formats::perfetto::schema::{counter, legacy_event, track, track_event};
use crate::formats::perfetto::wire::Message;
use crate::index::{Cursor, Spans};
use crate::model::catalog::{Unit, phase};
use crate::model::json::scan;
use crate::model::open_spans::{OpenSpans, span_of};
use crate::model::sample_age::{AGE_KEY, age};
use crate::{Catalog, Event, Kind, Nanos, Trace, Window};

/// Which pass over the trace is under way. Spans must come after their parents, so they have a pass
/// of their own.
enum Pass<'a> {
    Events(Cursor<'a>),
    Spans(Spans<'a>),
    Done,
}

pub(super) struct EventWriter<'a> {
    trace: &'a Trace,
    pass: Pass<'a>,
    tracks: TrackWriter<'a>,
}

impl<'a> EventWriter<'a> {
    pub(super) fn new(trace: &'a Trace, ids: &'a Ids<'a>) -> Result<EventWriter<'a>> {
        let catalog = trace.catalog();
        let mut out = Sequence::new(trace.totals().start, ids.shift, catalog.epoch);
        ids.describe(&mut out)?;
        let tracks = TrackWriter {
            catalog,
            ids,
            out,
            slices: Slices::new(ids.tracks()),
            spans: OpenSpans::new(catalog),
            counters: FxHashMap::default(),
            flow_points: BTreeMap::new(),
            flows: 0,
            after_moment: FxHashSet::default(),
        };
        let pass = Pass::Events(trace.events(Window::ALL).with_progress("exporting"));
        Ok(EventWriter { trace, pass, tracks })
    }

    /// The next whole packets, in about `len` bytes.
    pub(super) fn next_packets(&mut self, len: usize) -> Result<Option<Vec<u8>>> {
        let tracks = &mut self.tracks;
        while tracks.out.packets.0.len() < len {
            match &mut self.pass {
                Pass::Events(events) => match events.next_event()? {
                    Some((event, extra)) => tracks.write(&event, extra),
                    None => {
                        tracks.reach(Nanos::MAX);
                        tracks.out.restart(self.trace.totals().start);
                        self.pass = Pass::Spans(self.trace.events(Window::ALL).only_spans());
                    }
                },
                Pass::Spans(spans) => match spans.next_span()? {
                    Some((span, extra)) => tracks.write_span(&span, extra),
                    None => {
                        tracks.reach(Nanos::MAX);
                        self.pass = Pass::Done;
                    }
                },
                Pass::Done => break,
            }
        }
        Ok(Some(std::mem::take(&mut tracks.out.packets.0)).filter(|packets| !packets.is_empty()))
    }
}

struct FlowPoint {
    thread: u32,
    site: u32,
    /// The entry of a name that was made at run time, or nothing.
    name: Box<[u8]>,
}

struct TrackWriter<'a> {
    catalog: &'a Catalog,
    ids: &'a Ids<'a>,
    out: Sequence,
    slices: Slices,
    spans: OpenSpans<'a, SpanPlace>,
    /// The track of each plot, by its parent track and its site.
    counters: FxHashMap<(u64, u32), u64>,
    /// The ends of flows that are not written yet, by time, id and whether they are heads. Each
    /// waits for the zones that begin at its time.
    flow_points: BTreeMap<(Nanos, u64, bool), FlowPoint>,
    flows: u64,
    /// The tracks that have had an instant since their last end of a flow.
    after_moment: FxHashSet<u64>,
}

impl TrackWriter<'_> {
    /// Writes the ends of slices and flows that come before `time`. A flow's comes before a zone's
    /// of the same moment.
    #[inline]
    fn reach(&mut self, time: Nanos) {
        while let Some(point) = self.flow_points.first_entry().filter(|it| it.key().0 < time) {
            let ((start, id, is_head), FlowPoint { thread, site, name }) = point.remove_entry();
            self.slices.end_before(start, &mut self.out);
            let point = Event { kind: Kind::Flow, start, thread, site, ..Event::default() };
            self.write_flow_point(&point, &name, if is_head { b'f' } else { b's' }, id);
        }
        self.slices.end_before(time, &mut self.out);
    }

    #[inline]
    fn write(&mut self, event: &Event, extra: &[u8]) {
        self.reach(event.start);
        let track = self.ids.thread_track(event.thread);
        match event.kind {
            Kind::Zone => self.begin(self.ids.zone_track(event), event, extra),
            Kind::Span => {}
            Kind::Plot => self.write_plot(event, extra),
            Kind::Sample => samples::write(&mut self.out, self.catalog, self.ids, event),
            Kind::Flow => {
                self.flows += 1;
                let name: Box<[u8]> = extra::Imported::default().to_vec(extra::name(extra)).into();
                let point = |thread| FlowPoint { thread, site: event.site, name: name.clone() };
                self.flow_points
                    .insert((event.start, self.flows, false), point(event.value as u32));
                self.flow_points.insert((event.end(), self.flows, true), point(event.thread));
            }
            Kind::Message | Kind::Frame | Kind::FoldedCalls => {
                self.write_moment(track, event, extra, None)
            }
            Kind::Alloc | Kind::Free => {
                let id = (legacy_event::UNSCOPED_ID, event.value);
                self.write_moment(track, event, extra, Some((phase(event), Some(id))));
            }
            Kind::Other => self.write_imported(track, event, extra),
            // These events are no zones, and may overlap some, so they go on tracks of their own.
            Kind::Gap
            | Kind::LockWait
            | Kind::LockHold
            | Kind::Running
            | Kind::Wait
            | Kind::Folded => {
                let group = (
                    self.ids.process_track(event.thread),
                    event.thread,
                    event.kind.number().into(),
                );
                let (thread, kind) = (event.thread, event.kind.traits().name);
                let name = || format!("{}: {kind}", self.catalog.thread_label(thread));
                let track = self.slices.free_track(group, name, &mut self.out);
                self.begin(track, event, extra);
            }
            _ => {}
        }
    }

    /// Writes a span, which shares its parent's track if it nests there. Otherwise its track lies
    /// under the parent's.
    fn write_span(&mut self, span: &Event, extra: &[u8]) {
        self.reach(span.start);
        let (process, mut track) = (self.ids.process_track(span.thread), 0);
        self.spans.place(span, extra, |parent| {
            let parent_track = parent.as_ref().map_or(process, |parent| parent.track);
            let place = SpanPlace::new(span, parent, || {
                let name = || self.catalog.sites[span.site as usize].name.clone();
                self.slices.free_track((parent_track, span.site, 0), name, &mut self.out)
            });
            track = place.track;
            place
        });
        self.begin(track, span, extra);
    }

    #[inline]
    fn begin(&mut self, track: u64, event: &Event, extra: &[u8]) {
        self.slices.begin(track, event, &mut self.out);
        self.out.event(event.start, (track, track_event::BEGIN), |out, interner| {
            write_site(out, interner, self.catalog, (event, extra));
            write_fields(out, interner, (event, extra));
            if event.kind == Kind::Zone {
                return;
            }
            if event.kind == Kind::Wait {
                samples::intern_stack(interner, self.catalog, event.value);
            }
            if let Some(tid) = self.ids.tid(event.thread) {
                annotations::write(out, interner, THREAD_KEY, Value::Unsigned(tid as u64));
            }
            if let Some(id) = span_of(event, extra) {
                annotations::write(out, interner, member_of(Link::Span), Value::Unsigned(id));
            }
        });
    }

    /// Writes an instant, or an event of the old kind with this phase and id.
    fn write_moment(
        &mut self,
        track: u64,
        event: &Event,
        extra: &[u8],
        legacy: Option<(u8, Option<(u32, u64)>)>,
    ) {
        self.after_moment.insert(track);
        let kind = if legacy.is_some() { 0 } else { track_event::INSTANT };
        self.out.event(event.start, (track, kind), |out, interner| {
            write_site(out, interner, self.catalog, (event, extra));
            write_fields(out, interner, (event, extra));
            legacy.into_iter().for_each(|(phase, id)| write_legacy(out, phase, id));
        });
    }

    fn write_imported(&mut self, track: u64, event: &Event, extra: &[u8]) {
        let id = imported_id(extra::imported(extra).members);
        match phase(event) {
            b'i' | b'I' | b'n' => self.write_moment(track, event, extra, None),
            // An end without a beginning would end another slice, and flows are written as their arrows.
            0 | b'E' | b'e' | b's' | b't' | b'f' => {}
            // V8's profiles are written as their samples.
            b'P' => {}
            phase => self.write_moment(track, event, extra, Some((phase, id))),
        }
    }

    /// Writes one end of a flow. Perfetto ties each to the slice around it, so where there is none,
    /// one of no length is made.
    fn write_flow_point(&mut self, point: &Event, extra: &[u8], phase: u8, id: u64) {
        let (track, time) = (self.ids.thread_track(point.thread), point.start);
        let kinds: &[_] = match (self.slices.is_open(track), self.after_moment.remove(&track)) {
            (false, _) => &[track_event::BEGIN, 0, track_event::END],
            // Perfetto takes an instant for the innermost slice until the next one begins or ends. This
            // end does that and no more, since no open slice has its category.
            (true, true) => &[track_event::END, 0],
            (true, false) => &[0],
        };
        for &kind in kinds {
            self.out.event(time, (track, kind), |out, interner| {
                write_site(out, interner, self.catalog, (point, extra));
                if kind == 0 {
                    write_legacy(out, phase, Some((legacy_event::UNSCOPED_ID, id)));
                }
            });
        }
    }

    fn write_plot(&mut self, sample: &Event, extra: &[u8]) {
        let parent = self.ids.process_track(sample.thread);
        let track = *self.counters.entry((parent, sample.site)).or_insert_with(|| {
            let (uuid, site) = (self.slices.new_uuid(), &self.catalog.sites[sample.site as usize]);
            self.out.describe(uuid, |track| {
                track.number(track::PARENT, parent);
                track.text(track::NAME, &site.name);
                track.nested(track::COUNTER, |counter| {
                    counter.text(counter::CATEGORIES, &site.category);
                    match self.catalog.plots.get(&site.name).map(|style| style.unit) {
                        Some(Unit::Bytes) => counter.number(counter::UNIT, counter::BYTES),
                        Some(Unit::Nanoseconds) => {
                            counter.number(counter::UNIT, counter::NANOSECONDS)
                        }
                        _ => {}
                    }
                });
            });
            uuid
        });
        self.out.event(sample.start, (track, track_event::COUNTER), |out, interner| {
            out.float(track_event::FLOAT_COUNTER_VALUE, sample.plot_value());
            if let Some(age) = age(extra) {
                annotations::write(out, interner, AGE_KEY, Value::Signed(age));
            }
        });
    }
}

fn write_legacy(out: &mut Message, phase: u8, id: Option<(u32, u64)>) {
    out.nested(track_event::LEGACY_EVENT, |legacy| {
        legacy.number(legacy_event::PHASE, phase.into());
        id.into_iter().for_each(|(field, id)| legacy.number(field, id));
        if phase == b'f' {
            legacy.number(legacy_event::BIND_TO_ENCLOSING, 1);
        }
    });
}

/// The id of an imported event, with the field for its reach. One that is no number gets a hash.
fn imported_id(members: &str) -> Option<(u32, u64)> {
    let (field, id) = match scan::member(members, "id") {
        Some(id) => (legacy_event::UNSCOPED_ID, id),
        None => match scan::members(str::from_utf8(scan::member(members, "id2")?).ok()?).next()? {
            (b"\"local\"", id) => (legacy_event::LOCAL_ID, id),
            (_, id) => (legacy_event::GLOBAL_ID, id),
        },
    };
    let (text, radix) = (scan::decode(id), if id.starts_with(b"\"") { 16 } else { 10 });
    let number = u64::from_str_radix(text.trim_start_matches("0x"), radix);
    Some((field, number.unwrap_or_else(|_| FxBuildHasher.hash_one(id))))
}
