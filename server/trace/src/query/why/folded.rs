//! Makes the profiles of calls comparable where one has folded the zones that another has kept, and
//! tells what the folded ones were.

use std::cmp::Reverse;
use std::collections::BTreeMap;

use anyhow::Result;
use tickscope_wire::folded::FoldedCalls;

use super::profile::Profile;
use super::share::{CauseKind, Key, PathInterner};
use crate::{Event, Kind, Nanos, Trace, Window};

/// Calls that take this long on average were not folded for lack of room.
const LONG: Nanos = 100_000;

fn time(profile: &Profile, key: &Key) -> Nanos {
    profile.shares.get(key).map_or(0, |share| share.time)
}

/// The shares of folded zones in a profile, each with the path that those lie in.
pub(super) fn folded_shares<'a>(
    profile: &'a Profile,
    paths: &'a PathInterner<'_>,
) -> impl Iterator<Item = (Key, u32)> {
    let zones = profile.shares.keys().filter(|key| key.kind == CauseKind::Zone);
    zones.filter_map(|key| Some((*key, paths.around_folded(key.path)?)))
}

/// The shares of short zones beside `folded` in which `more` has more time than `less`, with how much.
fn surplus(
    more: &Profile,
    less: &Profile,
    (folded, outer): (Key, u32),
    paths: &PathInterner<'_>,
) -> Vec<(Key, Nanos)> {
    let short = more.shares.iter().filter(|(key, share)| {
        (key.kind, key.is_elsewhere) == (CauseKind::Zone, folded.is_elsewhere)
            && key.path != folded.path
            && share.time < LONG.saturating_mul(share.calls as Nanos)
            && paths.is_below(key.path, outer)
    });
    short.map(|(key, share)| (*key, share.time - time(less, key))).filter(|it| it.1 > 0).collect()
}

/// Gives a peer the time that it has probably spent on the shares of `own`. Its folded zones stand for
/// the short ones that `own` has more of, and its short ones for the folded zones that `own` has more of.
pub(super) fn reconcile(peer: &mut Profile, own: &Profile, paths: &PathInterner<'_>) {
    let mut folded: Vec<_> = folded_shares(peer, paths).chain(folded_shares(own, paths)).collect();
    folded.sort();
    folded.dedup();
    for place @ (key, _) in folded {
        let difference = time(peer, &key) - time(own, &key);
        let others = if difference > 0 {
            surplus(own, peer, place, paths)
        } else {
            surplus(peer, own, place, paths)
        };
        let all: Nanos = others.iter().map(|(_, time)| time).sum();
        let part = (difference as f64 / all.max(1) as f64).clamp(-1.0, 1.0);
        for (other, time) in others {
            let moved = (time as f64 * part) as Nanos;
            peer.shares.entry(other).or_default().time += moved;
            peer.shares.entry(key).or_default().time -= moved;
        }
    }
}

/// The few names with the most self time among the zones that a thread has folded during a call, if they
/// have half of it together.
pub(super) fn main_names(trace: &Trace, call: &Event, thread: &str) -> Result<Vec<String>> {
    const MOST_NAMES: usize = 3;
    let (window, catalog) = (Window { from: call.start, to: call.end() }, trace.catalog());
    let mut tables = trace.events(window).only_kinds(&[Kind::FoldedCalls]);
    let mut times = BTreeMap::<String, u128>::new();
    while let Some((table, extra)) = tables.next_event()? {
        if let Some(calls) = FoldedCalls::of(extra)
            && catalog.thread_label(table.thread) == thread
        {
            *times.entry(catalog.name(&table, extra).into()).or_default() +=
                u128::from(window.share(&table, calls.self_time));
        }
    }
    let (all, mut ranked) = (times.values().sum::<u128>(), Vec::from_iter(times));
    ranked.sort_by_key(|&(_, time)| Reverse(time));
    let has_half =
        |&count: &usize| 2 * ranked.iter().take(count).map(|it| it.1).sum::<u128>() > all;
    let count = (1..=MOST_NAMES).find(has_half).unwrap_or(0);
    Ok(ranked.into_iter().take(count).map(|(name, _)| name).collect())
}
