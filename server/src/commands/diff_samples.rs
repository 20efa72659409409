//! `diff --samples`: how the samples of each function changed.

use std::collections::BTreeMap;

use serde_json::json;
use tickscope_trace::query::FunctionRow;

use crate::sheet::{Cell, Column, Sheet};

const COLUMNS: &[Column] = &[
    ("self_before", ">self"),
    ("self_after", ">self now"),
    ("self_change", ">change"),
    ("total_before", ">total"),
    ("total_after", ">total now"),
    ("total_change", ">change"),
    ("is_beyond_noise", ""),
    ("name", "function"),
];
/// A change is real if it is this many standard errors.
const SURE: f64 = 3.0;

/// One figure of a function in each run, before and after.
#[derive(Clone)]
struct Counts([Vec<f64>; 2]);

impl Counts {
    fn mean(&self, side: usize) -> f64 {
        self.0[side].iter().sum::<f64>() / self.0[side].len() as f64
    }

    fn change(&self) -> f64 {
        self.mean(1) - self.mean(0)
    }

    /// A count of samples varies at least as a Poisson count does, and several runs may show that it varies more.
    fn is_beyond_noise(&self) -> bool {
        let variance = |side: usize| {
            let (runs, mean) = (self.0[side].len() as f64, self.mean(side));
            let squares: f64 = self.0[side].iter().map(|count| (count - mean).powi(2)).sum();
            (squares / (runs - 1.0).max(1.0)).max(mean) / runs
        };
        self.change().abs() > SURE * (variance(0) + variance(1)).sqrt()
    }

    fn cells(&self) -> [Cell; 3] {
        let (change, mark) = (self.change(), if self.is_beyond_noise() { "" } else { "~" });
        let mean = |side| Cell::Shown(json!(self.mean(side)), format!("{:.0}", self.mean(side)));
        [mean(0), mean(1), Cell::Shown(json!(change), format!("{mark}{change:+.0}"))]
    }
}

/// The functions of the runs before and of those after, the one whose own samples changed most first.
pub(super) fn sheet<'a>(sides: [&[Vec<FunctionRow<'a>>]; 2]) -> Sheet<'a> {
    let none = Counts(sides.map(|runs| vec![0.0; runs.len()]));
    let mut functions = BTreeMap::<&str, [Counts; 2]>::new();
    for (side, runs) in sides.into_iter().enumerate() {
        for (run, row) in
            runs.iter().enumerate().flat_map(|(run, rows)| rows.iter().map(move |row| (run, row)))
        {
            let [own, total] =
                functions.entry(row.name).or_insert_with(|| [none.clone(), none.clone()]);
            (own.0[side][run], total.0[side][run]) =
                (row.self_samples as f64, row.total_samples as f64);
        }
    }
    let mut functions = Vec::from_iter(functions);
    functions.sort_by_key(|(_, counts)| {
        counts.each_ref().map(|it| -(it.change().abs() * 1000.0) as i64)
    });
    let rows = functions.into_iter().map(|(name, [own, total])| {
        let is_real = own.is_beyond_noise() || total.is_beyond_noise();
        [
            &own.cells()[..],
            &total.cells(),
            &[Cell::Shown(is_real.into(), String::new()), Cell::text(name)],
        ]
        .concat()
    });
    Sheet::new(COLUMNS, rows)
}
