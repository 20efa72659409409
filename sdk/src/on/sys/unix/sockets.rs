//! Connecting without waiting.

use std::ffi::c_int;
use std::io;
use std::net::SocketAddr;

use socket2::{Domain, Socket, Type};

/// Keeps a write to a closed socket from raising SIGPIPE. The worker blocks all signals as well.
pub(crate) const SEND_FLAGS: c_int = libc::MSG_NOSIGNAL;

/// Opens a TCP socket.
pub(crate) fn open_socket(address: SocketAddr) -> io::Result<Socket> {
    Socket::new(Domain::for_address(address), Type::STREAM, None)
}

/// Whether this error of `connect` only means that the attempt goes on.
pub(crate) fn is_connecting(error: &io::Error) -> bool {
    error.raw_os_error() == Some(libc::EINPROGRESS)
}

/// Whether a pending `connect` has succeeded.
pub(crate) fn has_connected(socket: &Socket) -> io::Result<bool> {
    socket.take_error()?.map_or_else(|| Ok(socket.peer_addr().is_ok()), Err)
}
