//! Connecting without waiting, on Winsock.

use std::ffi::c_int;
use std::io;
use std::os::windows::io::AsRawSocket;
use std::ptr::null_mut;
use std::sync::Once;

use socket2::{Domain, Socket, Type};
use windows_sys::Win32::Networking::WinSock::{self, FD_SET, TIMEVAL, WSADATA};

/// Windows has no SIGPIPE to suppress.
pub(crate) const SEND_FLAGS: c_int = 0;

/// Opens a TCP socket that still works while the process exits.
///
/// Rust calls `WSACleanup` before any exit hook runs, and the last such call closes every socket. So
/// we start Winsock once more, and never clean up.
pub(crate) fn open_socket(domain: Domain) -> io::Result<Socket> {
    const VERSION_2_2: u16 = 0x0202;
    static STARTED: Once = Once::new();
    // SAFETY: the place for the answer is valid for the call.
    STARTED.call_once(|| _ = unsafe { WinSock::WSAStartup(VERSION_2_2, &mut WSADATA::default()) });
    Socket::new(domain, Type::STREAM, None)
}

/// Whether this error of `connect` only means that the attempt goes on.
pub(crate) fn is_connecting(error: &io::Error) -> bool {
    error.kind() == io::ErrorKind::WouldBlock
}

/// Whether a pending `connect` has succeeded. Winsock documents only `select` as a way to poll for that.
pub(crate) fn has_connected(socket: &Socket) -> io::Result<bool> {
    let mut succeeded = FD_SET { fd_count: 1, ..FD_SET::default() };
    succeeded.fd_array[0] = socket.as_raw_socket() as WinSock::SOCKET;
    let (mut failed, at_once) = (succeeded, TIMEVAL::default());
    // SAFETY: both sets hold one open socket, and all places are valid for the call.
    if unsafe { WinSock::select(0, null_mut(), &mut succeeded, &mut failed, &at_once) } < 0 {
        return Err(io::Error::last_os_error());
    }
    if failed.fd_count > 0 {
        return Err(socket.take_error()?.unwrap_or(io::ErrorKind::ConnectionRefused.into()));
    }
    Ok(succeeded.fd_count > 0)
}
