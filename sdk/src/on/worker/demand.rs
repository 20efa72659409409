//! `TICKSCOPE=on-demand`: the program records only while a collector is connected.

use std::time::{Duration, Instant};

use tickscope_wire::Nanos;

use super::backlog::Backlog;
use super::link::Link;
use crate::on::state::gate;
use crate::on::sys;

/// A link that breaks and heals within this time loses nothing.
const GRACE: Duration = Duration::from_millis(500);

#[derive(Default)]
pub(super) struct Demand {
    last_heard: Option<Instant>,
    has_looked: bool,
    pub is_idle: bool,
    /// When recording began again for a later collector, until the trace has been told.
    pub resumed: Option<Nanos>,
}

impl Demand {
    /// Switches recording on or off. What a collector has left behind is not for the next one.
    pub(super) fn follow(&mut self, link: &Link, backlog: &mut Backlog, is_awaited: bool) {
        // A collector that is there from the start must not miss the events during the handshake.
        let is_first_look = !std::mem::replace(&mut self.has_looked, true);
        let has_recorded = self.last_heard.is_some();
        if link.is_welcome() || is_first_look && link.is_established() {
            self.last_heard = Some(Instant::now());
        }
        let is_idle = self.last_heard.is_none_or(|heard| heard.elapsed() > GRACE);
        if is_idle != std::mem::replace(&mut self.is_idle, is_idle) {
            self.resumed = (has_recorded && !is_idle).then(sys::monotonic);
            gate::set_idle(is_idle);
        }
        if is_idle && (is_awaited || !link.is_established()) {
            backlog.acknowledge(u64::MAX);
        }
    }
}
