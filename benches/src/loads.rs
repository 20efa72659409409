//! Loads that are the same code for tickscope and its peers.

use std::alloc::{GlobalAlloc, Layout};
use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::Relaxed;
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

/// The tutorial's pipeline on all cores, grading each photo at full size with a zone for each tile.
/// Rounds with zones and without take turns. Prints, as JSON, what the zones cost.
pub fn pipeline(rounds: u64, grade_in_zone: fn(&mut dyn FnMut())) {
    const PHOTOS: u64 = 8;
    let file = thumbnails::photo(0).expect("a photo");
    let (tiles, mut ratios, mut rates) = (AtomicU64::new(0), Vec::new(), Vec::new());
    let seconds = |around: fn(&mut dyn FnMut())| {
        let began = Instant::now();
        (0..PHOTOS).into_par_iter().for_each(|_| {
            let mut image = thumbnails::decode(&file).expect("a JPEG file");
            let count = thumbnails::tiles(&image)
                .map(|tile| around(&mut || thumbnails::grade(&mut image, tile)))
                .count();
            tiles.store(count as u64, Relaxed);
            thumbnails::encode(&thumbnails::shrink(&image, true)).expect("a PNG file");
        });
        began.elapsed().as_secs_f64()
    };
    for _ in 0..rounds {
        let plain: fn(&mut dyn FnMut()) = |work| work();
        let [before, first, second, after] =
            [plain, grade_in_zone, grade_in_zone, plain].map(seconds);
        ratios.push((first + second) / (before + after));
        rates.push((2 * PHOTOS * tiles.load(Relaxed)) as f64 / (first + second));
    }
    println!(
        "{}",
        serde_json::json!({"slowdown": median(ratios) - 1.0, "zones_a_second": median(rates)})
    );
}
