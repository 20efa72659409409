//! The ranges of plots.

use std::collections::BTreeMap;

use bincode::{Decode, Encode};
use rustc_hash::FxHashMap;
use tickscope_wire::columns::Section;

use crate::{Catalog, Nanos};

/// One plot in one process. Values that are not numbers count only as samples.
#[derive(Clone, Copy, Encode, Decode)]
pub struct PlotRow {
    /// The number of the plot's samples.
    pub samples: u64,
    /// The lowest value.
    pub min: f64,
    /// The highest value.
    pub max: f64,
    /// The last value.
    pub last: f64,
    last_time: Nanos,
}

impl PlotRow {
    fn merge(&mut self, other: PlotRow) {
        let (samples, min, max) =
            (self.samples + other.samples, self.min.min(other.min), self.max.max(other.max));
        *self = PlotRow {
            samples,
            min,
            max,
            ..if other.last_time >= self.last_time { other } else { *self }
        };
    }
}

/// The plots of a report, by process and site.
#[derive(Default)]
pub(super) struct Plots(pub FxHashMap<(u32, u32), PlotRow>);

impl Plots {
    pub(super) fn add(&mut self, key: (u32, u32), row: PlotRow) {
        self.0.entry(key).and_modify(|known| known.merge(row)).or_insert(row);
    }

    /// Adds the samples of a section that are `passing`, or all.
    pub(super) fn add_section(
        &mut self,
        catalog: &Catalog,
        section: &Section,
        passing: Option<&[bool]>,
    ) {
        let process = catalog.process_number(section.thread);
        for (row, sample) in (0..section.rows()).map(|row| (row, section.event(row))) {
            if passing.is_none_or(|passing| passing[row]) {
                let (value, last_time) = (sample.plot_value(), sample.start);
                self.add(
                    (process, sample.site),
                    PlotRow { samples: 1, min: value, max: value, last: value, last_time },
                );
            }
        }
    }

    /// The plots by process and name, with those of sites that share a name merged.
    pub(super) fn by_name(self, catalog: &Catalog) -> Vec<((u32, String), PlotRow)> {
        let mut named = BTreeMap::<_, PlotRow>::new();
        for ((process, site), row) in self.0.into_iter().collect::<BTreeMap<_, _>>() {
            let key = (process, catalog.sites[site as usize].name.clone());
            named.entry(key).and_modify(|known| known.merge(row)).or_insert(row);
        }
        named.into_iter().collect()
    }
}
