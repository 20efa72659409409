//! Takes each packet apart, and hands its parts to what keeps them.

use anyhow::{Result, ensure};
use rustc_hash::FxHashMap;

use super::clocks::Moment;
use super::events::Converter;
use super::gpu_stages::GpuStages;
use super::machines::Machines;
use super::omissions::Loss;
use super::packets::Content;
use super::samples::Samples;
use super::sequences::{Sequence, Sequences};
use super::track_event::TrackEvent;
use super::tracks::{self, shortened};
use crate::Nanos;
use crate::formats::json::own_keys::{self, OwnKeys};
use crate::formats::perfetto::schema::{chrome_events, clock, packet, process_tree, thread};
use crate::formats::perfetto::wire::{self, Decoded, Field, Malformed};

/// A short packet may refer to long interned texts. The events may take this many bytes, and this many
/// more for each byte of the packets.
const FREE_EXPANSION: u64 = 256 << 20;
const MAX_EXPANSION: u64 = 1000;
/// The bytes of the system's names of processes and threads that are kept.
const MAX_SYSTEM_NAMES: usize = 8 << 20;

#[derive(Default)]
struct Packet<'a> {
    sequence: u64,
    machine: u64,
    timestamp: Option<u64>,
    clock: Option<u64>,
    flags: u64,
    follows_loss: bool,
    is_first: bool,
    interned: &'a [u8],
    defaults: Option<&'a [u8]>,
    /// What the packet is about, with the number of that field.
    data: Option<(u32, &'a [u8])>,
    /// A track's descriptor. Some writers describe a track in the packet of its first event.
    track: Option<&'a [u8]>,
}

impl<'a> Packet<'a> {
    #[inline]
    fn decode(mut message: &'a [u8]) -> Decoded<Packet<'a>> {
        use packet::*;
        let mut packet = Packet::default();
        while let Some((number, field)) = wire::next_field(&mut message)? {
            match (number, field) {
                (TRACK_EVENT, _) => packet.data = Some((number, field.bytes()?)),
                (SEQUENCE_ID, _) => packet.sequence = field.number()?,
                (MACHINE_ID, _) => packet.machine = field.number()?,
                (TIMESTAMP, _) => packet.timestamp = Some(field.number()?),
                (CLOCK_ID, _) => packet.clock = Some(field.number()?),
                (SEQUENCE_FLAGS, _) => packet.flags |= field.number()?,
                (STATE_CLEARED, _) => {
                    packet.flags |= u64::from(field.number()? != 0) * CLEARS_STATE
                }
                (PREVIOUS_DROPPED, _) => packet.follows_loss = field.number()? != 0,
                (IS_FIRST, _) => packet.is_first = field.number()? != 0,
                (INTERNED_DATA, _) => packet.interned = field.bytes()?,
                (DEFAULTS, _) => packet.defaults = Some(field.bytes()?),
                (TRACK_DESCRIPTOR, _) => packet.track = Some(field.bytes()?),
                (_, Field::Bytes(data)) if !BOOKKEEPING.contains(&number) => {
                    packet.data = packet.data.or(Some((number, data)));
                }
                _ => {}
            }
        }
        Ok(packet)
    }
}

pub(super) struct Dispatcher {
    sequences: Sequences,
    shared: Shared,
    packet_bytes: u64,
}

/// What the packets of all sequences add to.
struct Shared {
    converter: Converter,
    machines: Machines,
    samples: Samples,
    gpu_stages: GpuStages,
    own_keys: OwnKeys,
    /// What the system calls each process, and with `true`, each thread.
    system_names: FxHashMap<(bool, i64), String>,
    system_name_bytes: usize,
}

impl Dispatcher {
    pub(super) fn new(sort_budget: usize, machines: Machines) -> Dispatcher {
        let converter = Converter::new(sort_budget);
        Dispatcher {
            sequences: Sequences::default(),
            shared: Shared {
                converter,
                machines,
                samples: Default::default(),
                gpu_stages: GpuStages::default(),
                own_keys: Default::default(),
                system_names: Default::default(),
                system_name_bytes: Default::default(),
            },
            packet_bytes: 0,
        }
    }

