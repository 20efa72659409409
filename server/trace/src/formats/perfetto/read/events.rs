//! Turns a track event into the event that it is in Chrome's JSON, or into one of tickscope's own kinds.

use std::io::Write;

use anyhow::Result;
use tickscope_wire::Traits;
use tickscope_wire::extra::{Entry, Sink, TAG_ARGS, TAG_MEMBERS, TEXT_END, Value};

use super::annotations::Arguments;
use super::flows;
use super::late::{LATE, LateTracks, onto_async_track};
use super::omissions::{Loss, Omissions};
use super::sequences::{Interned, Sequence};
use super::track_event::{Legacy, TrackEvent};
use super::tracks::{Destination, Tracks};
use crate::formats::json::Gatherer;
use crate::formats::perfetto::schema::{
    interned, legacy_event, log_message, source_location, track_event,
};
use crate::formats::perfetto::wire::{self, Decoded, Malformed};
use crate::import::{Binding, FlowPoint, Role, Sorter};
use crate::model::catalog::{Id, LEVELS, Site};
use crate::model::json::{MOVED_LEVEL, text};
use crate::{Event, Flags, Kind, Nanos};

/// The most bytes of an event's name, and of its categories.
const MAX_NAME: usize = 8 << 20;
/// The level of a message, by the priority of a log message.
const PRIORITIES: [&str; 8] = ["info", "info", "trace", "debug", "info", "warn", "error", "error"];

pub(super) struct Converter {
    pub gatherer: Gatherer,
    pub tracks: Tracks,
    pub omissions: Omissions,
    /// The bytes of the names, members and arguments so far.
    pub text_bytes: u64,
    /// The events of late tracks that are no halves, and the points of flows on those tracks. A point has
    /// the kind of a flow, and its role as its depth.
    unplaced: Sorter,
    /// This field and those below are about the current event. Its members are each after a comma.
    pub(super) site: Site,
    pub(super) members: Vec<u8>,
    pub(super) arguments: Arguments,
    points: Vec<FlowPoint>,
    extra: Vec<u8>,
}

impl Converter {
    pub(super) fn new(sort_budget: usize) -> Converter {
        let (gatherer, unplaced) = (Gatherer::new(sort_budget), Sorter::new(sort_budget / 8));
        Converter {
            gatherer,
            tracks: Default::default(),
            omissions: Default::default(),
            text_bytes: 0,
            unplaced,
            site: Default::default(),
            members: Default::default(),
            arguments: Default::default(),
            points: Default::default(),
            extra: Default::default(),
        }
    }

    #[inline]
    pub(super) fn add(
        &mut self,
        read: &TrackEvent<'_>,
        start: Nanos,
        sequence: &mut Sequence,
    ) -> Result<()> {
        self.members.clear();
        self.add_extra_values(read, start, sequence)?;
        let uuid = read.track.or(sequence.defaults.track);
        let phase = match (read.kind, read.legacy.phase) {
            (track_event::COUNTER, _) => {
                self.read_details(read, &sequence.interned)?;
                return self.add_value(uuid.unwrap_or(0), read.value, start, sequence);
            }
            (_, phase @ 1..) => phase,
            (track_event::BEGIN, _) => b'B',
            (track_event::END, _) => b'E',
            (track_event::INSTANT, _) => b'i',
            _ => {
                self.omissions.add(Loss::NoType, 1);
                return Ok(());
            }
        };
        self.omissions.add(Loss::TypedArguments, read.has_typed_arguments.into());
        self.read_details(read, &sequence.interned)?;
        let (thread, phase) = self.locate(read, uuid, phase, sequence);
        let flags = if self.arguments.is_unfinished { Flags::UNFINISHED } else { Flags::default() };
        let event = Event { start, thread, flags, ..Event::default() };
        let log = read.log_message.map(|log| log_message(log, &sequence.interned)).transpose()?;
        match log {
            Some((body, level)) if b"iIn".contains(&phase) => {
                self.members.clear();
                let message = Event { kind: Kind::Message, value: level_number(level), ..event };
                return self.push(message, Some(Entry::Text(body)), None);
            }
            Some((body, _)) => {
                self.text_bytes += body.len() as u64;
                self.arguments.add("log_message", Value::Text(body));
            }
            None => {}
        }
        self.add_by_phase(event, phase, &read.legacy)
    }

