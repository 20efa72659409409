//! Derives from a capture's allocations a plot of each pool's live bytes, and a message for each
//! wrong free or allocation. That needs all threads in time order, and so a pass of its own.

use anyhow::Result;
use tickscope_wire::Level;
use tickscope_wire::extra::Entry;
use tickscope_wire::meta::{Definition, MACHINE_CATEGORY, PlotStyle, Site, Unit};

use super::chunk_index::ChunkIndex;
use crate::index::Trace;
use crate::index::contents::kind_bits;
use crate::index::names::Names;
use crate::model::live_allocations::{Fault, FaultKind, LiveAllocations, Pool};
use crate::{Batch, Event, Kind, Nanos, Window};

/// A plot has at most two samples in this time: its peak and its last value.
const RESOLUTION: Nanos = 100_000;
const ROUGH_BITS: u32 = 20;
const MAX_FAULTS: usize = 1000;

/// The part of a plot that is not written yet. Samples are a time and a value.
struct PendingPlot {
    stream: usize,
    began: Nanos,
    samples: Option<[(Nanos, u64); 2]>,
}

#[derive(Default)]
pub(crate) struct LiveBytesPlotter {
    allocations: LiveAllocations,
    plots: Vec<PendingPlot>,
    faults: usize,
    done_until: Option<Nanos>,
    chunks_seen: usize,
    /// Whether allocations arrived for a time that the plotter had passed, so that a fresh start
    /// would find more.
    pub has_missed_events: bool,
}

/// The site of a pool's plot. Programs number their sites from one up, so the highest numbers are
/// free.
fn own_site(pool: usize) -> u32 {
    u32::MAX - pool as u32
}

/// A time in steps of about a millisecond, which is all that a live allocation has room for. It wraps after 52 days.
fn rough(time: Nanos) -> u32 {
    (time >> ROUGH_BITS) as u32
}

/// Where an event happened, in words.
fn place_of(trace: &Trace, event: &Event) -> Result<String> {
    let mut zones =
        trace.events(Window::new(event.start, event.start + 1)).only_kinds(&[Kind::Zone]);
    let mut place = "outside any zone".to_owned();
    while let Some((zone, extra)) = zones.next_event()? {
        if zone.thread == event.thread {
            place = format!("in zone {}", trace.catalog().name(&zone, extra));
        }
    }
    Ok(place)
}

/// Where the address of `second` was allocated before, at a rough time.
fn place_of_first(trace: &Trace, second: &Event, time: u32) -> Result<String> {
    let steps = (second.start >> ROUGH_BITS) - Nanos::from(rough(second.start).wrapping_sub(time));
    let window = Window::new(steps << ROUGH_BITS, ((steps + 1) << ROUGH_BITS).min(second.start));
    let (mut allocations, mut first) = (trace.events(window).only_kinds(&[Kind::Alloc]), None);
    let block = |it: &Event| {
        let catalog = trace.catalog();
        (catalog.process_number(it.thread), &catalog.sites[it.site as usize].name, it.value)
    };
    while let Some((event, _)) = allocations.next_event()? {
        first = Some(event).filter(|it| block(it) == block(second)).or(first);
    }
    first.map_or(Ok("before".into()), |first| place_of(trace, &first))
}

impl LiveBytesPlotter {
    /// Follows allocations and frees up to `until`. `trace` is what `names` and `chunk_index` hold so far.
    pub(super) fn advance(
        &mut self,
        trace: &Trace,
        until: Nanos,
        names: &mut Names,
        chunk_index: &mut ChunkIndex,
    ) -> Result<()> {
        let window = Window::new(self.done_until.unwrap_or(Nanos::MIN), until);
        self.done_until = Some(until.max(window.from));
        self.mark_incomplete_processes(window.from, names, chunk_index);

        let events = trace.events(window).only_starts().only_kinds(&LiveAllocations::KINDS);
        let mut events = events.with_progress("following the memory");
        while let Some((event, extra)) = events.next_event()? {
            if let Some(pool) =
                self.allocations.take(trace.catalog(), &event, extra, rough(event.start))
            {
                self.sample(pool, &event, names, chunk_index)?;
            }
            self.allocations.faults.truncate(MAX_FAULTS - self.faults);
        }

        self.allocations.settle(until);
        let faults = std::mem::take(&mut self.allocations.faults);
        for fault in faults.into_iter().take(MAX_FAULTS - self.faults) {
            self.write_fault(&fault, trace, names, chunk_index)?;
        }
        (0..self.plots.len()).try_for_each(|number| self.write_plot(number, names, chunk_index))
    }

