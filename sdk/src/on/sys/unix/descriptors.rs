//! Descriptors that the program cannot take from us, and that never stand for one of its own.
//!
//! On Linux the worker has a table of descriptors to itself, which the program can neither see nor
//! close. Where it cannot have one, each descriptor is checked before each use.

use std::cell::Cell;
use std::ffi::c_int;
use std::fs::File;
use std::io;
use std::os::fd::{AsRawFd, FromRawFd, OwnedFd, RawFd};
use std::os::unix::fs::FileExt;
use std::path::Path;
use std::sync::atomic::Ordering::SeqCst;
use std::sync::atomic::{AtomicI32, AtomicU64};

use super::limit_of;
use crate::on::sys::SignOfLife;

/// Ours lie at this number or above. The program's next file gets the lowest that is free, and code
/// of the program that runs on the worker, such as its allocator, may write to a low one.
const LOWEST_NUMBER: u64 = 200;

thread_local!(static HAS_OWN_TABLE: Cell<bool> = const { Cell::new(false) });

/// Gives the calling thread an empty table of descriptors, where the system can. Returns its own copy of `kept`.
pub(crate) fn leave_shared_descriptors(
    kept: Option<&Descriptor<File>>,
) -> Option<Descriptor<File>> {
    let kept = kept.and_then(|kept| kept.get().ok());
    #[cfg(target_os = "linux")]
    {
        let number = kept.map(|file| file.as_raw_fd() as u32);
        let close = |first: u32, last: u32| {
            // SAFETY: with this flag it closes only copies, and this thread uses none of the program's.
            unsafe {
                libc::syscall(libc::SYS_close_range, first, last, libc::CLOSE_RANGE_UNSHARE) == 0
            }
        };
        HAS_OWN_TABLE.set(close(number.map_or(0, |number| number + 1), u32::MAX));
        if let Some(number) = number.filter(|_| HAS_OWN_TABLE.get()) {
            close(0, number.saturating_sub(1));
            // SAFETY: it is this table's copy, which nothing else owns.
            return Descriptor::new(unsafe { File::from_raw_fd(number as RawFd) }).ok();
        }
    }
    kept?.try_clone().and_then(Descriptor::new).ok()
}

/// A number for the file or socket behind a descriptor. Zero if it is closed.
fn identity(number: RawFd) -> u64 {
    let mut status = std::mem::MaybeUninit::<libc::stat>::uninit();
    // SAFETY: `status` is valid for the call, and is read only if that filled it in.
    let status =
        unsafe { (libc::fstat(number, status.as_mut_ptr()) == 0).then(|| status.assume_init()) };
    status
        .map_or(0, |status| ((status.st_dev as u64).rotate_left(40) ^ status.st_ino as u64).max(1))
}

/// A file or a socket of the worker.
pub(crate) struct Descriptor<T: AsRawFd> {
    /// `None` only while it is dropped.
    inner: Option<T>,
    /// `None` in a table of the worker's own.
    identity: Option<u64>,
}

impl<T: AsRawFd + From<OwnedFd>> Descriptor<T> {
    pub(crate) fn new(opened: T) -> io::Result<Descriptor<T>> {
        let lowest =
            limit_of!(RLIMIT_NOFILE).map_or(LOWEST_NUMBER, |most| LOWEST_NUMBER.min(most / 2));
        // SAFETY: only makes a copy.
        let number =
            unsafe { libc::fcntl(opened.as_raw_fd(), libc::F_DUPFD_CLOEXEC, lowest as c_int) };
        if number < 0 {
            return Err(io::Error::last_os_error());
        }
        // SAFETY: the copy is open, and is ours alone.
        let inner = Some(unsafe { OwnedFd::from_raw_fd(number) }.into());
        Ok(Descriptor { inner, identity: (!HAS_OWN_TABLE.get()).then(|| identity(number)) })
    }
}

impl<T: AsRawFd> Descriptor<T> {
    /// Fails if the program has closed it.
    pub(crate) fn get(&self) -> io::Result<&T> {
        let is_ours =
            |inner: &&T| self.identity.is_none_or(|ours| identity(inner.as_raw_fd()) == ours);
        self.inner
            .as_ref()
            .filter(is_ours)
            .ok_or_else(|| io::Error::other("the program has closed it"))
    }

    /// Has a forked child close its copy, or else a collector would not see the parent leave.
    pub(crate) fn close_in_children(&self, sign: SignOfLife) {
        if let Some((inner, identity)) = self.inner.as_ref().zip(self.identity) {
            let (its_number, its_identity) = &SIGNS_OF_LIFE[sign as usize];
            its_identity.store(identity, SeqCst);
            its_number.store(inner.as_raw_fd(), SeqCst);
        }
    }
}

impl<T: AsRawFd> Drop for Descriptor<T> {
    fn drop(&mut self) {
        if self.get().is_err() {
            std::mem::forget(self.inner.take());
        }
    }
}

/// The number and the identity of each [`SignOfLife`] that lies among the program's descriptors.
static SIGNS_OF_LIFE: [(AtomicI32, AtomicU64); 2] =
    [const { (AtomicI32::new(-1), AtomicU64::new(0)) }; _];

pub(super) fn close_parents_signs_of_life() {
    for (number, its_identity) in &SIGNS_OF_LIFE {
        let number = number.swap(-1, SeqCst);
        if number >= 0 && identity(number) == its_identity.load(SeqCst) {
            // SAFETY: it is still ours, and the child never uses what owns it.
            unsafe { libc::close(number) };
        }
    }
}

static STDERR_IDENTITY: AtomicU64 = AtomicU64::new(0);

pub(super) fn remember_stderr() {
    STDERR_IDENTITY.store(identity(libc::STDERR_FILENO), SeqCst);
}

/// Writes nothing if the program has put another file there, or if that would block or raise SIGPIPE.
pub(crate) fn write_stderr(line: &str) {
    let mut stderr = libc::pollfd { fd: libc::STDERR_FILENO, events: libc::POLLOUT, revents: 0 };
    // SAFETY: it is one valid entry.
    unsafe { libc::poll(&mut stderr, 1, 0) };
    // macOS cannot poll a terminal, and says that it is not valid.
    let is_ready = [libc::POLLOUT, libc::POLLNVAL].contains(&stderr.revents);
    if is_ready && identity(stderr.fd) == STDERR_IDENTITY.load(SeqCst) {
        // SAFETY: the pointer and length are those of `line`.
        unsafe { libc::write(stderr.fd, line.as_ptr().cast(), line.len()) };
    }
}

/// A short file that the kernel writes anew for each read.
pub(crate) struct KernelFile(Descriptor<File>);

impl KernelFile {
    pub(crate) fn open(path: &Path) -> io::Result<KernelFile> {
        File::open(path).and_then(Descriptor::new).map(KernelFile)
    }

    pub(crate) fn read(&self) -> Option<String> {
        let mut bytes = [0; 1024];
        let len = self.0.get().ok()?.read_at(&mut bytes, 0).ok()?;
        Some(String::from_utf8_lossy(&bytes[..len]).into_owned())
    }
}
