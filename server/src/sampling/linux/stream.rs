//! Makes a stream of chunks for each process, as if the process had sent them.

use std::hash::{BuildHasher, RandomState};
use std::sync::Arc;
use std::time::SystemTime;

use rustc_hash::FxHashMap;
use tickscope_wire::extra::{Entry, Value};
use tickscope_wire::meta::{self, Definition, Position, Program, Site};
use tickscope_wire::{Batch, ChunkKind, Event, Header, Kind, Nanos, columns};
use tokio::sync::mpsc::UnboundedSender;

use super::perf::{Record, What};
use super::symbols::{Dictionary, Symbols};
use crate::sampling::Chunk;
use crate::system;

/// A chunk is sent this often, or at this many events.
const INTERVAL: Nanos = 200_000_000;
const MAX_EVENTS: usize = 16_384;

#[derive(Default)]
struct Thread {
    name: String,
    /// Since when it has been on a processor, and on which.
    running: Option<(Nanos, u32)>,
    has_ended: bool,
}

struct Stream {
    id: u64,
    program: Arc<Program>,
    dictionary: Dictionary,
    threads: FxHashMap<u32, Thread>,
    batch: Batch,
    definitions: u64,
    position: Position,
}

pub struct Streams {
    by_pid: FxHashMap<u32, Stream>,
    symbols: Symbols,
    chunks: UnboundedSender<Chunk>,
    now: Nanos,
    flushed: Nanos,
    /// The time of the last record from each processor.
    last_heard: FxHashMap<u32, Nanos>,
}

impl Streams {
    pub fn new(chunks: UnboundedSender<Chunk>) -> Streams {
        let now = system::monotonic_now();
        Streams {
            by_pid: FxHashMap::default(),
            symbols: Symbols::new(),
            chunks,
            now,
            flushed: now,
            last_heard: FxHashMap::default(),
        }
    }

    pub fn take(&mut self, Record { time, pid, tid, cpu, what }: Record) {
        let heard_before = self.last_heard.insert(cpu, time).unwrap_or(time).min(time);
        let name = match what {
            What::Fork { parent_pid, parent_tid } => self
                .by_pid
                .get(&parent_pid)
                .and_then(|parent| Some(parent.threads.get(&parent_tid)?.name.clone())),
            // A thread may be switched after its exit, when it has no id any more.
            What::Switch { .. } | What::Exit
                if !self
                    .by_pid
                    .get(&pid)
                    .is_some_and(|stream| stream.threads.contains_key(&tid)) =>
            {
                return;
            }
            What::Map { .. } | What::Sample(..) | What::Nothing => return,
            _ => None,
        };
        if let What::Lost(_) = what {
            // Whoever ran there may have left unseen.
            for stream in self.by_pid.values_mut() {
                stream
                    .runs(|on| on == cpu)
                    .into_iter()
                    .for_each(|(tid, _)| stream.stop_thread(tid, heard_before));
            }
        }
        let stream = self
            .by_pid
            .entry(pid)
            .or_insert_with(|| Stream::new(pid, time, name.clone().unwrap_or_default()));
        let thread = stream.threads.entry(tid).or_default();
        let event = Event { start: time, thread: tid, ..Event::default() };
        match what {
            What::Fork { .. } => {
                *thread = Thread { name: name.unwrap_or_default(), ..Thread::default() }
            }
            What::Name { name, is_exec } => {
                thread.name.clone_from(&name);
                if is_exec {
                    thread.running.get_or_insert((time, cpu));
                    stream.dictionary.forget_frames();
                    stream.dictionary.new.push(Definition::ProcessName(name));
                }
            }
            What::Stack(frames) => {
                thread.running.get_or_insert((time, cpu));
                let (stack, site) = self.symbols.stack(&frames, &mut stream.dictionary);
                stream
                    .batch
                    .push(Event { kind: Kind::SAMPLE, site, value: stack.into(), ..event }, &[]);
            }
            What::Switch { is_in: true } => {
                thread.running = Some((time, cpu)).filter(|_| !thread.has_ended)
            }
            What::Lost(count) => {
                let fields = [("dropped_others", 0), ("lost_samples", count)]
                    .map(|(key, count)| Entry::Field(key, Value::Unsigned(count)).to_vec());
                stream.batch.push(
                    Event {
                        kind: Kind::GAP,
                        start: heard_before,
                        duration: time - heard_before,
                        ..event
                    },
                    &fields.concat(),
                );
            }
            _ => {
                thread.has_ended |= matches!(what, What::Exit);
                stream.stop_thread(tid, time);
            }
        }
        if stream.batch.events.len() >= MAX_EVENTS {
            stream.send(time, &self.chunks);
        }
    }

