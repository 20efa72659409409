//! The newest chunks of all programs, in memory.

use std::collections::{HashMap, VecDeque};
use std::time::{Duration, Instant};

use tickscope_trace::index::Watcher;
use tickscope_trace::{Event, Nanos};
use tickscope_wire::Header;
use tickscope_wire::meta::Program;

pub(super) struct Chunk {
    pub header: Header,
    pub stored: Vec<u8>,
    /// The stretch that it tells of, on the wall clock.
    pub from: Nanos,
    pub until: Nanos,
    pub arrived: Instant,
}

impl Chunk {
    pub(super) fn bytes(&self) -> u64 {
        (size_of::<Chunk>() + self.stored.len()) as u64
    }
}

pub(super) struct StreamHistory {
    pub program: Program,
    /// Puts its times on the wall clock.
    offset: Nanos,
    pub watcher: Watcher,
    pub definitions: Vec<(Header, Vec<u8>)>,
    pub chunks: VecDeque<Chunk>,
    /// No more of it is expected.
    pub has_left: bool,
}

impl StreamHistory {
    pub(super) fn on_wall_clock(&self, time: Nanos) -> Nanos {
        time.saturating_add(self.offset).clamp(-Event::MAX_TIME, Event::MAX_TIME)
    }
}

pub(super) struct History {
    pub streams: HashMap<u64, StreamHistory>,
    /// Programs that share a monotonic clock share an offset, whatever the wall clock did between.
    clocks: HashMap<String, Nanos>,
    pub bytes: u64,
    limit: u64,
    /// Chunks up to this time have gone for lack of room.
    pub crowded_out_until: Nanos,
}

impl History {
    pub(super) fn new(limit: u64) -> History {
        History {
            streams: Default::default(),
            clocks: Default::default(),
            bytes: 0,
            limit,
            crowded_out_until: Nanos::MIN,
        }
    }

    pub(super) fn clear(&mut self) {
        *self = History::new(self.limit);
    }

    pub(super) fn stream(
        &mut self,
        id: u64,
        program: &Program,
        watcher: impl FnOnce() -> Watcher,
    ) -> &mut StreamHistory {
        self.streams.entry(id).or_insert_with(|| {
            let by_wall = program.started_wall.saturating_sub(program.started);
            let offset = match program.clock() {
                "" => by_wall,
                clock => *self.clocks.entry(clock.to_owned()).or_insert(by_wall),
            };
            StreamHistory {
                program: program.clone(),
                offset,
                watcher: watcher(),
                definitions: Default::default(),
                chunks: Default::default(),
                has_left: Default::default(),
            }
        })
    }

    /// Adds a chunk of events to a stream that is known, and makes room for it.
    pub(super) fn push(&mut self, chunk: Chunk) {
        while self.bytes + chunk.bytes() > self.limit
            && let Some(oldest) = self.pop_oldest()
        {
            self.crowded_out_until = self.crowded_out_until.max(oldest.until);
        }
        if let Some(stream) = self.streams.get_mut(&chunk.header.stream) {
            self.bytes += chunk.bytes();
            stream.chunks.push_back(chunk);
        }
    }

    fn pop_oldest(&mut self) -> Option<Chunk> {
        let holding = self.streams.values_mut().filter(|stream| !stream.chunks.is_empty());
        let oldest = holding.min_by_key(|stream| stream.chunks[0].arrived)?.chunks.pop_front();
        oldest.inspect(|chunk| self.bytes -= chunk.bytes())
    }

    /// Forgets the chunks that are older than `age` and end before `needed_from`. A program that is
    /// still expected also keeps the time `before` its last word and its last frame, however long ago that
    /// was. Returns the streams of which nothing is left, and forgets those too.
    pub(super) fn forget(&mut self, age: Duration, needed_from: Nanos, before: Nanos) -> Vec<u64> {
        for stream in self.streams.values_mut() {
            let frame = stream.watcher.oldest_frame().map(|time| stream.on_wall_clock(time));
            let moments = frame.into_iter().chain(stream.chunks.back().map(|last| last.until));
            let own = moments.filter(|_| !stream.has_left).map(|time| time - before);
            let needed_from = own.fold(needed_from, Nanos::min);
            let is_over =
                |chunk: &mut Chunk| chunk.arrived.elapsed() > age && chunk.until < needed_from;
            while let Some(chunk) = stream.chunks.pop_front_if(is_over) {
                self.bytes -= chunk.bytes();
            }
        }
        let gone = self.streams.extract_if(|_, stream| stream.has_left && stream.chunks.is_empty());
        let gone: Vec<_> = gone.map(|(id, _)| id).collect();
        if !gone.is_empty() {
            self.clocks
                .retain(|clock, _| self.streams.values().any(|it| it.program.clock() == clock));
        }
        gone
    }

    /// The earliest time from `from` on such that all chunks since take at most `bytes`.
    pub(super) fn start_within(&self, from: Nanos, bytes: u64) -> Nanos {
        let chunks = self.streams.values().flat_map(|stream| &stream.chunks);
        let mut chunks: Vec<_> = chunks.filter(|chunk| chunk.until >= from).collect();
        chunks.sort_by_key(|chunk| std::cmp::Reverse(chunk.until));
        let mut total = 0;
        let too_old = chunks.into_iter().find(|chunk| {
            total += chunk.bytes();
            total > bytes
        });
        too_old.map_or(from, |chunk| chunk.until + 1)
    }
}
