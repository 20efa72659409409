//! A plot's last value from before a window, repeated at the window's start.

use anyhow::Result;
use rustc_hash::FxHashMap;

use crate::model::catalog::is_further_key;
use crate::model::sample_age::with_age;
use crate::{Batch, Event, Kind, Nanos, Trace};

/// The last sample of each plot before `time`, moved to `time`. The sample of an imported counter
/// comes with the other keys of its event.
pub(super) fn samples(trace: &Trace, time: Nanos) -> Result<Batch> {
    let catalog = trace.catalog();
    let plot = |thread: u32, site: u32| {
        (catalog.process_number(thread), &*catalog.sites[site as usize].name)
    };
    let mut last = FxHashMap::default();
    for (lane, cell) in trace.plots_before(time)? {
        last.entry(plot(lane.thread, lane.key))
            .and_modify(|end: &mut Nanos| *end = cell.end.max(*end))
            .or_insert(cell.end);
    }
    let mut times: Vec<_> = last.values().copied().collect();
    times.sort_unstable();
    times.dedup();

    let (mut found, mut repeated) = (Batch::default(), Batch::default());
    trace.events_at(&times, |event, extra| {
        if event.kind == Kind::Plot {
            found.push(*event, extra);
        }
    })?;
    for keys in found.events.chunk_by(|_, next| is_further_key(found.extra(next))) {
        if keys.iter().any(|key| last.get(&plot(key.thread, key.site)) == Some(&key.start)) {
            let first = found.extra(&keys[0]);
            repeated.push(Event { start: time, ..keys[0] }, &with_age(first, time - keys[0].start));
            keys[1..]
                .iter()
                .for_each(|key| repeated.push(Event { start: time, ..*key }, found.extra(key)));
        }
    }
    Ok(repeated)
}