    /// Every record up to `now` has been taken.
    pub fn reach(&mut self, now: Nanos) {
        self.now = now;
        if now - self.flushed >= INTERVAL {
            self.flush();
        }
    }

    pub fn flush(&mut self) {
        self.flushed = self.now;
        self.by_pid.retain(|_, stream| {
            // A run that goes on is cut here, so that it shows in a live view.
            for (tid, (_, cpu)) in stream.runs(|_| true) {
                stream.stop_thread(tid, self.now);
                stream.threads.entry(tid).or_default().running = Some((self.now, cpu));
            }
            stream.send(self.now, &self.chunks);
            stream.threads.retain(|_, thread| !thread.has_ended);
            !stream.threads.is_empty()
        });
    }
}

impl Stream {
    fn new(pid: u32, started: Nanos, name: String) -> Stream {
        let wall = SystemTime::UNIX_EPOCH.elapsed().map_or(0, |wall| wall.as_nanos() as i64);
        let (started_wall, position) = (
            wall - (system::monotonic_now() - started),
            Position { time: started, ..Position::default() },
        );
        let program = Program {
            pid,
            name,
            boot_id: meta::clock_identity(),
            started,
            started_wall,
            delivered: position,
            is_sampled: true,
        };
        Stream {
            id: RandomState::new().hash_one((pid, started)) | 1,
            program: program.into(),
            dictionary: Dictionary::default(),
            threads: FxHashMap::default(),
            batch: Batch::default(),
            definitions: 0,
            position,
        }
    }

    /// The threads that are on one of some processors.
    fn runs(&self, is_wanted: impl Fn(u32) -> bool) -> Vec<(u32, (Nanos, u32))> {
        self.threads
            .iter()
            .filter_map(|(&tid, thread)| {
                Some((tid, thread.running.filter(|run| is_wanted(run.1))?))
            })
            .collect()
    }

    fn stop_thread(&mut self, tid: u32, now: Nanos) {
        let Some((start, cpu)) =
            self.threads.get_mut(&tid).and_then(|thread| thread.running.take())
        else {
            return;
        };
        let site = self.dictionary.site(Site { name: format!("CPU {cpu}"), ..Site::default() });
        self.batch.push(
            Event {
                kind: Kind::RUNNING,
                start,
                duration: (now - start).max(0),
                thread: tid,
                site,
                value: cpu.into(),
                ..Event::default()
            },
            &[],
        );
    }

    fn send(&mut self, now: Nanos, chunks: &UnboundedSender<Chunk>) {
        let send = |chunk| drop(chunks.send((self.program.clone(), chunk)));
        for part in std::mem::take(&mut self.dictionary.new).chunks(1024) {
            send(
                Header {
                    sequence: self.definitions,
                    ..Header::new(ChunkKind::DEFINITIONS, self.id)
                }
                .seal_lz4(&meta::encode_items(part)),
            );
            self.definitions += 1;
        }
        let mut tids: Vec<_> = self.batch.events.iter().map(|event| event.thread).collect();
        tids.sort_unstable();
        tids.dedup();
        for (tid, thread) in tids.into_iter().filter_map(|tid| Some((tid, self.threads.get(&tid)?)))
        {
            let row = Event {
                kind: Kind::THREAD,
                start: now,
                thread: tid,
                value: tid.into(),
                ..Event::default()
            };
            self.batch.push(row, &Entry::Name(&thread.name).to_vec());
        }
        if !self.batch.events.is_empty() {
            self.batch.events.sort_by_key(|event| (event.thread, event.kind, event.start));
            let (Position { sequence, time: start, .. }, events) =
                (self.position, self.batch.events.len() as u32);
            let header = Header {
                sequence,
                start,
                end: now.max(start),
                events,
                ..Header::new(ChunkKind::EVENTS, self.id)
            };
            send(columns::encode(&self.batch).seal_lz4(header));
            self.position = Position::after(&header);
            self.batch.clear();
        }
    }
}