    /// The interned stack that the current event names, if that is an exported wait.
    #[inline]
    pub(super) fn stack_of_wait(&self) -> Option<u64> {
        let Traits { category, value_argument, .. } = Kind::Wait.traits();
        let stack =
            (self.site.category == *category).then(|| self.arguments.get(value_argument))?;
        stack?.parse().ok().filter(|&iid| iid != 0)
    }

    /// Looks up an event's site, arguments and flows.
    #[inline]
    fn read_details(&mut self, read: &TrackEvent<'_>, interned: &Interned) -> Decoded<()> {
        let Site { name, category, file, line, .. } = &mut self.site;
        match read.name_iid {
            0 if read.name.is_empty() => name.clear(),
            0 => (*String::from_utf8_lossy(read.name)).clone_into(name),
            iid => interned.text(interned::NAMES, iid).clone_into(name),
        }
        category.clear();
        if read.has_more_categories {
            join_categories(read.message, interned, category)?;
        } else if read.category_iid != 0 {
            category.push_str(interned.text(interned::CATEGORIES, read.category_iid));
        }
        let source = match read.source_iid {
            0 => read.source,
            iid => interned.message(interned::SOURCE_LOCATIONS, iid),
        };
        (*wire::find_text(source, source_location::FILE)?).clone_into(file);
        *line = wire::find_number(source, source_location::LINE)? as u32;
        let len = name.len() + category.len() + file.len();
        self.text_bytes += len as u64;
        if len > MAX_NAME {
            return Err(Malformed("a name is longer than the limit of 8 MiB"));
        }
        self.points.clear();
        flows::carried(read, &mut self.points)?;
        self.arguments.clear();
        let message = if read.has_arguments { read.message } else { &[] };
        let result = self.arguments.read(message, interned);
        self.text_bytes += self.arguments.len() as u64;
        result
    }

    /// The thread of an event, and its phase there. Adds the members that tell its track.
    #[inline]
    fn locate(
        &mut self,
        read: &TrackEvent<'_>,
        uuid: Option<u64>,
        phase: u8,
        sequence: &Sequence,
    ) -> (u32, u8) {
        let (legacy, gatherer) = (&read.legacy, &mut self.gatherer);
        // Without a track, an event of the old kind is on its writer's thread, unless it names another.
        let is_trackless = uuid.is_none() || uuid == Some(0) && read.kind == 0;
        let writer = sequence.writer.filter(|_| is_trackless || legacy.tid.is_some());
        let ids = match (legacy.pid, writer) {
            _ if uuid.is_some_and(|uuid| uuid != 0) => None,
            (Some(pid), _) => Some((pid, legacy.tid)),
            (None, writer) => writer.map(|(pid, tid)| (pid, legacy.tid.or(Some(tid)))),
        };
        let place = match ids {
            Some((pid, tid)) => Destination::Thread(
                gatherer.thread(Id::Number(pid), tid.map_or(Id::Missing, Id::Number)),
            ),
            None => self.tracks.place(uuid.unwrap_or(0), gatherer),
        };
        match place {
            Destination::Thread(thread) => (thread, phase),
            Destination::Late(number) => (LATE | number, phase),
            Destination::Async(mut thread, name) => {
                if let Some(tid) = self.arguments.tid {
                    thread = gatherer
                        .thread_in(gatherer.catalog.process_number(thread), Id::Number(tid));
                }
                (thread, onto_async_track(phase, uuid.unwrap_or(0), &name, &mut self.members))
            }
        }
    }

