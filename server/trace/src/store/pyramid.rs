//! Builds the summaries: trees whose leaves are chunks, and whose nodes each hold all that is
//! below them, folded to a few hundred cells a lane.
//!
//! A node's width is a power of two that follows from how dense its events are. So a summary costs
//! a small share of the events, however sparse or bursty the trace is.

use anyhow::Result;
use bincode::{Decode, Encode};

use super::fold::Folder;
use super::shelf::Place;
use crate::{Batch, Event, Nanos};

/// A lowest node takes chunks until it has this many events.
const EVENTS_IN_NODE: u64 = 128 << 10;
/// A higher one takes this many nodes.
const FANOUT: usize = 8;
const CELLS_IN_LANE: usize = 512;
const CELLS_IN_NODE: usize = 8192;
/// A node with this many lanes is closed and gets no parent, which could fold it no further.
const MAX_LANES: usize = 16_384;

#[derive(Clone, Debug, Encode, Decode)]
pub(super) struct Node {
    pub place: Place,
    pub stream: u32,
    /// Its time range, in the stream's own terms.
    pub start: Nanos,
    pub end: Nanos,
    pub width: Nanos,
    pub cells: u32,
    /// Whether the children are chunks. Otherwise they are earlier nodes.
    pub is_lowest: bool,
    pub is_root: bool,
    pub children: Vec<u32>,
}

#[derive(Clone, Default)]
struct Level {
    folder: Folder,
    children: Vec<u32>,
    events: u64,
}

impl Level {
    fn capacity(&self) -> usize {
        let lanes = self.folder.lanes;
        (lanes * CELLS_IN_LANE).min(CELLS_IN_NODE).max(lanes * 2)
    }

    fn fold_to(&mut self, capacity: usize) {
        while self.folder.cells > capacity {
            self.folder.refold(self.folder.width.saturating_mul(2).max(16));
        }
    }
}

/// The open nodes of one tree, lowest first.
#[derive(Clone, Default)]
pub(super) struct Pyramid(Vec<Level>);

/// Where closed nodes go.
pub(super) struct NodeSink<'a, Put> {
    pub stream: u32,
    pub nodes: &'a mut Vec<Node>,
    pub put: Put,
}

impl Pyramid {
    /// Adds events of one thread and kind, from the chunk that is named next.
    pub fn add_section(&mut self, section: &[Event], batch: &Batch) {
        let level = self.level(0);
        for part in section.chunks(1024) {
            level.folder.add_section(part, batch);
            level.fold_to(level.capacity() * 2);
        }
        level.events += section.len() as u64;
    }

    pub fn end_chunk(
        &mut self,
        chunk: u32,
        sink: &mut NodeSink<'_, impl FnMut(&Batch) -> Result<Place>>,
    ) -> Result<()> {
        self.level(0).children.push(chunk);
        for height in 0.. {
            let level = self.level(height);
            let is_full = if height == 0 {
                level.events >= EVENTS_IN_NODE
            } else {
                level.children.len() >= FANOUT
            };
            if !is_full && level.folder.lanes < MAX_LANES {
                break;
            }
            self.close(height, false, sink)?;
        }
        Ok(())
    }

    pub fn finish(
        mut self,
        sink: &mut NodeSink<'_, impl FnMut(&Batch) -> Result<Place>>,
    ) -> Result<()> {
        for height in 0..self.0.len() {
            let is_top = self.0[height + 1..].iter().all(|level| level.children.is_empty());
            self.close(height, is_top, sink)?;
        }
        Ok(())
    }

    fn level(&mut self, height: usize) -> &mut Level {
        if self.0.len() <= height {
            self.0.resize_with(height + 1, Level::default);
        }
        &mut self.0[height]
    }

    fn close(
        &mut self,
        height: usize,
        is_top: bool,
        sink: &mut NodeSink<'_, impl FnMut(&Batch) -> Result<Place>>,
    ) -> Result<()> {
        let mut level = std::mem::take(&mut self.0[height]);
        // A node over few events need not repeat them all.
        let capacity = if height == 0 { level.events as usize / 16 } else { usize::MAX };
        level.fold_to(level.capacity().min(capacity).max(level.folder.lanes * 2));
        let (width, is_root) = (level.folder.width, is_top || level.folder.lanes >= MAX_LANES);
        // The next node is probably about as dense.
        self.0[height].folder.width = width / 4;

        let lanes = level.folder.into_lanes();
        let mut batch = Batch::default();
        lanes
            .iter()
            .for_each(|(lane, cells)| cells.iter().for_each(|cell| cell.store(*lane, &mut batch)));
        let (starts, ends) =
            (batch.events.iter().map(|row| row.start), batch.events.iter().map(Event::end));
        let (Some(start), Some(end)) = (starts.min(), ends.max()) else { return Ok(()) };
        let (place, cells) = ((sink.put)(&batch)?, batch.events.len() as u32);
        let (stream, is_lowest, children) = (sink.stream, height == 0, level.children);
        sink.nodes.push(Node {
            place,
            stream,
            start,
            end,
            width,
            cells,
            is_lowest,
            is_root,
            children,
        });

        if !is_root {
            let parent = self.level(height + 1);
            parent.folder.width = parent.folder.width.max(width);
            parent.folder.add_lanes(lanes);
            parent.children.push(sink.nodes.len() as u32 - 1);
            parent.fold_to(parent.capacity() * 2);
        }
        Ok(())
    }
}
