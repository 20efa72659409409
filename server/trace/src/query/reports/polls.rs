//! Counts each poll for the row of its span.

use bincode::{Decode, Encode};
use rustc_hash::FxHashMap;
use tickscope_wire::columns::Section;
use tickscope_wire::extra::Link;

use crate::{Event, Nanos, Window};

/// Past this many spans at once, the polls of a new one are not counted.
const MAX_OPEN: usize = 1 << 21;

/// The sums of the polls of some spans.
#[derive(Clone, Copy, Default, Encode, Decode)]
pub struct PollSums {
    /// The number of polls.
    pub count: u64,
    /// The polls' time within the window.
    pub busy: i128,
    /// The time before the polls in which their tasks were woken and not yet polled.
    pub ready: i128,
}

impl PollSums {
    pub(super) fn add(&mut self, other: PollSums) {
        self.count += other.count;
        (self.busy, self.ready) = (self.busy + other.busy, self.ready + other.ready);
    }
}

/// A process, and a span's id in it.
type SpanKey = (u32, u64);

/// Finds the span of each poll. Spans and polls come in no order, so a poll waits until all spans
/// that start before it have come.
#[derive(Default)]
pub(super) struct Polls {
    /// The end and the row of each selected span.
    spans: FxHashMap<SpanKey, (Nanos, u32)>,
    sweep_at: usize,
    /// The polls that wait for their spans, each with its start.
    waiting: Vec<(Nanos, SpanKey, PollSums)>,
}

impl Polls {
    pub(super) fn add_span(&mut self, process: u32, span: &Event, row: u32) {
        if self.spans.len() < MAX_OPEN {
            self.spans.insert((process, span.value), (span.end(), row));
        }
    }

    /// Takes the polls among some zones. Those that start before `counts_from` add only their time.
    pub(super) fn add_zones(
        &mut self,
        process: u32,
        zones: &Section,
        window: Window,
        counts_from: Nanos,
    ) {
        let mut wakes = zones.links(Link::Ready).peekable();
        for (row, id) in zones.links(Link::Span) {
            while wakes.next_if(|&(woken, _)| woken < row).is_some() {}
            let ready = wakes.next_if(|&(woken, _)| woken == row).map_or(0, |(_, ready)| ready);
            let (poll, counts) = (zones.event(row), zones.starts[row] >= counts_from);
            let sums = PollSums {
                count: counts.into(),
                busy: window.clip(poll).duration.into(),
                ready: if counts { ready.into() } else { 0 },
            };
            self.waiting.push((poll.start, (process, id), sums));
        }
    }

    /// Shows `take` each poll that starts before `time`, with the row of its span.
    pub(super) fn reach(&mut self, time: Nanos, mut take: impl FnMut(u32, PollSums)) {
        for (_, key, sums) in self.waiting.extract_if(.., |poll| poll.0 < time) {
            if let Some(&(_, row)) = self.spans.get(&key) {
                take(row, sums);
            }
        }
        if self.spans.len() >= self.sweep_at {
            self.spans.retain(|_, (end, _)| *end >= time);
            self.sweep_at = 1024 + 2 * self.spans.len();
        }
    }
}
