//! GPU zones as Tracy has them: each end of a zone is a numbered query, whose time comes later.
//!
//! Beginning and ending a zone only store a word. The times are paired and recorded by whoever reads them back.

use std::cell::Cell;
use std::collections::BTreeMap;
use std::ffi::c_int;
use std::sync::atomic::Ordering::{Acquire, Relaxed, Release};
use std::sync::atomic::{AtomicU32, AtomicU64};
use std::sync::{Mutex, OnceLock};
use std::time::{Duration, Instant};

use tickscope::__private::DeviceClock;
use tickscope::__private::foreign::{self, Loss, SiteId, Track, as_own, valid_prefix};

use crate::text::SizedText;

const QUERIES: usize = 1 << 16;
/// Zones wait for those around them to end, but no more than this many.
const MAX_WAITING: usize = 4096;
const MAX_DEPTH: usize = 64;

/// What a query's role begins with. The rest is the number of the zone's site, or of the query that began the zone.
const BEGINS: u32 = 1 << 31;
const ENDS: u32 = 1 << 30;

struct Context {
    origin: Instant,
    /// For each query, its role. For one that begins a zone, also the nanoseconds from `origin` to when it was written.
    queries: Box<[(AtomicU32, AtomicU64)]>,
    reader: Mutex<Reader>,
}

struct Reader {
    name: String,
    /// It is made for the first zone, since a context gets its name later.
    track: Option<Track>,
    clock: DeviceClock,
    /// The zones that have one of their times, by the query that began them.
    halves: BTreeMap<u16, Half>,
    waiting: Vec<Zone>,
}

/// A start with its zone's site and the moment when that was written, or an end. A time that is lost is `None`.
enum Half {
    Start(Option<u64>, u32, Instant),
    End(Option<u64>),
}

struct Zone {
    site: u32,
    written: Instant,
    times: [u64; 2],
}

static CONTEXTS: [OnceLock<Context>; 256] = [const { OnceLock::new() }; _];
/// One bit for each context that `tickscope_gpu_claim` has handed out.
static CLAIMED: [AtomicU64; 4] = [const { AtomicU64::new(0) }; _];

thread_local! {
    /// The contexts and the queries of the thread's open zones, and how many those are.
    static OPEN: [Cell<(u8, u16)>; MAX_DEPTH] = const { [const { Cell::new((0, 0)) }; _] };
    static DEPTH: Cell<usize> = const { Cell::new(0) };
}

fn with_reader(context: u8, work: impl FnOnce(&Context, &mut Reader)) {
    if let Some(context) = CONTEXTS[usize::from(context)].get()
        && let Ok(mut reader) = context.reader.lock()
    {
        as_own(|| work(context, &mut reader));
    }
}

impl Reader {
    fn new(number: u8, origin: Instant, nanos_per_tick: f64) -> Reader {
        let (name, clock) = (
            format!("GPU {}", number.min(u8::MAX - number)),
            DeviceClock::new(origin, nanos_per_tick),
        );
        Reader { name, track: None, clock, halves: BTreeMap::new(), waiting: Vec::new() }
    }

    fn take(&mut self, context: &Context, query: u16, ticks: Option<u64>) {
        let (role, written) = &context.queries[usize::from(query)];
        let (first, half) = match role.swap(0, Acquire) {
            role if role & BEGINS != 0 => {
                let written = context.origin + Duration::from_nanos(written.load(Relaxed));
                (query, Half::Start(ticks, role ^ BEGINS, written))
            }
            role if role & ENDS != 0 => (role as u16, Half::End(ticks)),
            _ => return,
        };
        match (self.halves.remove(&first), half) {
            (Some(Half::Start(start, site, written)), Half::End(end))
            | (Some(Half::End(end)), Half::Start(start, site, written)) => match start.zip(end) {
                // The zone began while recording was off.
                _ if site == 0 => {}
                Some((start, end)) => {
                    self.waiting.push(Zone { site, written, times: [start, end] })
                }
                None => foreign::lose(Loss::Zone),
            },
            (_, half) => drop(self.halves.insert(first, half)),
        }
        if self.halves.is_empty() || self.waiting.len() >= MAX_WAITING {
            self.record(context.origin);
        }
    }

