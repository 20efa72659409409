//! Groups all unusually slow calls by their causes.

use std::cmp::Reverse;
use std::collections::BTreeMap;

use anyhow::Result;
use serde::Serialize;

use super::intervals::Intervals;
use super::peers::{self, Choice};
use super::{Cause, Comparison, Explained};
use crate::query::Question;
use crate::{Nanos, Trace};

/// The slow calls whose largest causes lead to one thing.
#[derive(Serialize)]
pub struct Group {
    /// The number of the calls.
    pub calls: usize,
    /// The number of the stretches of time that they make up.
    pub stalls: usize,
    /// What they took together beyond typical calls.
    pub excess_ns: Nanos,
    /// The largest cause of the slowest, if any part of that took longer than usual.
    pub cause: Option<Cause>,
    /// The slowest.
    pub slowest: Explained,
}

/// All unusually slow calls of one name.
#[derive(Serialize)]
pub struct Groups {
    /// What the calls are called.
    pub name: String,
    /// The number of all calls of that name.
    pub calls: u64,
    /// Their median.
    pub typical_ns: Nanos,
    /// The slow ones that are in no group, because there are too many.
    pub left_out: usize,
    /// The groups, the one with the most excess first.
    pub groups: Vec<Group>,
}

/// Explains the unusually slow ones of the selected calls with this name, or with none of the frames.
pub fn explain_all(trace: &Trace, question: &Question, name: Option<&str>) -> Result<Groups> {
    let found = peers::find(trace, question, peers::Among::Named(name), Choice::AllSlow)?;
    let (mut comparison, mut groups) = (Comparison::new(trace, &found)?, BTreeMap::new());
    for (call, extra) in found.calls.iter() {
        let explanation = comparison.explain(call, extra)?;
        let cause = Cause::main_of(&explanation.causes).cloned();
        let key =
            cause.as_ref().map(Cause::root).map(|root| (root.kind, root.reason, root.name.clone()));
        let (group, times) = groups.entry(key).or_insert_with(|| {
            (
                Group { calls: 0, stalls: 0, excess_ns: 0, cause, slowest: explanation.subject },
                Intervals::default(),
            )
        });
        group.calls += 1;
        group.excess_ns = group.excess_ns.saturating_add(call.duration - found.typical);
        times.add(call.start, call.end());
    }
    let groups = groups
        .into_values()
        .map(|(group, mut times)| Group { stalls: times.tidy().len(), ..group });
    let mut groups = Vec::from_iter(groups);
    groups.sort_by_key(|group| Reverse(group.excess_ns));
    Ok(Groups {
        name: found.name.clone(),
        calls: found.count,
        typical_ns: found.typical,
        left_out: found.left_out,
        groups,
    })
}
