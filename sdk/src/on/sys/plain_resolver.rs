//! Resolves a host name on the calling thread.

use std::io;
use std::net::{SocketAddr, ToSocketAddrs};

pub(crate) fn resolve(address: &str, _: impl Fn() -> bool) -> io::Result<Vec<SocketAddr>> {
    address.to_socket_addrs().map(Iterator::collect)
}
