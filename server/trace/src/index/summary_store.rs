//! Keeps the summaries that queries have made for the slices of a trace's time.
//!
//! The file is a table with an offset for each entry, and then the entries as chunks. Each chunk
//! names its entry and has a checksum, so whatever is torn or stale is just summed up again.

use std::fs::File;
use std::path::Path;
use std::sync::{Arc, Mutex, OnceLock};

use tickscope_wire::Header;

use crate::Nanos;
use crate::io::codec;
use crate::io::output::scratch_file;
use crate::io::positioned::FileExt;
use crate::store::DERIVED;
use crate::store::scan::{Found, Scanner};

/// The table has this many entries for each slice, which is more than any query's tree needs.
const ENTRIES_A_SLICE: u64 = 8;

pub(crate) struct SummaryStore {
    /// The times between the slices.
    pub bounds: Vec<Nanos>,
    path: Option<Arc<Path>>,
    file: OnceLock<Option<File>>,
    appending: Mutex<()>,
}

impl SummaryStore {
    pub(crate) fn new(bounds: Vec<Nanos>, path: Option<Arc<Path>>) -> SummaryStore {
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

    pub(crate) fn has(&self, entry: u64) -> bool {
        self.offset(entry).is_some()
    }

    pub(crate) fn get(&self, entry: u64) -> Option<Vec<u8>> {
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
    pub(crate) fn put(&self, entry: u64, bytes: &[u8]) {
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
