//! Random programs go through ring, wire, file and index, and come out as a plain model says.
#![allow(missing_docs)]

use std::cell::Cell;
use std::collections::BTreeMap;
use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::{Arc, Mutex};

use proptest::prelude::*;
use proptest::test_runner::{RngAlgorithm, TestRng};
use tickscope_ring::record::{self, Code, Record, Token};
use tickscope_ring::{
    Arena, Drain, Host, Layout, Priority, Producer, Reading, Ticks, Timebase, Word,
};
use tickscope_trace::extra::{Entry, Value};
use tickscope_trace::output::scratch_file;
use tickscope_trace::{Event, Flags, Kind, Nanos, Observer, Silent, Trace};
use tickscope_trace::{Window, index::ChunkFile};
use tickscope_wire::meta::{self, Definition, Program, Site};
use tickscope_wire::{ChunkKind, Header};

const SITES: u32 = 70;
const KEYS: [&str; 3] = ["a", "entity", "a key of more than sixteen bytes"];

/// Two ticks a nanosecond.
struct Clock(Cell<Nanos>);

impl Host for Clock {
    fn now(&self) -> Ticks {
        Ticks(2 * self.0.get() as u64)
    }
    fn allows_fast_path(&self) -> bool {
        false
    }
    fn took_block(&self, _: u64) {}
    fn wait_for_room(&self) -> bool {
        false
    }
}

/// A zone or a plot sample.
#[derive(Clone, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
struct Row {
    tid: u32,
    start: Nanos,
    site: u32,
    depth: u16,
    duration: Nanos,
    is_unfinished: bool,
    sample: Option<u64>,
    extra: Vec<u8>,
}

/// A thread of the program, and beside it the model: a stack of zones, and a list of rows.
struct Thread<'a> {
    tid: u32,
    producer: Producer<'a>,
    clock: &'a Clock,
    /// The guards that the program holds. Their zones may have been cut off.
    guards: Vec<Token>,
    open: Vec<(Token, Row)>,
    last_time: Nanos,
    rows: Vec<Row>,
    dropped: [u64; 2],
}

impl Thread<'_> {
    fn write(
        &mut self,
        code: Code,
        numbers: &[u64],
        blob: &[[u8; 8]],
        is_zone: bool,
    ) -> Option<Token> {
        let token =
            self.producer.write(Record { code, numbers, blob }, Priority::Begin, self.clock);
        if token.is_none() {
            self.producer.lose(is_zone, self.clock.now());
            self.dropped[usize::from(!is_zone)] += 1;
        }
        token
    }

    /// The time of the record just written: a thread's times never tie.
    fn time(&mut self) -> Nanos {
        self.last_time = self.clock.0.get().max(self.last_time + 1);
        self.last_time
    }

    /// Begins a zone, in one record with the end of `ended`.
    fn begin(&mut self, site: u32, ended: Option<Token>) {
        let token = match ended {
            Some(ended) => self.write(Code::next(site), &[ended.bits().into()], &[], true),
            None => self.write(Code::begin(site), &[], &[], true),
        };
        let Some(token) = token else { return self.guards.extend(ended) };
        let start = self.time();
        ended.into_iter().for_each(|ended| self.model_end(ended));
        let depth = self.open.len() as u16;
        self.open.push((token, Row { tid: self.tid, start, site, depth, ..Row::default() }));
        self.guards.push(token);
    }

    fn end(&mut self, guard: Token) {
        self.producer.write(Record::bare(Code::end(guard)), Priority::End, self.clock).unwrap();
        self.time();
        self.model_end(guard);
    }

    fn model_end(&mut self, guard: Token) {
        if let Some(depth) = self.open.iter().rposition(|(token, _)| *token == guard) {
            self.model_cut(depth + 1, self.last_time);
            let (_, zone) = self.open.pop().unwrap();
            self.rows.push(Row { duration: self.last_time - zone.start, ..zone });
        }
    }

    fn model_cut(&mut self, keep: usize, end: Nanos) {
        let cut = self.open.drain(keep..).map(|(_, zone)| zone);
        self.rows.extend(cut.map(|zone| Row {
            duration: end - zone.start,
            is_unfinished: true,
            ..zone
        }));
    }

    fn add_field(&mut self, guard: Token, keys: &[u32; 3], rng: &mut TestRng) {
        let (key, number) =
            (rng.random_range(0..3), rng.random::<u64>() >> rng.random_range(0..64));
        let text = "grüße, ".repeat(5);
        let text = &text[..text.floor_char_boundary(rng.random_range(0..40))];
        let (tag, value) = [
            (0, Value::Signed(number as i64)),
            (1, Value::Unsigned(number)),
            (2, Value::Float(f64::from_bits(number))),
            (3, Value::Bool(false)),
            (4, Value::Bool(true)),
            (5, Value::Text(text)),
        ][rng.random_range(0..6)];
        let (entry, zone) = (Entry::Field(KEYS[key], value).to_vec(), guard.bits().into());
        let written = if rng.random_ratio(1, 8) {
            let padded = [&entry[..], &[0; 7]].concat();
            self.write(
                Code::FIELDS,
                &[zone, record::blob_lengths(entry.len(), 0)],
                padded.as_chunks().0,
                false,
            )
        } else {
            let (numbers, blob) =
                if tag == 5 { record::text_field(guard, text) } else { ([zone, number], &[][..]) };
            self.write(Code::field(tag, keys[key]), &numbers, blob, false)
        };
        if let Some((_, zone)) =
            self.open.iter_mut().rfind(|(token, _)| *token == guard).filter(|_| written.is_some())
        {
            zone.extra.extend(entry);
        }
    }

    /// One thing that a program may do. It begins zones with `eagerness` in 100.
    fn act(&mut self, eagerness: u32, keys: &[u32; 3], rng: &mut TestRng) {
        let (site, held) = (rng.random_range(1..SITES), self.guards.len());
        let any_guard = rng.random_range(0..held.max(1));
        match rng.random_range(0..400) {
            ..8 => {
                let sample = Some(Event::pack_plot_value(rng.random_range(0..1000).into()));
                if self
                    .write(Code::instant(Kind::Plot, site), sample.as_slice(), &[], false)
                    .is_some()
                {
                    let start = self.time();
                    self.rows.push(Row { tid: self.tid, start, site, sample, ..Row::default() });
                }
            }
            _ if held == 0 => self.begin(site, None),
            8 => _ = self.guards.pop(),
            9 if eagerness <= 50 => {
                let guard = self.guards.remove(any_guard);
                self.end(guard);
            }
            10..14 => self.add_field(self.guards[any_guard], keys, rng),
            14..60 => self.add_field(self.guards[held - 1], keys, rng),
            60..64 => {
                let ended = self.guards.pop();
                self.begin(site, ended);
            }
            _ if rng.random_ratio(eagerness, 100) => self.begin(site, None),
            _ => {
                let guard = self.guards.pop().unwrap();
                self.end(guard);
            }
        }
    }
}