    #[inline]
    fn add_by_phase(&mut self, mut event: Event, phase: u8, legacy: &Legacy<'_>) -> Result<()> {
        let is_of = |kind: Kind| self.site.category == kind.traits().category;
        (event.kind, event.value) = (Kind::Other, phase.into());
        match phase {
            // The export makes these only because Perfetto ties each end of a flow to a slice.
            b'i' | b'n' | b'B' | b'b' | b'E' | b'e' if is_of(Kind::Flow) => return Ok(()),
            b'i' | b'n' if is_of(Kind::Message) => return self.add_message(event),
            b'i' | b'n'
                if let Some(kind) = Kind::of_moment_category(self.site.category.as_bytes()) =>
            {
                self.members.clear();
                let key = Some(kind.traits().value_argument).filter(|key| !key.is_empty());
                let value =
                    key.and_then(|key| self.arguments.remove(key)?.parse().ok()).unwrap_or(0);
                return self.push_named(Event { kind, value, ..event }, None, None);
            }
            b'i' if let Some((folded, calls)) = self.arguments.folded_calls(event) => {
                self.members.clear();
                self.arguments.json.clear();
                calls.write(&mut self.arguments.links);
                return self.push_named(folded, None, None);
            }
            b'N' | b'D' if is_of(Kind::Alloc) => return self.add_memory(event, phase, legacy),
            b'C' if event.thread < LATE && self.add_series(event)? => return Ok(()),
            b'M' if event.thread < LATE => return self.take_name(event.thread),
            b'X' => {
                let duration = legacy.duration_us.and_then(|micros| micros.checked_mul(1000));
                match duration.filter(|it| (0..=Event::MAX_TIME - event.start).contains(it)) {
                    Some(duration) => {
                        event = Event { kind: Kind::Zone, value: 0, duration, ..event }
                    }
                    None => event.flags = Flags::OPEN,
                }
            }
            // Slices of the oldest async kind pair by their names, whatever their categories.
            b'S' | b'F' if legacy.id.is_some() => {
                event.value = if phase == b'S' { b'b' } else { b'e' }.into();
                self.members.extend_from_slice(br#","scope":"#);
                text::string(&mut self.members, &self.site.name);
            }
            b'i' | b'I' if legacy.instant_scope != 0 => {
                let scope = ['g', 'p'].get(legacy.instant_scope as usize - 1).unwrap_or(&'t');
                write!(self.members, r#","s":"{scope}""#)?;
            }
            b'f' if legacy.binds_to_enclosing => self.members.extend_from_slice(br#","bp":"e""#),
            _ => {}
        }
        if b"BEbe".contains(&(event.value as u8)) {
            event.flags = event.flags | Flags::OPEN;
        }
        if b"stf".contains(&phase) {
            self.arguments.make_json();
        }
        write_id(legacy, &mut self.members)?;
        let process = self.gatherer.catalog.threads.get(event.thread as usize).map(|it| it.process);
        let point = flows::of_flow_event(legacy, &self.site, process.unwrap_or(0));
        self.push_named(event, None, point)
    }

    fn add_message(&mut self, event: Event) -> Result<()> {
        let level = self.arguments.remove(MOVED_LEVEL).or_else(|| self.arguments.remove("level"));
        let (value, text) = (level_number(&level.unwrap_or_default()), self.site.name.clone());
        self.members.clear();
        self.push(Event { kind: Kind::Message, value, ..event }, Some(Entry::Text(&text)), None)
    }

    fn add_memory(&mut self, event: Event, phase: u8, legacy: &Legacy<'_>) -> Result<()> {
        let kind = if phase == b'N' { Kind::Alloc } else { Kind::Free };
        let event = Event { kind, value: legacy.id.map_or(0, |(_, address)| address), ..event };
        let bytes = self.arguments.remove("bytes").and_then(|bytes| bytes.parse().ok());
        let size = bytes.map(|bytes| Entry::Field("bytes", Value::Unsigned(bytes)));
        self.members.clear();
        match self.site.name.is_empty() {
            true => self.push(event, size, None),
            false => self.push_named(event, size, None),
        }
    }

    fn take_name(&mut self, thread: u32) -> Result<()> {
        let (name, catalog) = (self.arguments.get("name"), &mut self.gatherer.catalog);
        let thread = &mut catalog.threads[thread as usize];
        let named = match &*self.site.name {
            "thread_name" => &mut thread.name,
            "process_name" => &mut catalog.processes[thread.process as usize].name,
            _ => return Ok(()),
        };
        super::tracks::rename(named, &name.unwrap_or_default(), "");
        Ok(())
    }

    /// Adds an event of the current site. Once there are too many sites, it carries its own name.
    #[inline]
    fn push_named(
        &mut self,
        event: Event,
        first: Option<Entry<'_>>,
        point: Option<FlowPoint>,
    ) -> Result<()> {
        let is_needed = event.kind != Kind::Other && event.kind != Kind::Zone;
        // The end of a slice has no name.
        let Site { name, category, file, line, .. } = &self.site;
        let is_blank = name.is_empty() && category.is_empty() && file.is_empty() && *line == 0;
        if let Some(site) =
            is_blank.then_some(0).or_else(|| self.gatherer.site(&self.site, is_needed))
        {
            return self.push(Event { site, ..event }, first, point);
        }
        let name = std::mem::take(&mut self.site.name);
        (self.site.file, self.site.line) = Default::default();
        let site = self.gatherer.site(&self.site, true).unwrap_or(0);
        self.push(Event { site, ..event }, Some(Entry::Name(&name)), point)
    }

    /// Adds an event with the current members, arguments and flows, behind `first`.
    #[inline]
    fn push(
        &mut self,
        event: Event,
        first: Option<Entry<'_>>,
        point: Option<FlowPoint>,
    ) -> Result<()> {
        let extra = &mut self.extra;
        extra.clear();
        if let Some(entry) = first {
            entry.write(extra);
        }
        self.text_bytes += (extra.len() + self.members.len()) as u64;
        for (tag, json) in [(TAG_MEMBERS, &self.members), (TAG_ARGS, &self.arguments.json)] {
            if !json.is_empty() {
                extra.push(tag);
                extra.put(json);
                extra.push(TEXT_END);
            }
        }
        extra.put(&self.arguments.fields);
        extra.put(&self.arguments.links);

        let is_late = event.thread >= LATE;
        let Event { start, thread, site, .. } = event;
        for point in &self.points {
            let carrier = Event { start, thread, site, kind: Kind::Flow, ..Event::default() };
            if is_late {
                let depth = point.role as u16;
                self.unplaced.push(Event { value: point.flow, depth, ..carrier }, &[])?;
            } else {
                self.gatherer.flows.push(*point, carrier, &[])?;
            }
        }
        if is_late && !event.flags.any(Flags::OPEN) {
            return self.unplaced.push(event, extra);
        }
        self.gatherer.push(event, extra, point)
    }

    /// Places the events of late tracks, but for the halves. Returns what places those too.
    pub(super) fn finish(mut self) -> Result<(Gatherer, LateTracks, Omissions)> {
        let late = LateTracks(self.tracks.place_late(&mut self.gatherer));
        self.unplaced.drain(|event, extra| {
            if event.kind != Kind::Flow {
                let (event, extra) = late.place(event, extra);
                return self.gatherer.push(event, &extra, None);
            }
            let role = Role::ALL[usize::from(event.depth)];
            let point = FlowPoint { flow: event.value, role, binding: Binding::Carrier };
            self.gatherer.flows.push(point, late.place(Event { value: 0, ..event }, &[]).0, &[])
        })?;
        Ok((self.gatherer, late, self.omissions))
    }
}

fn level_number(level: &str) -> u64 {
    LEVELS.iter().position(|known| *known == level).unwrap_or(0) as u64
}

/// The text of a log message, and its level.
fn log_message<'a>(message: &[u8], interned: &'a Interned) -> Decoded<(&'a str, &'static str)> {
    let body =
        interned.text(interned::LOG_BODIES, wire::find_number(message, log_message::BODY_IID)?);
    let priority = wire::find_number(message, log_message::PRIORITY)?;
    let body = &body[..body.floor_char_boundary(MAX_NAME)];
    Ok((body, PRIORITIES.get(priority as usize).unwrap_or(&"info")))
}

/// Joins the categories with commas, as Chrome's JSON has them.
fn join_categories(mut event: &[u8], interned: &Interned, joined: &mut String) -> Decoded<()> {
    let mut add = |category: &str| {
        if joined.len() <= MAX_NAME {
            joined.extend((!joined.is_empty()).then_some(','));
            joined.push_str(category);
        }
    };
    while let Some((number, field)) = wire::next_field(&mut event)? {
        match number {
            track_event::CATEGORIES => add(&field.text()?),
            track_event::CATEGORY_IIDS => {
                field.each_varint(|iid| add(interned.text(interned::CATEGORIES, iid)))?;
            }
            _ => {}
        }
    }
    Ok(())
}

fn write_id(legacy: &Legacy<'_>, members: &mut Vec<u8>) -> Result<()> {
    match legacy.id {
        Some((legacy_event::LOCAL_ID, id)) => write!(members, r#","id2":{{"local":"{id:#x}"}}"#)?,
        Some((legacy_event::GLOBAL_ID, id)) => write!(members, r#","id2":{{"global":"{id:#x}"}}"#)?,
        Some((_, id)) => write!(members, r#","id":"{id:#x}""#)?,
        None => {}
    }
    if !legacy.id_scope.is_empty() && !b"SF".contains(&legacy.phase) {
        members.extend_from_slice(br#","scope":"#);
        let scope = String::from_utf8_lossy(legacy.id_scope);
        text::string(members, super::tracks::shortened(&scope));
    }
    Ok(())
}
