//! The details of every event of a short window, in one pass, for a page that has no collector to ask.

use std::collections::BTreeMap;

use anyhow::Result;

use super::inside::InsideSums;
use super::{Call, Inside, Inspection};
use crate::query::Interner;
use crate::query::allocation_stacks::Functions;
use crate::query::code::Places;
use crate::{Batch, Event, Kind, Trace, Window};

/// What [`inspect`](super::inspect) and [`inside`](super::inside) say of an event.
#[allow(missing_docs)]
pub struct CloseUp {
    pub call: Call,
    pub inspection: Inspection,
    /// `None` for all but the zones that lie wholly within the window.
    pub inside: Option<Inside>,
}

/// Hands on the events of a window that a timeline shows. Returns false, and stops, if they take more than
/// `most_bytes` or `take` returns false.
pub fn close_ups(
    trace: &Trace,
    window: Window,
    most_bytes: usize,
    mut take: impl FnMut(CloseUp) -> Result<bool>,
) -> Result<bool> {
    let (mut threads, mut holds, mut bytes) = (BTreeMap::<_, Batch>::new(), Vec::new(), 0);
    let mut events = trace.events(window);
    while let Some((event, extra)) = events.next_event()? {
        bytes += size_of::<Event>() + extra.len();
        if bytes > most_bytes {
            return Ok(false);
        }
        holds.extend((event.kind == Kind::LockHold).then_some(event));
        threads.entry(event.thread).or_default().push(event, extra);
    }
    let (mut code, mut names) =
        ((Places::of(trace), Functions::of(trace)), Interner::new(trace.catalog()));
    for batch in threads.values() {
        // The events that are under way at one start, and those that start later.
        let (mut around, mut later) = (Vec::<&Event>::new(), &batch.events[..]);
        for together in batch.events.chunk_by(|a, b| a.start == b.start) {
            around.retain(|other| other.end() > together[0].start);
            around.extend(together.iter().filter(|it| it.kind != Kind::Span));
            later = &later[together.len()..];
            let is_hidden = |it: &&Event| {
                matches!(
                    it.kind,
                    Kind::Plot | Kind::Alloc | Kind::Free | Kind::Flow | Kind::FoldedCalls
                )
            };
            for event in together.iter().filter(|it| !is_hidden(it)) {
                let life = Window::new(event.start, event.end());
                let is_whole = window.from <= life.from && life.to <= window.to;
                let inside = (event.kind == Kind::Zone && is_whole).then(|| {
                    let mut sums = InsideSums::new(trace, *event);
                    let rest = later.iter().take_while(|other| other.start < life.to);
                    for other in around.iter().copied().chain(rest).filter(|it| life.holds(it)) {
                        sums.add(other, batch.extra(other), &mut names);
                    }
                    sums.finish()
                });
                let (extra, around) =
                    (batch.extra(event), around.iter().map(|&it| (it, batch.extra(it))));
                let inspection = Inspection::of(trace, (event, extra), around, &holds, &mut code)?;
                if !take(CloseUp { call: Call::of(trace, event, extra), inspection, inside })? {
                    return Ok(false);
                }
            }
        }
    }
    Ok(true)
}
