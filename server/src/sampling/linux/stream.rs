//! Makes a stream of chunks for each process, as if the process had sent them.

use std::hash::{BuildHasher, RandomState};
use std::sync::Arc;
use std::time::SystemTime;

use rustc_hash::FxHashMap;
use tickscope_wire::extra::Entry;
use tickscope_wire::meta::{self, Definition, Position, Program};
use tickscope_wire::{ChunkKind, Event, Header, Kind, Nanos, columns};
use tokio::sync::mpsc::UnboundedSender;

use super::perf_map::PerfMap;
use super::record::{Inside, Occasion, Record, What};
use super::symbols::Symbols;
use super::thread::{Output, Sampling, Thread, Waker, push_gap};
use crate::sampling::Chunk;
use crate::system;

/// A chunk is sent this often, or at this many events.
const INTERVAL: Nanos = 200_000_000;
const MAX_EVENTS: usize = 16_384;
/// A process whose threads all wait still gets a chunk this often, so that its waits are known to last.
const HEARTBEAT: Nanos = 1_000_000_000;

struct SampledProcess {
    id: u64,
    program: Arc<Program>,
    /// What the process's clock is ahead of the collector's.
    shift: Nanos,
    threads: FxHashMap<u32, Thread>,
    out: Output,
    definitions: u64,
    position: Position,
}

pub(super) struct Streams {
    by_pid: FxHashMap<u32, SampledProcess>,
    /// The process of each thread.
    pids: FxHashMap<u32, u32>,
    symbols: Symbols,
    chunks: UnboundedSender<Chunk>,
    sampling: Sampling,
    now: Nanos,
    flushed: Nanos,
    /// Up to this time, records of some processor were lost.
    blind_until: Nanos,
}

impl Streams {
    pub(super) fn new(rate: u32, has_kernel: bool, chunks: UnboundedSender<Chunk>) -> Streams {
        let now = system::monotonic_now();
        Streams {
            by_pid: FxHashMap::default(),
            pids: FxHashMap::default(),
            symbols: Symbols::default(),
            sampling: Sampling { period: 1_000_000_000 / Nanos::from(rate), has_kernel },
            chunks,
            now,
            flushed: now,
            blind_until: Nanos::MIN,
        }
    }

    pub(super) fn take(&mut self, record: Record) {
        let Record { time, pid, tid, cpu, .. } = record;
        match record.what {
            What::Fork { parent_tid, .. } => {
                let name = self.thread(parent_tid).map(|(parent, _)| parent.name.clone());
                self.add_thread(&record, name.unwrap_or_default()).begin(time);
            }
            What::Found { ref name } => _ = self.add_thread(&record, name.clone()),
            What::Wake { woken, is_interrupt } => {
                let is_other = self.pids.get(&woken) != Some(&pid);
                let waker = self.thread(tid).filter(|_| !is_interrupt && tid != woken);
                let waker =
                    waker.map(|(it, pid)| Waker { tid: it.own_id(), pid: is_other.then_some(pid) });
                if let Some((thread, _)) = self.thread(woken) {
                    thread.wake(time, waker);
                }
            }
            What::Blind { until } => {
                self.blind_until = self.blind_until.max(until);
                for SampledProcess { threads, out, .. } in self.by_pid.values_mut() {
                    for thread in threads.values_mut() {
                        thread.lose(time, cpu, self.sampling, out);
                    }
                }
            }
            What::Map { .. } | What::Sample { .. } | What::Nothing => {}
            // A command is first seen at its `exec`, and a thread's beginning may have been lost.
            What::Name { .. } | What::Stack(Occasion::Tick, _)
                if self.pids.get(&tid) != Some(&pid) =>
            {
                self.add_thread(&record, String::new());
                self.take_for_thread(record);
            }
            _ => self.take_for_thread(record),
        }
    }

    /// A sampled thread, and the id that its process knows itself by.
    fn thread(&mut self, tid: u32) -> Option<(&mut Thread, u32)> {
        let stream = self.by_pid.get_mut(self.pids.get(&tid)?)?;
        Some((stream.threads.get_mut(&tid)?, stream.program.pid))
    }

    fn add_thread(&mut self, &Record { time, pid, tid, .. }: &Record, name: String) -> &mut Thread {
        self.pids.insert(tid, pid);
        let stream =
            self.by_pid.entry(pid).or_insert_with(|| SampledProcess::new(pid, time, name.clone()));
        stream.threads.entry(tid).insert_entry(Thread::new(tid, name)).into_mut()
    }