    fn record(&mut self, origin: Instant) {
        if self.waiting.is_empty() {
            return;
        }
        self.clock.convert(
            &mut self.waiting,
            |zone| &mut zone.times,
            |zone| zone.written,
            Instant::now(),
        );
        let track = self.track.get_or_insert_with(|| {
            // The track's own ticks are nanoseconds since the origin.
            let mut track = Track::new(&self.name, 1.0);
            track.calibrate(0, origin);
            track
        });
        track.record(
            &mut self.waiting,
            |zone| zone.times.into(),
            |zone| SiteId::if_current(zone.site),
        );
        self.waiting.clear();
    }
}

/// A number for a new context, or -1. They count down, since programs that choose their own count up.
#[unsafe(no_mangle)]
pub extern "C" fn tickscope_gpu_claim() -> c_int {
    let is_free = |&number: &usize| {
        CLAIMED[number / 64].fetch_or(1 << (number % 64), Acquire) >> (number % 64) & 1 == 0
    };
    (0..CONTEXTS.len()).rev().find(is_free).map_or(-1, |number| number as c_int)
}

#[unsafe(no_mangle)]
pub extern "C" fn tickscope_gpu_new(number: u8, nanos_per_tick: f64) {
    as_own(|| {
        CONTEXTS[usize::from(number)].get_or_init(|| {
            let (origin, queries) =
                (Instant::now(), (0..QUERIES).map(|_| Default::default()).collect());
            Context { origin, queries, reader: Reader::new(number, origin, nanos_per_tick).into() }
        });
    });
    with_reader(number, |context, reader| {
        *reader = Reader::new(number, context.origin, nanos_per_tick)
    });
}

/// Records what is left, counts the zones that have no time, and frees the context's number.
#[unsafe(no_mangle)]
pub extern "C" fn tickscope_gpu_delete(number: u8) {
    with_reader(number, |context, reader| {
        (0..=u16::MAX).for_each(|query| reader.take(context, query, None));
        reader.record(context.origin);
    });
    CLAIMED[usize::from(number / 64)].fetch_and(!(1 << (number % 64)), Release);
}

#[unsafe(no_mangle)]
pub extern "C" fn tickscope_gpu_name(context: u8, name: SizedText) {
    with_reader(context, |_, reader| {
        (reader.name, reader.track) = (valid_prefix(name.bytes()).into(), None)
    });
}

/// Tells that the device's clock reads `ticks` now or, unless that `is_exact`, has read it a little while ago.
#[unsafe(no_mangle)]
pub extern "C" fn tickscope_gpu_calibrate(context: u8, ticks: u64, is_exact: c_int) {
    let reading = (ticks, Instant::now());
    with_reader(context, |_, reader| match is_exact {
        0 => reader.clock.keep_before(reading),
        _ => reader.clock.set(reading),
    });
}

/// The zone's work starts after this call, unless it `may_have_run` already.
#[unsafe(no_mangle)]
pub extern "C" fn tickscope_gpu_begin(number: u8, site: u32, query: u16, may_have_run: c_int) {
    let depth = DEPTH.replace(DEPTH.get() + 1);
    let Some(context) = CONTEXTS[usize::from(number)].get() else { return };
    if depth >= MAX_DEPTH {
        return foreign::lose(Loss::Zone);
    }
    OPEN.with(|open| open[depth].set((number, query)));
    let (role, written) = &context.queries[usize::from(query)];
    let earliest = if may_have_run == 0 { context.origin.elapsed().as_nanos() as u64 } else { 0 };
    written.store(earliest, Relaxed);
    role.store(BEGINS | site, Release);
}

/// Ends the calling thread's innermost zone of this context.
#[unsafe(no_mangle)]
pub extern "C" fn tickscope_gpu_end(number: u8, query: u16) {
    let depth = DEPTH.replace(DEPTH.get().saturating_sub(1));
    let first = OPEN.with(|open| {
        let open = open.get(..depth)?;
        let at = open.iter().rposition(|zone| zone.get().0 == number)?;
        let (_, first) = open[at].get();
        open[at..].windows(2).for_each(|pair| pair[0].set(pair[1].get()));
        Some(first)
    });
    if let Some((context, first)) = CONTEXTS[usize::from(number)].get().zip(first) {
        context.queries[usize::from(query)].0.store(ENDS | u32::from(first), Release);
    }
}

/// Takes the time of a query or, unless it `is_known`, that it will never have one.
#[unsafe(no_mangle)]
pub extern "C" fn tickscope_gpu_time(context: u8, query: u16, ticks: u64, is_known: c_int) {
    with_reader(context, |context, reader| {
        reader.take(context, query, (is_known != 0).then_some(ticks))
    });
}

#[unsafe(no_mangle)]
pub extern "C" fn tickscope_lose_zone() {
    foreign::lose(Loss::Zone);
}
