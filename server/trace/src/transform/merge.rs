use std::cmp::Reverse;
use std::fs::File;

use anyhow::{Context, Result};
use rustc_hash::{FxHashMap, FxHashSet};

use super::union::{self, EqualPids};
use super::{Input, alignment, lineage};
use crate::index::{self, Cursor, Writer};
use crate::io::output::Output;
use crate::model::catalog::{is_further_key, phase};
use crate::model::heads::Heads;
use crate::model::sample_age::age;
use crate::{Batch, Catalog, Compression, Event, Flags, Kind, Nanos, Trace, Window, formats};

/// The most events at one moment that are compared with each other. Past that, each batch is
/// compared only within itself.
const MAX_MOMENT: usize = 1 << 18;

/// Only so many inputs at once are read ahead, which takes memory and threads for each.
const MOST_READ_AHEAD: usize = 4;

/// Writes all inputs to `output` on one time axis, and returns that trace. What several inputs hold
/// of one run counts once. Different processes with one id are kept apart.
pub fn merge(inputs: &[Input], output: &Output, compression: Option<Compression>) -> Result<Trace> {
    let inherited = inputs.first().context("there is nothing to merge")?.trace.compression();
    formats::produce(output, compression, inherited, |file, compression| {
        merge_into(inputs, file, compression)
    })
}

/// As [`merge`], for traces that different tools took of one run: processes with one id become one,
/// and so do their threads.
pub fn merge_same_pids(
    inputs: &[Input],
    output: &Output,
    compression: Option<Compression>,
) -> Result<Trace> {
    let inherited = inputs.first().context("there is nothing to merge")?.trace.compression();
    formats::produce(output, compression, inherited, |file, compression| {
        interleave(inputs, EqualPids::Joined, file, compression)
    })
}

/// As [`merge`], into an empty file that is open for reading and writing, as a `.tick` file.
pub(super) fn merge_into(inputs: &[Input], file: File, compression: Compression) -> Result<Trace> {
    if !inputs.iter().all(|input| input.trace.is_capture() && input.offset.is_none()) {
        return interleave(inputs, EqualPids::KeptApart, file, compression);
    }
    // Captures number their chunks, which also tells exactly what lies between two of them.
    let traces = in_order_of_chunks(inputs).into_iter().map(|input| &inputs[input].trace);
    index::recompress(&Vec::from_iter(traces), file, compression)
}

/// The order of captures in which each program's chunks come in their order. Times alone do not tell that: a
/// later file may hold nothing but chunks that arrived late.
pub(super) fn in_order_of_chunks(inputs: &[Input]) -> Vec<usize> {
    let mut waiting: Vec<_> = inputs.iter().map(|input| &input.trace).enumerate().collect();
    waiting.sort_by_key(|(_, trace)| trace.catalog().epoch.unwrap_or(0) + trace.totals().end);
    let mut starts = FxHashMap::<u64, Vec<u64>>::default();
    for (stream, sequence) in waiting.iter().flat_map(|(_, trace)| trace.stream_starts()) {
        starts.entry(stream).or_default().push(sequence);
    }
    starts.values_mut().for_each(|sequences| sequences.sort_by_key(|&it| Reverse(it)));
    let mut sorted = Vec::new();
    while !waiting.is_empty() {
        let is_next = |(stream, sequence)| starts[&stream].last() == Some(&sequence);
        let next = waiting.iter().position(|(_, trace)| trace.stream_starts().all(is_next));
        let (input, trace) = waiting.remove(next.unwrap_or(0));
        trace.stream_starts().for_each(|(stream, _)| _ = starts.get_mut(&stream).map(Vec::pop));
        sorted.push(input);
    }
    sorted
}

/// The inputs, where one that others were cut from has got the marks that those have.
fn with_parents_marked(inputs: &[Input]) -> Vec<Input> {
    let parents: FxHashSet<_> =
        inputs.iter().filter_map(|it| Some(it.trace.catalog().parent?.id)).collect();
    let marked = |Input { trace, offset }: &Input| {
        let may_be_parent = !parents.is_empty() && trace.catalog().parent.is_none();
        let catalog = may_be_parent.then(|| lineage::marked_catalog(trace));
        let trace =
            match catalog.filter(|it| it.parent.is_some_and(|own| parents.contains(&own.id))) {
                Some(catalog) => trace.clone().with_catalog(catalog),
                None => trace.clone(),
            };
        Input { trace, offset: *offset }
    };
    inputs.iter().map(marked).collect()
}

/// An input's events, once its time has come. So a thousand parts take the memory of a few.
type Reader<'a> = Option<Box<Cursor<'a>>>;

