//! `--max-total`: keeps the files of a name within a size, by deleting the oldest.

use std::collections::VecDeque;
use std::io::{self, Write};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use tickscope_trace::Format;

use super::files::{CapturePaths, Removed};

/// About what an event adds to an export, on the high side.
pub(super) fn export_bytes_per_event(format: Format) -> u64 {
    match format {
        Format::Tick | Format::Folded | Format::Svg => 0,
        Format::Json => 120,
        Format::Pftrace | Format::PerfettoTrace => 60,
        Format::PftraceGzip | Format::PerfettoTraceGzip => 20,
        Format::PftraceZstd | Format::PerfettoTraceZstd => 20,
        Format::JsonGzip | Format::JsonZstd | Format::Parquet => 20,
    }
}

#[derive(Default)]
struct Files {
    /// The files that this collector or an earlier one has closed, the oldest first. The quota deletes no others.
    closed: VecDeque<CapturePaths>,
    /// The bytes of the export that is being written, which has no name yet.
    exporting: u64,
}

impl Files {
    /// Deletes the oldest files, as far as `may_delete` lets it. Returns whether the rest fit.
    fn shrink_to(
        &mut self,
        allowance: u64,
        removed: &mut Removed,
        may_delete: impl Fn(&CapturePaths) -> bool,
    ) -> bool {
        let mut total = self.exporting + self.closed.iter().map(CapturePaths::size).sum::<u64>();
        while total > allowance
            && self.closed.len() > 1
            && let Some(oldest) = self.closed.pop_front_if(|oldest| may_delete(oldest))
        {
            total = total.saturating_sub(oldest.size());
            oldest.remove(removed);
        }
        total <= allowance
    }
}

#[derive(Clone)]
pub(super) struct Quota {
    files: Arc<Mutex<Files>>,
    /// What the closed files may take together, which leaves room for the open one.
    pub allowance: u64,
}

impl Quota {
    pub(super) fn new(allowance: u64) -> Quota {
        Quota { files: Arc::default(), allowance }
    }

    fn files(&self) -> MutexGuard<'_, Files> {
        self.files.lock().unwrap_or_else(PoisonError::into_inner)
    }

    pub(super) fn add(&self, paths: impl IntoIterator<Item = CapturePaths>) {
        self.files().closed.extend(paths);
        self.enforce();
    }

    /// Deletes the oldest files past the allowance, but never the newest.
    pub(super) fn enforce(&self) {
        let mut removed = Removed::default();
        self.files().shrink_to(self.allowance, &mut removed, |_| true);
        removed.free_in_background();
    }

    /// Counts what is written to the export of `paths`.
    pub(super) fn meter<'a, W>(&'a self, paths: &'a CapturePaths, out: W) -> QuotaWriter<'a, W> {
        QuotaWriter { quota: self, paths, out, is_exceeded: false }
    }
}

/// Makes room for each write among the older files, and fails where there is none.
pub(super) struct QuotaWriter<'a, W> {
    quota: &'a Quota,
    paths: &'a CapturePaths,
    out: W,
    pub is_exceeded: bool,
}

impl<W: Write> Write for QuotaWriter<'_, W> {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        let (mut files, mut removed) = (self.quota.files(), Removed::default());
        files.exporting += bytes.len() as u64;
        let is_kept = files.closed.iter().any(|paths| paths.tick == self.paths.tick);
        self.is_exceeded = !(is_kept
            && files.shrink_to(self.quota.allowance, &mut removed, |older| {
                older.tick != self.paths.tick
            }));
        // The receiving thread needs the lock, so the room is freed after it.
        drop((files, removed));
        if self.is_exceeded {
            return Err(io::ErrorKind::QuotaExceeded.into());
        }
        self.out.write_all(bytes).map(|()| bytes.len())
    }

    fn flush(&mut self) -> io::Result<()> {
        self.out.flush()
    }
}

impl<W> Drop for QuotaWriter<'_, W> {
    fn drop(&mut self) {
        self.quota.files().exporting = 0;
    }
}
