//! `TICKSCOPE=on-demand`: the program records only while a collector is connected.

use std::time::{Duration, Instant};

use super::backlog::Backlog;
use super::link::Link;
use crate::on::state::gate;

/// A link that breaks and heals within this time loses nothing.
const GRACE: Duration = Duration::from_millis(500);

#[derive(Default)]
pub(super) struct Demand {
    last_heard: Option<Instant>,
    has_looked: bool,
    pub is_idle: bool,
}

impl Demand {
    /// Switches recording on or off. What a collector has left behind is not for the next one.
    pub(super) fn follow(&mut self, link: &Link, backlog: &mut Backlog, is_awaited: bool) {
        // A collector that is there from the start must not miss the events during the handshake.
        let is_first_look = !std::mem::replace(&mut self.has_looked, true);
        if link.is_welcome() || is_first_look && link.is_established() {
            self.last_heard = Some(Instant::now());
        }
        let is_idle = self.last_heard.is_none_or(|heard| heard.elapsed() > GRACE);
        if is_idle != std::mem::replace(&mut self.is_idle, is_idle) {
            gate::set_idle(is_idle);
        }
        if is_idle && (is_awaited || !link.is_established()) {
            backlog.acknowledge(u64::MAX);
        }
    }
}
