//! Memory, threads and process hooks on Linux and macOS.
// The C library's types differ between the two.
#![allow(clippy::unnecessary_cast)]

use std::ffi::{CStr, c_int, c_void};
use std::fs::{DirBuilder, File, OpenOptions};
use std::io;
use std::mem::MaybeUninit;
use std::os::fd::AsRawFd;
use std::os::unix::fs::{DirBuilderExt, OpenOptionsExt};
use std::path::Path;
use std::ptr::null_mut;
use std::sync::atomic::Ordering::{Relaxed, SeqCst};
use std::sync::atomic::{AtomicBool, AtomicI32, AtomicU64};

use tickscope_ring::Word;
use tickscope_wire::Nanos;

use crate::on::{ending, local, runtime};

/// Keeps a write to a closed socket from raising SIGPIPE. The worker blocks all signals as well.
pub const SEND_FLAGS: c_int = libc::MSG_NOSIGNAL;

fn read_clock(clock: libc::clockid_t) -> Option<Nanos> {
    let mut time = libc::timespec { tv_sec: 0, tv_nsec: 0 };
    // SAFETY: `time` is valid for the call.
    let is_read = unsafe { libc::clock_gettime(clock, &mut time) } == 0;
    is_read.then_some(time.tv_sec as Nanos * 1_000_000_000 + time.tv_nsec as Nanos)
}

pub fn monotonic() -> Nanos {
    read_clock(libc::CLOCK_MONOTONIC).unwrap_or_default()
}

/// The time that all threads of the process have spent on a processor.
pub fn process_cpu() -> Option<Nanos> {
    read_clock(libc::CLOCK_PROCESS_CPUTIME_ID)
}

pub fn resident_bytes() -> Option<u64> {
    let pages: u64 =
        std::fs::read_to_string("/proc/self/statm").ok()?.split(' ').nth(1)?.parse().ok()?;
    // SAFETY: always safe.
    Some(pages * unsafe { libc::sysconf(libc::_SC_PAGESIZE) } as u64)
}

pub fn write_stderr(line: &str) {
    // SAFETY: the pointer and length are those of `line`.
    unsafe { libc::write(libc::STDERR_FILENO, line.as_ptr().cast(), line.len()) };
}

pub fn is_connecting(error: &io::Error) -> bool {
    error.raw_os_error() == Some(libc::EINPROGRESS)
}

pub fn create_private_folder(path: &Path) -> io::Result<()> {
    DirBuilder::new().recursive(true).mode(0o700).create(path)
}

pub fn create_private_file(path: &Path) -> io::Result<File> {
    OpenOptions::new().read(true).write(true).create_new(true).mode(0o600).open(path)
}

/// Zeroed words that take no memory until they are touched, and stay mapped for good.
pub struct Mapping(&'static [Word]);

impl Mapping {
    pub fn anonymous(words: usize) -> io::Result<Mapping> {
        Mapping::new(words, libc::MAP_PRIVATE | libc::MAP_ANONYMOUS, -1)
    }

    /// Maps a new, empty file. The mapping keeps the file open, and with it any lock on it.
    pub fn of_file(file: &File, words: usize) -> io::Result<Mapping> {
        // Writing to a hole on a full disk would kill the program with SIGBUS.
        allocate(file, words * size_of::<Word>())?;
        Mapping::new(words, libc::MAP_SHARED, file.as_raw_fd())
    }

    fn new(words: usize, flags: c_int, file: c_int) -> io::Result<Mapping> {
        let (bytes, access) = (words * size_of::<Word>(), libc::PROT_READ | libc::PROT_WRITE);
        // SAFETY: asks for a new mapping, wherever the kernel likes.
        let start = unsafe { libc::mmap(null_mut(), bytes, access, flags, file, 0) };
        if start == libc::MAP_FAILED {
            return Err(io::Error::last_os_error());
        }
        // SAFETY: the pages are zeroed, aligned and never unmapped.
        Ok(Mapping(unsafe { std::slice::from_raw_parts(start.cast(), words) }))
    }

    pub fn words(&self) -> &'static [Word] {
        self.0
    }

    /// In the child of a `fork`: puts fresh pages in place of those shared with the parent.
    pub fn leave_to_parent(&self) {
        let flags = libc::MAP_PRIVATE | libc::MAP_ANONYMOUS | libc::MAP_FIXED;
        let (start, access) =
            (self.0.as_ptr().cast_mut().cast(), libc::PROT_READ | libc::PROT_WRITE);
        // SAFETY: replaces only our own mapping, with one that is just as valid to read and write.
        unsafe { libc::mmap(start, size_of_val(self.0), access, flags, -1, 0) };
    }
}

