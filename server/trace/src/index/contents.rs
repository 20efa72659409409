//! What is known of a file without reading its events. All of it can be rebuilt by a scan.

use std::collections::{BTreeMap, BTreeSet};

use bincode::{Decode, Encode};
use tickscope_wire::meta;

use super::JoinedFile;
use super::cells::pyramid::Node;
use super::names::StreamMapping;
use crate::model::field::KeyFilter;
use crate::store::derived_chunks::ChunkAddress;
use crate::{Catalog, Event, Kind, Nanos};

/// An index of another version is ignored, and the file is scanned instead.
pub(super) const INDEX_VERSION: u64 = 8;

/// One chunk of events.
#[derive(Clone, Debug, Encode, Decode)]
pub struct ChunkEntry {
    pub(super) place: ChunkAddress,
    pub(super) stream: u32,
    /// Whether the chunk holds [`FRAME_TIME`](Kind::FrameTime)s, which are no events of the trace.
    pub(super) is_for_views: bool,
    /// A bit for each kind of event in the chunk.
    pub(super) kinds: u32,
    /// The keys of the fields of the chunk's events.
    pub(crate) keys: KeyFilter,
    /// The number of the chunk's events.
    pub events: u32,
    /// The start of the chunk's first event.
    pub start: Nanos,
    /// The start of the chunk's last event.
    pub last_start: Nanos,
    /// The latest end of any of the chunk's events.
    pub end: Nanos,
}

impl ChunkEntry {
    /// Where the chunk lies in the file, unless it was derived while an unfinished file was opened.
    pub fn offset(&self) -> Option<u64> {
        matches!(self.place, ChunkAddress::File(_)).then(|| self.place.offset())
    }
}

/// The bit of a kind in a set of kinds. The kinds from 31 on share the last bit.
pub(super) fn kind_bit(kind: Kind) -> u32 {
    1 << kind.number().min(31)
}

/// The set of these kinds.
pub(super) fn kind_bits(kinds: &[Kind]) -> u32 {
    kinds.iter().fold(0, |bits, &kind| bits | kind_bit(kind))
}

/// What one thread did.
#[derive(Clone, Copy, Debug, Default, Encode, Decode)]
pub struct ThreadTotals {
    /// The number of the thread's events of every kind.
    pub events: u64,
    /// The number of the thread's zones, the folded ones included.
    pub zones: u64,
    /// The number of zones that the thread dropped.
    pub dropped_zones: u64,
    /// Whether the trace tells when the thread was on a processor.
    pub is_scheduled: bool,
    /// Whether it is a track of a device.
    pub is_device: bool,
}

/// Counts over a whole trace.
#[derive(Clone, Debug, Default, Encode, Decode)]
pub struct Totals {
    pub(super) by_kind: BTreeMap<u8, u64>,
    /// The number of events that the trace has as JSON, by phase.
    pub by_phase: BTreeMap<u8, u64>,
    /// Zones that are counted and timed, and are no events.
    pub folded_zones: u64,
    /// Zones whose ends were never seen.
    pub unfinished_zones: u64,
    /// Zones that the programs opened and that are not here.
    pub dropped_zones: u64,
    /// Other events that found no room in a ring.
    pub dropped_others: u64,
    /// Samples and context switches that the kernel had no room for.
    pub lost_samples: u64,
    /// The plot samples that the program did not record itself: those of the process, the machine
    /// and live bytes.
    pub automatic_samples: u64,
    /// The start of the first event.
    pub start: Nanos,
    /// The latest end of any event.
    pub end: Nanos,
    /// The counts of each of [`Catalog::threads`].
    pub threads: Vec<ThreadTotals>,
    /// The bytes of the events chunks before compression.
    pub raw_bytes: u64,
    /// The threads and depths at which a zone outlasts another that it began in.
    pub(crate) overlaps: BTreeSet<(u32, u16)>,
    pub(crate) breaks: super::breaks::Breaks,
}

impl Totals {
    /// The number of events of one kind.
    pub fn count(&self, kind: Kind) -> u64 {
        self.by_kind.get(&kind.number()).copied().unwrap_or(0)
    }

    /// The number of zones, the folded ones included.
    pub fn zones(&self) -> u64 {
        self.count(Kind::Zone).saturating_add(self.folded_zones)
    }

    /// The number of events of all kinds.
    pub fn events(&self) -> u64 {
        self.by_kind.values().fold(0, |sum, &count| sum.saturating_add(count))
    }
}

#[derive(Clone, Default, Encode, Decode)]
pub(crate) struct Index {
    pub catalog: Catalog,
    pub streams: Vec<StreamMapping>,
    pub chunks: Vec<ChunkEntry>,
    pub nodes: Vec<Node>,
    pub totals: Totals,
    /// The offsets of the pieces of each attachment.
    pub attachments: BTreeMap<u64, Vec<u64>>,
    /// The codec and level of the first events chunk.
    pub compression: Option<(u8, u8)>,
    /// For the index of a folder, the files that its chunks lie in.
    pub files: Vec<JoinedFile>,
    /// What the scan found wrong with the file.
    pub warnings: Vec<String>,
}

impl Index {
    /// Decodes an index, unless it refers to anything that it does not have.
    pub(super) fn decode(bytes: &[u8]) -> Option<Index> {
        let index: Index = meta::decode(bytes).ok()?;
        let in_order =
            |times: &[Nanos]| [&[-Event::MAX_TIME], times, &[Event::MAX_TIME]].concat().is_sorted();
        let is_sound = index.catalog.is_sound()
            && index.totals.threads.len() == index.catalog.threads.len()
            && index
                .totals
                .overlaps
                .iter()
                .all(|&(thread, _)| (thread as usize) < index.catalog.threads.len())
            && in_order(&[index.totals.start, index.totals.end])
            && index.streams.iter().all(|stream| stream.is_sound(&index.catalog))
            && index.chunks.iter().all(|chunk| {
                (chunk.stream as usize) < index.streams.len()
                    && -Event::MAX_TIME <= chunk.start
                    && [chunk.start, chunk.last_start, chunk.end, Event::MAX_TIME].is_sorted()
            });
        (is_sound && index.has_sound_trees()).then_some(index)
    }

    /// Whether each child exists, comes before its parent, and has no other.
    fn has_sound_trees(&self) -> bool {
        let mut has_parent = [vec![false; self.nodes.len()], vec![false; self.chunks.len()]];
        self.nodes.iter().enumerate().all(|(number, node)| {
            let possible =
                if node.is_lowest { &mut has_parent[1][..] } else { &mut has_parent[0][..number] };
            let mut adopt = |child: u32| {
                possible.get_mut(child as usize).is_some_and(|had| !std::mem::replace(had, true))
            };
            (node.stream as usize) < self.streams.len()
                && node.children.iter().all(|&child| adopt(child))
        })
    }
}
