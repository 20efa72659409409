//! Reads the traces of a folder as one.

use std::fs::File;
use std::path::PathBuf;
use std::sync::Arc;

use anyhow::Result;
use rustc_hash::FxHashMap;

use super::Input;
use super::merge::{in_order_of_chunks, merge_into};
use crate::index::{JoinedFile, Parking};
use crate::store::catalog_items;
use crate::{Catalog, Event, Nanos, Observer, Source, Trace, Window};

/// The traces of a folder, opened.
pub struct Folder<'a> {
    paths: &'a [PathBuf],
    inputs: Vec<Input>,
    /// Each input's place among the paths, if it is a `.tick` file.
    numbers: Vec<Option<u32>>,
    warnings: Vec<String>,
    observer: Arc<dyn Observer>,
}

impl<'a> Folder<'a> {
    /// Opens the files. One that is gone, that is no trace, or that is another's copy, is left out.
    pub fn open(
        paths: &'a [PathBuf],
        observer_of: impl Fn(&PathBuf) -> Arc<dyn Observer>,
        observer: Arc<dyn Observer>,
    ) -> Result<Folder<'a>> {
        let mut folder = Folder {
            paths,
            inputs: Default::default(),
            numbers: Default::default(),
            warnings: Default::default(),
            observer,
        };
        let (mut parking, mut errors, mut alike) =
            (Parking::default(), Vec::new(), FxHashMap::<_, Vec<usize>>::default());
        for (number, path) in (0..).zip(paths) {
            let opened = Source::open(path, observer_of(path))
                .and_then(|it| Ok((it.is_tick_file(), it.into_trace()?)));
            let (is_tick, trace) = match opened {
                Ok(opened) => opened,
                // Rotation deletes files at any moment.
                Err(_) if !path.exists() => continue,
                // The fault is then the machine's, and not the file's.
                Err(error)
                    if error.chain().any(|cause| {
                        cause.downcast_ref::<std::io::Error>().is_some_and(is_lack_of_room)
                    }) =>
                {
                    return Err(error);
                }
                Err(error) => {
                    errors.push(error);
                    continue;
                }
            };
            let name = path.file_name().unwrap_or_default().display();
            folder
                .warnings
                .extend(trace.warnings().iter().map(|warning| format!("{name}: {warning}")));
            let trace = parking
                .park(trace.observed_by(folder.observer.clone()), is_tick.then(|| path.clone()))?;
            let totals = trace.totals();
            let alike = alike
                .entry((totals.start, totals.end, totals.events(), totals.raw_bytes))
                .or_default();
            let is_copy = |is_copy, &other: &usize| {
                anyhow::Ok(is_copy || are_equal(&trace, &folder.inputs[other].trace)?)
            };
            if trace.is_capture()
                || !alike.iter().rev().take(MOST_COMPARED).try_fold(false, is_copy)?
            {
                alike.push(folder.inputs.len());
                folder.inputs.push(Input { trace, offset: None });
                folder.numbers.push(is_tick.then_some(number));
            }
        }
        if folder.inputs.is_empty() {
            return Err(errors
                .into_iter()
                .next()
                .unwrap_or_else(|| anyhow::anyhow!("its traces are gone")));
        }
        for warning in errors.iter().map(|error| format!("a file is left out: {error:#}")) {
            folder.observer.warn(&warning);
            folder.warnings.push(warning);
        }
        Ok(folder)
    }

    /// Makes one trace of them, in an empty file that is open for reading and writing. For captures and for the parts
    /// of one trace, that gets only an index. Any others are imported into it. Returns the trace, and whether
    /// [`Trace::from_kept`] gives the same from that file, with all its warnings.
    pub fn join(&self, file: File) -> Result<(Trace, bool)> {
        let Some(files) = self.in_place()? else {
            let merged = merge_into(&self.inputs, file, self.inputs[0].trace.compression())?;
            return Ok((merged, self.warnings.is_empty()));
        };
        let trace = Trace::index_in_place(
            (self.paths, &files),
            file,
            self.warnings.clone(),
            self.observer.clone(),
        )?;
        Ok((trace, true))
    }

    /// The files in their order, if one index can serve them.
    fn in_place(&self) -> Result<Option<Vec<JoinedFile>>> {
        let Some(numbers) = self.numbers.iter().copied().collect::<Option<Vec<_>>>() else {
            return Ok(None);
        };
        let trace = |input: usize| &self.inputs[input].trace;
        let file =
            |input: usize, repeats_until| JoinedFile { number: numbers[input], repeats_until };
        if self.inputs.iter().all(|input| input.trace.is_capture()) {
            let order = in_order_of_chunks(&self.inputs);
            return Ok(Some(order.into_iter().map(|input| file(input, None)).collect()));
        }
        let last_start =
            |input: usize| trace(input).chunks_in(Window::ALL).map(|chunk| chunk.last_start).max();
        let mut order = Vec::from_iter(0..self.inputs.len());
        order.sort_by_cached_key(|&input| (last_start(input), trace(input).totals().end));
        let names = names_of(trace(order[0]));
        let is_part = |&input: &usize| {
            let trace = trace(input);
            !trace.is_capture() && trace.catalog().parent.is_some() && names_of(trace) == names
        };
        if !order[1..].iter().all(is_part) {
            return Ok(None);
        }
        // The parts that continue each other, each with its last start.
        let (mut chain, mut idle) = (Vec::new(), Vec::new());
        for later in order {
            let Some(own_last) = last_start(later) else { return Ok(None) };
            // A part in which nothing starts has only what another leaves open, and so sorts before that one.
            while let Some(&(earlier, until)) = chain.last()
                && continues(trace(later), until, trace(earlier))?
            {
                idle.push(file(earlier, Some(until)));
                chain.pop();
            }
            if let Some(&(earlier, until)) = chain.last()
                && !continues(trace(earlier), until, trace(later))?
            {
                return Ok(None);
            }
            chain.push((later, own_last));
        }
        let mut before = None;
        let chained = chain.into_iter().map(|(input, last)| file(input, before.replace(last)));
        Ok(Some(chained.chain(idle).collect()))
    }
}

