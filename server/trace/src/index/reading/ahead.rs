//! Goes through the chunks of a window in order, while other cores load those that come next.

use std::collections::VecDeque;
use std::sync::Arc;

use anyhow::Result;

use crate::index::{ChunkEntry, Decoder, Trace};
use crate::io::parallel::{self, Stage};
use crate::{Nanos, Window};

/// Fewer events are read as soon as threads would have started.
const LEAST_FOR_ALL_CORES: u64 = 100_000;

/// Fills memory that may have been used before with what it wants of a chunk.
type Load<T> = dyn Fn(&Trace, &ChunkEntry, &mut Decoder, &mut T) -> Result<()> + Send + Sync;

/// What is wanted of a trace's chunks.
#[derive(Clone, Copy)]
pub(super) struct Wanted {
    pub window: Window,
    pub earliest_start: Nanos,
    pub kinds: u32,
    pub uses_all_cores: bool,
    pub reports_progress: bool,
}

pub(super) struct ChunksAhead<'a, T> {
    trace: &'a Trace,
    waiting: Box<dyn Iterator<Item = usize> + Send + 'a>,
    /// The numbers of the chunks that come next. With a stage, they are being loaded.
    coming: VecDeque<usize>,
    stage: Option<Stage<(usize, T), T>>,
    load: Arc<Load<T>>,
    decoder: Decoder,
    /// Memory to use again.
    pub spare: Vec<T>,
}

impl<'a, T: Default + Send + 'static> ChunksAhead<'a, T> {
    pub(super) fn new(
        trace: &'a Trace,
        wanted: Wanted,
        load: impl Fn(&Trace, &ChunkEntry, &mut Decoder, &mut T) -> Result<()> + Send + Sync + 'static,
    ) -> Self {
        let load: Arc<Load<T>> = Arc::new(load);
        let is_long = || trace.events_to_read(wanted.window) >= LEAST_FOR_ALL_CORES;
        let stage = (wanted.uses_all_cores && parallel::threads() > 1 && is_long()).then(|| {
            let (trace, load) = (trace.clone(), load.clone());
            Stage::new(move |decoder, (number, mut memory): (usize, T)| {
                load(&trace, &trace.index.chunks[number], decoder, &mut memory).map(|()| memory)
            })
        });
        let waiting = trace.order().overlapping(wanted.window).filter(move |&number| {
            let chunk = &trace.index.chunks[number];
            if wanted.reports_progress {
                trace.observer().advance(chunk.events.into());
            }
            chunk.kinds & wanted.kinds != 0 && chunk.last_start >= wanted.earliest_start
        });
        ChunksAhead {
            trace,
            waiting: Box::new(waiting.fuse()),
            coming: Default::default(),
            stage,
            load,
            decoder: Default::default(),
            spare: Default::default(),
        }
    }

    /// When the next chunk starts, if there is one.
    pub(super) fn next_start(&mut self) -> Option<Nanos> {
        while self.stage.as_ref().map_or(self.coming.is_empty(), |stage| !stage.is_full())
            && let Some(number) = self.waiting.next()
        {
            self.coming.push_back(number);
            if let Some(stage) = &mut self.stage {
                stage.add((number, self.spare.pop().unwrap_or_default()));
            }
        }
        self.coming.front().map(|&number| self.trace.index.chunks[number].start)
    }

    /// The number of the chunk that [`ChunksAhead::next_start`] has told of, and what was loaded of it.
    pub(super) fn take(&mut self) -> Result<Option<(usize, T)>> {
        let Some(number) = self.coming.pop_front() else { return Ok(None) };
        if let Some(stage) = &mut self.stage {
            return Ok(stage.take()?.map(|loaded| (number, loaded)));
        }
        let mut memory = self.spare.pop().unwrap_or_default();
        (self.load)(self.trace, &self.trace.index.chunks[number], &mut self.decoder, &mut memory)?;
        Ok(Some((number, memory)))
    }
}
