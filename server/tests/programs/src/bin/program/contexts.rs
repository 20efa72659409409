//! Zones in the places where recording is hardest.

use std::alloc::{GlobalAlloc, Layout, System};
use std::ffi::{CString, c_int, c_void};
use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicBool, AtomicU64};
use std::thread;

use tickscope::{message, open_zone_fmt, plot, zone};

use crate::zones;

pub fn step(name: &str, value: &str) -> bool {
    let number = || value.parse::<u64>().unwrap();
    match name {
        "allocator" => IS_ALLOCATOR_RECORDING.store(true, Relaxed),
        "count-allocations" => count_allocations(),
        "destructors" => destructors(),
        "signal-storm" => signal_storm(number()),
        "short-threads" => (0..number()).for_each(|_| thread::spawn(|| zones(3)).join().unwrap()),
        "crowd" => crowd(number()),
        "fork" => fork(),
        "plugin" => plugin(value),
        "run-time-names" => (0..number()).for_each(|index| drop(open_zone_fmt!("item {index}"))),
        _ => return false,
    }
    true
}

static IS_ALLOCATOR_RECORDING: AtomicBool = AtomicBool::new(false);
thread_local!(static ALLOCATIONS: std::cell::Cell<u64> = const { std::cell::Cell::new(0) });

struct Instrumented;

#[global_allocator]
static ALLOCATOR: Instrumented = Instrumented;

unsafe impl GlobalAlloc for Instrumented {
    unsafe fn alloc(&self, layout: Layout) -> *mut u8 {
        ALLOCATIONS.set(ALLOCATIONS.get() + 1);
        if IS_ALLOCATOR_RECORDING.load(Relaxed) {
            zone!("alloc", bytes = layout.size());
        }
        unsafe { System.alloc(layout) }
    }

    unsafe fn dealloc(&self, pointer: *mut u8, layout: Layout) {
        if IS_ALLOCATOR_RECORDING.load(Relaxed) {
            zone!("free");
        }
        unsafe { System.dealloc(pointer, layout) }
    }
}

fn count_allocations() {
    zones(1);
    let before = ALLOCATIONS.get();
    for index in 0..20_000 {
        zone!("new site", index = index, text = "text");
        drop(open_zone_fmt!("item {index}"));
        plot!("plot", index);
        message!("{index:>500}");
    }
    println!("{}", ALLOCATIONS.get() - before);
}

#[used]
#[unsafe(link_section = ".init_array")]
static BEFORE_MAIN: extern "C" fn() = {
    extern "C" fn before_main() {
        if std::env::var_os("RECORD_BEFORE_MAIN").is_some() {
            zone!("before main");
        }
    }
    before_main
};

fn destructors() {
    struct Recording;
    impl Drop for Recording {
        fn drop(&mut self) {
            zone!("thread-local destructor");
        }
    }
    thread_local!(static LOCAL: Recording = const { Recording });
    extern "C" fn key_destructor(_: *mut c_void) {
        zone!("key destructor");
    }
    extern "C" fn at_exit() {
        zone!("exit handler");
    }
    // Registered before the first event, so it runs after any handler of the SDK's would.
    unsafe { libc::atexit(at_exit) };
    zones(1);
    let mut key = 0;
    unsafe { libc::pthread_key_create(&mut key, Some(key_destructor)) };
    for records_first in [false, true] {
        let work = move || {
            LOCAL.with(|_| ());
            unsafe { libc::pthread_setspecific(key, std::ptr::dangling()) };
            zones(records_first.into());
        };
        thread::spawn(work).join().unwrap();
    }
    LOCAL.with(|_| ());
}

/// Interrupts a recording thread with handlers that record. Prints how many zones were opened.
fn signal_storm(signals: u64) {
    static HANDLED: AtomicU64 = AtomicU64::new(0);
    extern "C" fn handler(_: c_int) {
        zone!("handler");
        HANDLED.fetch_add(1, Relaxed);
    }
    zones(1);
    let every = |tv_usec| libc::timeval { tv_sec: 0, tv_usec };
    let set_timer = |micros| unsafe {
        let timer = libc::itimerval { it_interval: every(micros), it_value: every(micros) };
        libc::syscall(libc::SYS_setitimer, libc::ITIMER_REAL, &timer, 0);
    };
    unsafe { libc::signal(libc::SIGALRM, handler as extern "C" fn(c_int) as usize) };
    set_timer(100);
    let mut opened = 1;
    while HANDLED.load(Relaxed) < signals {
        zones(100);
        opened += 100;
    }
    set_timer(0);
    println!("{}", opened + HANDLED.load(Relaxed));
}

/// Threads that are all alive at once, with ten zones each.
fn crowd(threads: u64) {
    let barrier = std::sync::Barrier::new(threads as usize);
    thread::scope(|scope| {
        for _ in 0..threads {
            let work = || {
                zones(10);
                barrier.wait();
            };
            thread::Builder::new().stack_size(64 << 10).spawn_scoped(scope, work).unwrap();
        }
    });
}

fn fork() {
    let around = tickscope::open_zone!("around fork");
    match unsafe { libc::fork() } {
        0 => {
            let descriptors = std::fs::read_dir("/proc/self/fd").unwrap().flatten();
            let targets = descriptors.filter_map(|entry| entry.path().read_link().ok());
            assert_eq!(
                targets.filter(|path| path.to_string_lossy().starts_with("socket:")).count(),
                0
            );
            zones(7);
            drop(around);
            std::process::exit(0);
        }
        child => {
            let mut status = 1;
            unsafe { libc::waitpid(child, &mut status, 0) };
            assert_eq!(status, 0);
        }
    }
}

/// Loads the library, records in it on a thread that outlives it, and unloads it.
fn plugin(path: &str) {
    let work = || unsafe {
        let library = libc::dlopen(CString::new(path).unwrap().as_ptr(), libc::RTLD_NOW);
        assert!(!library.is_null());
        let work = libc::dlsym(library, c"plugin_work".as_ptr());
        std::mem::transmute::<*mut c_void, extern "C" fn(u32)>(work)(500);
        assert_eq!(libc::dlclose(library), 0);
        let maps = std::fs::read_to_string("/proc/self/maps").unwrap();
        assert!(!maps.contains("libplugin"), "the library is still loaded");
    };
    let named = thread::Builder::new().name("a-thread-with-a-long-name".into());
    thread::scope(|scope| named.spawn_scoped(scope, work).unwrap().join().unwrap());
}
