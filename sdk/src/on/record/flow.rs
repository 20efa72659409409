//! An arrow that begins on one thread and may end on another.

use tickscope_ring::record::{Code, Record};
use tickscope_ring::{Priority, Ticks};
use tickscope_wire::Kind;

use super::registration::SiteId;
use super::ring::{self, Loss};
use super::site::Site;
use super::{events, span};
use crate::on::state::{clock, gate};

/// The site, the id and the start. The end repeats them, and so stands alone.
pub struct Flow(Option<(SiteId, u64, Ticks)>);

impl Flow {
    pub fn start(site: &Site) -> Flow {
        Flow(site.__event_id().and_then(|site| {
            let (id, started) = (span::new_id()?, clock::now());
            events::instant(Kind::FLOW, site, id).then_some((site, id, started))
        }))
    }

    pub fn arrive(self) {
        // The gate is above the site while recording is off, and after a fork.
        if let Some((site, id, started)) = self.0.filter(|(site, ..)| site.0 >= gate::level()) {
            let code = Code::span(Kind::FLOW, site.0);
            let record = Record { code, numbers: &[id, started], blob: &[] };
            if ring::write(record, Priority::End).is_none() {
                ring::lose(Loss::Other);
            }
        }
    }
}
