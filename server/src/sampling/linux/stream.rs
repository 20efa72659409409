//! Makes a stream of chunks for each process, as if the process had sent them.

use std::hash::{BuildHasher, RandomState};
use std::sync::Arc;
use std::time::SystemTime;

use rustc_hash::FxHashMap;
use tickscope_wire::extra::Entry;
use tickscope_wire::meta::{self, Definition, Position, Program, Site};
use tickscope_wire::{Batch, ChunkKind, Event, Header, Kind, Nanos, columns, gap};
use tokio::sync::mpsc::UnboundedSender;

use super::record::{Inside, Record, What};
use super::symbols::{Dictionary, Symbols};
use crate::sampling::Chunk;
use crate::system;

/// A chunk is sent this often, or at this many events.
const INTERVAL: Nanos = 200_000_000;
const MAX_EVENTS: usize = 16_384;

#[derive(Default)]
struct Thread {
    name: String,
    /// Since when the thread has been on a processor, and on which.
    running: Option<(Nanos, u32)>,
    has_ended: bool,
    /// The id that the thread knows itself by, if that is another.
    inner_id: Option<u32>,
    /// Since when the kernel has taken no samples of the thread, and for how long in all before
    /// that.
    throttled_since: Option<Nanos>,
    throttled: Nanos,
}

struct Stream {
    id: u64,
    program: Arc<Program>,
    /// What the process's clock is ahead of the collector's.
    shift: Nanos,
    dictionary: Dictionary,
    threads: FxHashMap<u32, Thread>,
    batch: Batch,
    definitions: u64,
    position: Position,
}

pub(super) struct Streams {
    by_pid: FxHashMap<u32, Stream>,
    symbols: Symbols,
    chunks: UnboundedSender<Chunk>,
    /// The running time from one sample to the next.
    period: Nanos,
    now: Nanos,
    flushed: Nanos,
    /// The time of the last record from each processor.
    last_heard: FxHashMap<u32, Nanos>,
}

impl Streams {
    pub(super) fn new(rate: u32, chunks: UnboundedSender<Chunk>) -> Streams {
        let now = system::monotonic_now();
        Streams {
            by_pid: FxHashMap::default(),
            symbols: Symbols::default(),
            period: 1_000_000_000 / Nanos::from(rate),
            chunks,
            now,
            flushed: now,
            last_heard: FxHashMap::default(),
        }
    }

    pub(super) fn take(&mut self, Record { time, pid, tid, cpu, what }: Record) {
        let heard_before = self.last_heard.insert(cpu, time).unwrap_or(time).min(time);
        let name = match what {
            What::Fork { parent_pid, parent_tid } => self
                .by_pid
                .get(&parent_pid)
                .and_then(|parent| Some(parent.threads.get(&parent_tid)?.name.clone())),
            // A thread may be switched after its exit, when it has no id any more.
            What::Switch { .. } | What::Throttle { .. } | What::Inside(..) | What::Exit
                if !self
                    .by_pid
                    .get(&pid)
                    .is_some_and(|stream| stream.threads.contains_key(&tid)) =>
            {
                return;
            }
            What::Found { ref name } => Some(name.clone()),
            What::Map { .. } | What::Sample { .. } | What::Nothing => return,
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
            What::Fork { .. } | What::Found { .. } => {
                *thread = Thread { name: name.unwrap_or_default(), ..Thread::default() }
            }
            What::Inside(inside, inner_id) => {
                thread.inner_id = Some(inner_id);
                stream.move_inside(inside, time, &self.chunks);
            }
            What::Throttle { is_on: true } => _ = thread.throttled_since.get_or_insert(time),
            What::Throttle { is_on: false } => thread.end_throttle(time),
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
                    .push(Event { kind: Kind::Sample, site, value: stack.into(), ..event }, &[]);
            }
            What::Switch { is_in: true } => {
                thread.running = Some((time, cpu)).filter(|_| !thread.has_ended)
            }
            What::Lost(count) => {
                let gap = Event { start: heard_before, duration: time - heard_before, ..event };
                push_gap(&mut stream.batch, gap, count);
            }
            _ => {
                thread.has_ended |= matches!(what, What::Exit);
                thread.end_throttle(time);
                stream.stop_thread(tid, time);
            }
        }
        if stream.batch.events.len() >= MAX_EVENTS {
            stream.send(time, &self.chunks);
        }
    }

    /// Notes that every record up to `now` has been taken, and sends the chunks that are due.
    pub(super) fn reach(&mut self, now: Nanos) {
        self.now = now;
        if now - self.flushed >= INTERVAL {
            self.flush();
        }
    }

    pub(super) fn flush(&mut self) {
        self.flushed = self.now;
        self.by_pid.retain(|_, stream| {
            // A run that goes on is cut here, so that it shows in a live view.
            for (tid, (_, cpu)) in stream.runs(|_| true) {
                stream.stop_thread(tid, self.now);
                stream.threads.entry(tid).or_default().running = Some((self.now, cpu));
            }
            for (&tid, thread) in
                stream.threads.iter_mut().filter(|it| it.1.throttled >= self.period)
            {
                let count = (thread.throttled / self.period) as u64;
                push_gap(
                    &mut stream.batch,
                    Event { start: self.now, thread: tid, ..Event::default() },
                    count,
                );
                thread.throttled %= self.period;
            }
            stream.send(self.now, &self.chunks);
            stream.threads.retain(|_, thread| !thread.has_ended);
            if stream.threads.is_empty() {
                stream.end(&self.chunks);
            }
            !stream.threads.is_empty()
        });
    }
}

