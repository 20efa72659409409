//! Loads that are the same code for tickscope and its peers.

use std::alloc::{GlobalAlloc, Layout};
use std::time::Instant;

use rayon::prelude::*;
use tracing_subscriber::layer::SubscriberExt;
use tracing_subscriber::{Layer, Registry};

use crate::meter::median;
use crate::trees::{self, unrecorded};

/// Allocates 64 bytes and frees them.
#[allow(unsafe_code)]
#[inline(never)]
pub fn allocations(allocator: &impl GlobalAlloc, iterations: u64) {
    let layout = Layout::new::<[u64; 8]>();
    for _ in 0..iterations {
        // SAFETY: the size is not zero, and the block is freed as it was allocated.
        unsafe { allocator.dealloc(std::hint::black_box(allocator.alloc(layout)), layout) };
    }
}

/// The trees as `tracing` spans, with an event for each plot sample.
pub mod spans {
    macro_rules! span {
        ($name:expr $(, $key:ident = $value:expr)*) => {
            let _span = tracing::info_span!($name $(, $key = $value)*).entered();
        };
    }
    macro_rules! sample {
        ($name:expr, $value:expr) => {
            tracing::info!(name: $name, value = $value);
        };
    }
    crate::call_trees!(span, sample);

    /// Spans with one field each.
    pub fn with_field(zones: u64) {
        for number in 0..zones {
            span!("query", rows = number % 1000);
        }
    }

    /// Spans with nothing in them.
    pub fn empty(zones: u64) {
        for _ in 0..zones {
            span!("empty");
        }
    }
}

/// Sends all spans of the process to `layer`.
pub fn install(layer: impl Layer<Registry> + Send + Sync) {
    tracing::subscriber::set_global_default(tracing_subscriber::registry().with(layer))
        .expect("the first subscriber");
}

/// Takes rounds without zones and with them in turn. `seconds` runs one round, with `zones` zones if
/// it is told to record. Prints, as JSON, what the zones cost.
fn compare(rounds: u64, zones: usize, seconds: impl Fn(bool) -> f64) {
    let (mut ratios, mut rates) = (Vec::new(), Vec::new());
    for _ in 0..rounds {
        let [before, first, second, after] = [false, true, true, false].map(&seconds);
        ratios.push((first + second) / (before + after));
        rates.push((2 * zones) as f64 / (first + second));
    }
    println!(
        "{}",
        serde_json::json!({"slowdown": median(ratios) - 1.0, "zones_a_second": median(rates)})
    );
}

/// `tree` on two threads, with as much work in each function as makes six million zones a second
/// on this machine.
pub fn busy_tree(rounds: u64, tree: fn(u64)) {
    const THREADS: usize = 2;
    const ZONES: usize = 1_000_000;
    // The zones slow the program, and the rate must not fall below six million.
    const ZONES_A_SECOND: f64 = 7e6;
    let seconds = |work: usize, tree: fn(u64)| {
        let began = Instant::now();
        std::thread::scope(|scope| {
            for _ in 0..THREADS {
                scope.spawn(|| {
                    trees::set_work(work);
                    tree((ZONES / THREADS) as u64);
                });
            }
        });
        began.elapsed().as_secs_f64()
    };
    let closer = |work: usize, _| {
        let rate = ZONES as f64 / median([0; 3].map(|_| seconds(work, unrecorded::tree)));
        (work as f64 * rate / ZONES_A_SECOND) as usize
    };
    let work = (0..3).fold(500, closer);
    compare(rounds, ZONES, |records| seconds(work, if records { tree } else { unrecorded::tree }));
}

/// Runs some work within a zone.
type InZone = fn(&mut dyn FnMut());

fn nested(depth: usize, in_zone: InZone, work: &mut dyn FnMut()) {
    if depth == 0 { work() } else { in_zone(&mut || nested(depth - 1, in_zone, work)) }
}

/// The thumbnails example's pipeline on all cores, grading each photo at full size. Its tiles share as many
/// zones as make a million a second on this machine.
pub fn pipeline(rounds: u64, in_zone: InZone) {
    const PHOTOS: usize = 8;
    // The zones slow the program, and the rate must not fall below a million.
    const ZONES_A_SECOND: f64 = 1.05e6;
    let file = thumbnails::photo(0).expect("a photo");
    let tiles = thumbnails::tiles(&thumbnails::decode(&file).expect("a JPEG file")).count();
    let seconds = |zones: usize| {
        let began = Instant::now();
        (0..PHOTOS).into_par_iter().for_each(|_| {
            let mut image = thumbnails::decode(&file).expect("a JPEG file");
            for (number, tile) in thumbnails::tiles(&image).enumerate() {
                let depth = zones / tiles + usize::from(number < zones % tiles);
                nested(depth, in_zone, &mut || thumbnails::grade(&mut image, tile));
            }
            thumbnails::encode(&thumbnails::shrink(&image, true)).expect("a PNG file");
        });
        began.elapsed().as_secs_f64()
    };
    let zones = (ZONES_A_SECOND * median([0; 5].map(seconds)) / PHOTOS as f64) as usize;
    compare(rounds, PHOTOS * zones, |records| seconds(if records { zones } else { 0 }));
}
