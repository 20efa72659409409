//! A plot's last value from before a window, repeated at the window's start.

use anyhow::Result;
use rustc_hash::FxHashMap;
use tickscope_wire::extra::{self, Imported};

use crate::model::catalog::is_further_key;
use crate::model::json::scan;
use crate::{Batch, Event, Kind, Nanos, Trace};

/// The member that tells how much earlier a repeated sample was taken.
const AGE_KEY: &str = "sampleAgeNs";

/// How much earlier than its start this sample was taken, if it is a repeated one.
pub(super) fn age(extra: &[u8]) -> Option<Nanos> {
    scan::decode(scan::member(extra::imported(extra).members, AGE_KEY)?).parse().ok()
}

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

fn with_age(extra: &[u8], more: Nanos) -> Vec<u8> {
    let (imported, age) = (extra::imported(extra), age(extra).unwrap_or(0).saturating_add(more));
    let others = imported.members.split(&format!(",\"{AGE_KEY}\":")).next().unwrap_or_default();
    Imported { members: &format!("{others},\"{AGE_KEY}\":{age}"), ..imported }
        .to_vec(extra::name(extra))
}
