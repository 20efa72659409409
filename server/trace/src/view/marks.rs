//! Which events of a scene stand out, and which is which among spans that look alike.

use anyhow::Result;
use rustc_hash::{FxHashMap, FxHashSet};

use crate::index::identities::identity_of;
use crate::index::{Cell, Lane};
use crate::{Batch, Kind, Nanos, Selection, Trace};

/// Twins are looked up at no more moments than this, since each takes the reading of a chunk.
const MAX_STARTS: usize = 256;

/// The events that stand out.
#[derive(Clone, Copy)]
pub enum Marked<'a> {
    /// No event is marked, and so none is dimmed.
    Nothing,
    /// The events that pass this selection's conditions. Other spans are left out, to leave them the lines.
    Selected(&'a Selection),
    /// The events of this batch. Other spans stay, so that none moves when it is clicked.
    Events(&'a Batch),
}

/// The ids of the spans that share their thread and their times with others. Cells know no ids.
#[derive(Default)]
pub(super) struct Twins {
    /// By thread, start, end, site and whether they are marked. The first to hand out comes last.
    ids: FxHashMap<(u32, Nanos, Nanos, u32, bool), Vec<u64>>,
}

impl Twins {
    pub(super) fn among(
        trace: &Trace,
        lanes: &[(Lane, Vec<Cell>)],
        marked: Marked<'_>,
    ) -> Result<Twins> {
        let (mut seen, mut starts) = (FxHashSet::default(), Vec::new());
        for (lane, cells) in lanes.iter().filter(|(lane, _)| lane.kind == Kind::Span) {
            let is_twin =
                |it: &&Cell| it.count == 1 && !seen.insert((lane.thread, it.start, it.end));
            starts.extend(cells.iter().filter(is_twin).map(|cell| cell.start));
        }
        starts.sort_unstable();
        starts.dedup();
        starts.truncate(MAX_STARTS);
        let (mut twins, mut spans) = (Twins::default(), Batch::default());
        trace.events_at(&starts, |event, extra| {
            if event.kind == Kind::Span {
                spans.push(*event, extra);
            }
        })?;
        let id = |(span, extra)| identity_of(trace.catalog(), span, extra);
        let (mut matcher, mut listed) = (None, FxHashSet::default());
        match marked {
            Marked::Selected(selection) if !starts.is_empty() => {
                matcher = Some(selection.matcher(trace))
            }
            Marked::Events(events) if !starts.is_empty() => listed.extend(events.iter().map(id)),
            _ => {}
        }
        for (span, extra) in spans.iter() {
            let id = id((span, extra));
            let is_marked = match &mut matcher {
                Some(matcher) => matcher.matches(span, extra)?,
                None => matches!(marked, Marked::Nothing) || listed.contains(&id),
            };
            // The dimmed row has the marked spans too.
            for is_bright in [false].into_iter().chain(is_marked.then_some(true)) {
                let key = (span.thread, span.start, span.end(), span.site, is_bright);
                twins.ids.entry(key).or_default().push(id);
            }
        }
        twins.ids.values_mut().for_each(|ids| ids.reverse());
        Ok(twins)
    }

    /// The id for the next such cell of a row, or zero if it needs none.
    pub(super) fn next_id(&mut self, thread: u32, cell: &Cell, is_bright: bool) -> u64 {
        let ids = self.ids.get_mut(&(thread, cell.start, cell.end, cell.site, is_bright));
        ids.and_then(Vec::pop).unwrap_or(0)
    }
}
