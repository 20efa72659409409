//! The fields of one track event, before anything is looked up.

use smallvec::SmallVec;

use super::sequences::MAX_EXTRA_COUNTERS;
use crate::formats::perfetto::schema::{legacy_event, track_event};
use crate::formats::perfetto::wire::{self, Decoded, Field};

type Few<T> = SmallVec<[T; 2]>;

/// What an event keeps of the Trace Event format, from before there were tracks.
#[derive(Default)]
pub(super) struct Legacy<'a> {
    pub phase: u8,
    pub duration_us: Option<i64>,
    /// The event's id, with the number of its field, which tells the id's reach.
    pub id: Option<(u32, u64)>,
    pub id_scope: &'a [u8],
    pub bind_id: Option<u64>,
    pub flow_direction: u64,
    pub binds_to_enclosing: bool,
    pub instant_scope: u64,
    pub pid: Option<i64>,
    pub tid: Option<i64>,
}

#[derive(Default)]
pub(super) struct TrackEvent<'a> {
    /// The whole message. The lists of categories, annotations and flows are read from here.
    pub message: &'a [u8],
    pub kind: u64,
    pub track: Option<u64>,
    pub name_iid: u64,
    pub name: &'a [u8],
    /// The first category's id, and whether there are any others.
    pub category_iid: u64,
    pub has_more_categories: bool,
    pub source_iid: u64,
    pub source: &'a [u8],
    pub log_message: Option<&'a [u8]>,
    pub value: Option<f64>,
    /// The event's extra integers and then its extra floats, each as tracks and values.
    pub counters: [(Few<u64>, Few<f64>); 2],
    pub has_arguments: bool,
    pub has_typed_arguments: bool,
    pub has_flows: bool,
    /// The times of an event of the old kind, each with whether it counts from the one before.
    pub time_us: Option<(i64, bool)>,
    pub thread_time_us: Option<(i64, bool)>,
    pub legacy: Legacy<'a>,
}

impl<'a> TrackEvent<'a> {
    #[inline]
    pub(super) fn decode(&mut self, mut message: &'a [u8]) -> Decoded<()> {
        use track_event::*;
        self.message = message;
        while let Some((number, field)) = wire::next_field(&mut message)? {
            match number {
                TYPE => self.kind = field.number()?,
                TRACK_UUID => self.track = Some(field.number()?),
                NAME_IID => self.name_iid = field.number()?,
                NAME => self.name = field.bytes()?,
                CATEGORY_IIDS => field.each_varint(|iid| match self.category_iid {
                    0 => self.category_iid = iid,
                    _ => self.has_more_categories = true,
                })?,
                CATEGORIES => self.has_more_categories = true,
                SOURCE_LOCATION_IID => self.source_iid = field.number()?,
                SOURCE_LOCATION => self.source = field.bytes()?,
                LOG_MESSAGE => self.log_message = Some(field.bytes()?),
                COUNTER_VALUE => self.value = Some(field.signed()? as f64),
                FLOAT_COUNTER_VALUE => self.value = Some(field.float()?),
                EXTRA_TRACKS | EXTRA_FLOAT_TRACKS => {
                    let tracks = &mut self.counters[usize::from(number != EXTRA_TRACKS)].0;
                    field.each_varint(|uuid| push_counter(tracks, uuid))?;
                }
                EXTRA_VALUES => field
                    .each_varint(|it| push_counter(&mut self.counters[0].1, it as i64 as f64))?,
                EXTRA_FLOAT_VALUES => field.each_fixed(|bits| {
                    push_counter(&mut self.counters[1].1, f64::from_bits(bits))
                })?,
                ANNOTATIONS | TASK_EXECUTION => self.has_arguments = true,
                FLOW_IDS | ENDING_FLOW_IDS | OLD_FLOW_IDS | OLD_ENDING_FLOW_IDS => {
                    self.has_flows = true;
                }
                TIME_US | TIME_DELTA_US => {
                    self.time_us = Some((field.signed()?, number != TIME_US))
                }
                THREAD_TIME_US | THREAD_TIME_DELTA_US => {
                    self.thread_time_us = Some((field.signed()?, number != THREAD_TIME_US));
                }
                LEGACY_EVENT => self.decode_legacy(field.bytes()?)?,
                _ => self.has_typed_arguments |= matches!(field, Field::Bytes(_)),
            }
        }
        Ok(())
    }

    fn decode_legacy(&mut self, mut message: &'a [u8]) -> Decoded<()> {
        use legacy_event::*;
        let legacy = &mut self.legacy;
        while let Some((number, field)) = wire::next_field(&mut message)? {
            match number {
                NAME_IID => self.name_iid = field.number()?,
                PHASE => {
                    let letter = u8::try_from(field.number()?).ok().filter(u8::is_ascii_graphic);
                    legacy.phase = letter.unwrap_or(0);
                }
                DURATION_US => legacy.duration_us = Some(field.signed()?),
                UNSCOPED_ID | LOCAL_ID | GLOBAL_ID => legacy.id = Some((number, field.number()?)),
                ID_SCOPE => legacy.id_scope = field.bytes()?,
                BIND_ID => legacy.bind_id = Some(field.number()?),
                FLOW_DIRECTION => legacy.flow_direction = field.number()?,
                INSTANT_SCOPE => legacy.instant_scope = field.number()?,
                BIND_TO_ENCLOSING => legacy.binds_to_enclosing = field.number()? != 0,
                PID => legacy.pid = Some(field.signed()?),
                TID => legacy.tid = Some(field.signed()?),
                _ => {}
            }
        }
        Ok(())
    }
}

#[inline]
fn push_counter<T>(list: &mut Few<T>, item: T) {
    if list.len() < MAX_EXTRA_COUNTERS {
        list.push(item);
    }
}
