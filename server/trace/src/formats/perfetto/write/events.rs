//! What each kind of event is written as.

use std::collections::BTreeMap;
use std::hash::BuildHasher;

use anyhow::Result;
use rustc_hash::{FxBuildHasher, FxHashMap, FxHashSet};
use tickscope_wire::extra;

use super::ids::Ids;
use super::slices::Slices;
use super::steps::{Form, Legacy, Steps};
use crate::formats::json::SpanPlace;
use crate::formats::perfetto::schema::{counter, legacy_event, track, track_event};
use crate::index::{Cursor, Spans};
use crate::model::catalog::{Unit, phase};
use crate::model::json::scan;
use crate::model::open_spans::OpenSpans;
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
    pub(super) fn new(trace: &'a Trace, ids: &'a Ids<'a>) -> EventWriter<'a> {
        let catalog = trace.catalog();
        let mut out = Steps::default();
        out.sequence = 1;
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
        EventWriter { trace, pass, tracks }
    }

    /// The next steps, which take about `len` bytes.
    pub(super) fn next_steps(&mut self, len: usize) -> Result<Option<Steps>> {
        let tracks = &mut self.tracks;
        while tracks.out.weight() < len {
            match &mut self.pass {
                Pass::Events(events) => match events.next_event()? {
                    Some((event, extra)) => tracks.write(&event, extra),
                    None => {
                        tracks.reach(Nanos::MAX);
                        self.pass =
                            Pass::Spans(self.trace.events(Window::ALL).on_all_cores().only_spans());
                        // Times begin again, as those of another writer.
                        let last = tracks.out.take();
                        tracks.out.sequence += 1;
                        return Ok(Some(last));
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
        Ok(Some(tracks.out.take()).filter(|steps| steps.weight() > 0))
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
    out: Steps,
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
            Kind::Span | Kind::Thread | Kind::Ending | Kind::FrameTime => {}
            Kind::Plot => self.write_plot(event, extra),
            Kind::Sample => self.out.add(track, Form::Sample, event, &[]),
            Kind::Flow => {
                self.flows += 1;
                let name: Box<[u8]> = extra::Imported::default().to_vec(extra::name(extra)).into();
                let point = |thread| FlowPoint { thread, site: event.site, name: name.clone() };
                self.flow_points
                    .insert((event.start, self.flows, false), point(event.value as u32));
                self.flow_points.insert((event.end(), self.flows, true), point(event.thread));
            }
            Kind::Alloc | Kind::Free => {
                let id = (legacy_event::UNSCOPED_ID, event.value);
                self.write_moment(track, event, extra, Some((phase(event), Some(id))));
            }
            Kind::Other => self.write_imported(track, event, extra),
            // These events are no zones, and may overlap some, so they go on tracks of their own.
            kind if kind.traits().has_duration && kind != Kind::FoldedCalls => {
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
            _ => self.write_moment(track, event, extra, None),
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
        self.out.add(track, Form::Begin, event, extra);
    }

    /// Writes an instant, or an event of the old kind with this phase and id.
    fn write_moment(&mut self, track: u64, event: &Event, extra: &[u8], legacy: Option<Legacy>) {
        self.after_moment.insert(track);
        self.out.add(track, Form::Moment(legacy), event, extra);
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
        let track = self.ids.thread_track(point.thread);
        let kinds: &[_] = match (self.slices.is_open(track), self.after_moment.remove(&track)) {
            (false, _) => &[track_event::BEGIN, 0, track_event::END],
            // Perfetto takes an instant for the innermost slice until the next one begins or ends. This
            // end does that and no more, since no open slice has its category.
            (true, true) => &[track_event::END, 0],
            (true, false) => &[0],
        };
        for &kind in kinds {
            self.out.add(track, Form::FlowPoint { kind: kind as u8, phase, id }, point, extra);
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
        self.out.add(track, Form::Counter, sample, extra);
    }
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
