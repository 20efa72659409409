//! What begins on one thread and may end on another: a future's lifetime, and a flow.

use std::cell::Cell;

use tickscope_ring::record::{Code, Record};
use tickscope_ring::{Priority, Ticks};
use tickscope_wire::Kind;

use super::events;
use super::registration::SiteId;
use super::ring::{self, Loss};
use super::site::Site;
use crate::on::state::{clock, gate};

/// An id that no other in the process has. Its upper half is the calling thread.
pub fn new_id() -> Option<u64> {
    thread_local!(static MADE: Cell<u32> = const { Cell::new(0) });
    Some(u64::from(ring::serial()?) << 32 | u64::from(MADE.replace(MADE.get().wrapping_add(1))))
}

/// Its end repeats its start, and so stands alone.
pub struct Begun {
    site: SiteId,
    id: u64,
    started: Ticks,
}

impl Begun {
    pub fn now(kind: Kind, site: SiteId) -> Option<Begun> {
        let (id, started) = (new_id()?, clock::now());
        events::instant(kind, site, id).then_some(Begun { site, id, started })
    }

    pub fn end(&self, kind: Kind) {
        let began_before_fork = self.site.0 < gate::first_id();
        let record = Record {
            code: Code::span(kind, self.site.0),
            numbers: &[self.id, self.started],
            blob: &[],
        };
        if !began_before_fork && ring::write(record, Priority::End).is_none() {
            ring::lose(Loss::Other);
        }
    }
}

pub struct Flow(Option<Begun>);

impl Flow {
    pub fn start(site: &Site) -> Flow {
        Flow(site.__event_id().and_then(|site| Begun::now(Kind::FLOW, site)))
    }

    pub fn arrive(self) {
        self.0
            .iter()
            .filter(|_| gate::level() != gate::SHUT)
            .for_each(|begun| begun.end(Kind::FLOW));
    }
}
