//! Leaks memory in code that has no zones: `leaky early | mixed | forking`.
#![allow(unsafe_code, clippy::undocumented_unsafe_blocks)]

use std::hint::black_box;

#[global_allocator]
static ALLOCATOR: tickscope::Allocator<std::alloc::System> =
    tickscope::Allocator::new(std::alloc::System);

#[inline(never)]
fn leak_small() {
    black_box(Vec::<u8>::with_capacity(200).leak());
}

#[inline(never)]
fn leak_large() {
    black_box(Vec::<u8>::with_capacity(100_000).leak());
}

#[inline(never)]
fn churn() {
    black_box(Vec::<u8>::with_capacity(824));
}

/// The loop allocates 1,024 bytes a round, which divides every usual interval.
fn mixed() {
    for round in 0..40_000 {
        leak_small();
        churn();
        if round % 1000 == 0 {
            leak_large();
        }
    }
}

/// Children allocate, while the parent's other thread panics and looks through the loaded code.
fn forking() {
    std::panic::set_hook(Box::new(|_| {}));
    std::thread::spawn(|| {
        unsafe extern "C" fn visit(
            _: *mut libc::dl_phdr_info,
            _: usize,
            _: *mut libc::c_void,
        ) -> i32 {
            churn();
            0
        }
        loop {
            unsafe { libc::dl_iterate_phdr(Some(visit), std::ptr::null_mut()) };
            let _ = std::panic::catch_unwind(|| panic!());
            std::thread::sleep(std::time::Duration::from_micros(100));
        }
    });
    tickscope::zone!("forking");
    for _ in 0..10 {
        match unsafe { libc::fork() } {
            0 => {
                (0..100).for_each(|_| churn());
                tickscope::zone!("child");
                tickscope::flush(std::time::Duration::from_secs(60));
                unsafe { libc::_exit(0) }
            }
            child => assert_eq!(unsafe { libc::waitpid(child, &mut 0, 0) }, child),
        }
    }
}

fn main() {
    match &*std::env::args().nth(1).unwrap() {
        "early" => (0..40).for_each(|_| leak_large()),
        "mixed" => std::thread::spawn(mixed).join().unwrap(),
        _ => forking(),
    }
}