fn push_gap(batch: &mut Batch, row: Event, lost_samples: u64) {
    let fields = gap::fields([(gap::OTHERS, 0), (gap::SAMPLES, lost_samples)]);
    batch.push(Event { kind: Kind::Gap, ..row }, &fields);
}

impl Thread {
    fn end_throttle(&mut self, now: Nanos) {
        self.throttled += self.throttled_since.take().map_or(0, |since| (now - since).max(0));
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
            boot_id: meta::system_identity("self"),
            started,
            started_wall,
            delivered: position,
            is_sampled: true,
        };
        let mut dictionary = Dictionary::default();
        let host = rustix::system::uname().nodename().to_string_lossy().into_owned();
        dictionary.new.push(Definition::Host(host));
        Stream {
            shift: 0,
            id: RandomState::new().hash_one((pid, started)) | 1,
            program: program.into(),
            dictionary,
            threads: FxHashMap::default(),
            batch: Batch::default(),
            definitions: 0,
            position,
        }
    }

    /// Gives the process the id and the clock that it has itself.
    fn move_inside(
        &mut self,
        Inside { pid, system, shift }: Inside,
        now: Nanos,
        chunks: &UnboundedSender<Chunk>,
    ) {
        if (pid, &system) == (self.program.pid, &self.program.boot_id) {
            return;
        }
        // What a stream has said of its process stands, so a change takes a new stream.
        if self.position.sequence > 0 {
            self.send(now, chunks);
            self.end(chunks);
            let threads = std::mem::take(&mut self.threads);
            *self = Stream { threads, ..Stream::new(pid, now, self.program.name.clone()) };
        }
        let started = self.program.started + shift - std::mem::replace(&mut self.shift, shift);
        self.position.time = started;
        let (boot_id, delivered) = (system, self.position);
        self.program =
            Program { pid, boot_id, started, delivered, ..(*self.program).clone() }.into();
    }

    fn end(&self, chunks: &UnboundedSender<Chunk>) {
        let _ = chunks
            .send((self.program.clone(), Header::new(ChunkKind::END, self.id).seal_plain(&[])));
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
                kind: Kind::Running,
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
        if self.batch.events.is_empty() {
            return;
        }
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
                kind: Kind::Thread,
                start: now,
                thread: tid,
                value: thread.inner_id.unwrap_or(tid).into(),
                ..Event::default()
            };
            self.batch.push(row, &Entry::Name(&thread.name).to_vec());
        }
        self.batch.events.iter_mut().for_each(|event| event.start += self.shift);
        self.batch.events.sort_by_key(|event| (event.thread, event.kind, event.start));
        let (Position { sequence, time: start, .. }, events) =
            (self.position, self.batch.events.len() as u32);
        let end = (now + self.shift).max(start);
        let header =
            Header { sequence, start, end, events, ..Header::new(ChunkKind::EVENTS, self.id) };
        send(columns::encode(&self.batch).seal_lz4(header));
        self.position = Position::after(&header);
        self.batch.clear();
    }
}

#[cfg(test)]
mod tests {
    use tickscope_trace::index::ChunkFile;

    use super::*;

    /// Only a lower limit for the whole machine would make the kernel throttle a test.
    #[test]
    fn throttled_time_counts_as_lost_samples_while_the_thread_runs() {
        let (sender, mut chunks) = tokio::sync::mpsc::unbounded_channel();
        let mut streams = Streams::new(1000, sender);
        let start = streams.now;
        let steps = [
            (0, What::Found { name: "busy".into() }),
            (1, What::Switch { is_in: true }),
            (2, What::Throttle { is_on: true }),
            (5, What::Throttle { is_on: false }),
            (6, What::Throttle { is_on: true }),
            (10, What::Switch { is_in: false }),
            (90, What::Switch { is_in: true }),
            (90, What::Throttle { is_on: false }),
        ];
        for (millis, what) in steps {
            streams.take(Record { time: start + millis * 1_000_000, pid: 7, tid: 7, cpu: 0, what });
        }
        streams.reach(start + INTERVAL);
        let mut file = ChunkFile::new(tempfile::tempfile().unwrap()).unwrap();
        while let Ok((_, chunk)) = chunks.try_recv() {
            file.append(&chunk).unwrap();
        }
        assert_eq!(
            file.finish(Arc::new(tickscope_trace::Silent)).unwrap().totals().lost_samples,
            3 + 4
        );
    }
}
