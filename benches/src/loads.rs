//! Loads that are the same code for tickscope and its peers.

use std::alloc::{GlobalAlloc, Layout};
use std::time::Instant;

use rayon::prelude::*;
use tracing::info_span;
use tracing_subscriber::layer::SubscriberExt;
use tracing_subscriber::{Layer, Registry};

use crate::meter::median;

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

/// Installs a layer, and returns a load of `tracing` spans that have one field.
pub fn spans_through(layer: impl Layer<Registry> + Send + Sync) -> fn(u64) {
    tracing::subscriber::set_global_default(tracing_subscriber::registry().with(layer))
        .expect("the first subscriber");
    |iterations| (0..iterations).for_each(|index| drop(info_span!("span", index).entered()))
}

/// Runs some work within a zone.
type InZone = fn(&mut dyn FnMut());

fn nested(depth: usize, in_zone: InZone, work: &mut dyn FnMut()) {
    if depth == 0 { work() } else { in_zone(&mut || nested(depth - 1, in_zone, work)) }
}

/// The tutorial's pipeline on all cores, grading each photo at full size. Its tiles share as many
/// zones as make a million a second on this machine. Rounds with zones and without take turns.
/// Prints, as JSON, what the zones cost.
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
    let (mut ratios, mut rates) = (Vec::new(), Vec::new());
    for _ in 0..rounds {
        let [before, first, second, after] = [0, zones, zones, 0].map(seconds);
        ratios.push((first + second) / (before + after));
        rates.push((2 * PHOTOS * zones) as f64 / (first + second));
    }
    println!(
        "{}",
        serde_json::json!({"slowdown": median(ratios) - 1.0, "zones_a_second": median(rates)})
    );
}
