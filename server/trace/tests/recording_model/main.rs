//! Random programs go through ring, wire, file and index, and come out as a plain model says. Several
//! packers read the rings, and in half of the programs they and the threads fold at any record.
#![allow(missing_docs)]

mod folding;
mod program;

use std::cell::Cell;
use std::collections::BTreeMap;
use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::{Arc, Mutex};

use proptest::prelude::*;
use proptest::test_runner::{RngAlgorithm, TestRng};
use tickscope_ring::{
    Arena, Drain, Folders, Folding, Host, Layout, Packed, Packer, Producer, Reading, Timebase, Word,
};
use tickscope_trace::output::scratch_file;
use tickscope_trace::{Flags, Kind, Nanos, Observer, Silent, Trace};
use tickscope_trace::{Window, index::ChunkFile};
use tickscope_wire::meta::{self, Definition, Program, Site};
use tickscope_wire::{ChunkKind, Header};

use self::program::{Clock, KEYS, Row, SITES, Thread, name_of};

/// The drain and its packers, whose steps come in any order.
struct Workers<'a> {
    drain: Drain<'a>,
    packers: Vec<(Packer<'a>, Option<Packed>)>,
    file: ChunkFile,
    /// The choices of the durations below which a packer folds.
    limits: &'static [u32],
}

impl Workers<'_> {
    /// Begins a sweep, packs a chunk or seals one.
    fn step(&mut self, clock: &Clock, is_forced: bool, rng: &mut TestRng) {
        self.drain.observe(Reading { ticks: clock.now(), nanos: clock.now.get() });
        if !self.drain.is_sweeping() {
            return self.drain.begin_sweep(is_forced, clock.now.get() % 5 == 0);
        }
        let number = rng.random_range(0..self.packers.len());
        let (packer, packed) = &mut self.packers[number];
        if let Some(packed) = packed.take() {
            self.file.append(&self.drain.seal(packed).bytes).unwrap();
            return self.drain.release(packer);
        }
        let below = self.limits[rng.random_range(0..self.limits.len())];
        let folding = (below > 0).then_some((
            Folding { below, sheds: false, insists: below != 3000 },
            clock.folders.names(),
        ));
        *packed = packer.pack(folding, || self.drain.next_task(), || None);
    }

    fn finish_sweep(&mut self, clock: &Clock, rng: &mut TestRng) {
        while self.drain.is_sweeping() {
            self.step(clock, true, rng);
        }
    }
}

