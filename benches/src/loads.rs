//! Loads that are the same code for tickscope and its peers.

use std::alloc::{GlobalAlloc, Layout};

use tracing::info_span;
use tracing_subscriber::layer::SubscriberExt;
use tracing_subscriber::{Layer, Registry};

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