fn interleave(
    inputs: &[Input],
    pids: EqualPids,
    file: File,
    compression: Compression,
) -> Result<Trace> {
    let inputs = &with_parents_marked(inputs);
    let (catalog, translation) = union::unite(inputs, &alignment::align(inputs)?, pids)?;
    let mut writer = Writer::new(file, &catalog, compression)?;
    for (input, translation) in inputs.iter().zip(&translation) {
        for &(old, new) in &translation.attachments {
            input.trace.read_attachment(old, |piece| writer.attach(new, piece))?;
        }
    }
    let observer = inputs[0].trace.observer();
    observer.begin("merging", inputs.iter().map(|input| input.trace.totals().events()).sum());

    let mut heads = Heads::<_, Reader<'_>>::default();
    for (number, input) in inputs.iter().enumerate() {
        heads.add((input.trace.totals().start + translation[number].shift, number), None);
    }
    let mut moment = Moment {
        catalog: &catalog,
        batch: Batch::default(),
        inputs: Vec::new(),
        last_samples: FxHashMap::default(),
        is_dropping: false,
    };
    let (mut count, mut open) = (0_u64, 0);
    while let Some((&(start, number), events)) = heads.first() {
        if let Some((event, extra)) = events.as_ref().and_then(|events| events.current()) {
            if moment.batch.events.last().is_some_and(|last| last.start != start)
                || moment.inputs.len() == MAX_MOMENT
            {
                moment.flush(&mut writer)?;
            }
            let (event, extra) = translation[number].translate(&event, extra);
            moment.add(event, &extra, number);
        }
        let ended = heads.advance(|events| {
            let events = events.get_or_insert_with(|| {
                open += 1;
                let events = inputs[number].trace.events(Window::ALL);
                Box::new(if open <= MOST_READ_AHEAD { events.on_all_cores() } else { events })
            });
            anyhow::Ok(
                events
                    .next_event()?
                    .map(|(next, _)| (next.start + translation[number].shift, number)),
            )
        })?;
        open -= usize::from(ended.is_some());
        count += 1;
        if count.is_multiple_of(1 << 16) {
            observer.advance(1 << 16);
        }
    }
    moment.flush(&mut writer)?;
    writer.finish(observer.clone())
}

/// The events of all inputs that start at one time.
struct Moment<'a> {
    catalog: &'a Catalog,
    batch: Batch,
    /// The input that each event of `batch` came from.
    inputs: Vec<usize>,
    /// When each plot of each process was last sampled.
    last_samples: FxHashMap<(u32, &'a str), Nanos>,
    /// Whether the last counter event was dropped as a repetition, so that its further keys are
    /// too.
    is_dropping: bool,
}

impl Moment<'_> {
    #[inline]
    fn add(&mut self, event: Event, extra: &[u8], input: usize) {
        if event.kind == Kind::Plot {
            if !is_further_key(extra) {
                let plot = (
                    self.catalog.process_number(event.thread),
                    &*self.catalog.sites[event.site as usize].name,
                );
                let (age, last) = (age(extra), self.last_samples.entry(plot).or_insert(Nanos::MIN));
                let taken = event.start.saturating_sub(age.unwrap_or(0));
                self.is_dropping = age.is_some() && taken <= *last;
                *last = taken.max(*last);
            }
            if self.is_dropping {
                return;
            }
        }
        self.batch.push(event, extra);
        self.inputs.push(input);
    }

    #[inline]
    fn flush(&mut self, writer: &mut Writer) -> Result<()> {
        if self.inputs.first() != self.inputs.last() {
            self.drop_doubles();
        }
        self.batch.iter().try_for_each(|(event, extra)| writer.push(event, extra))?;
        self.batch.clear();
        self.inputs.clear();
        Ok(())
    }

    /// Drops the events that several inputs hold. Inputs share a thread only if they show one run.
    /// Of the events of one name and category there, those of the input that knows most are kept.
    fn drop_doubles(&mut self) {
        let Moment { catalog, batch, inputs, .. } = self;
        let key = |event: &Event| {
            let name = catalog.name(event, batch.extra(event));
            // An export gives each kind a category of its own, and may put a plot on no thread.
            let category =
                Some(catalog.category(event)).filter(|it| *it != event.kind.traits().category);
            let owner = if event.kind == Kind::Plot {
                catalog.process_number(event.thread)
            } else {
                event.thread
            };
            (owner, event.kind, phase(event), name, category.unwrap_or_default())
        };
        let mut merits = FxHashMap::<_, (usize, usize, i128)>::default();
        for (event, &input) in batch.events.iter().zip(&*inputs) {
            let (count, finished, total) = merits.entry((key(event), input)).or_default();
            *count += 1;
            *finished += usize::from(!event.flags.any(Flags::UNFINISHED));
            *total += i128::from(event.duration);
        }
        let mut best = FxHashMap::default();
        for ((key, input), merit) in merits {
            let merit = (merit, Reverse(input));
            best.entry(key).and_modify(|best| *best = merit.max(*best)).or_insert(merit);
        }
        let kept = batch
            .events
            .iter()
            .zip(&*inputs)
            .filter(|&(event, &input)| best[&key(event)].1 == Reverse(input));
        let mut kept: Vec<_> = kept.map(|(event, _)| *event).collect();
        kept.sort_by_key(|event| (Reverse(event.duration), event.depth));
        batch.events = kept;
    }
}
