//! Asks Linux which user has the other end of a connection on loopback.
#![allow(unsafe_code)]

use std::io::Read;
use std::net::{IpAddr, SocketAddr};

use socket2::{Domain, Socket, Type};

use super::Descriptor;

/// A socket for the requests of `sock_diag(7)`.
pub(crate) struct SocketOwners(Descriptor<Socket>);

const BY_FAMILY: u16 = 20;
/// Where the user lies in an answer: behind netlink's header, four bytes, the socket's id and three numbers.
const USER_AT: usize = 16 + 4 + 48 + 12;

impl SocketOwners {
    pub(crate) fn open() -> Option<SocketOwners> {
        let (domain, protocol) = (Domain::from(libc::AF_NETLINK), libc::NETLINK_SOCK_DIAG.into());
        let socket = Socket::new(domain, Type::DGRAM, Some(protocol)).ok()?;
        socket.set_nonblocking(true).ok()?;
        Descriptor::new(socket).ok().map(SocketOwners)
    }

    /// The user whose socket at `peer` is connected to `local`, if the kernel tells.
    pub(crate) fn of_peer(&self, local: SocketAddr, peer: SocketAddr) -> Option<u32> {
        let bytes = |address: SocketAddr| match address.ip() {
            IpAddr::V4(ip) => (u128::from(ip.to_bits()) << 96).to_be_bytes(),
            IpAddr::V6(ip) => ip.octets(),
        };
        let family = if peer.is_ipv4() { libc::AF_INET } else { libc::AF_INET6 };
        let (any_state, any_interface, no_cookie) = ([0xff; 4], [0; 4], [0xff; 8]);
        let body = [
            &[family as u8, libc::IPPROTO_TCP as u8, 0, 0][..],
            &any_state,
            &peer.port().to_be_bytes(),
            &local.port().to_be_bytes(),
            &bytes(peer),
            &bytes(local),
            &any_interface,
            &no_cookie,
        ]
        .concat();
        let (len, flags) = (16 + body.len() as u32, libc::NLM_F_REQUEST as u16);
        let request = [
            &len.to_ne_bytes()[..],
            &BY_FAMILY.to_ne_bytes(),
            &flags.to_ne_bytes(),
            &[0; 8],
            &body,
        ];
        let (mut socket, mut answer) = (self.0.get().ok()?, [0; 512]);
        socket.send(&request.concat()).ok()?;
        let len = socket.read(&mut answer).ok()?;
        let user = answer[..len].get(USER_AT..)?.first_chunk()?;
        (answer[4..6] == BY_FAMILY.to_ne_bytes()).then_some(u32::from_ne_bytes(*user))
    }
}

/// Whether a user is an ordinary one other than ours. Only root gives out the ids of the system's own
/// accounts, and those that systemd makes for a service.
pub(crate) fn is_stranger(user: u32) -> bool {
    // SAFETY: both calls always succeed.
    let own = unsafe { [libc::getuid(), libc::geteuid()] };
    !own.contains(&user) && !matches!(user, 0..1000 | 61_184..65_520)
}
