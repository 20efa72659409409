//! Further workers, which pack beside the first while it cannot keep up, and end when it can.
//!
//! All take the same turns. Packing and compressing need no lock. Numbering a chunk, journalling it and
//! sending it do, so the stream is the same as with one worker.

use std::io;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::SeqCst;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::time::Instant;

use once_cell::sync::OnceCell;
use tickscope_ring::Packer;

use super::pace::{BUSY_SLEEP, STAY_BUSY};
use super::sweeper::Sweeper;
use crate::on::state::fork_pause::between_forks;
use crate::on::state::runtime::Runtime;
use crate::on::state::thread;
use crate::on::sys;

/// The addresses that a thread may take, with its stack and the C library's heap for it.
const THREAD_ADDRESSES: u64 = 72 << 20;

/// What came of a turn.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Turn {
    Idle,
    Packed,
    /// The chunk was full.
    Filled,
    /// The chunk was full, and so would the next of several other rings be.
    Overloaded,
}

/// What all workers share.
pub(super) struct Shared {
    runtime: &'static Runtime,
    sweeper: Mutex<Sweeper>,
    is_dismissed: AtomicBool,
}

impl Shared {
    pub(super) fn new(runtime: &'static Runtime, sweeper: Sweeper) -> Shared {
        Shared { runtime, sweeper: sweeper.into(), is_dismissed: false.into() }
    }

    pub(super) fn lock(&self) -> MutexGuard<'_, Sweeper> {
        self.sweeper.lock().unwrap_or_else(PoisonError::into_inner)
    }

    pub(super) fn packer(&self) -> Packer<'static> {
        self.lock().drain.packer(self.runtime.settings.memory.chunk_events())
    }

    /// Packs one chunk if one is due, and sends what can be sent.
    pub(super) fn take_turn(&self, packer: &mut Packer<'static>) -> io::Result<Turn> {
        let plan = self.lock().plan();
        let packed = plan.and_then(|plan| {
            let folding = plan.folding.map(|folding| (folding, self.runtime.folders.names()));
            packer.pack(folding, || self.lock().drain.next_task(), || Some(sys::monotonic()))
        });
        let mut sweeper = self.lock();
        let turn = match packed.map(|packed| sweeper.add(packed, packer)) {
            None => Turn::Idle,
            Some(false) => Turn::Packed,
            Some(true) if sweeper.drain.waiting_rings() > 1 => Turn::Overloaded,
            Some(true) => Turn::Filled,
        };
        sweeper.end_sweep_if_over()?;
        sweeper.send().map(|()| turn)
    }
}

/// How a further worker has ended.
type Ending = Arc<OnceCell<io::Result<()>>>;

struct Member {
    shared: Arc<Shared>,
    ending: Ending,
}

impl sys::Task for Member {
    fn run(self: Box<Self>) {
        thread::ignore_for_good();
        let outcome = catch_unwind(AssertUnwindSafe(|| self.work()));
        let _ =
            self.ending.set(outcome.unwrap_or_else(|_| Err(io::Error::other("a worker failed"))));
    }
}

impl Member {
    fn work(&self) -> io::Result<()> {
        let Shared { runtime, is_dismissed, .. } = &*self.shared;
        let (mut packer, mut last_full) = (between_forks(|| self.shared.packer()), Instant::now());
        let mut outcome = Ok(());
        while outcome.is_ok() && last_full.elapsed() < STAY_BUSY && !is_dismissed.load(SeqCst) {
            match between_forks(|| self.shared.take_turn(&mut packer)) {
                Ok(Turn::Idle) => std::thread::sleep(BUSY_SLEEP),
                Ok(Turn::Packed) => {}
                Ok(Turn::Filled | Turn::Overloaded) => last_full = Instant::now(),
                Err(error) => outcome = Err(error),
            }
        }
        between_forks(|| drop(packer));
        runtime.control.wake();
        outcome
    }
}

/// The further workers. They end before this is dropped, since the library may be unloaded then.
pub(super) struct Crew {
    shared: Arc<Shared>,
    members: Vec<(sys::JoinHandle, Ending)>,
    /// The most that there may be. It falls to what there is once one cannot be started.
    limit: usize,
}

impl Crew {
    pub(super) fn new(shared: Arc<Shared>) -> Crew {
        let limit = shared.runtime.settings.memory.workers() - 1;
        Crew { shared, members: Vec::new(), limit }
    }

    /// Starts one more, if the program's limits allow that. It shares the calling worker's descriptors.
    pub(super) fn grow(&mut self) {
        let (count, ending) = (self.members.len(), Ending::default());
        if count >= self.limit {
            return;
        }
        let addresses =
            self.shared.runtime.settings.memory.total() + (count as u64 + 1) * THREAD_ADDRESSES;
        let is_allowed = !sys::is_newly_sandboxed() && sys::check_room_for(addresses).is_ok();
        let member = Box::new(Member { shared: self.shared.clone(), ending: ending.clone() });
        match is_allowed.then(|| sys::spawn(member)) {
            Some(Ok(thread)) => self.members.push((thread, ending)),
            _ => self.limit = count,
        }
    }

    /// Forgets those that have ended. Fails if one has failed.
    pub(super) fn tidy(&mut self) -> io::Result<()> {
        for (thread, ending) in self.members.extract_if(.., |(_, ending)| ending.get().is_some()) {
            thread.join();
            Arc::into_inner(ending).and_then(OnceCell::into_inner).transpose()?;
        }
        Ok(())
    }
}

impl Drop for Crew {
    fn drop(&mut self) {
        self.shared.is_dismissed.store(true, SeqCst);
        for (thread, _) in self.members.drain(..) {
            thread.join();
        }
    }
}
