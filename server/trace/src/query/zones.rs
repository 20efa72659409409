use anyhow::Result;

use super::Durations;
use super::interner::Interner;
use super::nesting::Nesting;
use crate::store::Window;
use crate::{Flags, Kind, Trace};

/// All zones of one name.
#[derive(Clone, Default)]
pub struct ZoneRow {
    /// The name.
    pub name: String,
    /// The site of the first.
    pub site: u32,
    /// How long they took.
    pub durations: Durations,
    /// The part of that which was not spent in zones within them.
    pub self_time: i128,
}

/// Sums up the zones of a trace by name.
pub fn zone_report(trace: &Trace) -> Result<Vec<ZoneRow>> {
    let mut names = Interner::new(trace.catalog());
    let mut nesting = Nesting::new(trace.catalog().threads.len());
    let mut rows: Vec<ZoneRow> = Vec::new();
    let mut events = trace.events(Window::ALL).with_progress("reading");
    while let Some((zone, extra)) = events.next_event()? {
        if zone.kind != Kind::ZONE {
            continue;
        }
        let number = names.number(&zone, extra);
        if number == rows.len() {
            rows.push(ZoneRow {
                name: names.name(number).to_owned(),
                site: zone.site,
                ..ZoneRow::default()
            });
        }
        rows[number].durations.add(zone.duration, zone.flags.any(Flags::UNFINISHED));
        rows[number].self_time += i128::from(zone.duration);
        if let Some((parent, taken)) = nesting.place(&zone, |_| number).parent {
            rows[parent].self_time -= i128::from(taken);
        }
    }
    Ok(rows)
}
