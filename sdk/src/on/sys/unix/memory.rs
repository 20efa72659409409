//! Mappings, and the limits on them.

use std::ffi::c_int;
use std::fs::File;
use std::io;
use std::os::fd::AsRawFd;
use std::ptr::null_mut;

use tickscope_ring::Word;

use super::{KernelFile, limit_of};

/// The addresses that the C library reserves for our two threads: a stack and a heap each.
const THREAD_ADDRESSES: u64 = 2 * (72 << 20);

/// Fails if a limit on memory leaves too little beside `bytes` for us. Running into it would be the
/// program's failure as much as ours.
pub(crate) fn check_room_for(bytes: u64) -> io::Result<()> {
    let needed = bytes + THREAD_ADDRESSES;
    let Some(limit) = limit_of!(RLIMIT_AS).into_iter().chain(limit_of!(RLIMIT_DATA)).min() else {
        return Ok(());
    };
    let can_reserve = |len: usize| {
        let flags = libc::MAP_PRIVATE | libc::MAP_ANONYMOUS;
        // SAFETY: makes a new mapping, and removes only that.
        unsafe {
            let start = libc::mmap(null_mut(), len, libc::PROT_NONE, flags, -1, 0);
            start != libc::MAP_FAILED && libc::munmap(start, len) == 0
        }
    };
    if needed <= limit / 4 && can_reserve(2 * needed as usize) {
        return Ok(());
    }
    let (needed, limit) = (needed >> 20, limit >> 20);
    Err(io::Error::other(format!(
        "it takes {needed} MiB of addresses, which is too much of the program's limit of {limit} MiB"
    )))
}

/// Tells how much memory the process has in use.
pub(crate) struct ResidentMemory(KernelFile);

impl ResidentMemory {
    pub(crate) fn open() -> Option<ResidentMemory> {
        // That of the process is empty once its first thread has ended.
        KernelFile::open("/proc/thread-self/statm".as_ref()).ok().map(ResidentMemory)
    }

    pub(crate) fn bytes(&self) -> Option<u64> {
        let pages: u64 = self.0.read()?.split(' ').nth(1)?.parse().ok()?;
        // SAFETY: always safe.
        Some(pages * unsafe { libc::sysconf(libc::_SC_PAGESIZE) } as u64)
    }
}

/// Zeroed words that take no memory until they are touched, and stay mapped for good.
pub(crate) struct Mapping(&'static [Word]);

impl Mapping {
    pub(crate) fn anonymous(words: usize) -> io::Result<Mapping> {
        Mapping::new(words, libc::MAP_PRIVATE | libc::MAP_ANONYMOUS, -1)
    }

    /// Maps a new, empty file. The mapping keeps the file open, and with it any lock on it.
    pub(crate) fn of_file(file: File, words: usize) -> io::Result<Mapping> {
        // Writing to a hole on a full disk would kill the program with SIGBUS.
        allocate(&file, words * size_of::<Word>())?;
        Mapping::new(words, libc::MAP_SHARED, file.as_raw_fd())
    }

    /// Maps a new, empty file in memory, which takes room only where it is touched.
    #[cfg(target_os = "linux")]
    pub(crate) fn of_sparse_file(file: &File, words: usize) -> io::Result<Mapping> {
        file.set_len(allowed_file_size(words * size_of::<Word>())?)?;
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

    pub(crate) fn words(&self) -> &'static [Word] {
        self.0
    }

    /// In the child of a `fork`: puts fresh pages in place of those shared with the parent.
    pub(crate) fn leave_to_parent(&self) {
        let flags = libc::MAP_PRIVATE | libc::MAP_ANONYMOUS | libc::MAP_FIXED;
        let (start, access) =
            (self.0.as_ptr().cast_mut().cast(), libc::PROT_READ | libc::PROT_WRITE);
        // SAFETY: replaces only our own mapping, with one that is just as valid to read and write.
        unsafe { libc::mmap(start, size_of_val(self.0), access, flags, -1, 0) };
    }
}

/// Fails past the limit on files, where the kernel would send this thread, the program's own, SIGXFSZ.
#[cfg(target_os = "linux")]
fn allowed_file_size(bytes: usize) -> io::Result<u64> {
    match limit_of!(RLIMIT_FSIZE) {
        Some(limit) if bytes as u64 > limit => Err(io::ErrorKind::FileTooLarge.into()),
        _ => Ok(bytes as u64),
    }
}

#[cfg(target_os = "linux")]
fn allocate(file: &File, bytes: usize) -> io::Result<()> {
    let bytes = allowed_file_size(bytes)? as libc::off_t;
    // SAFETY: the descriptor is open.
    match unsafe { libc::posix_fallocate(file.as_raw_fd(), 0, bytes) } {
        0 => Ok(()),
        code => Err(io::Error::from_raw_os_error(code)),
    }
}

#[cfg(not(target_os = "linux"))]
fn allocate(mut file: &File, bytes: usize) -> io::Result<()> {
    io::copy(&mut io::Read::take(io::repeat(0), bytes as u64), &mut file).map(drop)
}
