//! Connecting without waiting, on Winsock.

use std::ffi::c_int;
use std::io;
use std::net::SocketAddr;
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
pub(crate) fn open_socket(address: SocketAddr) -> io::Result<Socket> {
    const VERSION_2_2: u16 = 0x0202;
    static STARTED: Once = Once::new();
    // SAFETY: the place for the answer is valid for the call.
    STARTED.call_once(|| _ = unsafe { WinSock::WSAStartup(VERSION_2_2, &mut WSADATA::default()) });
    let socket = Socket::new(Domain::for_address(address), Type::STREAM, None)?;
    if address.ip().is_loopback() {
        fail_fast(&socket);
    }
    Ok(socket)
}

/// Windows repeats a refused `connect` for 2 s, which a short program would spend on the first of the two
/// addresses of `localhost`.
fn fail_fast(socket: &Socket) {
    let once = WinSock::TCP_INITIAL_RTO_PARAMETERS {
        Rtt: u16::MAX,
        MaxSynRetransmissions: WinSock::TCP_INITIAL_RTO_NO_SYN_RETRANSMISSIONS as u8,
    };
    let (socket, code) = (socket.as_raw_socket() as WinSock::SOCKET, WinSock::SIO_TCP_INITIAL_RTO);
    let (input, len) = ((&raw const once).cast(), size_of_val(&once) as u32);
    // SAFETY: the socket is open, and the input and the place for a length are valid for the call.
    unsafe { WinSock::WSAIoctl(socket, code, input, len, null_mut(), 0, &mut 0, null_mut(), None) };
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
