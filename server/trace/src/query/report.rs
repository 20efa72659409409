use anyhow::Result;
use rustc_hash::FxHashMap;

use super::Durations;
use super::interner::Interner;
use super::running::Running;
use crate::model::nesting::Nesting;
use crate::{Catalog, Event, Flags, Kind, Nanos, Selection, Trace};

/// All zones of one name.
#[derive(Clone, Default)]
pub struct ZoneRow {
    /// The name.
    pub name: String,
    /// The site of the first.
    pub site: u32,
    /// How long they took.
    pub durations: Durations,
    /// The one that took longest within the selection, with its whole length.
    pub longest: Event,
    /// The part of that which was not spent in zones within them.
    pub self_time: i128,
    /// The time that they were on a processor, and the rest of their time, where that is known.
    pub scheduled: Option<[i128; 2]>,
}

/// One series of frames in one process.
#[derive(Default)]
pub struct FrameRow {
    /// The times from one mark to the next.
    pub durations: Durations,
    /// The start of the longest.
    pub slowest_at: Nanos,
    last_mark: Option<Nanos>,
}

/// One plot in one process. Values that are not numbers count only as samples.
pub struct PlotRow {
    /// The number of its samples.
    pub samples: u64,
    /// The lowest value.
    pub min: f64,
    /// The highest value.
    pub max: f64,
    /// The last value.
    pub last: f64,
}

/// The sums of a trace.
#[derive(Default)]
pub struct Report {
    /// In the order in which the names first occur.
    pub zones: Vec<ZoneRow>,
    /// The lifetimes of futures, and other async spans, in the same order. They have no self time.
    pub spans: Vec<ZoneRow>,
    /// By process and name.
    pub frames: Vec<((u32, String), FrameRow)>,
    /// By process and name.
    pub plots: Vec<((u32, String), PlotRow)>,
}

/// Sums up the selected events. Self time leaves out every child, selected or not.
pub fn report(trace: &Trace, selection: &Selection) -> Result<Report> {
    let (catalog, matcher) = (trace.catalog(), selection.matcher(trace.catalog()));
    let (mut zones, mut spans) = (ByName::new(catalog), ByName::new(catalog));
    let (mut frames, mut plots) = (FxHashMap::default(), FxHashMap::default());
    let (mut nesting, mut running) =
        (Nesting::new(catalog.threads.len()), Running::new(catalog.threads.len()));
    trace.events(selection.window).with_progress("reading").for_each(|event, extra| {
        let is_selected = matcher.matches(&event, extra);
        match event.kind {
            Kind::ZONE => {
                let zone = super::clip(event, selection.window);
                let number = is_selected.then(|| zones.add(&event, zone.duration, extra));
                if let Some(number) = number {
                    zones.rows[number].self_time += i128::from(zone.duration);
                    if trace.totals().threads[zone.thread as usize].is_scheduled {
                        zones.rows[number].scheduled.get_or_insert_default()[1] +=
                            i128::from(zone.duration);
                        zones.rows[number].credit_running(running.zone(&zone, number));
                    }
                }
                if let Some((Some(parent), taken)) = nesting.place(&zone, |_| number).parent {
                    zones.rows[parent].self_time -= i128::from(taken);
                }
            }
            Kind::RUNNING => {
                running.run(&event, |number, time| zones.rows[number].credit_running(time))
            }
            Kind::LIFETIME if is_selected => {
                _ = spans.add(&event, super::clip(event, selection.window).duration, extra)
            }
            Kind::FRAME if is_selected => {
                FrameRow::add(frames.entry(series(catalog, &event)).or_default(), event.start)
            }
            Kind::PLOT if is_selected => {
                let value = event.plot_value();
                let row = plots.entry(series(catalog, &event)).or_insert(PlotRow {
                    samples: 0,
                    min: value,
                    max: value,
                    last: value,
                });
                *row = PlotRow {
                    samples: row.samples + 1,
                    min: row.min.min(value),
                    max: row.max.max(value),
                    last: value,
                };
            }
            _ => {}
        }
    })?;
    frames.retain(|_, row| row.durations.count > 0);
    Ok(Report {
        zones: zones.rows,
        spans: spans.rows,
        frames: in_order(frames),
        plots: in_order(plots),
    })
}

impl ZoneRow {
    fn credit_running(&mut self, time: Nanos) {
        self.scheduled = self
            .scheduled
            .map(|[running, waiting]| [running + i128::from(time), waiting - i128::from(time)]);
    }
}

struct ByName<'a> {
    names: Interner<'a>,
    rows: Vec<ZoneRow>,
}

impl<'a> ByName<'a> {
    fn new(catalog: &'a Catalog) -> ByName<'a> {
        ByName { names: Interner::new(catalog), rows: Vec::new() }
    }

    /// Counts `duration` of the event, and returns the number of its row.
    #[inline]
    fn add(&mut self, event: &Event, duration: Nanos, extra: &[u8]) -> usize {
        let number = self.names.number(event, extra);
        if number == self.rows.len() {
            let name = self.names.name(number).to_owned();
            self.rows.push(ZoneRow {
                name,
                site: event.site,
                longest: *event,
                ..ZoneRow::default()
            });
        }
        let row = &mut self.rows[number];
        if duration > row.durations.max {
            row.longest = *event;
        }
        row.durations.add(duration, event.flags.any(Flags::UNFINISHED));
        number
    }
}

impl FrameRow {
    fn add(&mut self, mark: Nanos) {
        let Some(last) = self.last_mark.replace(mark) else { return };
        if mark - last > self.durations.max {
            self.slowest_at = last;
        }
        self.durations.add(mark - last, false);
    }
}

fn series<'a>(catalog: &'a Catalog, event: &Event) -> (u32, &'a str) {
    (catalog.threads[event.thread as usize].process, &catalog.sites[event.site as usize].name)
}

fn in_order<Row>(rows: FxHashMap<(u32, &str), Row>) -> Vec<((u32, String), Row)> {
    let mut rows: Vec<_> =
        rows.into_iter().map(|((process, name), row)| ((process, name.to_owned()), row)).collect();
    rows.sort_by(|a, b| a.0.cmp(&b.0));
    rows
}
