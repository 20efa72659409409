//! Decides whether what has answered at the collector's address may have the program's events. Any user of
//! a machine can bind the default port.

use std::hash::{BuildHasher, RandomState};
use std::net::SocketAddr;

use tickscope_wire::proof::{Challenges, Prover};

use crate::on::sys::{self, SocketOwners};

pub(super) struct Vetting {
    token: &'static str,
    /// It is empty if there is no token.
    pub challenge: String,
    collectors_challenge: Option<String>,
    is_proven: bool,
    /// It is opened with the connection, since the program may forbid that a moment later.
    owners: Option<SocketOwners>,
}

impl Vetting {
    pub(super) fn new(token: &'static str, address: SocketAddr) -> Vetting {
        // A hasher's keys come from the system's generator, and a forked child has its parent's.
        let half = |_| RandomState::new().hash_one((std::process::id(), sys::monotonic()));
        let [upper, lower] = [(); 2].map(half);
        let challenge =
            if token.is_empty() { String::new() } else { format!("{upper:016x}{lower:016x}") };
        let owners = address.ip().to_canonical().is_loopback().then(SocketOwners::open).flatten();
        Vetting { token, challenge, collectors_challenge: None, is_proven: false, owners }
    }

    /// The program's proof, unless it has no token or has given one already.
    pub(super) fn answer(&mut self, challenge: String) -> Option<[u8; 32]> {
        if self.token.is_empty() || self.collectors_challenge.is_some() {
            return None;
        }
        let collector = self.collectors_challenge.insert(challenge);
        Some(Challenges { program: &self.challenge, collector }.proof(Prover::Program, self.token))
    }

    pub(super) fn take_proof(&mut self, proof: &[u8; 32]) {
        self.is_proven = self.collectors_challenge.as_deref().is_some_and(|collector| {
            Challenges { program: &self.challenge, collector }.accepts(
                Prover::Collector,
                self.token,
                proof,
            )
        });
    }

    /// Why the other end of a connection must get nothing, if that is so.
    pub(super) fn objection(&mut self, local: SocketAddr, peer: SocketAddr) -> Option<String> {
        let owner = self.owners.take().and_then(|owners| owners.of_peer(local, peer));
        match owner {
            _ if self.is_proven => None,
            Some(user) if sys::is_stranger(user) => Some(format!(
                "it belongs to the user {user}; to send to another user, set the same TICKSCOPE_TOKEN for both"
            )),
            None if !self.token.is_empty() => Some("it does not know TICKSCOPE_TOKEN".into()),
            _ => None,
        }
    }
}
