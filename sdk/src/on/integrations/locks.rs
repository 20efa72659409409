use std::panic::Location;

use tickscope_ring::Priority;
use tickscope_ring::record::{Code, Record};
use tickscope_wire::Kind;

use crate::on::record::events;
use crate::on::record::registration::{Description, keyed};
use crate::on::record::ring::{self, Loss};

/// The name of a lock, which lies beside the lock. Its address tells that lock from others of the
/// same name.
pub(crate) struct LockName {
    name: &'static str,
    place: &'static Location<'static>,
}

impl LockName {
    #[track_caller]
    pub(crate) const fn new(name: &'static str) -> LockName {
        LockName { name, place: Location::caller() }
    }

    #[inline]
    pub(crate) fn begin(&self, is_wait: bool, is_shared: bool) -> LockSpan {
        let LockName { name, place } = *self;
        let describe = || Description {
            name,
            is_named_by_place: true,
            file: place.file(),
            line: place.line(),
            ..Description::default()
        };
        let site = keyed(
            [
                std::ptr::from_ref(place).addr() as u64,
                name.as_ptr().addr() as u64 ^ (name.len() as u64).reverse_bits(),
            ],
            Loss::Other,
            describe,
        );
        let kind = if is_wait { Kind::LockWait } else { Kind::LockHold };
        let lock = std::ptr::from_ref(self).addr() as u64 | u64::from(is_shared);
        LockSpan(site.is_some_and(|site| events::instant(kind, site, lock)).then_some((kind, lock)))
    }
}

pub(crate) struct LockSpan(Option<(Kind, u64)>);

impl Drop for LockSpan {
    #[inline]
    fn drop(&mut self) {
        if let Some((kind, lock)) = self.0 {
            end(kind, lock);
        }
    }
}

/// Ends the calling thread's last wait for a lock, or hold of it. Without one, it does nothing.
#[inline]
pub(super) fn end(kind: Kind, lock: u64) {
    let record = Record { code: Code::instant(kind, 0), numbers: &[lock], blob: &[] };
    if ring::write(record, Priority::End).is_none() {
        ring::lose(Loss::Other);
    }
}