#[cfg(target_os = "linux")]
fn allocate(file: &File, bytes: usize) -> io::Result<()> {
    let mut limit = libc::rlimit { rlim_cur: libc::RLIM_INFINITY, rlim_max: 0 };
    // SAFETY: `limit` is valid for the call.
    unsafe { libc::getrlimit(libc::RLIMIT_FSIZE, &mut limit) };
    // Past that limit the kernel would send this thread, the program's own, SIGXFSZ.
    if bytes as libc::rlim_t > limit.rlim_cur {
        return Err(io::ErrorKind::FileTooLarge.into());
    }
    // SAFETY: the descriptor is open.
    match unsafe { libc::posix_fallocate(file.as_raw_fd(), 0, bytes as libc::off_t) } {
        0 => Ok(()),
        code => Err(io::Error::from_raw_os_error(code)),
    }
}

#[cfg(not(target_os = "linux"))]
fn allocate(mut file: &File, bytes: usize) -> io::Result<()> {
    io::copy(&mut io::Read::take(io::repeat(0), bytes as u64), &mut file).map(drop)
}

pub struct JoinHandle(usize);

impl JoinHandle {
    /// Call this or `join`, once at most.
    pub fn detach(&self) {
        // SAFETY: the thread was neither detached nor joined.
        unsafe { libc::pthread_detach(self.0 as libc::pthread_t) };
    }

    pub fn join(&self) {
        // SAFETY: the thread was neither detached nor joined.
        unsafe { libc::pthread_join(self.0 as libc::pthread_t, null_mut()) };
    }
}

/// Starts the worker with all signals blocked, so that the program's threads get them all.
///
/// `std::thread::spawn` would leave a destructor on the calling thread, and a library with one of
/// those pending cannot be unloaded.
pub fn spawn(work: Box<dyn FnOnce() + Send>) -> io::Result<JoinHandle> {
    extern "C" fn run(work: *mut c_void) -> *mut c_void {
        #[cfg(target_os = "linux")]
        // SAFETY: the name is a C string that fits the kernel's 16 bytes.
        unsafe {
            libc::prctl(libc::PR_SET_NAME, c"tickscope".as_ptr());
        }
        // SAFETY: `spawn` leaked this box for this thread alone.
        unsafe { super::run_as_worker(work) };
        null_mut()
    }
    let work = Box::into_raw(Box::new(work)).cast();
    let mut thread = MaybeUninit::uninit();
    // SAFETY: `thread` is valid for the call, and `run` takes the box over.
    let create =
        || unsafe { libc::pthread_create(thread.as_mut_ptr(), std::ptr::null(), run, work) };
    match super::without_signals(create) {
        // SAFETY: success means that it was written.
        0 => Ok(JoinHandle(unsafe { thread.assume_init() } as usize)),
        code => Err(io::Error::from_raw_os_error(code)),
    }
}

#[cfg(target_os = "linux")]
pub fn thread_id() -> u32 {
    // SAFETY: takes no arguments and cannot fail.
    unsafe { libc::syscall(libc::SYS_gettid) as u32 }
}

#[cfg(not(target_os = "linux"))]
pub fn thread_id() -> u32 {
    let mut id = 0;
    // SAFETY: thread 0 is the caller, and `id` is valid for the call.
    unsafe { libc::pthread_threadid_np(0, &mut id) };
    id as u32
}

/// Lends the calling thread's name, without allocating.
pub fn with_thread_name<T>(has_ended: bool, borrow: impl FnOnce(&str) -> T) -> T {
    /// Linux cuts names to this length.
    const CUT: usize = 15;
    if thread_id() == std::process::id() {
        return borrow("main");
    }
    let mut buffer = [0_u8; 64];
    // SAFETY: the pointer and length are those of `buffer`.
    unsafe {
        libc::pthread_getname_np(libc::pthread_self(), buffer.as_mut_ptr().cast(), buffer.len())
    };
    let bytes = CStr::from_bytes_until_nul(&buffer).map_or(&[][..], CStr::to_bytes);
    // `current` is asked only for the rest of a cut name. In a library it would leave a destructor
    // behind that outlives the library's code, and on a thread that is ending it may panic.
    if bytes.len() == CUT
        && !has_ended
        && is_in_executable()
        && let Some(whole) = std::thread::current().name()
        && whole.as_bytes().starts_with(bytes)
    {
        return borrow(whole);
    }
    borrow(bytes.utf8_chunks().next().map_or("", |chunk| chunk.valid()))
}

static IN_EXECUTABLE: AtomicBool = AtomicBool::new(false);

/// Whether this code is a part of the program itself, not of a shared library.
pub fn is_in_executable() -> bool {
    IN_EXECUTABLE.load(Relaxed)
}

