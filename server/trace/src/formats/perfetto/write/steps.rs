//! A piece of the file as a list of steps, which any core can encode.

use tickscope_wire::extra::{Link, Value};

use super::annotations::{self, write_fields, write_site};
use super::ids::Ids;
use super::samples;
use super::sequence::{Interner, Sequence, describe};
use crate::formats::json::member_of;
use crate::formats::perfetto::THREAD_KEY;
use crate::formats::perfetto::schema::{legacy_event, track_event};
use crate::formats::perfetto::wire::Message;
use crate::model::open_spans::span_of;
use crate::model::sample_age::{AGE_KEY, age};
use crate::{Batch, Catalog, Event, Kind, Nanos};

/// The phase of an event of the old kind, and its id with the field for that.
pub(super) type Legacy = (u8, Option<(u32, u64)>);

/// What an event is written as.
#[derive(Clone, Copy)]
pub(super) enum Form {
    Begin,
    /// The end of the innermost slice of the track. It needs no event.
    End,
    /// An instant, or an event of the old kind.
    Moment(Option<Legacy>),
    /// A track event of this type with nothing but a name, or with type zero, one end of the flow with this id.
    FlowPoint {
        kind: u8,
        phase: u8,
        id: u64,
    },
    Counter,
    Sample,
}

/// Packets in the order of their times.
#[derive(Default)]
pub(super) struct Steps {
    /// The sequence that the packets belong to.
    pub sequence: u64,
    descriptors: Message,
    /// The time, the track and the form of each packet.
    steps: Vec<(Nanos, u64, Form)>,
    events: Batch,
}

impl Steps {
    /// About the bytes that these take.
    pub(super) fn weight(&self) -> usize {
        32 * self.steps.len() + self.events.extras.len() + self.descriptors.0.len()
    }

    /// Takes out the steps so far.
    pub(super) fn take(&mut self) -> Steps {
        let events =
            Batch { events: Vec::with_capacity(self.events.events.len()), extras: Vec::new() };
        let next = Steps {
            sequence: self.sequence,
            steps: Vec::with_capacity(self.steps.len()),
            events,
            ..Steps::default()
        };
        std::mem::replace(self, next)
    }

    pub(super) fn describe(&mut self, uuid: u64, fill: impl FnOnce(&mut Message)) {
        describe(&mut self.descriptors, uuid, fill);
    }

    #[inline]
    pub(super) fn add(&mut self, track: u64, form: Form, event: &Event, extra: &[u8]) {
        self.steps.push((event.start, track, form));
        self.events.push(*event, extra);
    }

    #[inline]
    pub(super) fn end(&mut self, track: u64, time: Nanos) {
        self.steps.push((time, track, Form::End));
    }

    /// The packets. They begin with a cleared state, and so need nothing of earlier ones.
    pub(super) fn encode(self, catalog: &Catalog, ids: &Ids<'_>) -> Vec<u8> {
        let Some(&(start, ..)) = self.steps.first() else { return self.descriptors.0 };
        let mut out = Sequence::new(self.descriptors, self.sequence, start, ids.shift);
        out.packets.0.reserve(24 * self.steps.len());
        let mut events = self.events.iter();
        for (time, track, form) in self.steps {
            let kind = match form {
                Form::End => {
                    out.event(time, (track, track_event::END), |_, _| {});
                    continue;
                }
                Form::Begin => track_event::BEGIN,
                Form::Moment(None) => track_event::INSTANT,
                Form::FlowPoint { kind, .. } => kind.into(),
                Form::Counter => track_event::COUNTER,
                Form::Moment(Some(_)) | Form::Sample => 0,
            };
            let Some(event) = events.next() else { break };
            match form {
                Form::Sample => samples::write(&mut out, catalog, ids, event.0),
                _ => out.event(time, (track, kind), |out, interner| {
                    write(out, interner, (catalog, ids), form, event)
                }),
            }
        }
        out.packets.0
    }
}

#[inline]
fn write(
    out: &mut Message,
    interner: &mut Interner,
    (catalog, ids): (&Catalog, &Ids<'_>),
    form: Form,
    (event, extra): (&Event, &[u8]),
) {
    if let Form::Counter = form {
        out.float(track_event::FLOAT_COUNTER_VALUE, event.plot_value());
        if let Some(age) = age(extra) {
            annotations::write(out, interner, AGE_KEY, Value::Signed(age));
        }
        return;
    }
    write_site(out, interner, catalog, (event, extra));
    if let Form::Begin | Form::Moment(_) = form {
        write_fields(out, interner, (event, extra));
    }
    match form {
        Form::Moment(Some(legacy)) => write_legacy(out, legacy),
        Form::FlowPoint { kind: 0, phase, id } => {
            write_legacy(out, (phase, Some((legacy_event::UNSCOPED_ID, id))))
        }
        Form::Begin if event.kind != Kind::Zone => {
            if event.kind == Kind::Wait {
                samples::intern_stack(interner, catalog, event.value);
            }
            if let Some(tid) = ids.tid(event.thread) {
                annotations::write(out, interner, THREAD_KEY, Value::Unsigned(tid as u64));
            }
            if let Some(id) = span_of(event, extra) {
                annotations::write(out, interner, member_of(Link::Span), Value::Unsigned(id));
            }
        }
        _ => {}
    }
}

fn write_legacy(out: &mut Message, (phase, id): Legacy) {
    out.nested(track_event::LEGACY_EVENT, |legacy| {
        legacy.number(legacy_event::PHASE, phase.into());
        if let Some((field, id)) = id {
            legacy.number(field, id);
        }
        if phase == b'f' {
            legacy.number(legacy_event::BIND_TO_ENCLOSING, 1);
        }
    });
}
