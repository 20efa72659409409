//! Shares work out among the cores, and gives the results in order.

use std::cell::Cell;
use std::collections::VecDeque;
use std::sync::Arc;
use std::thread;

use anyhow::Result;
use crossbeam_channel::{Receiver, Sender, bounded, unbounded};

use crate::{Batch, Event};

/// More threads than this would take the tools past their memory.
const MAX_THREADS: usize = 12;

thread_local! {
    /// Whether this thread is one of several that have the cores between them already.
    static IS_WORKER: Cell<bool> = const { Cell::new(false) };
}

/// The number of threads that work should be shared among.
pub(crate) fn threads() -> usize {
    let cores = || thread::available_parallelism().map_or(1, usize::from).min(MAX_THREADS);
    static CORES: std::sync::OnceLock<usize> = std::sync::OnceLock::new();
    if IS_WORKER.get() { 1 } else { *CORES.get_or_init(cores) }
}

/// An item, and where its result goes.
type Job<Item, Output> = (Result<Item>, Sender<Result<Output>>);

fn serve<Item, Scratch: Default, Output>(
    jobs: Receiver<Job<Item, Output>>,
    work: &(impl Fn(&mut Scratch, Item) -> Result<Output> + ?Sized),
) {
    IS_WORKER.set(true);
    let mut scratch = Scratch::default();
    for (item, reply) in jobs {
        let _ = reply.send(item.and_then(|item| work(&mut scratch, item)));
    }
}

/// Runs `work` on each item on all cores, and hands the results to `consume` in order. Each thread
/// has one `Scratch`. Only a few items are under way at once, so memory stays bounded.
pub(crate) fn map_ordered<Item: Send, Scratch: Default, Output: Send>(
    items: impl Iterator<Item = Result<Item>> + Send,
    work: impl Fn(&mut Scratch, Item) -> Result<Output> + Sync,
    mut consume: impl FnMut(Output) -> Result<()>,
) -> Result<()> {
    let threads = threads();
    thread::scope(|scope| {
        let (job_sender, jobs) = bounded(threads);
        let (result_sender, results) = bounded(threads + 2);
        for _ in 0..threads {
            let (jobs, work) = (jobs.clone(), &work);
            scope.spawn(move || serve(jobs, work));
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

/// [`map_ordered`] for an owner who adds items and takes results between other work. Its threads start as
/// they are needed, and end soon after it does.
pub(crate) struct Stage<Item, Output> {
    jobs: Sender<Job<Item, Output>>,
    start_thread: Box<dyn Fn() + Send + Sync>,
    threads: usize,
    started: usize,
    results: VecDeque<Receiver<Result<Output>>>,
}

impl<Item: Send + 'static, Output: Send + 'static> Stage<Item, Output> {
    pub(crate) fn new<Scratch: Default>(
        work: impl Fn(&mut Scratch, Item) -> Result<Output> + Send + Sync + 'static,
    ) -> Self {
        let ((jobs, waiting), work) = (unbounded(), Arc::new(work));
        let start_thread = Box::new(move || {
            let (waiting, work) = (waiting.clone(), work.clone());
            thread::spawn(move || serve(waiting, &*work));
        });
        Stage { jobs, start_thread, threads: threads(), started: 0, results: VecDeque::new() }
    }

    /// Whether a result should be taken before another item is added.
    pub(crate) fn is_full(&self) -> bool {
        self.results.len() >= self.threads + 2
    }

    pub(crate) fn add(&mut self, item: Item) {
        let (reply, result) = bounded(1);
        self.results.push_back(result);
        let _ = self.jobs.send((Ok(item), reply));
        if self.started < self.threads.min(self.results.len()) {
            self.started += 1;
            (self.start_thread)();
        }
    }

    /// Waits for the result of the earliest item, if there is one.
    pub(crate) fn take(&mut self) -> Result<Option<Output>> {
        self.results.pop_front().map(|result| result.recv()?).transpose()
    }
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