fn sweep(drain: &mut Drain<'_>, clock: &Clock, file: &mut ChunkFile) {
    drain.observe(Reading { ticks: clock.now(), nanos: clock.0.get() });
    drain.begin_sweep(true, clock.0.get() % 5 == 0);
    while let Some(sealed) = drain.next_chunk(|| None) {
        file.append(&sealed.bytes).unwrap();
        drain.release();
    }
}

fn new_file() -> ChunkFile {
    let mut file = ChunkFile::new(scratch_file().unwrap()).unwrap();
    let sites = (1..SITES).map(|id| Definition::Site(id, Site { line: id, ..Site::default() }));
    file.append(&meta::chunk(ChunkKind::PROGRAM, 1, &Program::default())).unwrap();
    file.append(&Header::new(ChunkKind::DEFINITIONS, 1).seal_lz4(&meta::encode_items(sites)))
        .unwrap();
    file
}

/// Counts the bytes that are indexed, and keeps the warnings.
#[derive(Default)]
struct Work(AtomicU64, Mutex<Vec<String>>);

impl Observer for Work {
    fn advance(&self, bytes: u64) {
        self.0.fetch_add(bytes, Relaxed);
    }
    fn warn(&self, message: &str) {
        self.1.lock().unwrap().push(message.into());
    }
}