    fn take_for_thread(&mut self, Record { time, pid, tid, cpu, what }: Record) {
        if let What::Lost(count) = what {
            // The thread that hears of a loss may be no sampled one.
            let owner =
                self.by_pid.contains_key(&pid).then_some(pid).or(self.by_pid.keys().min().copied());
            if let Some(SampledProcess { threads, out, .. }) =
                owner.and_then(|pid| self.by_pid.get_mut(&pid))
            {
                let thread = threads.keys().min().map_or(0, |&tid| tid);
                push_gap(&mut out.batch, Event { start: time, thread, ..Event::default() }, count);
            }
            return;
        }
        let (Some(stream), sampling) = (self.by_pid.get_mut(&pid), self.sampling) else { return };
        let (Some(thread), out) = (stream.threads.get_mut(&tid), &mut stream.out) else { return };
        match what {
            What::Inside(inside, inner_id) => {
                thread.inner_id = Some(inner_id);
                stream.move_inside(inside, time, &self.chunks);
            }
            What::Throttle { is_on } => thread.throttle(time, is_on),
            What::Name { name, is_exec: false } => thread.name = name,
            What::Name { name, is_exec: true } => {
                // The first thread's id goes to whichever thread has called `exec`.
                if thread.has_ended() {
                    *thread = Thread::new(tid, String::new());
                }
                thread.name.clone_from(&name);
                thread.run(time, cpu, sampling, out);
                out.dictionary.forget_frames();
                out.dictionary.new.push(Definition::ProcessName(name));
            }
            What::Stack(Occasion::Tick, stack) => {
                thread.run(time, cpu, sampling, out);
                thread.sample(
                    time,
                    self.symbols.sample(&stack, &mut out.dictionary),
                    sampling,
                    out,
                );
            }
            What::Stack(Occasion::Leaving, stack) => {
                thread.leaving = Some(self.symbols.wait(&stack, &mut out.dictionary))
            }
            What::Stack(Occasion::Blocked(reason, since), stack) => {
                let (named, _) = self.symbols.wait(&stack, &mut out.dictionary);
                thread.find_blocked(since, reason, named.stack, sampling, out);
            }
            What::SwitchIn => thread.run(time, cpu, sampling, out),
            What::SwitchOut { is_preempted } => {
                thread.leave(time, is_preempted, time < self.blind_until, sampling, out)
            }
            What::Exit => thread.end(time, sampling, out),
            _ => {}
        }
        if stream.out.batch.events.len() >= MAX_EVENTS {
            stream.send(time, &self.chunks);
        }
    }

    /// Notes that every record up to `now` has been taken, and sends the chunks that are due.
    pub(super) fn reach(&mut self, now: Nanos) {
        self.now = now;
        for stream in self.by_pid.values_mut() {
            stream.out.dictionary.perf_map.may_have_grown = true;
        }
        if now - self.flushed >= INTERVAL {
            self.flush();
        }
    }

    fn flush(&mut self) {
        let now = self.now;
        self.flushed = now;
        self.by_pid.retain(|pid, stream| {
            for thread in stream.threads.values_mut() {
                thread.tell(now, self.sampling, &mut stream.out);
            }
            let is_due = now + stream.shift - stream.position.time >= HEARTBEAT
                && stream.threads.values().any(Thread::is_waiting);
            if is_due || !stream.out.batch.events.is_empty() {
                stream.send(now, &self.chunks);
            }
            for (tid, _) in stream.threads.extract_if(|_, thread| thread.has_ended()) {
                if self.pids.get(&tid) == Some(pid) {
                    self.pids.remove(&tid);
                }
            }
            if stream.threads.is_empty() {
                stream.end(&self.chunks);
            }
            !stream.threads.is_empty()
        });
    }

    /// Sends the rest. What goes on is unfinished.
    pub(super) fn finish(mut self) {
        for SampledProcess { threads, out, .. } in self.by_pid.values_mut() {
            for thread in threads.values_mut() {
                thread.end(self.now, self.sampling, out);
            }
        }
        self.flush();
    }
}

impl SampledProcess {
    fn new(pid: u32, started: Nanos, name: String) -> SampledProcess {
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
        let mut out = Output::default();
        out.dictionary.perf_map = PerfMap::of(pid);
        let host = rustix::system::uname().nodename().to_string_lossy().into_owned();
        out.dictionary.new.push(Definition::Host(host));
        SampledProcess {
            shift: 0,
            id: RandomState::new().hash_one((pid, started)) | 1,
            program: program.into(),
            out,
            threads: FxHashMap::default(),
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
            let perf_map = std::mem::take(&mut self.out.dictionary.perf_map);
            *self = SampledProcess {
                threads,
                ..SampledProcess::new(pid, now, self.program.name.clone())
            };
            self.out.dictionary.perf_map = perf_map;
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

    fn send(&mut self, now: Nanos, chunks: &UnboundedSender<Chunk>) {
        let send = |chunk| drop(chunks.send((self.program.clone(), chunk)));
        for part in std::mem::take(&mut self.out.dictionary.new).chunks(1024) {
            send(
                Header {
                    sequence: self.definitions,
                    ..Header::new(ChunkKind::DEFINITIONS, self.id)
                }
                .seal_lz4(&meta::encode_items(part)),
            );
            self.definitions += 1;
        }
        let mut tids: Vec<_> = self.out.batch.events.iter().map(|event| event.thread).collect();
        tids.sort_unstable();
        tids.dedup();
        for (tid, thread) in tids.into_iter().filter_map(|tid| Some((tid, self.threads.get(&tid)?)))
        {
            let row = Event {
                kind: Kind::Thread,
                start: now,
                thread: tid,
                value: thread.own_id().into(),
                ..Event::default()
            };
            self.out.batch.push(row, &Entry::Name(&thread.name).to_vec());
        }
        self.out.batch.events.iter_mut().for_each(|event| event.start += self.shift);
        self.out.batch.events.sort_by_key(|event| (event.thread, event.kind, event.start));
        let (Position { sequence, time: start, .. }, events) =
            (self.position, self.out.batch.events.len() as u32);
        let end = (now + self.shift).max(start);
        let header =
            Header { sequence, start, end, events, ..Header::new(ChunkKind::EVENTS, self.id) };
        send(columns::encode(&self.out.batch).seal_lz4(header));
        self.position = Position::after(&header);
        self.out.batch.clear();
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
        let mut streams = Streams::new(1000, true, sender);
        let start = streams.now;
        let steps = [
            (0, What::Found { name: "busy".into() }),
            (1, What::SwitchIn),
            (2, What::Throttle { is_on: true }),
            (5, What::Throttle { is_on: false }),
            (6, What::Throttle { is_on: true }),
            (10, What::SwitchOut { is_preempted: true }),
            (90, What::SwitchIn),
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
