//! Keeps imported JSON files, so that each is indexed once.

use std::fs::{self, File};
use std::hash::{DefaultHasher, Hash, Hasher};
use std::path::{Path, PathBuf};
use std::time::SystemTime;

use anyhow::{Context, Result};
use tickscope_trace::output::Output;
use tickscope_trace::{Compression, Format, Source, Trace};

use crate::{system, terminal, units};

const DEFAULT_LIMIT: u64 = 4_000_000_000;

/// Opens a trace of any format.
pub fn open(path: &Path) -> Result<Trace> {
    let source = Source::open(path, terminal::observer(path))?;
    let limit = std::env::var("TICKSCOPE_CACHE_SIZE")
        .map_or(Ok(DEFAULT_LIMIT), |size| units::parse_size(&size));
    let limit = limit.map_err(anyhow::Error::msg).context("TICKSCOPE_CACHE_SIZE is wrong")?;
    let Some(entry) = entry(path).filter(|_| source.format != Format::Tick && source.len.is_some())
    else {
        return source.into_trace();
    };
    if let Ok(file) = File::open(&entry) {
        let _ = file.set_modified(SystemTime::now());
        let kept = Trace::from_file(file, std::sync::Arc::new(tickscope_trace::Silent));
        if let Some(trace) = kept.ok().filter(|trace| trace.warnings().is_empty()) {
            return Ok(trace);
        }
    }
    let Ok(output) = Output::create(&entry, true) else { return source.into_trace() };
    let trace = source.import(output.file().try_clone()?, Compression::LZ4)?;
    // A warning must come again each time, and only an import gives it.
    if trace.warnings().is_empty() && output.close().publish().is_ok() {
        let _ = evict(entry.parent().unwrap_or(&entry), limit);
    }
    Ok(trace)
}

/// Where the import of a file is kept. Any change to the file changes that.
fn entry(path: &Path) -> Option<PathBuf> {
    let mut key = DefaultHasher::new();
    (
        env!("CARGO_PKG_VERSION"),
        fs::canonicalize(path).ok()?,
        system::file_stamp(&path.metadata().ok()?),
    )
        .hash(&mut key);
    Some(system::cache_folder()?.join(format!("{:016x}.tick", key.finish())))
}

/// Removes the entries that were used longest ago. One that is open stays readable.
fn evict(folder: &Path, limit: u64) -> Result<()> {
    let mut entries = Vec::new();
    for entry in fs::read_dir(folder)? {
        let path = entry?.path();
        if path.extension().is_some_and(|extension| extension == "tick") {
            let file = path.metadata()?;
            entries.push((file.modified()?, file.len(), path));
        }
    }
    entries.sort();
    let mut total = 0;
    for (_, len, path) in entries.into_iter().rev() {
        total += len;
        if total > limit {
            fs::remove_file(path)?;
        }
    }
    Ok(())
}
