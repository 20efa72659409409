//! The trace that is shown, which may still grow, and the one that it is compared with.

use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::time::{Duration, Instant};

use anyhow::{Context, Result};
use tickscope_trace::index::Follower;
use tickscope_trace::view::{Layout, MessageList};
use tickscope_trace::{Observer, Silent, Trace};

/// A file without an index that has not grown for this long was cut off, and is not live.
const STILL: Duration = Duration::from_secs(3);

pub fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}

/// A trace at one moment.
pub struct Snapshot {
    pub name: String,
    /// Counts the files that were shown, and the changes of all of them.
    pub file: u64,
    pub version: u64,
    pub trace: Trace,
    pub layout: Layout,
    /// The last search.
    pub messages: Mutex<Option<(String, Arc<MessageList>)>>,
    /// Its file has no index: it is being written, or was cut off.
    pub is_open: bool,
    grown: Option<Instant>,
}

impl Snapshot {
    pub fn is_live(&self) -> bool {
        self.grown.is_some_and(|grown| grown.elapsed() < STILL)
    }
}

#[derive(Default)]
pub struct Subject {
    is_of_a_capture: bool,
    /// Apart from `followed`, so that naming a file never waits for reading one.
    next_file: Mutex<Option<(PathBuf, Follower)>>,
    followed: Mutex<Option<(PathBuf, Follower)>>,
    current: Mutex<Option<Arc<Snapshot>>>,
    pub compared: Mutex<Option<(String, Trace)>>,
}

pub fn short_name(path: &Path) -> String {
    path.file_name().unwrap_or_default().display().to_string()
}

impl Subject {
    /// One that shows each file that a capture begins.
    pub fn of_a_capture() -> Subject {
        Subject { is_of_a_capture: true, ..Subject::default() }
    }

    pub fn is_of_a_capture(&self) -> bool {
        self.is_of_a_capture
    }

    /// Goes on to a `.tick` file at the next refresh.
    pub fn follow(&self, path: &Path, follower: Follower) {
        *lock(&self.next_file) = Some((path.into(), follower));
    }

    pub fn show(&self, path: &Path, trace: Trace) -> Result<()> {
        self.publish(short_name(path), trace, true, None)
    }

    pub fn compare_with(&self, path: &Path, trace: Trace) {
        *lock(&self.compared) = Some((short_name(path), trace));
    }

    /// Reads what was appended since the last time. Nothing is read while no page asks.
    pub fn refresh(&self, observer: Arc<dyn Observer>) -> Result<()> {
        let Ok(mut followed) = self.followed.try_lock() else { return Ok(()) };
        let next = lock(&self.next_file).take();
        let is_new_file = next.is_some();
        if is_new_file {
            *followed = next;
        }
        let Some((path, follower)) = &mut *followed else { return Ok(()) };
        let name = short_name(path);
        let Some(trace) =
            follower.refresh(observer).with_context(|| format!("cannot read {name}"))?
        else {
            return Ok(());
        };
        // The trace outlives the request that made it.
        let trace = trace.observed_by(Arc::new(Silent));
        let trace =
            if follower.is_finished() { crate::cache::with_summaries(trace, path)? } else { trace };
        let has_grown = (!follower.is_finished()).then_some(!is_new_file || self.is_of_a_capture);
        self.publish(name, trace, is_new_file, has_grown)
    }

    /// `has_grown` is `None` for a trace that is finished.
    fn publish(
        &self,
        name: String,
        trace: Trace,
        is_new_file: bool,
        has_grown: Option<bool>,
    ) -> Result<()> {
        let (layout, grown) = (Layout::of(&trace)?, (has_grown == Some(true)).then(Instant::now));
        let mut current = lock(&self.current);
        let (file, version) = current
            .as_ref()
            .map_or((0, 0), |old| (old.file + u64::from(is_new_file), old.version + 1));
        *current = Some(Arc::new(Snapshot {
            name,
            file,
            version,
            trace,
            layout,
            messages: Mutex::default(),
            is_open: has_grown.is_some(),
            grown,
        }));
        Ok(())
    }

    pub fn current(&self) -> Option<Arc<Snapshot>> {
        lock(&self.current).clone()
    }
}
