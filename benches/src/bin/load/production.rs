//! The loads of the suites `production` and `incidents`.

use std::alloc::{GlobalAlloc, Layout, System};
use std::hint::black_box;
use std::thread::sleep;
use std::time::{Duration, Instant};

use serde_json::json;
use tickscope::{Allocator, zone};
use tickscope_benches::meter::median;

use super::tree;

const FRAME: Duration = Duration::from_micros(16_667);
static HEAP: Allocator<System> = Allocator::new(System);

/// A game of 60 frames a second, with five hitches and one hang at even distances.
pub fn steady(seconds: u64) {
    let frames = seconds * 60;
    for frame in 1..=frames {
        let began = Instant::now();
        tickscope::frame!();
        {
            zone!("update", frame = frame);
            tree(4000);
            match (frame % (frames / 7) == 0).then_some(frame / (frames / 7)) {
                Some(4) => {
                    drop((tickscope::open_zone!("wait for asset"), sleep(Duration::from_secs(3))))
                }
                Some(1..=6) => {
                    drop((tickscope::open_zone!("save game"), sleep(Duration::from_millis(100))))
                }
                _ => {}
            }
        }
        sleep(FRAME.saturating_sub(began.elapsed()));
    }
}

/// A busy game that asks for its last two seconds now and then. Prints for how many microseconds that
/// held it.
pub fn snapshots() {
    let hold = |_| {
        for _ in 0..8 {
            tree(20_000);
            sleep(FRAME);
        }
        let began = Instant::now();
        let saving = tickscope::snapshot_last("last.tick", Duration::from_secs(2));
        (began.elapsed().as_secs_f64() * 1e6, saving)
    };
    let (times, savings): (Vec<_>, Vec<_>) = (0..100).map(hold).unzip();
    for saving in savings {
        saving.wait().expect("a snapshot is saved");
    }
    let longest = times.iter().copied().fold(0.0, f64::max);
    println!("{}", json!({"median": median(times), "longest": longest}));
}

/// One of the powers of two from 16 to 4,096, of which each is as likely.
fn size(number: u64) -> Layout {
    let shift = (number.wrapping_mul(0x9e37_79b9_7f4a_7c15) >> 32) % 9;
    Layout::from_size_align(16 << shift, 8).expect("a small size")
}

#[allow(unsafe_code)]
#[inline(always)]
fn allocate(layout: Layout) -> *mut u8 {
    // SAFETY: the size is not zero.
    black_box(unsafe { HEAP.alloc(layout) })
}

#[allow(unsafe_code)]
#[inline(never)]
fn churn_one(number: u64) {
    // SAFETY: the block is freed as it was allocated.
    unsafe { HEAP.dealloc(allocate(size(number)), size(number)) };
}

#[inline(never)]
fn leak_one(number: u64) -> usize {
    allocate(size(number));
    size(number).size()
}

/// Allocates and frees blocks of mixed sizes, twelve calls deep.
pub fn mixed_allocations(iterations: u64) {
    #[inline(never)]
    fn descend(depth: u32, iterations: u64) -> u32 {
        if depth == 0 {
            (0..iterations).for_each(churn_one);
            return 0;
        }
        black_box(descend(black_box(depth - 1), iterations)) + 1
    }
    descend(12, iterations);
}

/// Leaks one allocation in four, until that makes 300 MB.
pub fn leak() {
    let (mut leaked, mut number) = (0, 0);
    while leaked < 300_000_000 {
        leaked += leak_one(number);
        (1..4).for_each(|more| churn_one(number + more));
        number += 4;
    }
    println!("{}", json!({"leaked": leaked}));
}

#[inline(always)]
fn hash(steps: u64) -> u64 {
    (0..steps).fold(1_u64, |state, step| black_box(state.wrapping_mul(31) ^ step))
}

#[inline(never)]
fn three_quarters() -> u64 {
    hash(3_000_000)
}

#[inline(never)]
fn one_quarter() -> u64 {
    hash(1_000_000)
}

/// Computes in two functions, with no zones, until stdin closes.
pub fn split() {
    std::thread::spawn(|| {
        loop {
            black_box(three_quarters() ^ one_quarter());
        }
    });
    println!();
    std::io::stdin().lines().for_each(drop);
}