#[cfg(target_os = "linux")]
fn find_if_in_executable() -> bool {
    unsafe extern "C" fn first(object: *mut libc::dl_phdr_info, _: usize, _: *mut c_void) -> c_int {
        // SAFETY: the loader passes a valid description, and the program's own comes first.
        let object = unsafe { &*object };
        // SAFETY: as above.
        let segments =
            unsafe { std::slice::from_raw_parts(object.dlpi_phdr, object.dlpi_phnum.into()) };
        let offset = (&raw const IN_EXECUTABLE as usize).wrapping_sub(object.dlpi_addr as usize);
        let holds_us = segments.iter().any(|segment| {
            segment.p_type == libc::PT_LOAD
                && offset.wrapping_sub(segment.p_vaddr as usize) < segment.p_memsz as usize
        });
        1 + c_int::from(holds_us)
    }
    // SAFETY: the callback uses no data of ours.
    unsafe { libc::dl_iterate_phdr(Some(first), null_mut()) == 2 }
}

/// macOS never unloads a library that has thread-locals.
#[cfg(not(target_os = "linux"))]
fn find_if_in_executable() -> bool {
    true
}

const NO_KEY: u64 = u64::MAX;
static THREAD_KEY: AtomicU64 = AtomicU64::new(NO_KEY);
static EXIT_STATUS: AtomicI32 = AtomicI32::new(-1);
static SOCKET: AtomicI32 = AtomicI32::new(-1);

extern "C" fn at_exit() {
    ending::on_exit(EXIT_STATUS.load(SeqCst).try_into().ok());
}

/// Runs after every `atexit` handler, so that their zones are recorded too, and on `dlclose`.
#[cfg(target_os = "linux")]
#[used]
#[unsafe(link_section = ".fini_array")]
static AT_EXIT: extern "C" fn() = at_exit;

/// Arranges to hear of the ends of threads and of the process, and of `fork`.
pub fn install_process_hooks() {
    extern "C" fn in_child() {
        let socket = SOCKET.swap(-1, SeqCst);
        if socket >= 0 {
            // SAFETY: its owner, the worker, does not exist in the child.
            unsafe { libc::close(socket) };
        }
        runtime::after_fork();
    }
    extern "C" fn at_thread_exit(_: *mut c_void) {
        local::detach();
    }
    static INSTALLED: AtomicBool = AtomicBool::new(false);
    if INSTALLED.swap(true, SeqCst) {
        return;
    }
    // SAFETY: the handler only makes async-signal-safe calls. The C library forgets it on unload.
    unsafe { libc::pthread_atfork(None, None, Some(in_child)) };
    IN_EXECUTABLE.store(find_if_in_executable(), Relaxed);

    // Unlike a `thread_local!` destructor, a key's runs after all of those, and is set without
    // allocating.
    let mut key = 0;
    // SAFETY: `key` is valid for the call, and is deleted before this code is unloaded.
    if unsafe { libc::pthread_key_create(&mut key, Some(at_thread_exit)) } == 0 {
        THREAD_KEY.store(key as u64, SeqCst);
    }

    // The reference makes a linker take the entry along from a static library.
    #[cfg(target_os = "linux")]
    std::hint::black_box(&AT_EXIT);
    #[cfg(not(target_os = "linux"))]
    // SAFETY: the handler stays loaded.
    unsafe {
        libc::atexit(at_exit);
    }
    #[cfg(all(target_os = "linux", target_env = "gnu"))]
    if is_in_executable() {
        unsafe extern "C" {
            fn on_exit(handler: extern "C" fn(c_int, *mut c_void), data: *mut c_void) -> c_int;
        }
        extern "C" fn note_status(status: c_int, _: *mut c_void) {
            EXIT_STATUS.store(status & 0xff, SeqCst);
        }
        // SAFETY: the handler is in the executable, which is never unloaded.
        unsafe { on_exit(note_status, null_mut()) };
    }
}

/// Has `local::detach` called when this thread ends.
pub fn call_at_thread_exit() {
    let key = THREAD_KEY.load(SeqCst);
    if key != NO_KEY {
        // SAFETY: the key is ours, and the value is never read.
        unsafe { libc::pthread_setspecific(key as libc::pthread_key_t, std::ptr::dangling()) };
    }
}

pub fn remove_thread_hook() {
    let key = THREAD_KEY.swap(NO_KEY, SeqCst);
    if key != NO_KEY {
        // SAFETY: the key is ours, and is deleted once.
        unsafe { libc::pthread_key_delete(key as libc::pthread_key_t) };
    }
}

/// Names the socket that a forked child must close, or else the collector would not see the parent
/// leave. Call it with `None` before closing that socket.
pub fn close_in_children(socket: Option<&socket2::Socket>) {
    SOCKET.store(socket.map_or(-1, AsRawFd::as_raw_fd), SeqCst);
}
