//! Builds the trees of cells. Their leaves are chunks, and each node holds all that is below it,
//! folded to a few hundred cells a lane.
//!
//! A node's width is a power of two that follows from how dense its events are. So a tree costs a
//! small share of the events, however sparse or bursty the trace is.

use anyhow::Result;
use bincode::{Decode, Encode};
use tickscope_wire::columns::{Payload, RowWriter, Section};

use super::fold::{Cell, Lane, LaneCells, Size};
use crate::Nanos;
use crate::store::derived_chunks::{ChunkAddress, DerivedChunks};

/// A lowest node takes chunks until it has this many events.
const EVENTS_IN_NODE: u64 = 128 << 10;
/// A node above the lowest level takes this many nodes.
const FANOUT: usize = 8;
/// After this many rows, a node that has too many cells is folded again.
const ROWS_AT_ONCE: usize = 4096;
const CELLS_IN_LANE: usize = 512;
const CELLS_IN_NODE: usize = 8192;
/// The most cells on one level of all open trees. A capture of hundreds of programs has a tree open
/// for each.
const CELLS_IN_ALL_TREES: usize = 64 * CELLS_IN_NODE;
/// A node with this many lanes is closed and gets no parent, which could fold it no further.
const MAX_LANES: usize = 16_384;

#[derive(Clone, Debug, Encode, Decode)]
pub(crate) struct Node {
    pub place: ChunkAddress,
    pub stream: u32,
    /// The node's time range, in the stream's own terms.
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
    lane_cells: LaneCells,
    children: Vec<u32>,
    events: u64,
}

impl Level {
    fn capacity(&self) -> usize {
        let lanes = self.lane_cells.size.lanes;
        (lanes * CELLS_IN_LANE).min(CELLS_IN_NODE).max(lanes * 2)
    }

    fn fold_to(&mut self, capacity: usize) {
        while self.lane_cells.size.cells > capacity {
            self.lane_cells.refold(self.lane_cells.width.saturating_mul(2).max(16));
        }
    }
}

/// The open nodes of one tree, lowest first.
#[derive(Clone, Default)]
pub(crate) struct Pyramid(Vec<Level>);

/// Where closed nodes go.
pub(crate) struct NodeSink<'a> {
    pub stream: u32,
    pub nodes: &'a mut Vec<Node>,
    pub derived_chunks: &'a mut DerivedChunks,
}

impl Pyramid {
    /// Adds events of one thread and kind, from the chunk that is named next.
    pub(crate) fn add_section(&mut self, section: &Section) {
        let level = self.level(0);
        for first in (0..section.rows()).step_by(ROWS_AT_ONCE) {
            level.lane_cells.add_rows(section, first..section.rows().min(first + ROWS_AT_ONCE));
            level.fold_to(level.capacity() * 2);
        }
        level.events += section.rows() as u64;
    }

    pub(crate) fn end_chunk(&mut self, chunk: u32, sink: &mut NodeSink<'_>) -> Result<()> {
        self.level(0).children.push(chunk);
        for height in 0.. {
            let level = self.level(height);
            let is_full = if height == 0 {
                level.events >= EVENTS_IN_NODE
            } else {
                level.children.len() >= FANOUT
            };
            if !is_full && level.lane_cells.size.lanes < MAX_LANES {
                break;
            }
            self.close(height, false, sink)?;
        }
        Ok(())
    }

    /// Folds the open nodes further, if `open_trees` together would otherwise hold too many cells.
    pub(crate) fn share_memory(&mut self, open_trees: usize) {
        let share = CELLS_IN_ALL_TREES / open_trees;
        for level in self.0.iter_mut().filter(|_| share < CELLS_IN_NODE) {
            level.fold_to(share.max(level.lane_cells.size.lanes * 2));
            level.lane_cells.shrink_to_fit();
        }
    }

    pub(crate) fn finish(mut self, sink: &mut NodeSink<'_>) -> Result<()> {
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

    fn close(&mut self, height: usize, is_top: bool, sink: &mut NodeSink<'_>) -> Result<()> {
        let mut level = std::mem::take(&mut self.0[height]);
        // A node over few events need not repeat them all.
        let capacity = if height == 0 { level.events as usize / 16 } else { usize::MAX };
        let capacity = level.capacity().min(capacity).max(level.lane_cells.size.lanes * 2);
        level.fold_to(capacity);
        let (width, Size { lanes, cells }) = (level.lane_cells.width, level.lane_cells.size);
        let is_root = is_top || lanes >= MAX_LANES;
        // The next node is probably about as dense. It starts finer if this one had room to spare.
        self.0[height].lane_cells.width = width >> (capacity / cells.max(1)).max(1).ilog2();

        let lanes = level.lane_cells.into_lanes();
        let all = || lanes.iter().flat_map(|(_, cells)| cells);
        let (start, end) = (all().map(|cell| cell.start).min(), all().map(|cell| cell.end).max());
        let (Some(start), Some(end)) = (start, end) else { return Ok(()) };
        let (place, cells) = (sink.derived_chunks.put(&mut encode(&lanes), cells)?, cells as u32);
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
            parent.lane_cells.width = parent.lane_cells.width.max(width);
            parent.lane_cells.add_lanes(lanes);
            parent.children.push(sink.nodes.len() as u32 - 1);
            parent.fold_to(parent.capacity() * 2);
        }
        Ok(())
    }
}

fn encode(lanes: &[(Lane, Vec<Cell>)]) -> Payload {
    let (mut payload, mut rows) = (Payload::default(), RowWriter::default());
    for section in lanes.chunk_by(|(a, _), (b, _)| (a.thread, a.kind) == (b.thread, b.kind)) {
        Cell::store(section, &mut rows);
        rows.finish(section[0].0.thread, section[0].0.kind, &mut payload);
    }
    payload
}
