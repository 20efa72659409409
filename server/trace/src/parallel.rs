use std::thread;

use anyhow::Result;
use crossbeam_channel::{Sender, bounded};

/// More threads than this would gain little and take the tools past their memory.
const MAX_THREADS: usize = 8;

/// Runs `work` on each item on all cores, and hands the results to `consume` in order. Each thread
/// has one `Scratch`. Only a few items are under way at once, so memory stays bounded.
pub fn map_ordered<Item: Send, Scratch: Default, Output: Send>(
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
