use std::path::PathBuf;

use anyhow::{Result, ensure};

use super::dropped_fields::DroppedFields;
use super::filter::Excerpt;
use crate::io::output::{Finished, Output};
use crate::io::parallel;
use crate::{Compression, Kind, Nanos, Selection, Trace, Window, formats};

const MAX_PARTS: usize = 100_000;
/// A part may repeat so many events of earlier ones, or nine for each of its own. That bounds the sum of all parts.
const MOST_REPEATED: u64 = 1000;
/// A longer top-level member of an imported file goes into the first part only.
const SMALL_ATTACHMENT: u64 = 16 << 10;

/// Where to cut.
pub enum Cut {
    /// At multiples of this from the start. A period that has no event gets no part.
    Every(Nanos),
    /// So that no part is larger than this.
    Size(u64),
    /// At the start of each zone of this name but the first, unless it lies within another.
    Zone(String),
}

/// A part that is written, and waits for its name.
pub struct Part {
    /// The time that the part covers.
    pub window: Window,
    /// The part's file.
    pub file: Finished,
    events: u64,
}

struct Splitter<'a> {
    trace: &'a Trace,
    path: &'a (dyn Fn(usize, Option<usize>) -> PathBuf + Sync),
    replace: bool,
    compression: Option<Compression>,
}

/// Cuts a trace into parts that open alone, as [`filter`](super::filter) makes them. `path` is
/// given a part's number, from 1, and the number of parts if that is known.
pub fn split(
    trace: &Trace,
    cut: &Cut,
    path: &(dyn Fn(usize, Option<usize>) -> PathBuf + Sync),
    replace: bool,
    compression: Option<Compression>,
) -> Result<Vec<Part>> {
    let splitter = Splitter { trace, path, replace, compression };
    let windows = match cut {
        Cut::Every(period) => by_time(trace, *period)?,
        Cut::Zone(name) => by_zone(trace, name)?,
        Cut::Size(size) => return splitter.by_size(*size),
    };
    trace.observer().begin("splitting", windows.len() as u64);
    let write = |(&window, number)| {
        splitter.write(window, number, Some(windows.len())).map(|(part, _)| part)
    };
    let (mut numbered, mut parts) = (windows.iter().zip(1..), Vec::new());
    let mut add = |part| {
        trace.observer().advance(1);
        parts.push(part);
        Ok(())
    };
    // Each of a few parts has all cores to itself.
    match windows.len() < 4 * parallel::threads() {
        true => numbered.try_for_each(|part| add(write(part)?))?,
        false => parallel::map_ordered(numbered.map(Ok), |(), part| write(part), add)?,
    }
    Ok(parts)
}

fn check_count(parts: usize) -> Result<()> {
    ensure!(parts <= MAX_PARTS, "that would make more than the limit of {MAX_PARTS} parts");
    Ok(())
}

fn by_time(trace: &Trace, period: Nanos) -> Result<Vec<Window>> {
    let (start, end) = (trace.totals().start, trace.totals().end);
    let (mut windows, mut next) = (Vec::new(), 0);
    let mut events = trace.events(Window::ALL).with_progress("finding the cuts");
    while let Some((event, _)) = events.next_event()? {
        // An instant at the very end makes no part of its own.
        let slot = |time: Nanos| (time.min(end - 1) - start).max(0) / period;
        let slots = slot(event.start).max(next)..=slot((event.end() - 1).max(event.start));
        for slot in slots {
            let from = start + slot * period;
            windows.push(Window::new(from, from.saturating_add(period)));
            check_count(windows.len())?;
            next = slot + 1;
        }
    }
    let last = windows.pop().map_or(Window::ALL, |last| Window::new(last.from, Nanos::MAX));
    windows.push(last);
    Ok(windows)
}

fn by_zone(trace: &Trace, name: &str) -> Result<Vec<Window>> {
    let (mut cuts, mut busy_until) = (Vec::new(), Nanos::MIN);
    let mut events = trace.events(Window::ALL).with_progress("finding the cuts");
    while let Some((event, extra)) = events.next_event()? {
        if matches!(event.kind, Kind::Zone | Kind::Frame)
            && event.start >= busy_until
            && trace.catalog().name(&event, extra) == name
        {
            busy_until = event.end().max(event.start + 1);
            cuts.push(if cuts.is_empty() { trace.totals().start } else { event.start });
            check_count(cuts.len())?;
        }
    }
    ensure!(!cuts.is_empty(), "no zone is named `{name}`; `collector report` lists the names");
    cuts.push(Nanos::MAX);
    Ok(cuts.array_windows().map(|&[from, to]| Window::new(from, to)).collect())
}