    /// Marks the processes of which allocations are missing, so that their frees are no faults. Those
    /// allocations lie in an earlier file, or have arrived for a time before `passed`.
    fn mark_incomplete_processes(
        &mut self,
        passed: Nanos,
        names: &Names,
        chunk_index: &ChunkIndex,
    ) {
        let continued = names.streams.iter().filter(|stream| stream.is_continued);
        self.allocations.incomplete.extend(continued.map(|stream| stream.process));

        // In a live view, a program that lags may deliver events for a time that has been passed.
        let of_memory = kind_bits(&[Kind::Alloc, Kind::Free]);
        let seen = std::mem::replace(&mut self.chunks_seen, chunk_index.chunks.len());
        for chunk in &chunk_index.chunks[seen..] {
            if chunk.kinds & of_memory != 0 && chunk.start < passed {
                self.has_missed_events = true;
                self.allocations.incomplete.insert(names.streams[chunk.stream as usize].process);
            }
        }
    }

    /// Adds to a pool's plot the bytes that are live after `event`.
    fn sample(
        &mut self,
        pool: usize,
        event: &Event,
        names: &mut Names,
        chunk_index: &mut ChunkIndex,
    ) -> Result<()> {
        if pool == self.plots.len() {
            self.plots.push(define_plot(&self.allocations.pools[pool], pool, event, names));
        }
        if event.start - self.plots[pool].began >= RESOLUTION {
            self.write_plot(pool, names, chunk_index)?;
            self.plots[pool].began = event.start;
        }
        let sample = (event.start, self.allocations.pools[pool].live_bytes);
        let [peak, last] = self.plots[pool].samples.get_or_insert([sample; 2]);
        (*peak, *last) = (if sample.1 >= peak.1 { sample } else { *peak }, sample);
        Ok(())
    }

    fn write_plot(
        &mut self,
        number: usize,
        names: &mut Names,
        chunk_index: &mut ChunkIndex,
    ) -> Result<()> {
        let PendingPlot { stream, ref mut samples, .. } = self.plots[number];
        let mut batch = Batch::default();
        batch.events.extend(samples.take().into_iter().flatten().map(|(time, bytes)| Event {
            kind: Kind::Plot,
            start: time - names.streams[stream].offset,
            site: own_site(number),
            value: Event::pack_plot_value(bytes as f64),
            ..Event::default()
        }));
        batch.events.dedup();
        chunk_index.add_joined(names, stream, &batch)
    }

    fn write_fault(
        &mut self,
        &Fault { event, pool, kind }: &Fault,
        trace: &Trace,
        names: &mut Names,
        chunk_index: &mut ChunkIndex,
    ) -> Result<()> {
        self.faults += 1;
        let (stream, name) = (self.plots[pool].stream, &self.allocations.pools[pool].name);
        let what = format!("of {:#x} from {name}, {}", event.value, place_of(trace, &event)?);
        let text = match kind {
            FaultKind::DoubleFree => format!("double free {what}"),
            FaultKind::UnknownFree => format!("unknown free {what}"),
            FaultKind::SecondAllocation(time) => {
                let first = place_of_first(trace, &event, time)?;
                format!("second allocation {what}, with no free since the one {first}")
            }
        };
        let text =
            text + if self.faults == MAX_FAULTS { "; later ones are not listed" } else { "" };
        let terms = &names.streams[stream];
        let (start, thread) =
            (event.start - terms.offset, terms.own_thread(event.thread).unwrap_or(0));
        let mut batch = Batch::default();
        batch.push(
            Event {
                kind: Kind::Message,
                start,
                thread,
                value: Level::Fault as u64,
                ..Event::default()
            },
            &Entry::Text(&text).to_vec(),
        );
        chunk_index.add_joined(names, stream, &batch)
    }
}

fn define_plot(pool: &Pool, number: usize, first: &Event, names: &mut Names) -> PendingPlot {
    let stream = names
        .streams
        .iter()
        .position(|stream| stream.own_thread(first.thread).is_some())
        .unwrap_or(0);
    let name = format!("{} live bytes", pool.name);
    names.catalog.plots.entry(name.clone()).or_insert(PlotStyle {
        unit: Unit::Bytes,
        step: true,
        fill: true,
        color: None,
    });
    names.define(
        stream,
        Definition::Site(
            own_site(number),
            Site { name, category: MACHINE_CATEGORY.into(), ..Site::default() },
        ),
    );
    PendingPlot { stream, began: first.start, samples: None }
}
