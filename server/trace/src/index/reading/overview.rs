//! Answers wide views from the trees of cells, and narrow ones from a few chunks.

use std::collections::BinaryHeap;

use anyhow::Result;
use tickscope_wire::columns::Section;

use crate::index::cells::fold::{Cell, Lane, LaneCells};
use crate::index::contents::{kind_bit, kind_bits};
use crate::index::names::StreamMapping;
use crate::index::{Decoder, Trace};
use crate::io::parallel;
use crate::{Batch, Kind, Nanos, Selection, Window};

/// A view reads at most about this many rows, and is coarser than was asked if it needs more.
const ROW_BUDGET: u64 = 1_200_000;
/// Nodes and chunks are shared out among the cores this many at a time.
const PARTS_IN_SHARE: usize = 4;

/// Whether a thread's events of a kind are wanted.
type IsShown<'a> = &'a (dyn Fn(u32, Kind) -> bool + Sync);

/// A trace within a window, folded for drawing.
pub struct Overview {
    /// Each lane's cells, in time order. Those at the edges may reach out of the window.
    pub lanes: Vec<(Lane, Vec<Cell>)>,
    /// No cell of several events is longer than this.
    pub width: Nanos,
}

impl Overview {
    /// Folds those of some events that lie in a window.
    pub(crate) fn of_events(events: &Batch, window: Window, width: Nanos) -> Overview {
        let mut lane_cells = LaneCells::new(width);
        for (event, extra) in events.iter().filter(|(event, _)| window.holds(event)) {
            lane_cells.add(Lane::of(event), Cell::of(event, crate::extra::name(extra)));
        }
        lane_cells.refold(width);
        Overview { lanes: lane_cells.into_lanes(), width }
    }
}

/// A node or a chunk, by its number.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Part {
    Chunk(u32),
    Node(u32),
}

impl Trace {
    /// The events of a window, with those closer together than `width` folded. The time that this
    /// takes does not depend on the length of the trace.
    pub fn overview(&self, window: Window, width: Nanos) -> Result<Overview> {
        self.overview_of_shown(&|_, _| true, window, width)
    }

    /// Does what [`Trace::overview`] does, and leaves out what is not shown.
    pub(crate) fn overview_of_shown(
        &self,
        is_shown: IsShown<'_>,
        window: Window,
        width: Nanos,
    ) -> Result<Overview> {
        let touches = |&part: &Part| {
            self.range(part).is_some_and(|(start, end)| start < window.to && end >= window.from)
        };
        let mut coarsest: BinaryHeap<_> =
            self.roots().filter(touches).map(|part| (self.width(part), part)).collect();
        let mut rows: u64 = coarsest.iter().map(|&(_, part)| self.rows(part)).sum();
        while let Some(&(_, part)) = coarsest.peek().filter(|(own, _)| *own > width) {
            let children: Vec<_> = self.children(part).filter(touches).collect();
            rows = rows - self.rows(part)
                + children.iter().map(|&child| self.rows(child)).sum::<u64>();
            if rows > ROW_BUDGET {
                break;
            }
            coarsest.pop();
            coarsest.extend(children.into_iter().map(|child| (self.width(child), child)));
        }

        let width = coarsest.peek().map_or(width, |(coarsest, _)| width.max(*coarsest));
        let mut parts: Vec<_> = coarsest.into_iter().map(|(_, part)| part).collect();
        parts.sort_by_key(|&part| (self.range(part), part));
        Ok(Overview { lanes: self.fold(&parts, width, (0, is_shown), window)?, width })
    }

    /// Does what [`Trace::overview`] does for the selected events of some kinds. Cells know no
    /// fields, so this reads every chunk of the window that may have such an event.
    pub(crate) fn overview_of(
        &self,
        selection: &Selection,
        kinds: &[Kind],
        width: Nanos,
    ) -> Result<Overview> {
        let (wanted, window) = (kind_bits(kinds), selection.window);
        selection.matcher(self).find_crossings()?;
        self.observer().begin("reading", self.events_to_read(window));
        let mut whole = LaneCells::new(width);
        parallel::map_ordered(
            self.slices(window).map(Ok),
            |decoder: &mut Decoder, slice| {
                let (mut matcher, mut lane_cells) =
                    (selection.matcher(self), LaneCells::new(width));
                matcher.reach(slice.from)?;
                self.observer().advance(self.events_to_read(slice));
                decoder.skipped = !wanted;
                let may_pass = matcher.may_pass();
                for chunk in self.chunks_in(slice).filter(|it| may_pass && it.kinds & wanted != 0) {
                    for section in self.sections_within(chunk, slice, decoder)? {
                        let passing = matcher.test(section).passing;
                        // What began before a slice belongs to the one before.
                        let is_own = |row: usize| {
                            slice.from == window.from || section.starts[row] >= slice.from
                        };
                        let passes =
                            |&row: &usize| passing.as_ref().is_none_or(|it| it[row]) && is_own(row);
                        for row in (0..section.rows()).filter(passes) {
                            let event = section.event(row);
                            let name = section.has_names().then(|| section.name(row)).flatten();
                            lane_cells.add(Lane::of(&event), Cell::of(&event, name));
                        }
                    }
                }
                Ok(lane_cells)
            },
            |share| {
                whole.add_lanes(share.into_lanes());
                Ok(())
            },
        )?;
        whole.refold(width);
        Ok(Overview { lanes: whole.into_lanes(), width })
    }