impl Splitter<'_> {
    /// Writes one part, and returns it with its size.
    fn write(&self, window: Window, number: usize, of: Option<usize>) -> Result<(Part, u64)> {
        let Splitter { trace, replace, compression, .. } = *self;
        let (selection, output) =
            (&Selection::within(window), Output::create(&(self.path)(number, of), replace)?);
        let excerpt = Excerpt {
            trace,
            selection,
            dumps: None,
            dropped: DroppedFields(&[]),
            has_attachment: &|attachment| number == 1 || attachment.len <= SMALL_ATTACHMENT,
            closes_frames: false,
            is_quiet: true,
        };
        let written =
            formats::produce(&output, compression, trace.compression(), |file, compression| {
                excerpt.write(file, compression)
            })?;
        let len = output.file().metadata()?.len();
        Ok((Part { window, file: output.close(), events: written.totals().events() }, len))
    }

    /// Cuts the trace into parts of at most `size` bytes. Compression makes a part's size unknown
    /// until it is written. So each is tried with as many events as the last try suggests, and
    /// again if it came out too large or far too small.
    fn by_size(&self, size: u64) -> Result<Vec<Part>> {
        let (trace, events) = (self.trace, self.trace.totals().events());
        let least = self.write(Window::new(Nanos::MAX, Nanos::MAX), 2, None)?.1;
        ensure!(
            least < size,
            "that size is too small: each part takes {least} bytes for the names alone"
        );
        trace.observer().begin("splitting", events);
        let (mut parts, mut from, mut done, mut guess) =
            (Vec::new(), trace.totals().start, 0, 1000_u64);
        while from != Nanos::MAX {
            let (mut best, mut too_many) = (None, u64::MAX);
            for tries in 0.. {
                let (to, count) = self.cut_after(done, guess)?;
                let (part, len) = self.write(Window::new(from, to), parts.len() + 1, None)?;
                let scale = 0.97 * (size - least) as f64 / len.saturating_sub(least).max(1) as f64;
                let is_smallest = guess == 1;
                if len <= size || is_smallest && best.is_none() {
                    best = Some((part, len, count));
                }
                too_many = if len > size { guess.min(count) } else { too_many };
                let backoff = if len > size && tries > 3 { 0.5 } else { 1.0 };
                guess = ((count.min(guess) as f64 * scale.min(64.0) * backoff) as u64)
                    .min(too_many.saturating_sub(1))
                    .max(1);
                let is_settled = if len > size {
                    is_smallest || best.is_some()
                } else {
                    to == Nanos::MAX || scale < 1.3 || too_many != u64::MAX || tries > 8
                };
                if is_settled {
                    break;
                }
            }
            let Some((part, len, count)) = best else { break };
            let repeated = part.events.saturating_sub(count);
            ensure!(
                part.window.to == Nanos::MAX || repeated <= MOST_REPEATED.max(9 * count),
                "that size is too small: {repeated} events are open at one time, and each part would repeat them"
            );
            if len > size {
                let path = part.file.path().display();
                trace
                    .observer()
                    .warn(&format!("{path} is larger than asked, and holds only one moment"));
            }
            trace.observer().advance(count);
            (from, done) = (part.window.to, done + count);
            parts.push(part);
            check_count(parts.len())?;
        }
        Ok(parts)
    }

    /// A time just after `count` more events than `done` have started, and how many really have.
    fn cut_after(&self, done: u64, count: u64) -> Result<(Nanos, u64)> {
        let start_of = |index: u64| {
            anyhow::Ok(self.trace.events_from(index)?.next_event()?.map(|(event, _)| event.start))
        };
        let total = self.trace.index_at(
            start_of(done.saturating_add(count - 1))?.map_or(Nanos::MAX, |start| start + 1),
        )?;
        Ok((start_of(total)?.unwrap_or(Nanos::MAX), total.saturating_sub(done)))
    }
}
