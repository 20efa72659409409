//! Keeps what is slow to work out again: imported JSON files, joined folders, and the summaries of
//! `.tick` files.

use std::fs::{self, File};
use std::hash::{DefaultHasher, Hash, Hasher};
use std::io::Seek;
use std::path::{Path, PathBuf};
use std::time::SystemTime;

use anyhow::{Context, Result};
use tickscope_trace::output::{Output, scratch_file};
use tickscope_trace::{Compression, Format, Source, Trace};

use crate::{folder, system, terminal, units};

const DEFAULT_LIMIT: u64 = 4_000_000_000;
/// A trace with fewer events is read about as fast as its summaries are, so they are not kept.
const LEAST_EVENTS: u64 = 400_000;

fn limit() -> Result<u64> {
    let limit = std::env::var("TICKSCOPE_CACHE_SIZE")
        .map_or(Ok(DEFAULT_LIMIT), |size| units::parse_size(&size));
    limit.map_err(anyhow::Error::msg).context("TICKSCOPE_CACHE_SIZE is wrong")
}

/// Has the summaries of the `.tick` file at `path` kept for later commands.
pub(crate) fn with_summaries(trace: Trace, path: &Path) -> Result<Trace> {
    let is_worth_it = trace.totals().events() > LEAST_EVENTS && trace.warnings().is_empty();
    // The file may have grown since it was opened.
    let is_whole = || {
        path != "-" && path.metadata().is_ok_and(|it| it.is_dir() || it.len() == trace.file_len())
    };
    let Some(entry) = (is_worth_it && is_whole()).then(|| entry(path, "summaries")).flatten()
    else {
        return Ok(trace);
    };
    if mark_used(&entry).is_err() {
        let _ = evict(entry.parent().unwrap_or(&entry), limit()?);
    }
    Ok(trace.keeping_summaries_in(&entry))
}

/// Recognises a file, or joins a folder into one and keeps that.
pub(crate) fn source(path: &Path) -> Result<Source> {
    if !path.is_dir() {
        return Source::open(path, terminal::observer(path));
    }
    let (entry, paths) = (entry(path, "tick"), folder::traces(path)?);
    if let Some(entry) = &entry
        && let Ok(kept) = File::open(entry)
    {
        let _ = mark_used(entry);
        return Source::of_file(kept, path, terminal::observer(path));
    }
    let output = entry.as_ref().and_then(|entry| Output::create(entry, true).ok());
    let mut file = match &output {
        Some(output) => output.file().try_clone()?,
        None => scratch_file()?,
    };
    // A warning must come again each time.
    if folder::join(path, &paths, file.try_clone()?)?
        && let Some((output, entry)) = output.zip(entry)
        && output.close().publish().is_ok()
    {
        let _ = evict(entry.parent().unwrap_or(&entry), limit()?);
    }
    file.rewind()?;
    Source::of_file(file, path, terminal::observer(path))
}

/// Opens a trace of any format, and keeps the import of a JSON file.
pub(crate) fn open(path: &Path) -> Result<Trace> {
    let (source, limit) = (source(path)?, limit()?);
    if source.format == Format::Tick {
        return with_summaries(source.into_trace()?, path).map(crate::functions::with_late_names);
    }
    let Some(entry) = entry(path, "tick").filter(|_| source.len.is_some()) else {
        return source.into_trace();
    };
    if let Ok(file) = File::open(&entry) {
        let _ = mark_used(&entry);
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

/// The path of the cache entry for a file or a folder. Any change to a trace there gives another path.
fn entry(path: &Path, extension: &str) -> Option<PathBuf> {
    let files = if path.is_dir() { folder::traces(path).ok()? } else { vec![path.to_owned()] };
    let stamps = files.iter().map(|file| Some(system::file_stamp(&file.metadata().ok()?)));
    let mut key = DefaultHasher::new();
    (
        // What is kept has a private layout, which may change with any build.
        std::env::current_exe().and_then(fs::metadata).ok().map(|it| system::file_stamp(&it))?,
        fs::canonicalize(path).ok()?,
        stamps.collect::<Option<Vec<_>>>()?,
    )
        .hash(&mut key);
    Some(system::cache_folder()?.join(format!("{:016x}.{extension}", key.finish())))
}

/// Keeps an entry from being evicted soon. Windows sets a file's date only through a handle that may write.
fn mark_used(entry: &Path) -> std::io::Result<()> {
    File::options().write(true).open(entry)?.set_modified(SystemTime::now())
}

/// Removes the entries that were used longest ago. One that is open stays readable.
fn evict(folder: &Path, limit: u64) -> Result<()> {
    let mut entries = Vec::new();
    for entry in fs::read_dir(folder)? {
        let path = entry?.path();
        if path.extension().is_some_and(|extension| extension == "tick" || extension == "summaries")
        {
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