/// A trace is compared with no more of those that have its size and times.
const MOST_COMPARED: usize = 4;

fn is_lack_of_room(error: &std::io::Error) -> bool {
    use std::io::ErrorKind::*;
    matches!(error.kind(), StorageFull | QuotaExceeded | OutOfMemory | ReadOnlyFilesystem)
}

/// What the numbers in a trace's events stand for.
fn names_of(trace: &Trace) -> Vec<u8> {
    catalog_items::encode(&Catalog {
        attachments: Default::default(),
        metadata: Default::default(),
        source_phases: Default::default(),
        is_in_whole_micros: false,
        ..trace.catalog().clone()
    })
}

/// Whether two traces have the same events.
fn are_equal(a: &Trace, b: &Trace) -> Result<bool> {
    let ([mut a, mut b], mut are_equal) =
        ([a, b].map(|it| it.events(Window::ALL)), names_of(a) == names_of(b));
    while are_equal && let Some((event, extra)) = a.next_event()? {
        are_equal = b.next_event()?.is_some_and(|other| {
            (other.0.without_extra(), other.1) == (event.without_extra(), extra)
        });
    }
    Ok(are_equal)
}

/// Whether all that `later` has from up to `until` is what `earlier` leaves open there.
fn continues(earlier: &Trace, until: Nanos, later: &Trace) -> Result<bool> {
    let mut left_open = earlier.events(Window::new(until, until + 1));
    let mut repeated = later.events(Window::new(Nanos::MIN, until + 1));
    while let Some((event, _)) = repeated.next_event()? {
        let is_it = |other: Event| other.without_extra() == event.without_extra();
        loop {
            match left_open.next_event()? {
                Some((other, _)) if is_it(other) => break,
                Some(_) => {}
                None => return Ok(false),
            }
        }
    }
    Ok(true)
}
