//! Programs that fork.

use std::alloc::{GlobalAlloc, Layout, System};
use std::os::unix::process::CommandExt;
use std::process::Command;
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::{Acquire, Relaxed, Release};
use std::time::Duration;

use crate::work;

/// An allocator with a lock that knows nothing of `fork`.
pub struct Locked;

static IS_LOCKED: AtomicBool = AtomicBool::new(false);
static IS_SLOW: AtomicBool = AtomicBool::new(false);

unsafe impl GlobalAlloc for Locked {
    unsafe fn alloc(&self, layout: Layout) -> *mut u8 {
        while IS_LOCKED.swap(true, Acquire) {
            std::thread::yield_now();
        }
        if IS_SLOW.load(Relaxed) {
            std::thread::sleep(Duration::from_micros(20));
        }
        let block = unsafe { System.alloc(layout) };
        IS_LOCKED.store(false, Release);
        block
    }

    unsafe fn dealloc(&self, block: *mut u8, layout: Layout) {
        unsafe { System.dealloc(block, layout) }
    }
}

pub fn run(name: &str) -> bool {
    match name {
        "prepares-to-exec" => {
            work(1);
            in_child(|| {
                tickscope::zone!("prepare");
                println!("{} thread", std::fs::read_dir("/proc/self/task").unwrap().count());
                _ = Command::new("true").exec();
            });
        }
        "forks-with-a-locked-allocator" => {
            work(1);
            IS_SLOW.store(true, Relaxed);
            for _ in 0..100 {
                work(1);
                in_child(|| drop(std::hint::black_box(vec![1])));
            }
        }
        "daemon" => {
            work(1);
            if unsafe { libc::fork() } == 0 {
                unsafe { libc::setsid() };
                std::thread::sleep(Duration::from_millis(200));
                work(5);
                std::fs::write("own-daemon.txt", "done").unwrap();
            }
        }
        "child-crashes" => in_child(|| {
            work(3);
            std::process::abort();
        }),
        "child-crashes-in-the-allocator" => in_child(|| unsafe {
            work(3);
            // These use up the stacks that the parent's threads have left, so the next one needs memory.
            (0..2).for_each(|_| drop(std::thread::spawn(|| std::thread::sleep(Duration::MAX))));
            libc::alarm(20);
            let [block, _next] = [(); 2].map(|()| std::hint::black_box(libc::malloc(5000)));
            (0..2).for_each(|_| libc::free(std::hint::black_box(block)));
        }),
        "raw-forks" => {
            for _ in 0..20 {
                let forking = tickscope::open_zone!("work");
                let is_child =
                    unsafe { libc::syscall(libc::SYS_clone, libc::SIGCHLD, 0, 0, 0, 0) } == 0;
                drop(forking);
                work(if is_child { 1000 } else { 999 });
                unsafe { if is_child { libc::_exit(0) } else { libc::wait(std::ptr::null_mut()) } };
            }
        }
        "exec" => {
            work(100);
            _ = Command::new("true").exec();
        }
        // Says so once the boxes of its children are gone.
        "many-children" => {
            work(1);
            (0..30).for_each(|_| in_child(|| work(1)));
            let collectors = format!("/proc/{}/fd", std::os::unix::process::parent_id());
            let files_in_memory = || {
                let files = std::fs::read_dir(&collectors).unwrap().flatten();
                let targets = files.filter_map(|file| std::fs::read_link(file.path()).ok());
                targets.filter(|it| it.to_string_lossy().starts_with("/memfd:tickscope")).count()
            };
            // The parent's own box has five.
            while files_in_memory() != 5 {
                std::thread::sleep(Duration::from_millis(5));
            }
            println!("freed");
        }
        _ => return false,
    }
    true
}

/// Prints how the child ended, unless that was well.
pub fn in_child(work: impl FnOnce()) {
    let (child, mut status) = (unsafe { libc::fork() }, 0);
    if child == 0 {
        work();
        unsafe { libc::_exit(0) };
    }
    unsafe { libc::waitpid(child, &mut status, 0) };
    if status != 0 {
        println!("the child ended with signal {}", libc::WTERMSIG(status));
    }
}