/// Runs a program of so many steps. Returns its trace, the model's rows and the events it dropped.
fn record(seed: u8, steps: u32) -> (Trace, Vec<Row>, [u64; 2]) {
    let rng = &mut TestRng::from_seed(RngAlgorithm::ChaCha, &[seed; 32]);
    let mut pick = |choices: &[u32]| choices[rng.random_range(0..choices.len())];
    let (block, blocks) = (pick(&[24, 64, 4096]), pick(&[6, 40, 400]));
    let (chunk_events, sweep_every) =
        (pick(&[1, 30, 16_384]), pick(&[steps / 1000 + 2, steps / 20, steps]));
    let (grain, burst, thread_count) = (pick(&[1, 1, 1, 40]), pick(&[1, 500]), pick(&[1, 2, 5]));
    let layout = Layout {
        slots: 5,
        small: (blocks, block),
        large: (0, block),
        reserve: (2000, 64),
        tail: 4,
        keys: 16,
    };
    let words: Vec<_> = (0..layout.words()).map(|_| Word::new(0)).collect();
    let (arena, clock) = (Arena::new(&words, layout).unwrap(), &Clock(Cell::new(1)));
    let keys = KEYS.map(|key| arena.add_key(key).unwrap());
    assert_eq!(arena.add_key(&"no room".repeat(8)), None);
    let mut drain =
        Drain::new(arena, 1, Timebase::new(Reading::default(), 1 << 31), chunk_events as usize);
    let mut threads = Vec::from_iter((1..=thread_count).map(|tid| {
        let (producer, (guards, open, rows)) =
            (Producer::attach(&arena, tid).unwrap(), Default::default());
        Thread { tid, producer, clock, guards, open, last_time: 0, rows, dropped: [0; 2] }
    }));

    let (mut file, work) = (new_file(), Arc::new(Work::default()));
    let (mut follower, mut running, mut eagerness) = (file.follower().unwrap(), 0, 45);
    let mut exact_time: Nanos = 100;
    for _ in 0..steps {
        // Some pauses outlast an edge's lower half, and the clock's.
        let bits = if rng.random_ratio(1, 1500) {
            rng.random_range(20..36)
        } else {
            rng.random_range(1..9)
        };
        exact_time += rng.random_range(1..1_i64 << bits);
        clock.0.set(exact_time - exact_time % Nanos::from(grain));
        if rng.random_ratio(1, burst) {
            running = rng.random_range(0..threads.len());
        }
        if rng.random_ratio(1, 700) {
            eagerness = [10, 45, 45, 50, 90][rng.random_range(0..5)];
        }
        let thread = &mut threads[running];
        thread.act(if thread.open.len() > 900 { 10 } else { eagerness }, &keys, rng);
        if rng.random_ratio(1, sweep_every) {
            sweep(&mut drain, clock, &mut file);
            if rng.random_ratio(1, 1 + steps / sweep_every / 3) {
                follower.refresh(work.clone()).unwrap();
            }
        }
    }

    // The first thread ends. The others are still running when the program is killed.
    threads[0].producer.detach();
    sweep(&mut drain, clock, &mut file);
    let (mut rows, mut dropped) = (Vec::new(), [0; 2]);
    for mut thread in threads {
        thread.model_cut(
            0,
            if thread.tid == 1 { thread.last_time + 1 } else { drain.position().time },
        );
        rows.extend(thread.rows);
        dropped = [0, 1].map(|kind| dropped[kind] + thread.dropped[kind]);
    }
    rows.sort();
    let written = file.written();
    let trace = file.finish(work.clone()).unwrap();
    assert_eq!(work.0.load(Relaxed), written - 12, "each byte behind the preamble is indexed once");
    let finished = follower.refresh(work.clone()).unwrap().unwrap();
    assert!(
        follower.is_finished() && work.1.lock().unwrap().is_empty() && trace.warnings().is_empty()
    );
    (finished.observed_by(Arc::new(Silent)), rows, dropped)
}

fn check(seed: u8, steps: u32) -> [usize; 3] {
    let (trace, wanted, dropped) = record(seed, steps);
    let (catalog, totals) = (trace.catalog(), trace.totals());
    let tid = |thread: u32| catalog.threads[thread as usize].tid.number().unwrap() as u32;
    let (mut events, mut found) =
        (trace.events(Window::ALL).only_kinds(&[Kind::Zone, Kind::Plot]), Vec::new());
    while let Some((event, extra)) = events.next_event().unwrap() {
        found.push(Row {
            tid: tid(event.thread),
            start: event.start,
            site: catalog.sites[event.site as usize].line,
            depth: event.depth,
            duration: event.duration,
            is_unfinished: event.flags == Flags::UNFINISHED,
            sample: (event.kind == Kind::Plot).then_some(event.value),
            extra: extra.to_vec(),
        });
    }
    found.sort();
    found.iter().zip(&wanted).for_each(|(found, wanted)| assert_eq!(found, wanted, "seed {seed}"));
    assert_eq!(found.len(), wanted.len(), "seed {seed}");

    let zones = || wanted.iter().filter(|row| row.sample.is_none());
    let unfinished = zones().filter(|zone| zone.is_unfinished).count();
    assert_eq!(
        [
            totals.count(Kind::Zone),
            totals.unfinished_zones,
            totals.dropped_zones,
            totals.dropped_others
        ],
        [zones().count() as u64, unfinished as u64, dropped[0], dropped[1]],
        "seed {seed}"
    );

    // The summaries have each lane's count and its longest zone.
    let add =
        |lane: &mut (u64, Nanos), count, longest| *lane = (lane.0 + count, lane.1.max(longest));
    let (mut summed, mut modelled) = (BTreeMap::new(), BTreeMap::new());
    zones().for_each(|zone| {
        add(modelled.entry((zone.tid, zone.depth.into())).or_default(), 1, zone.duration)
    });
    for (lane, cells) in trace.overview(Window::ALL, Nanos::MAX / 4).unwrap().lanes {
        for cell in cells.iter().filter(|_| lane.kind == Kind::Zone) {
            add(summed.entry((tid(lane.thread), lane.key)).or_default(), cell.count, cell.longest);
        }
    }
    assert_eq!(summed, modelled, "seed {seed}");
    [unfinished, dropped[0] as usize, zones().map(|zone| zone.depth.into()).max().unwrap_or(0)]
}

#[test]
fn short_programs() {
    (0..150).for_each(|seed| _ = check(seed, 2000));
}

#[test]
fn long_programs() {
    let seen = (0..16).map(|seed| check(seed, 150_000));
    let [unfinished, dropped, depth] =
        seen.fold([0; 3], |most, seen| [0, 1, 2].map(|at| most[at].max(seen[at])));
    assert!(unfinished > 100 && dropped > 100 && depth > 600, "the programs reach every path");
}
