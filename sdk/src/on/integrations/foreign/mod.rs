//! What `tickscope-c` needs, whose sites are statics of another language.

use std::ffi::c_void;

pub use crate::on::record::memory::in_pool;
pub use crate::on::record::registration::Registration;
use crate::on::record::registration::{Description, SiteId};
use crate::on::record::ring::Loss;
use crate::on::record::zone::Zone;
use crate::on::state::{gate, thread};

/// `describe` gives the name, the file, the line and the colour.
#[inline(always)]
pub fn site_id<'a>(
    site: &Registration,
    is_zone: bool,
    describe: impl FnOnce() -> (&'a str, &'a str, u32, Option<u32>),
) -> Option<SiteId> {
    site.id(if is_zone { Loss::Zone } else { Loss::Other }, || {
        let (name, file, line, color) = describe();
        Description { name, file, line, color, ..Description::default() }
    })
}

/// Where the calling thread keeps the pointer to its slot, and where the gate is.
pub fn hot_path_addresses() -> (*const c_void, *const c_void) {
    (thread::lane_address().cast(), gate::address().cast())
}

/// Returns what ends the zone.
#[inline(always)]
pub fn begin_zone(site: SiteId) -> u32 {
    Zone::__open(site, &[]).into_number()
}

/// Any number is safe: one that stands for no open zone is ignored.
#[inline(always)]
pub fn end_zone(zone: u32) {
    // Every token has this bit, and a record without it would be read as another kind.
    drop(Zone::from_number(if zone >> 31 == 1 { zone } else { 0 }));
}
