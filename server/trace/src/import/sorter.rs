//! Sorts more events than fit in memory: sorted runs go to a scratch file, and are merged.

use std::cmp::Reverse;
use std::fs::File;
use std::ops::Range;
use std::sync::Arc;
use std::thread::{self, JoinHandle};

use anyhow::{Context, Result, anyhow};

use crate::io::output::scratch_file;
use crate::io::positioned::FileExt;
use crate::model::heads::Heads;
use crate::{Batch, Event, Flags, Kind, Nanos};

/// A run is read in blocks of about this length. A merge holds one of each run, and
/// hundreds of them should fit the processor's cache.
const BLOCK: usize = 16 << 10;
const BLOCKS_IN_A_WRITE: usize = 16;

/// An event in a run is this many bytes, and then its extra bytes. Varints would halve that, and
/// take longer than the copying that they save.
const RECORD: usize = 40;
/// Where the blocks of one run are.
type Run = Vec<Range<u64>>;
type Key = (Nanos, Reverse<Nanos>, u16);

/// The key that sorts by start, then the longer first, then the shallower. Of equal events, the one
/// that came first stays first.
#[inline]
fn key(event: &Event) -> Key {
    (event.start, Reverse(event.duration), event.depth)
}

/// Takes events in any order, and gives them back in the order that a `Writer` needs.
pub(crate) struct Sorter {
    batch: Batch,
    /// The size at which `batch` becomes a run.
    capacity: usize,
    file: Option<Arc<File>>,
    runs: Vec<Run>,
    /// One run is sorted and written while the next fills. The thread hands its batch back.
    spilling: Option<JoinHandle<Result<(Run, Batch)>>>,
}

impl Sorter {
    /// A sorter that holds about `budget` bytes of events at most.
    pub(crate) fn new(budget: usize) -> Sorter {
        Sorter {
            batch: Batch::default(),
            capacity: budget / 2,
            file: None,
            runs: Vec::new(),
            spilling: None,
        }
    }

    /// Adds an event.
    #[inline]
    pub(crate) fn push(&mut self, event: Event, extra: &[u8]) -> Result<()> {
        self.batch.push(event, extra);
        let size =
            self.batch.events.len() * size_of::<(Event, Nanos, usize)>() + self.batch.extras.len();
        if size >= self.capacity { self.spill() } else { Ok(()) }
    }

    #[cold]
    fn spill(&mut self) -> Result<()> {
        let spare = self.join()?;
        let mut batch = std::mem::replace(&mut self.batch, spare);
        let file = match &mut self.file {
            Some(file) => file.clone(),
            none => none.insert(scratch_file()?.into()).clone(),
        };
        let offset = self.runs.last().and_then(|run| run.last()).map_or(0, |block| block.end);
        self.spilling = Some(thread::spawn(move || {
            let run = write_run(&batch, &file, offset)
                .context("cannot write a scratch file; set TMPDIR")?;
            batch.clear();
            Ok((run, batch))
        }));
        Ok(())
    }

    fn join(&mut self) -> Result<Batch> {
        let Some(thread) = self.spilling.take() else { return Ok(Batch::default()) };
        let (run, batch) = thread.join().map_err(|_| anyhow!("sorting failed"))??;
        self.runs.push(run);
        Ok(batch)
    }

    /// Hands on every event, in order.
    pub(crate) fn drain(mut self, mut take: impl FnMut(Event, &[u8]) -> Result<()>) -> Result<()> {
        let Some(file) = self.file.clone() else {
            return sorted(&self.batch).try_for_each(|event| take(*event, self.batch.extra(event)));
        };
        self.spill()?;
        self.join()?;
        drop(self.batch);

        let mut heads = Heads::default();
        for (number, run) in (0..).zip(self.runs) {
            let mut reader = Box::new(RunReader::new(number, run));
            if let Some(key) = reader.advance(&file)? {
                heads.add(key, reader);
            }
        }
        while let Some((_, reader)) = heads.first() {
            take(reader.event, &reader.block[reader.extra.clone()])?;
            heads.advance(|reader| reader.advance(&file))?;
        }
        Ok(())
    }
}

fn sorted(batch: &Batch) -> impl Iterator<Item = &Event> {
    let mut order: Vec<_> = batch.events.iter().map(|event| event.start).zip(0_usize..).collect();
    order.sort_unstable_by_key(|&(start, _)| start);
    for tied in order.chunk_by_mut(|a, b| a.0 == b.0).filter(|tied| tied.len() > 1) {
        tied.sort_unstable_by_key(|&(_, index)| (key(&batch.events[index]), index));
    }
    order.into_iter().map(|(_, index)| &batch.events[index])
}

fn write_run(batch: &Batch, file: &File, mut offset: u64) -> Result<Run> {
    let (mut run, mut bytes, mut begun) = (Run::new(), Vec::new(), 0);
    let mut events = sorted(batch).peekable();
    while let Some(event) = events.next() {
        let Event { start, duration, value, site, thread, extra_len, depth, kind, flags, .. } =
            *event;
        let pair = |low: u32, high: u32| u64::from(high) << 32 | u64::from(low);
        let shape = u32::from(depth) << 16 | u32::from(kind.number()) << 8 | u32::from(flags.0);
        let words =
            [start as u64, duration as u64, value, pair(site, thread), pair(extra_len, shape)];
        bytes.extend_from_slice(words.map(u64::to_ne_bytes).as_flattened());
        bytes.extend_from_slice(batch.extra(event));
        let is_last = events.peek().is_none();
        if bytes.len() - begun >= BLOCK || is_last {
            run.push(offset + begun as u64..offset + bytes.len() as u64);
            begun = bytes.len();
        }
        if begun >= BLOCKS_IN_A_WRITE * BLOCK || is_last {
            file.write_all_at(&bytes, offset)?;
            (offset, begun) = (offset + bytes.len() as u64, 0);
            bytes.clear();
        }
    }
    Ok(run)
}

struct RunReader {
    number: u32,
    blocks: std::vec::IntoIter<Range<u64>>,
    block: Vec<u8>,
    event: Event,
    /// Where the event's extra bytes are in `block`. The next record follows them.
    extra: Range<usize>,
}

impl RunReader {
    fn new(number: u32, run: Run) -> RunReader {
        RunReader {
            number,
            blocks: run.into_iter(),
            block: Vec::new(),
            event: Event::default(),
            extra: 0..0,
        }
    }

    /// Reads the next event, and returns its key, unless the run has ended.
    #[inline]
    fn advance(&mut self, file: &File) -> Result<Option<(Key, u32)>> {
        if self.extra.end == self.block.len() {
            let Some(place) = self.blocks.next() else {
                return Ok(None);
            };
            self.block.resize((place.end - place.start) as usize, 0);
            self.block.shrink_to(2 * BLOCK);
            file.read_exact_at(&mut self.block, place.start)?;
            self.extra = 0..0;
        }
        let at = self.extra.end + RECORD;
        let words = self.block[at - RECORD..at].as_chunks().0;
        let [start, duration, value, place, shape] =
            std::array::from_fn(|index| u64::from_ne_bytes(words[index]));
        self.event = Event {
            start: start as Nanos,
            duration: duration as Nanos,
            value,
            site: place as u32,
            thread: (place >> 32) as u32,
            depth: (shape >> 48) as u16,
            kind: Kind::from((shape >> 40) as u8),
            flags: Flags((shape >> 32) as u8),
            ..Event::default()
        };
        self.extra = at..at + shape as u32 as usize;
        Ok(Some((key(&self.event), self.number)))
    }
}
