//! How fast the machine was in each run of a comparison. A shared machine's speed changes most zones
//! alike, and a change to the program only some.

use super::Durations;

/// With fewer zones than this, a change to the program could pass for one of the machine.
const LEAST_ZONES: usize = 8;
const SHARES: [f64; 2] = [0.5, 0.9];

/// For each run, how many times as long as in the average run its typical zone took. `zones` has the
/// durations of each zone in every run.
pub(super) fn paces(zones: &[Vec<&Durations>]) -> Option<Vec<f64>> {
    let runs = zones.first().filter(|_| zones.len() >= LEAST_ZONES)?.len();
    let mut offsets = vec![Vec::new(); runs];
    for (zone, share) in zones.iter().flat_map(|zone| SHARES.map(|share| (zone, share))) {
        let logs: Vec<_> =
            zone.iter().map(|run| (run.percentile(share).max(1) as f64).ln()).collect();
        let average = mean(&logs);
        offsets.iter_mut().zip(logs).for_each(|(offsets, log)| offsets.push(log - average));
    }
    // The middle half leaves out the zones that have changed, and is finer than the clock's steps.
    let pace = |mut offsets: Vec<f64>| {
        offsets.sort_by(f64::total_cmp);
        let quarter = offsets.len() / 4;
        mean(&offsets[quarter..offsets.len() - quarter]).exp()
    };
    Some(offsets.into_iter().map(pace).collect())
}

fn mean(numbers: &[f64]) -> f64 {
    numbers.iter().sum::<f64>() / numbers.len() as f64
}
