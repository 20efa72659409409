use std::thread;

use anyhow::Result;
use crossbeam_channel::{Sender, bounded};

use crate::{Batch, Event};

/// More threads than this would gain little and take the tools past their memory.
const MAX_THREADS: usize = 8;

/// Runs `work` on each item on all cores, and hands the results to `consume` in order. Each thread
/// has one `Scratch`. Only a few items are under way at once, so memory stays bounded.
pub(crate) fn map_ordered<Item: Send, Scratch: Default, Output: Send>(
    items: impl Iterator<Item = Result<Item>> + Send,
    work: impl Fn(&mut Scratch, Item) -> Result<Output> + Sync,
    mut consume: impl FnMut(Output) -> Result<()>,
) -> Result<()> {
    let threads = thread::available_parallelism().map_or(1, usize::from).min(MAX_THREADS);
    thread::scope(|scope| {
        let (job_sender, jobs) = bounded::<(Result<Item>, Sender<Result<Output>>)>(threads);
        let (result_sender, results) = bounded(threads * 2);
        for _ in 0..threads {
            let (jobs, work) = (jobs.clone(), &work);
            scope.spawn(move || {
                let mut scratch = Scratch::default();
                for (item, reply) in jobs {
                    let _ = reply.send(item.and_then(|item| work(&mut scratch, item)));
                }
            });
        }
        drop(jobs);
        scope.spawn(move || {
            for item in items {
                let (reply, result) = bounded(1);
                if result_sender.send(result).is_err() || job_sender.send((item, reply)).is_err() {
                    return;
                }
            }
        });
        results.into_iter().try_for_each(|result| consume(result.recv()??))
    })
}

/// Where the first stage of a [`pipe`] puts its events.
pub(crate) struct PipeSender {
    batch: Batch,
    sender: Sender<Batch>,
}

impl PipeSender {
    #[inline]
    pub(crate) fn push(&mut self, event: Event, extra: &[u8]) -> Result<()> {
        self.batch.push(event, extra);
        if self.batch.events.len() < 4096 && self.batch.extras.len() < 1 << 18 {
            Ok(())
        } else {
            self.flush()
        }
    }

    fn flush(&mut self) -> Result<()> {
        let next = Batch { events: Vec::with_capacity(4096), extras: Vec::new() };
        Ok(self.sender.send(std::mem::replace(&mut self.batch, next))?)
    }
}

/// Runs `produce` on a thread of its own, and hands its events to `consume` in batches.
pub(crate) fn pipe(
    produce: impl FnOnce(&mut PipeSender) -> Result<()> + Send,
    mut consume: impl FnMut(&Batch) -> Result<()>,
) -> Result<()> {
    thread::scope(|scope| {
        let (sender, batches) = bounded(4);
        let producer = scope.spawn(|| {
            let mut out = PipeSender { batch: Batch::default(), sender };
            produce(&mut out).and_then(|()| out.flush())
        });
        batches.into_iter().try_for_each(|batch| consume(&batch))?;
        producer.join().unwrap_or_else(|panic| std::panic::resume_unwind(panic))
    })
}
