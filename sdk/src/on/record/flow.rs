//! Flows, which begin on one thread and may end on another.

use tickscope_ring::record::{Code, Record};
use tickscope_ring::{Priority, Ticks};
use tickscope_wire::extra::Sink;
use tickscope_wire::{Kind, Nanos};

use super::blob::Blob;
use super::registration::SiteId;
use super::ring::{self, Loss};
use super::site::Site;
use super::{events, span};
use crate::on::state::clock;

/// A flow that has begun. The record of its end repeats all of this, and so stands alone. The C
/// header has its layout.
#[derive(Default)]
#[repr(C)]
pub struct Flow {
    id: u64,
    started: Ticks,
    /// The flow's site, or zero if the beginning was not recorded.
    site: u32,
}

impl Flow {
    pub fn start(site: &Site) -> Flow {
        Flow::start_at(site.__event_id())
    }

    pub fn start_at(site: Option<SiteId>) -> Flow {
        let recorded = site.and_then(|site| {
            let (id, started) = (span::new_id()?, clock::now());
            events::instant(Kind::Flow, site, id).then_some(Flow { id, started, site: site.0 })
        });
        recorded.unwrap_or_default()
    }

    pub fn arrive(self) {
        let Some(site) = SiteId::if_current(self.site) else { return };
        let code = Code::interval(Kind::Flow, site.0);
        let record = Record { code, numbers: &[self.id, self.started.0], blob: &[] };
        if ring::write(record, Priority::End).is_none() {
            ring::lose(Loss::Other);
        }
    }

    /// Ends the flow on a device's track, at a time of the monotonic clock.
    pub fn arrive_on(self, track: SiteId, time: Nanos) {
        let Some(site) = SiteId::if_current(self.site) else { return };
        let mut blob = Blob::new();
        for number in [self.started.0, track.0.into(), time as u64] {
            blob.put(&number.to_le_bytes());
        }
        if !blob.finish_as(Code::instant_with_extra(Kind::Flow, site.0), self.id, Priority::End) {
            ring::lose(Loss::Other);
        }
    }
}
