//! From a time to a place in the order of all events, and back. Each decodes only the chunks that
//! overlap one moment, which it finds in logarithmic time.

use anyhow::Result;

use crate::index::{Cursor, Decoder, Trace};
use crate::{Event, Nanos, Window};

impl Trace {
    /// The number of events that start before `time`.
    pub fn index_at(&self, time: Nanos) -> Result<u64> {
        let passed = &self.order().passed;
        let before = &passed[..passed.partition_point(|&(last_start, _)| last_start < time)];
        let mut index = before.last().map_or(0, |&(_, events)| events);
        let mut decoder = Decoder::default();
        for chunk in
            self.chunks_in(Window::new(time, time)).filter(|chunk| chunk.last_start >= time)
        {
            let starts =
                self.sections(chunk, &mut decoder)?.iter().flat_map(|section| &section.starts);
            index += starts.filter(|&&start| start < time).count() as u64;
        }
        Ok(index)
    }

    /// Hands on the events that start at one of some sorted `times`, in order.
    pub(crate) fn events_at(
        &self,
        mut times: &[Nanos],
        mut take: impl FnMut(&Event, &[u8]),
    ) -> Result<()> {
        while let Some(&first) = times.first() {
            // Times that lie within the same chunks share one pass.
            let reach = self
                .chunks_in(Window::new(first, first + 1))
                .map(|chunk| chunk.last_start)
                .filter(|&last| last >= first)
                .min();
            let near = times
                .split_off(..times.partition_point(|&time| time <= reach.unwrap_or(first)))
                .unwrap_or_default();
            let mut events =
                self.events(Window::new(first, near[near.len() - 1] + 1)).only_starts();
            while let Some((event, extra)) = events.next_event()? {
                if near.binary_search(&event.start).is_ok() {
                    take(&event, extra);
                }
            }
        }
        Ok(())
    }

    /// The events in the order of their starts, from the one with this index on. The first is 0.
    pub fn events_from(&self, index: u64) -> Result<Cursor<'_>> {
        // No more than `index` events can start before the chunk that is found here does.
        let begun = &self.order().begun;
        let chunk = begun.get(begun.partition_point(|&(_, events)| events <= index));
        let Some(&(time, _)) = chunk else {
            return Ok(self.events(Window::new(Nanos::MAX, Nanos::MAX)));
        };
        let mut events = self.events(Window::new(time, Nanos::MAX)).only_starts();
        for _ in self.index_at(time)?..index {
            events.next_event()?;
        }
        Ok(events)
    }
}
