//! Marks a trace so that what is cut from it can be put together again.

use std::hash::BuildHasher;

use rustc_hash::FxBuildHasher;

use crate::model::catalog::Parent;
use crate::{Catalog, Trace};

/// The trace's catalog, in which it is its own parent if it has none, and every process has an origin.
pub(super) fn marked_catalog(trace: &Trace) -> Catalog {
    let (mut catalog, totals) = (trace.catalog().clone(), trace.totals());
    // Two imports of one file must agree on this.
    let id = FxBuildHasher.hash_one((
        totals.start,
        totals.end,
        totals.raw_bytes,
        &totals.by_phase,
        &catalog.sites,
        catalog.epoch,
    ));
    catalog.parent.get_or_insert(Parent { id, start: totals.start });
    for (process, number) in
        catalog.processes.iter_mut().zip(0_u64..).filter(|(process, _)| process.origin == 0)
    {
        (process.origin, process.anchor) =
            (FxBuildHasher.hash_one((id, number, &process.pid)) | 1, totals.start);
    }
    catalog
}