    /// Takes the packet that begins at byte `at`.
    #[inline]
    pub(super) fn take<'a>(&mut self, message: &'a [u8], at: u64) -> Result<Content<'a>> {
        let packet = Packet::decode(message)?;
        if let Some((codec @ (packet::DEFLATED_PACKETS | packet::ZSTD_PACKETS), data)) = packet.data
        {
            return Ok(Content::Compressed(codec, data));
        }
        self.shared.converter.gatherer.machine = packet.machine;
        let taken = self.sequences.with(packet.sequence, |it| self.shared.take(&packet, it));
        // The packet's length and time were read, so the packets after it do not suffer.
        if let Err(error) = taken {
            self.shared.converter.omissions.add_damaged(at, error.downcast::<Malformed>()?);
        }
        self.packet_bytes += message.len() as u64;
        ensure!(
            self.shared.converter.text_bytes <= FREE_EXPANSION + MAX_EXPANSION * self.packet_bytes,
            "its interned texts expand past the limit of {MAX_EXPANSION} times the length of its packets"
        );
        let Converter { tracks, gatherer, .. } = &self.shared.converter;
        tracks.check_limit()?;
        gatherer.check_limits().map(|()| Content::Plain)
    }

    /// What the snapshots have told, if one came too late for some events.
    pub(super) fn late_clocks(&mut self) -> Option<Machines> {
        self.shared.machines.take_if_late()
    }

    /// The events, the Unix time at which their time is zero, and what an export of ours told.
    pub(super) fn finish(self) -> (Converter, Option<Nanos>, OwnKeys) {
        let Shared { mut converter, machines, own_keys, system_names, .. } = self.shared;
        converter.omissions.add(Loss::UnrelatedClock, machines.unrelated());
        let catalog = &mut converter.gatherer.catalog;
        let processes = catalog.processes.iter_mut().map(|it| (false, &it.pid, &mut it.name));
        let threads = catalog.threads.iter_mut().map(|it| (true, &it.tid, &mut it.name));
        for (is_thread, id, name) in processes.chain(threads).filter(|it| it.2.is_empty()) {
            let known = id.number().and_then(|id| system_names.get(&(is_thread, id)));
            *name = known.cloned().unwrap_or_default();
        }
        (converter, machines.epoch(), own_keys)
    }
}

impl Shared {
    #[inline]
    fn take(&mut self, packet: &Packet<'_>, sequence: &mut Sequence) -> Result<()> {
        // A writer cannot know what came before its first packet, and marks that one too.
        let is_loss = packet.follows_loss && !packet.is_first && sequence.is_intact;
        self.converter.omissions.add(Loss::Dropped, is_loss.into());
        if packet.flags & packet::CLEARS_STATE != 0 {
            sequence.clear();
        } else if packet.follows_loss {
            (sequence.is_intact, sequence.time_us) = (false, None);
        }
        packet.defaults.map(|defaults| sequence.set_defaults(defaults)).transpose()?;
        let clocks = self.machines.clocks(packet.machine)?;
        if let Some((packet::CLOCK_SNAPSHOT, snapshot)) = packet.data {
            sequence.interned.add(packet.interned)?;
            return Ok(clocks.add_snapshot(snapshot, &mut sequence.clocks)?);
        }
        let clock = packet.clock.unwrap_or(sequence.defaults.clock);
        let moment = packet.timestamp.and_then(|it| clocks.read(clock, it, &mut sequence.clocks));
        sequence.interned.add(packet.interned)?;

        let Converter { gatherer, tracks, omissions, .. } = &mut self.converter;
        if let Some(track) = packet.track {
            sequence.writer = tracks.describe(track, gatherer)?.or(sequence.writer);
        }
        let Some((kind, data)) = packet.data else { return Ok(()) };
        let lacks_state = packet.flags & packet::NEEDS_STATE != 0 && !sequence.is_intact;
        match kind {
            packet::TRACK_EVENT | packet::PERF_SAMPLE | packet::GPU_STAGE if lacks_state => {
                omissions.add(Loss::NoState, 1);
            }
            packet::TRACK_EVENT | packet::PERF_SAMPLE | packet::GPU_STAGE => {
                self.take_event(kind, data, moment, sequence)?;
            }
            packet::PROCESS_DESCRIPTOR => drop(tracks::describe_process(data, "", gatherer)?),
            packet::THREAD_DESCRIPTOR => {
                let (_, pid, tid) = tracks::describe_thread(data, "", gatherer)?;
                let time = |field| wire::find_number(data, field).map(u64::cast_signed);
                (sequence.writer, tracks.has_threads) = (Some((pid, tid)), true);
                sequence.time_us = Some(time(thread::TIME_US)?);
                sequence.thread_time_us = time(thread::THREAD_TIME_US)?;
            }
            packet::PROCESS_TREE if packet.machine == 0 => self.take_process_tree(data)?,
            packet::CLOCK_SYNC if packet.machine != 0 => {
                self.machines.add_sync(packet.machine, data)?
            }
            packet::CHROME_EVENTS => self.take_chrome_events(data)?,
            _ => omissions.add_packet(kind),
        }
        Ok(())
    }

