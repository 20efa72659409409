//! Tells why a thread is blocked: by its system call, or by the functions that it is in.

use tickscope_wire::wait::Reason;

/// The words in the names of functions that give a reason away.
#[rustfmt::skip]
const WORDS: [(Reason, &[&str]); 3] = [
    (Reason::Lock, &["futex", "mutex", "rwsem", "rwlock", "cond", "condvar", "sem", "semtimedop", "flock", "setlk", "park", "join"]),
    (Reason::Sleep, &["nanosleep", "sleep", "usleep", "pause", "sigsuspend", "sigtimedwait"]),
    (Reason::Io, &[
        "io", "poll", "ppoll", "epoll", "select", "pselect", "read", "readv", "pread64", "write", "writev", "pwrite64",
        "recv", "recvfrom", "recvmsg", "send", "sendto", "sendmsg", "accept", "accept4", "connect", "fsync",
        "fdatasync", "sync", "open", "openat", "splice", "sendfile", "filemap",
    ]),
];

/// The reason that a function's name tells, if it tells one.
pub(super) fn of_function(name: &str) -> Option<Reason> {
    let words = || name.split(|letter: char| !letter.is_ascii_alphanumeric());
    let found = WORDS.iter().find(|(_, known)| words().any(|word| known.contains(&word)));
    found.map(|&(reason, _)| reason)
}

pub(super) fn of_system_call(number: libc::c_long) -> Reason {
    use libc::*;
    #[allow(non_upper_case_globals)]
    match number {
        SYS_futex | SYS_futex_waitv | SYS_flock | SYS_fcntl | SYS_semop | SYS_semtimedop => {
            Reason::Lock
        }
        SYS_nanosleep | SYS_clock_nanosleep | SYS_rt_sigsuspend | SYS_rt_sigtimedwait => {
            Reason::Sleep
        }
        #[cfg(target_arch = "x86_64")]
        SYS_pause => Reason::Sleep,
        #[cfg(target_arch = "x86_64")]
        SYS_poll | SYS_select | SYS_epoll_wait | SYS_open | SYS_sendfile => Reason::Io,
        SYS_ppoll | SYS_pselect6 | SYS_epoll_pwait | SYS_epoll_pwait2 | SYS_io_uring_enter
        | SYS_io_getevents | SYS_read | SYS_readv | SYS_pread64 | SYS_preadv | SYS_write
        | SYS_writev | SYS_pwrite64 | SYS_pwritev | SYS_recvfrom | SYS_recvmsg | SYS_recvmmsg
        | SYS_sendto | SYS_sendmsg | SYS_sendmmsg | SYS_accept | SYS_accept4 | SYS_connect
        | SYS_fsync | SYS_fdatasync | SYS_sync | SYS_syncfs | SYS_msync | SYS_openat
        | SYS_splice => Reason::Io,
        _ => Reason::Other,
    }
}
