//! Stands in where programs cannot hand over their black boxes.

use std::net::SocketAddr;

use tickscope_trace::store::recover::BlackBox;

pub(super) enum Handovers {}

impl Handovers {
    pub(super) fn bind(_: SocketAddr, _: Option<String>) -> Option<Handovers> {
        None
    }

    pub(super) async fn arrival(&mut self) {
        match *self {}
    }

    pub(super) fn receive(&mut self) -> Vec<BlackBox> {
        match *self {}
    }
}
