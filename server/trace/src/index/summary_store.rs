//! Cuts a trace's time into slices, and keeps what queries have summed up for them.
//!
//! The file is a table with an offset for each entry, and then the entries as chunks. Each chunk
//! names its entry and has a checksum, so whatever is torn or stale is just summed up again.

use std::fs::File;
use std::path::Path;
use std::sync::{Arc, Mutex, OnceLock};

use tickscope_wire::Header;

use super::Trace;
use crate::Nanos;
use crate::io::codec;
use crate::io::output::scratch_file;
use crate::io::positioned::FileExt;
use crate::store::DERIVED;
use crate::store::scan::{Found, Scanner};

/// A range costs at most two slices' events to read.
const SLICE_EVENTS: u64 = 400_000;
/// A chunk that reaches over a bound is read for both slices. So a slice must have at least this
/// many times the events of such chunks.
const SLICE_OVER_SHARED: u64 = 8;
/// The table has this many entries for each slice, which is more than any query's tree needs.
const ENTRIES_A_SLICE: u64 = 8;

pub struct SummaryStore {
    /// The times between the slices.
    pub bounds: Vec<Nanos>,
    path: Option<Arc<Path>>,
    file: OnceLock<Option<File>>,
    appending: Mutex<()>,
}

impl SummaryStore {
    fn new(bounds: Vec<Nanos>, path: Option<Arc<Path>>) -> SummaryStore {
        SummaryStore { bounds, path, file: OnceLock::new(), appending: Mutex::default() }
    }

    fn file(&self) -> Option<&File> {
        let open = |path| {
            File::options().read(true).write(true).create(true).truncate(false).open(path).ok()
        };
        self.file
            .get_or_init(|| self.path.as_deref().and_then(open).or_else(|| scratch_file().ok()))
            .as_ref()
    }

    fn offset(&self, entry: u64) -> Option<u64> {
        let mut bytes = [0; 8];
        self.file()?.read_exact_at(&mut bytes, 8 * entry).ok()?;
        Some(u64::from_le_bytes(bytes)).filter(|&offset| offset != 0)
    }

    pub fn has(&self, entry: u64) -> bool {
        self.offset(entry).is_some()
    }

    pub fn get(&self, entry: u64) -> Option<Vec<u8>> {
        let (file, mut scanner, mut bytes) =
            (self.file()?, Scanner::at(self.offset(entry)?), Vec::new());
        let (_, Found::Chunk(header)) = scanner.next(file, file.metadata().ok()?.len()).ok()??
        else {
            return None;
        };
        codec::decompress(&header, scanner.stored(), &mut bytes).ok()?;
        (header.sequence == entry).then_some(bytes)
    }

    /// Stores an entry. If that fails, the entry is summed up again the next time.
    pub fn put(&self, entry: u64, bytes: &[u8]) {
        let chunk = Header { sequence: entry, ..Header::new(DERIVED, 0) }.seal_lz4(bytes);
        let (Some(file), Ok(_one_thread)) = (self.file(), self.appending.lock()) else { return };
        let append = || {
            let table = 8 * ENTRIES_A_SLICE * (self.bounds.len() as u64 + 2);
            let offset = file.metadata()?.len().max(table);
            file.write_all_at(&chunk, offset)?;
            file.write_all_at(&offset.to_le_bytes(), 8 * entry)
        };
        // Another process may be asking about the same trace.
        let _ = (file.lock().and_then(|()| append()), file.unlock());
    }
}

impl Trace {
    /// Keeps the summaries that queries make in the file at `path`, for later processes. That name
    /// must change whenever the trace does.
    pub fn keeping_summaries_in(mut self, path: &Path) -> Trace {
        (self.summaries, self.summary_file) = (Arc::default(), Some(path.into()));
        self
    }

    /// Cuts the trace's time at these rising bounds, in place of the usual ones, for tests. No
    /// answer depends on them.
    #[doc(hidden)]
    pub fn with_slice_bounds(mut self, bounds: Vec<Nanos>) -> Trace {
        self.summaries = Arc::new(SummaryStore::new(bounds, None).into());
        self
    }

    pub(crate) fn summaries(&self) -> &SummaryStore {
        self.summaries
            .get_or_init(|| SummaryStore::new(self.slice_bounds(), self.summary_file.clone()))
    }

    fn slice_bounds(&self) -> Vec<Nanos> {
        let order = self.order();
        let (mut bounds, mut events_before, mut passed) = (Vec::new(), 0, 0);
        for &[(last_start, begun), (start, _)] in order.begun.array_windows() {
            passed += order.passed[passed..].iter().take_while(|&&(time, _)| time < start).count();
            let shared =
                begun.saturating_sub(passed.checked_sub(1).map_or(0, |at| order.passed[at].1));
            if start > last_start
                && begun - events_before >= SLICE_EVENTS.max(SLICE_OVER_SHARED * shared)
            {
                bounds.push(start);
                events_before = begun;
            }
        }
        bounds
    }
}
