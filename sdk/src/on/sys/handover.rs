//! Files in memory, and the socket over which a collector on this machine is handed them.

use std::fs::File;
use std::io::{self, IoSlice};
use std::os::fd::{AsRawFd, FromRawFd};
use std::time::Duration;

use socket2::{Domain, MsgHdr, SockAddr, Socket, Type};

use super::{Mapping, SEND_FLAGS, is_stranger};

/// How long a collector whose queue is full is waited for.
const PATIENCE: Duration = Duration::from_millis(20);

/// An empty file with no name, which is written at its end.
pub(crate) fn create_memory_file() -> io::Result<File> {
    let flags = libc::MFD_CLOEXEC | libc::MFD_ALLOW_SEALING;
    // SAFETY: the name is a C string. The C library's own function is younger than the call.
    let number = unsafe { libc::syscall(libc::SYS_memfd_create, c"tickscope".as_ptr(), flags) };
    if number < 0 {
        return Err(io::Error::last_os_error());
    }
    // SAFETY: the descriptor is new, and ours alone.
    let file = unsafe { File::from_raw_fd(number as _) };
    // SAFETY: only sets a flag.
    unsafe { libc::fcntl(file.as_raw_fd(), libc::F_SETFL, libc::O_APPEND) };
    Ok(file)
}

/// Maps a locked file in memory, which nobody can change except through this mapping.
pub(crate) fn map_memory_file(words: usize) -> io::Result<(File, Mapping)> {
    const STRICT: &[u8] = b"2\n";
    // A page that such a kernel denies to a shared mapping would be a SIGBUS for the program.
    if std::fs::read("/proc/sys/vm/overcommit_memory")? == STRICT {
        return Err(io::ErrorKind::OutOfMemory.into());
    }
    let file = create_memory_file()?;
    file.lock()?;
    let memory = Mapping::of_sparse_file(&file, words)?;
    for seals in [libc::F_SEAL_SHRINK | libc::F_SEAL_GROW, libc::F_SEAL_FUTURE_WRITE] {
        // SAFETY: only forbids things. Kernels before 5.1 refuse the second.
        unsafe { libc::fcntl(file.as_raw_fd(), libc::F_ADD_SEALS, seals) };
    }
    Ok((file, memory))
}

/// A connection to whoever takes files at an abstract name.
pub(crate) struct Holder(Socket);

impl Holder {
    /// Fails if nobody listens at the name, or a stranger does.
    pub(crate) fn connect(name: &str) -> io::Result<Holder> {
        let socket = Socket::new(Domain::UNIX, Type::STREAM, None)?;
        socket.set_write_timeout(Some(PATIENCE))?;
        socket.connect(&SockAddr::unix(format!("\0{name}"))?)?;
        let mut peer = libc::ucred { pid: 0, uid: u32::MAX, gid: 0 };
        let (place, mut len) = ((&raw mut peer).cast(), size_of_val(&peer) as libc::socklen_t);
        // SAFETY: the pointer and length are those of `peer`, which is a stranger if the call fails.
        unsafe {
            libc::getsockopt(
                socket.as_raw_fd(),
                libc::SOL_SOCKET,
                libc::SO_PEERCRED,
                place,
                &mut len,
            )
        };
        if is_stranger(peer.uid) {
            return Err(io::ErrorKind::PermissionDenied.into());
        }
        Ok(Holder(socket))
    }

    /// The kernel keeps the files open until the holder takes them, also if this process ends first.
    pub(crate) fn send(self, message: &[u8], files: &[&File]) -> io::Result<()> {
        let numbers = Vec::from_iter(files.iter().flat_map(|file| file.as_raw_fd().to_ne_bytes()));
        let len = size_of::<libc::cmsghdr>() + numbers.len();
        let (level, kind) = (libc::SOL_SOCKET.to_ne_bytes(), libc::SCM_RIGHTS.to_ne_bytes());
        let control = [&len.to_ne_bytes()[..], &level, &kind, &numbers].concat();
        let buffers = [IoSlice::new(message)];
        self.0
            .sendmsg(&MsgHdr::new().with_buffers(&buffers).with_control(&control), SEND_FLAGS)
            .map(drop)
    }
}
