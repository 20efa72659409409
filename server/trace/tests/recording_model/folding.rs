//! Whatever was folded, and wherever, the figures by name are those of the model.

use std::collections::BTreeMap;

use tickscope_trace::query::{self, PERCENTILES, Question};
use tickscope_trace::{Kind, Nanos, Selection, Trace};

use crate::program::Row;
use crate::{Recording, record, rows_of};

#[derive(Default)]
struct Figures {
    /// The finished durations.
    durations: Vec<Nanos>,
    count: u64,
    /// The total, the self time and the maximum.
    times: [Nanos; 3],
}

/// The figures of each name. `zones` are in the order of their threads and starts.
fn figures(zones: &[&Row]) -> BTreeMap<String, Figures> {
    let (mut all, mut around) = (BTreeMap::<String, Figures>::new(), Vec::<String>::new());
    for zone in zones {
        around.truncate(zone.depth.into());
        if let Some(parent) = around.last() {
            all.get_mut(parent).unwrap().times[1] -= zone.duration;
        }
        let (name, time) = (zone.name(), zone.duration);
        let Figures { durations, count, times } = all.entry(name.clone()).or_default();
        let total = if around.contains(&name) { 0 } else { time };
        (*count, *times) = (*count + 1, [times[0] + total, times[1] + time, times[2].max(time)]);
        durations.extend((!zone.is_unfinished).then_some(time));
        around.push(name);
    }
    all
}

fn check_report(trace: &Trace, zones: &[&Row], slack: Nanos, seed: u8) {
    let (report, mut wanted) =
        (query::report(trace, &Question::about(Selection::ALL)).unwrap(), figures(zones));
    assert_eq!(report.zones.len(), wanted.len(), "seed {seed}");
    let mut own_times = 0;
    for row in &report.zones {
        let Figures { durations, count, times } = wanted.get_mut(&row.name).unwrap();
        let found = [row.total as Nanos, row.self_time as Nanos, row.durations.max];
        assert_eq!(row.durations.count, *count, "seed {seed}, {}", row.name);
        let is_right =
            found.iter().zip(&*times).all(|(a, b)| (a - b).abs() <= slack * *count as Nanos);
        assert!(is_right, "seed {seed}, {}: {found:?} for {times:?}", row.name);
        durations.sort();
        for share in PERCENTILES.into_iter().filter(|_| !durations.is_empty()) {
            let exact = durations[(share * durations.len() as f64).ceil() as usize - 1];
            let error = (row.durations.percentile(share) - exact).abs();
            assert!(
                error <= exact * 7 / 100 + slack,
                "seed {seed}, {}: {error} off {exact}",
                row.name
            );
        }
        own_times += row.self_time;
    }
    let tree = query::call_tree(trace, &Selection::ALL).unwrap();
    let sums =
        tree.nodes.iter().fold((0, 0), |sums, node| (sums.0 + node.count, sums.1 + node.self_time));
    assert_eq!(sums, (zones.len() as u64, own_times), "seed {seed}");
}

/// Returns the zones that were folded, and the plot samples that were shed.
fn check(seed: u8, steps: u32) -> [u64; 2] {
    let Recording { trace, rows, dropped, joins_zones, min_duration } = record(seed, steps, true);
    let (kept, totals) = (rows_of(&trace), trace.totals().clone());
    // A zone that begins as another ends may start a nanosecond late, if a table comes between them.
    let slack = Nanos::from(joins_zones);
    let mut left = kept.iter().peekable();
    for row in &rows {
        let is_it = |it: &&Row| it.tid == row.tid && (0..=slack).contains(&(it.start - row.start));
        match left.next_if(is_it) {
            Some(found) => {
                let duration = found.duration + found.start - row.start;
                assert_eq!(
                    Row { start: row.start, duration, ..found.clone() },
                    *row,
                    "seed {seed}"
                );
            }
            None => assert!(row.duration < 2_000_000 && !row.is_unfinished, "seed {seed}: {row:?}"),
        }
    }
    assert_eq!(left.next(), None, "seed {seed}");

    let (zones, plots): (Vec<&Row>, Vec<&Row>) = rows.iter().partition(|row| row.sample.is_none());
    let shed = plots.len() as u64 - totals.count(Kind::Plot);
    let counts = [totals.zones(), totals.dropped_zones, totals.dropped_others];
    assert_eq!(counts, [zones.len() as u64, dropped[0], dropped[1] + shed], "seed {seed}");
    if let Some(least @ 1..) = min_duration {
        // A short zone stays only if it is around one that is cut off or has a long name.
        let is_odd = |it: &Row| it.is_unfinished || it.name().ends_with('!');
        let short = kept.iter().filter(|it| it.sample.is_none() && it.duration < least.into());
        let (short, odd) = (short.count(), kept.iter().filter(|it| is_odd(it)).count());
        assert!(short <= zones.len() / 8 + 10 * odd, "seed {seed}: {short} of {}", zones.len());
    }

    check_report(&trace, &zones, slack, seed);
    let bounds = rows.iter().step_by(rows.len() / 9).map(|row| totals.start + row.start / 2 + 3);
    let bounds = Vec::from_iter(std::collections::BTreeSet::from_iter(bounds));
    check_report(&trace.with_slice_bounds(bounds), &zones, slack, seed);
    [totals.folded_zones, shed]
}

#[test]
fn short_programs() {
    let folded: u64 = (0..150).map(|seed| check(seed, 3000)[0]).sum();
    assert!(folded > 20_000, "{folded}");
}

#[test]
fn long_programs() {
    let seen = (0..24).map(|seed| check(seed, 150_000));
    let [folded, shed] = seen.fold([0; 2], |sums, seen| [sums[0] + seen[0], sums[1] + seen[1]]);
    assert!(folded > 300_000 && shed > 100, "the programs reach every path: {folded}, {shed}");
}
