//! Stands in where the system does not tell whose socket the other end of a connection is.

use std::net::SocketAddr;

pub(crate) enum SocketOwners {}

impl SocketOwners {
    pub(crate) fn open() -> Option<SocketOwners> {
        None
    }

    pub(crate) fn of_peer(&self, _: SocketAddr, _: SocketAddr) -> Option<u32> {
        match *self {}
    }
}

pub(crate) fn is_stranger(_: u32) -> bool {
    false
}
