//! Sorts more events than fit in memory: sorted runs go to a scratch file, and are merged.

use std::cmp::Reverse;
use std::collections::BinaryHeap;
use std::collections::binary_heap::PeekMut;
use std::fs::File;
use std::ops::Range;
use std::os::unix::fs::FileExt;
use std::sync::Arc;
use std::thread::{self, JoinHandle};

use anyhow::{Context, Result, anyhow};
use bincode::config::standard;

use crate::output::scratch_file;
use crate::{Batch, Event, Flags, Kind, Nanos};

/// A run is written and read in blocks of about this length.
const BLOCK: usize = 64 << 10;

/// An event in a run: the time since the start of the one before, and the rest of its columns.
type Record<'a> = (u64, u64, u64, u32, u32, u16, u8, u8, &'a [u8]);
/// Where the blocks of one run are.
type Run = Vec<Range<u64>>;
type Key = (Nanos, Reverse<Nanos>, u16);

/// By start, the longer first, then the shallower, then the one that came first.
#[inline]
fn key(event: &Event) -> Key {
    (event.start, Reverse(event.duration), event.depth)
}

/// Takes events in any order, and gives them back in the order that a `Writer` needs.
pub struct Sorter {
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
    pub fn new(budget: usize) -> Sorter {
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
    pub fn push(&mut self, event: Event, extra: &[u8]) -> Result<()> {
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
    pub fn drain(mut self, mut take: impl FnMut(Event, &[u8]) -> Result<()>) -> Result<()> {
        let Some(file) = self.file.clone() else {
            return sorted(&self.batch).try_for_each(|event| take(*event, self.batch.extra(event)));
        };
        self.spill()?;
        self.join()?;
        drop(self.batch);

        let mut readers: Vec<_> = self.runs.into_iter().map(RunReader::new).collect();
        let mut heads = BinaryHeap::new();
        for (number, reader) in readers.iter_mut().enumerate() {
            heads.extend(reader.advance(&file)?.map(|key| Reverse((key, number))));
        }
        while let Some(mut head) = heads.peek_mut() {
            let reader = &mut readers[head.0.1];
            take(reader.event, &reader.block[reader.extra.clone()])?;
            match reader.advance(&file)? {
                Some(key) => head.0.0 = key,
                None => drop(PeekMut::pop(head)),
            }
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
    let (mut run, mut block, mut last) = (Run::new(), Vec::new(), 0);
    let mut events = sorted(batch).peekable();
    while let Some(event) = events.next() {
        let Event { start, duration, value, site, thread, depth, kind, flags, .. } = *event;
        let step = start.wrapping_sub(std::mem::replace(&mut last, start)) as u64;
        let record: Record<'_> = (
            step,
            duration as u64,
            value,
            site,
            thread,
            depth,
            kind.0,
            flags.0,
            batch.extra(event),
        );
        bincode::encode_into_std_write(record, &mut block, standard())?;
        if block.len() >= BLOCK || events.peek().is_none() {
            file.write_all_at(&block, offset)?;
            run.push(offset..offset + block.len() as u64);
            offset += block.len() as u64;
            block.clear();
        }
    }
    Ok(run)
}

struct RunReader {
    blocks: std::vec::IntoIter<Range<u64>>,
    block: Vec<u8>,
    event: Event,
    /// Where the event's extra bytes are in `block`. The next record follows them.
    extra: Range<usize>,
}

impl RunReader {
    fn new(run: Run) -> RunReader {
        RunReader {
            blocks: run.into_iter(),
            block: Vec::new(),
            event: Event::default(),
            extra: 0..0,
        }
    }

    #[inline]
    fn advance(&mut self, file: &File) -> Result<Option<Key>> {
        if self.extra.end == self.block.len() {
            let Some(place) = self.blocks.next() else { return Ok(None) };
            self.block.resize((place.end - place.start) as usize, 0);
            self.block.shrink_to(2 * BLOCK);
            file.read_exact_at(&mut self.block, place.start)?;
            self.extra = 0..0;
        }
        let (record, len) =
            bincode::borrow_decode_from_slice(&self.block[self.extra.end..], standard())?;
        let (step, duration, value, site, thread, depth, kind, flags, extra): Record<'_> = record;
        let (start, duration) = (self.event.start.wrapping_add(step as Nanos), duration as Nanos);
        let (kind, flags, end) = (Kind(kind), Flags(flags), self.extra.end + len);
        self.event =
            Event { start, duration, value, site, thread, depth, kind, flags, ..self.event };
        self.extra = end - extra.len()..end;
        Ok(Some(key(&self.event)))
    }
}
