//! Hands out site ids, and keeps names within their share of the memory.

use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicU32, AtomicUsize};

use tickscope_ring::record::MAX_SITE;

use super::gate;

pub(crate) struct NameBudget {
    left: AtomicUsize,
}

/// The next site id. It survives `fork`, so that a child's ids are all above its parent's.
static NEXT_SITE: AtomicU32 = AtomicU32::new(2);

impl NameBudget {
    /// What a definition costs besides its strings.
    const OVERHEAD: usize = 32;

    pub(crate) fn new(bytes: usize) -> NameBudget {
        NameBudget { left: AtomicUsize::new(bytes) }
    }

    pub(crate) fn spend(&self, bytes: usize) -> bool {
        self.left
            .fetch_update(Relaxed, Relaxed, |left| left.checked_sub(bytes + Self::OVERHEAD))
            .is_ok()
    }

    /// A new id or, past the budget, the first id of the process, which stands for all the rest.
    pub(crate) fn reserve_site(&self, bytes: usize) -> u32 {
        self.spend(bytes).then(next_site).flatten().unwrap_or_else(gate::first_id)
    }
}

pub(crate) fn next_site() -> Option<u32> {
    NEXT_SITE.fetch_update(Relaxed, Relaxed, |id| (id <= MAX_SITE).then_some(id + 1)).ok()
}
