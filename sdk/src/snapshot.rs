//! The newest history, which a program keeps in memory with or without a collector, as a file.

use std::path::Path;
use std::time::Duration;
use std::{fmt, io};

use crate::backend;

/// Saves all the history that the program has in memory as a `.tick` file at `path`, and waits until
/// that is done. Recording goes on.
///
/// Does nothing without `tracing-enabled`. Fails if recording has never started.
#[inline]
pub fn snapshot(path: impl AsRef<Path>) -> io::Result<()> {
    backend::Snapshot::request(path.as_ref(), None).wait()
}

/// Asks for the `last` part of the history in memory to be saved as a `.tick` file at `path`, and
/// returns at once.
///
/// The file is written whether or not the handle is kept, and the program's exit waits for it.
///
/// ```no_run
/// use std::time::Duration;
///
/// let saving = tickscope::snapshot_last("slow.tick", Duration::from_secs(2));
/// // The program goes on.
/// saving.wait()?;
/// # Ok::<(), std::io::Error>(())
/// ```
#[inline]
pub fn snapshot_last(path: impl AsRef<Path>, last: Duration) -> Snapshot {
    Snapshot(backend::Snapshot::request(path.as_ref(), Some(last)))
}

/// A file that [`snapshot_last`] is saving.
pub struct Snapshot(backend::Snapshot);

impl Snapshot {
    /// Whether [`Snapshot::wait`] would return at once.
    #[inline]
    pub fn is_done(&self) -> bool {
        self.0.is_done()
    }

    /// Waits until the file is saved. Fails if it could not be written, if recording has never
    /// started, or if 16 other snapshots were still waiting to be saved.
    #[inline]
    pub fn wait(self) -> io::Result<()> {
        self.0.wait()
    }
}

impl fmt::Debug for Snapshot {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Snapshot").field("is_done", &self.is_done()).finish()
    }
}
