//! What the workers do while a collector takes chunks more slowly than they are made.
//!
//! At first they leave the records in the rings, since most such times are short. Then they fold, the
//! more the fuller the backlog is. Once it is full they stop, and the threads fold in their rings.

use std::time::{Duration, Instant};

use tickscope_ring::Folding;

use super::backlog::Backlog;
use super::link::Link;
use crate::on::sys;

/// For so long the rings take up a delay before the workers fold.
const PATIENCE: Duration = Duration::from_millis(100);
/// A link counts as slow, and not as stalled, while it has shown life within this time.
const STALL: Duration = Duration::from_millis(500);
/// A backlog that takes a slow link this long counts as full. The exit must not find more than it
/// can deliver.
const LONGEST_LAG: f32 = 1e9;

pub(super) enum Advice {
    Pack(Option<Folding>),
    Wait,
}

#[derive(Default)]
pub(super) struct Congestion {
    since: Option<Instant>,
}

impl Congestion {
    pub(super) fn is_stalled(link: &Link) -> bool {
        link.silence().is_none_or(|silence| silence > STALL)
    }

    /// What to do now, where `link` leads to a collector that is expected to take the backlog.
    pub(super) fn advise(&mut self, link: &Link, backlog: &Backlog) -> Advice {
        let (unwritten, is_slow) = (backlog.unwritten_share(), !Self::is_stalled(link));
        let oldest = backlog.oldest_unwritten().filter(|_| is_slow && unwritten > 1.0 / 32.0);
        let load = oldest.map_or(0.0, |time| (sys::monotonic() - time) as f32 / LONGEST_LAG);
        let load = load.max(unwritten);
        if load < 0.25 {
            self.since = None;
        }
        if load < 0.5 {
            return Advice::Pack(None);
        }
        if self.since.get_or_insert_with(Instant::now).elapsed() < PATIENCE {
            return Advice::Wait;
        }
        // Events are given up only for lack of room, and only if the rings could not outwait that.
        let sheds = is_slow && unwritten >= 0.9;
        Advice::Pack(Some(Folding { sheds, ..Folding::for_shortage(2.0 * load - 1.0) }))
    }
}
