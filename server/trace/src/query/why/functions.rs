//! Finds the sampled functions that a zone's excess lies in.

use std::collections::BTreeMap;

use rustc_hash::FxHashMap;

use crate::model::origin::Origin;
use crate::{Catalog, Nanos};

/// A function is named only if its excess is at least this many samples, and `LEAST_SHARE` of the
/// zone's excess.
const LEAST_SAMPLES: f64 = 2.5;
const LEAST_SHARE: f64 = 0.2;
/// A function that is on this share of all stacks only leads to the zone.
const COMMON: f64 = 0.95;
/// Of functions that explain nearly as much as the best, the innermost is named.
const NEARLY: f64 = 0.85;

/// The samples of one stack.
struct Stack<'a> {
    /// The program's own functions, the outermost first.
    functions: Vec<&'a str>,
    /// The stack's samples in the slow call, and in all its peers together.
    counts: [f64; 2],
}

/// A function, over the stacks that it is on.
#[derive(Default)]
struct Candidate {
    counts: [f64; 2],
    depth: usize,
}

/// The functions that a zone's excess lies in, each with its part of that. No sample counts for two
/// of them. `times` are the zone's in the slow call and in a typical one. Work with no zone is told by the
/// program's own function that has all of it, since nothing else says what it was for.
pub(super) fn in_excess<'a>(
    catalog: &'a Catalog,
    own: &FxHashMap<u64, u64>,
    peers: &[&FxHashMap<u64, u64>],
    times: [Nanos; 2],
    has_zone: bool,
) -> Vec<(&'a str, Nanos)> {
    let sides = [(0, own)].into_iter().chain(peers.iter().map(|&samples| (1, samples)));
    let mut by_number = BTreeMap::<u64, [f64; 2]>::new();
    for (side, samples) in sides {
        samples
            .iter()
            .for_each(|(&stack, &count)| by_number.entry(stack).or_default()[side] += count as f64);
    }
    let read = |(stack, counts): (u64, [f64; 2])| {
        let sites: Vec<_> = if has_zone {
            catalog.stack_frames(stack).collect()
        } else {
            catalog.own_frames(stack).collect()
        };
        let sites = sites.into_iter().map(|site| &catalog.sites[site as usize]);
        let mut functions: Vec<_> =
            sites.filter(|it| Origin::of(it) != Origin::Platform).map(|it| &*it.name).collect();
        functions.reverse();
        Stack { functions, counts }
    };
    let mut stacks: Vec<_> = by_number.into_iter().map(read).collect();
    let totals = [0, 1].map(|side| stacks.iter().map(|stack| stack.counts[side]).sum::<f64>());
    let [slow, typical] = times.map(|time| time as f64);
    let excess = |counts: [f64; 2]| {
        // Peers too short to be sampled are taken to be like the slow call.
        let side = usize::from(totals[1] > 0.0);
        slow * counts[0] / totals[0] - typical * counts[side] / totals[side]
    };
    let least = (LEAST_SHARE * (slow - typical)).max(LEAST_SAMPLES * slow / totals[0]);

    let (mut found, mut left) = (Vec::new(), slow - typical);
    while left >= least {
        let mut candidates: Vec<_> =
            candidates(&stacks).into_iter().filter(|(_, it)| excess(it.counts) >= least).collect();
        let is_common =
            |it: &Candidate| it.counts[0] + it.counts[1] >= COMMON * (totals[0] + totals[1]);
        if (has_zone || totals[1] > 0.0) && candidates.iter().any(|(_, it)| !is_common(it)) {
            candidates.retain(|(_, it)| !is_common(it));
        }
        // A function explains more if little of its time is usual.
        let score = |it: &Candidate| excess(it.counts).powi(2) / it.counts[0];
        let best = candidates.iter().map(|(_, it)| score(it)).fold(0.0, f64::max);
        let nearly_best = candidates.iter().filter(|(_, it)| score(it) >= NEARLY * best);
        let Some((name, chosen)) = nearly_best.max_by_key(|(_, it)| it.depth) else { break };
        found.push((*name, excess(chosen.counts).min(left) as Nanos));
        left -= excess(chosen.counts);
        stacks.retain(|stack| !stack.functions.contains(name));
    }
    found
}

fn candidates<'a>(stacks: &[Stack<'a>]) -> BTreeMap<&'a str, Candidate> {
    let mut all = BTreeMap::<_, Candidate>::new();
    for Stack { functions, counts } in stacks {
        // A function that calls itself counts once.
        let depths: FxHashMap<_, _> = functions.iter().copied().zip(0..).collect();
        for (name, depth) in depths {
            let known = all.entry(name).or_default();
            known.counts = [0, 1].map(|side| known.counts[side] + counts[side]);
            known.depth = known.depth.max(depth);
        }
    }
    all
}