    #[inline]
    fn take_event(
        &mut self,
        kind: u32,
        data: &[u8],
        mut moment: Option<Moment>,
        sequence: &mut Sequence,
    ) -> Result<()> {
        let mut event = TrackEvent::default();
        if kind == packet::TRACK_EVENT {
            event.decode(data)?;
        }
        if let Some((mut micros, is_delta)) = event.time_us {
            if is_delta {
                sequence.time_us = sequence.time_us.map(|last| last.saturating_add(micros));
                micros = sequence.time_us.unwrap_or(i64::MAX);
            }
            moment = Some((clock::MONOTONIC, micros.saturating_mul(1000)));
        }
        let machine = self.converter.gatherer.machine;
        let Some(time) = moment.and_then(|moment| self.machines.place(machine, moment)) else {
            self.converter.omissions.add(Loss::NoTime, 1);
            return Ok(());
        };
        let added = match kind {
            packet::TRACK_EVENT => self.converter.add(&event, time, sequence).and_then(|()| {
                let Some(iid) = self.converter.stack_of_wait() else { return Ok(()) };
                let stack = self.samples.stack(sequence, iid, &mut self.converter.gatherer)?;
                self.converter.gatherer.exported_stacks.insert(iid, stack);
                Ok(())
            }),
            packet::GPU_STAGE => {
                self.gpu_stages.add(data, time, &sequence.interned, &mut self.converter.gatherer)
            }
            _ => self.samples.add(data, time, sequence, &mut self.converter.gatherer),
        };
        let has_missed = sequence.interned.has_missed.take();
        self.converter.omissions.add(Loss::NoInternedEntry, has_missed.into());
        added
    }

    fn take_process_tree(&mut self, mut tree: &[u8]) -> Decoded<()> {
        use process_tree::*;
        while let Some((list, field)) = wire::next_field(&mut tree)? {
            if !matches!(list, PROCESSES | THREADS) || self.system_name_bytes > MAX_SYSTEM_NAMES {
                continue;
            }
            let (is_thread, mut entry) = (list == THREADS, field.bytes()?);
            let id = wire::find_number(entry, ID)?.cast_signed();
            let name = if is_thread { THREAD_NAME } else { COMMAND_LINE };
            if let Some(name) = wire::next_of(&mut entry, name)? {
                let name = shortened(&name.text()?).to_owned();
                self.system_name_bytes += 100 + name.len();
                let replaced = self.system_names.insert((is_thread, id), name);
                self.system_name_bytes -= replaced.map_or(0, |name| 100 + name.len());
            }
        }
        Ok(())
    }

    /// Reads tickscope's own keys from a `chrome_events` packet. Chrome keeps its metadata in such
    /// a packet, and long ago kept its events there too.
    fn take_chrome_events(&mut self, mut bundle: &[u8]) -> Decoded<()> {
        let mut has_events = false;
        while let Some((number, field)) = wire::next_field(&mut bundle)? {
            has_events |= number != chrome_events::METADATA;
            if number == chrome_events::METADATA
                && wire::find_text(field.bytes()?, chrome_events::NAME)? == own_keys::KEY
            {
                let json = wire::find_text(field.bytes()?, chrome_events::TEXT)?;
                self.own_keys = serde_json::from_str(&json).map_err(|_| {
                    Malformed("the metadata `tickscope` is not what tickscope writes")
                })?;
                (self.converter.tracks.has_threads, self.converter.tracks.is_ours) = (true, true);
            }
        }
        if has_events {
            self.converter.omissions.add_packet(packet::CHROME_EVENTS);
        }
        Ok(())
    }
}