fn new_file() -> ChunkFile {
    let mut file = ChunkFile::new(scratch_file().unwrap()).unwrap();
    let sites = (1..SITES)
        .map(|id| Definition::Site(id, Site { name: name_of(id), line: id, ..Site::default() }));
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

/// A program's trace, and its model.
struct Recording {
    trace: Trace,
    rows: Vec<Row>,
    /// The zones and the other events that found no room.
    dropped: [u64; 2],
    joins_zones: bool,
    /// The limit of its packers, if they all folded at that one.
    min_duration: Option<u32>,
}

/// Runs a program of so many steps.
fn record(seed: u8, steps: u32, folds: bool) -> Recording {
    let rng = &mut TestRng::from_seed(RngAlgorithm::ChaCha, &[seed; 32]);
    let mut pick = |choices: &[u32]| choices[rng.random_range(0..choices.len())];
    let (block, blocks) = (pick(&[24, 64, 4096]), pick(&[6, 40, 400]));
    let (chunk_events, sweep_every) =
        (pick(&[1, 30, 16_384]), pick(&[steps / 1000 + 2, steps / 20, steps]));
    let (grain, burst, thread_count) = (pick(&[1, 1, 1, 40]), pick(&[1, 500]), pick(&[1, 2, 5]));
    let (packers, large, large_blocks) =
        (pick(&[1, 2, 4]), pick(&[300, 2048, 8192]), pick(&[16, 60]));
    let (threads_fold, joins_zones) =
        (folds && pick(&[0, 1, 1]) == 1, !folds || pick(&[0, 1]) == 1);
    let limits: [&[u32]; 4] = [&[0], &[0, 40, 3000, 95_000], &[700], &[50_000]];
    let limits = limits[if folds { pick(&[0, 1, 2, 3]) } else { 0 } as usize];
    // A fold does not part records that have one time.
    let (grain, least_step) = if folds { (1, 4) } else { (grain, 1) };
    let layout = Layout {
        slots: 5,
        small: (if folds { 90 } else { blocks }, if folds { 64 } else { block }),
        large: if folds { (large_blocks, large) } else { (0, block) },
        reserve: (2000, 64),
        tail: 4,
        keys: 16,
    };
    let words: Vec<_> = (0..layout.words()).map(|_| Word::new(0)).collect();
    let (arena, folders) = (Arena::new(&words, layout).unwrap(), Folders::new(1, 1 << 31).unwrap());
    (1..SITES).for_each(|site| folders.names().define(site, name_of(site), ""));
    let clock = &Clock { now: Cell::new(1), folders, threads_fold };
    let keys = KEYS.map(|key| arena.add_key(key).unwrap());
    assert_eq!(arena.add_key(&"no room".repeat(8)), None);
    let drain = Drain::new(arena, 1, Timebase::new(Reading::default(), 1 << 31));
    let packers = (0..packers).map(|_| (drain.packer(chunk_events as usize), None)).collect();
    let mut workers = Workers { drain, packers, file: new_file(), limits };
    let mut threads = Vec::from_iter((1..=thread_count).map(|tid| {
        let (producer, (guards, open, rows)) =
            (Producer::attach(&arena, tid).unwrap(), Default::default());
        Thread {
            tid,
            producer,
            clock,
            guards,
            open,
            last_time: 0,
            rows,
            dropped: [0; 2],
            joins_zones,
        }
    }));

    let work = Arc::new(Work::default());
    let (mut follower, mut running, mut eagerness) = (workers.file.follower().unwrap(), 0, 45);
    let mut exact_time: Nanos = 100;
    for _ in 0..steps {
        // Some pauses outlast an edge's lower half, and the clock's.
        let bits = if rng.random_ratio(1, 1500) {
            rng.random_range(20..36)
        } else {
            rng.random_range(1..9)
        };
        exact_time += least_step - 1 + rng.random_range(1..1_i64 << bits);
        clock.now.set(exact_time - exact_time % Nanos::from(grain));
        if rng.random_ratio(1, burst) {
            running = rng.random_range(0..threads.len());
        }
        if rng.random_ratio(1, 700) {
            eagerness = [10, 45, 45, 50, 90][rng.random_range(0..5)];
        }
        let thread = &mut threads[running];
        thread.act(if thread.open.len() > 900 { 10 } else { eagerness }, &keys, rng);
        if workers.drain.is_sweeping() && rng.random_ratio(1, 1 + sweep_every / 50) {
            workers.step(clock, false, rng);
        }
        if rng.random_ratio(1, sweep_every) {
            workers.finish_sweep(clock, rng);
            workers.step(clock, !folds, rng);
            if rng.random_ratio(1, 1 + steps / sweep_every / 3) {
                follower.refresh(work.clone()).unwrap();
            }
        }
    }

    // The first thread ends. The others are still running when the program is killed.
    threads[0].producer.detach();
    workers.finish_sweep(clock, rng);
    workers.step(clock, true, rng);
    workers.finish_sweep(clock, rng);
    let Workers { drain, file, .. } = workers;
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
    let min_duration = (limits.len() == 1).then_some(limits[0]);
    Recording {
        trace: finished.observed_by(Arc::new(Silent)),
        rows,
        dropped,
        joins_zones,
        min_duration,
    }
}

/// The zones and plot samples of a trace, in order.
fn rows_of(trace: &Trace) -> Vec<Row> {
    let catalog = trace.catalog();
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
    found
}

fn check(seed: u8, steps: u32) -> [usize; 3] {
    let Recording { trace, rows: wanted, dropped, .. } = record(seed, steps, false);
    let (found, totals) = (rows_of(&trace), trace.totals());
    let tid = |thread: u32| trace.catalog().threads[thread as usize].tid.number().unwrap() as u32;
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
