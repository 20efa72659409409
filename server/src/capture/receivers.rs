//! The threads that take turns at the chunks of busy programs. They start when the first such program
//! comes.

use std::cell::OnceCell;
use std::thread::{self, JoinHandle};

use tokio::runtime::{Builder, Handle};
use tokio::sync::oneshot;

/// With fewer than four, one thread would be left with most of the work even on a small machine.
const COUNTS: (usize, usize) = (4, 16);

struct Receiver {
    runtime: Handle,
    /// Dropping it ends the thread, and the tasks on it.
    stop: oneshot::Sender<()>,
    thread: JoinHandle<()>,
}

impl Receiver {
    fn spawn() -> std::io::Result<Receiver> {
        let runtime = Builder::new_current_thread().enable_time().build()?;
        let (handle, (stop, stopped)) = (runtime.handle().clone(), oneshot::channel());
        let thread = thread::Builder::new().name("receiver".into());
        let thread = thread.spawn(move || _ = runtime.block_on(stopped))?;
        Ok(Receiver { runtime: handle, stop, thread })
    }
}

#[derive(Default)]
pub(super) struct Receivers(OnceCell<Vec<Receiver>>);

impl Receivers {
    /// The runtime of each thread. There are none if the system will not start any.
    pub(super) fn runtimes(&self) -> impl Iterator<Item = &Handle> {
        let receivers = self.0.get_or_init(|| {
            let cores = thread::available_parallelism().map_or(1, usize::from);
            let count = (cores / 2).clamp(COUNTS.0, COUNTS.1);
            (0..count).map_while(|_| Receiver::spawn().ok()).collect()
        });
        receivers.iter().map(|receiver| &receiver.runtime)
    }
}

impl Drop for Receivers {
    fn drop(&mut self) {
        for Receiver { stop, thread, .. } in self.0.take().into_iter().flatten() {
            drop(stop);
            let _ = thread.join();
        }
    }
}
