//! One thread empties the kernel's rings and unwinds, which is quick. Another names the functions,
//! which for a new binary is not, and makes the chunks.

mod perf;
mod stream;
mod symbols;
mod unwind;

use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::SeqCst;
use std::sync::{Arc, mpsc};
use std::thread;

use anyhow::Result;
use tickscope_trace::Nanos;
use tokio::sync::mpsc::UnboundedSender;

use self::perf::{Record, Rings};
use self::stream::Streams;
use self::unwind::Unwinder;
use super::Chunk;
use crate::system;

/// A record may reach its ring this long after its time.
const SETTLE: Nanos = 2_000_000;
/// Batches that wait for their names. Past this the kernel loses records, and counts them.
const BACKLOG: usize = 4096;

pub fn spawn(
    rate: u32,
    should_stop: Arc<AtomicBool>,
    chunks: UnboundedSender<Chunk>,
) -> Result<()> {
    let mut rings = Rings::open(rate)?;
    let (sender, batches) = mpsc::sync_channel(BACKLOG);
    thread::Builder::new().name("unwinder".into()).spawn(move || {
        let (mut unwinder, mut waiting) = (Unwinder::default(), Vec::<Record>::new());
        loop {
            let is_last = should_stop.load(SeqCst);
            let until = system::monotonic_now() - if is_last { 0 } else { SETTLE };
            rings.drain(&mut waiting);
            // Each processor has a ring of its own, and a thread moves between them.
            waiting.sort_by_key(|record| record.time);
            let settled = waiting.drain(..waiting.partition_point(|record| record.time <= until));
            let batch: Vec<_> = settled.map(|record| unwinder.take(record)).collect();
            if sender.send((batch, until)).is_err() || is_last {
                return;
            }
            rings.wait();
        }
    })?;
    thread::Builder::new().name("symbols".into()).spawn(move || {
        let mut streams = Streams::new(chunks);
        for (batch, until) in batches {
            batch.into_iter().for_each(|record| streams.take(record));
            streams.reach(until);
        }
        streams.flush();
    })?;
    Ok(())
}
