//! Puts the inputs of a merge on one time axis.

use anyhow::Result;
use rustc_hash::FxHashMap;

use super::{Input, viztracer};
use crate::Nanos;

pub(super) struct Alignment {
    /// The Unix time at which the merged trace's time is zero.
    pub epoch: Option<Nanos>,
    /// What is added to the times of each input.
    pub shifts: Vec<i128>,
    /// For each input, the first one that holds a part of the same run.
    pub families: Vec<usize>,
}

/// Aligns the inputs: parts of one run exactly, and others by the wall clock. An input without a
/// wall clock keeps its own times, or if others have one, starts where they do.
pub(super) fn align(inputs: &[Input]) -> Result<Alignment> {
    let epochs = viztracer::epochs(inputs)?;
    let clocked = (inputs.iter().zip(&epochs))
        .filter_map(|(input, &epoch)| Some((epoch?, input.trace.totals().start)));
    let earliest = clocked.min_by_key(|&(epoch, start)| epoch + start);
    let mut alignment = Alignment {
        epoch: earliest.map(|(epoch, _)| epoch),
        shifts: Vec::new(),
        families: Vec::new(),
    };
    let (mut anchors, mut unaligned) = (FxHashMap::default(), Vec::new());
    for (number, Input { trace, offset }) in inputs.iter().enumerate() {
        // The runs that the input holds a part of: an id, and a moment that all files with that id
        // know.
        let runs = || {
            let processes = trace.catalog().processes.iter().filter(|process| process.origin != 0);
            let parent = trace.catalog().parent.map(|parent| (parent.id, parent.start));
            processes.map(|process| (process.origin, process.anchor)).chain(parent)
        };
        let known = runs().find_map(|(id, own)| {
            anchors.get(&(id, *offset)).map(|&(family, anchor)| (family, anchor - i128::from(own)))
        });
        let (family, shift) = known.unwrap_or_else(|| {
            let shift = match (epochs[number], earliest) {
                (Some(own), Some((epoch, _))) => own - epoch,
                (None, Some((_, start))) => start - trace.totals().start,
                (_, None) => 0,
            };
            unaligned.extend((epochs[number].is_none() && offset.is_none()).then_some(trace));
            (number, i128::from(shift) + i128::from(offset.unwrap_or(0)))
        });
        for (id, own) in runs() {
            anchors.entry((id, *offset)).or_insert((family, i128::from(own) + shift));
        }
        alignment.shifts.push(shift);
        alignment.families.push(family);
    }
    let placed =
        if earliest.is_some() { "starts where the others do" } else { "keeps its own times" };
    for trace in
        unaligned.into_iter().filter(|_| alignment.families.iter().any(|&family| family != 0))
    {
        trace
            .observer()
            .warn(&format!("it has no wall clock to align by, and {placed}; --offset moves it"));
    }
    Ok(alignment)
}