    /// For each lane of plot samples, a cell that ends with its last sample before `time`.
    pub fn plots_before(&self, time: Nanos) -> Result<Vec<(Lane, Cell)>> {
        let (mut pending, mut parts): (Vec<_>, _) = (self.roots().collect(), Vec::new());
        while let Some(part) = pending.pop().filter(|_| self.totals().count(Kind::Plot) > 0) {
            match (part, self.range(part)) {
                (Part::Node(_), Some((start, end))) if start < time && end >= time => {
                    pending.extend(self.children(part))
                }
                (_, Some((start, _))) if start < time => parts.push(part),
                _ => {}
            }
        }
        parts.sort_by_key(|&part| (self.range(part), part));
        let lanes = self.fold(
            &parts,
            Nanos::MAX,
            (!kind_bit(Kind::Plot), &|_, _| true),
            Window::new(Nanos::MIN, time),
        )?;
        Ok(lanes.into_iter().filter_map(|(lane, mut cells)| Some((lane, cells.pop()?))).collect())
    }

    fn fold(
        &self,
        parts: &[Part],
        width: Nanos,
        (skipped_kinds, is_shown): (u32, IsShown<'_>),
        window: Window,
    ) -> Result<Vec<(Lane, Vec<Cell>)>> {
        let mut whole = LaneCells::new(width);
        parallel::map_ordered(
            parts.chunks(PARTS_IN_SHARE).map(Ok),
            |decoder: &mut Decoder, share| {
                decoder.skipped = skipped_kinds;
                self.fold_share(share, width, is_shown, window, decoder)
            },
            |share| {
                whole.add_lanes(share.into_lanes());
                Ok(())
            },
        )?;
        whole.refold(width);
        Ok(whole.into_lanes())
    }

    fn fold_share(
        &self,
        parts: &[Part],
        width: Nanos,
        is_shown: IsShown<'_>,
        window: Window,
        decoder: &mut Decoder,
    ) -> Result<LaneCells> {
        let mut lane_cells = LaneCells::new(width);
        let is_wanted = |it: &&Section| is_shown(it.thread, it.kind);
        for &part in parts {
            // A node keeps a part of each cell as fields.
            decoder.table.skips_fields = matches!(part, Part::Chunk(_));
            match part {
                Part::Chunk(number)
                    if self.index.chunks[number as usize].kinds & !decoder.skipped == 0 => {}
                Part::Chunk(number) => {
                    let chunk = &self.index.chunks[number as usize];
                    for section in
                        self.sections_within(chunk, window, decoder)?.iter().filter(is_wanted)
                    {
                        lane_cells.add_rows(section, 0..section.rows());
                    }
                }
                Part::Node(number) => {
                    let node = &self.index.nodes[number as usize];
                    let sections = self.sections_at(
                        (&node.place, node.stream),
                        StreamMapping::translate_cells,
                        decoder,
                    )?;
                    sections
                        .iter()
                        .filter(is_wanted)
                        .for_each(|section| lane_cells.add_stored(section, window));
                }
            }
        }
        Ok(lane_cells)
    }

    fn roots(&self) -> impl Iterator<Item = Part> {
        (0..)
            .zip(&self.index.nodes)
            .filter(|(_, node)| node.is_root)
            .map(|(number, _)| Part::Node(number))
    }

    fn children(&self, part: Part) -> impl Iterator<Item = Part> {
        let node = match part {
            Part::Node(number) => Some(&self.index.nodes[number as usize]),
            Part::Chunk(_) => None,
        };
        node.into_iter().flat_map(|node| {
            node.children.iter().copied().map(if node.is_lowest { Part::Chunk } else { Part::Node })
        })
    }

    fn range(&self, part: Part) -> Option<(Nanos, Nanos)> {
        match part {
            Part::Chunk(number) => {
                self.index.chunks.get(number as usize).map(|chunk| (chunk.start, chunk.end))
            }
            Part::Node(number) => {
                let node = &self.index.nodes[number as usize];
                let stream = &self.index.streams[node.stream as usize];
                stream.time(node.start).zip(stream.time(node.end))
            }
        }
    }

    fn width(&self, part: Part) -> Nanos {
        match part {
            Part::Chunk(_) => Nanos::MIN,
            Part::Node(number) => self.index.nodes[number as usize].width,
        }
    }

    fn rows(&self, part: Part) -> u64 {
        match part {
            Part::Chunk(number) => self.index.chunks[number as usize].events.into(),
            // A cell takes longer to read than an event.
            Part::Node(number) => u64::from(self.index.nodes[number as usize].cells) * 4,
        }
    }
}
