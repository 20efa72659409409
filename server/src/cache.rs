//! Keeps what is slow to work out again: imported JSON files, the indexes of folders, and the summaries of
//! `.tick` files.

use std::fs::{self, File};
use std::hash::{DefaultHasher, Hash, Hasher};
use std::path::{Path, PathBuf};
use std::time::SystemTime;

use anyhow::{Context, Result};
use tickscope_trace::output::{Output, scratch_file};
use tickscope_trace::transform::Folder;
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
    let files =
        || if path.is_dir() { folder::traces(path).ok() } else { Some(vec![path.to_owned()]) };
    // Files may have grown, come or gone since they were opened.
    let is_whole = |files: &Vec<PathBuf>| {
        files.iter().map(|it| Some(it.metadata().ok()?.len())).sum::<Option<u64>>()
            == Some(trace.file_len())
    };
    let files = (is_worth_it && path != "-").then(files).flatten().filter(is_whole);
    let Some(entry) = files.and_then(|files| entry(path, &files, "summaries")) else {
        return Ok(trace);
    };
    if mark_used(&entry).is_err() {
        let _ = evict(entry.parent().unwrap_or(&entry), limit()?);
    }
    Ok(trace.keeping_summaries_in(&entry))
}

/// Recognises a file, or opens a folder as one trace.
pub(crate) fn source(path: &Path) -> Result<Source> {
    if !path.is_dir() {
        return Source::open(path, terminal::observer(path));
    }
    let (paths, mut opened) = (folder::traces(path)?, None);
    let joined = kept_or_made((path, &paths), entry(path, &paths, "tick"), |file| {
        let folder = match &mut opened {
            Some(folder) => folder,
            none => none.insert(Folder::open(
                &paths,
                |path| terminal::observer(path),
                terminal::observer(path),
            )?),
        };
        folder.join(file).with_context(|| format!("cannot join the traces in {}", path.display()))
    });
    Source::of_trace(joined?, path)
}

/// Opens a trace of any format, and keeps the import of a JSON file.
pub(crate) fn open(path: &Path) -> Result<Trace> {
    let source = source(path)?;
    if source.format == Format::Tick {
        return with_summaries(source.into_trace()?, path).map(crate::functions::with_late_names);
    }
    let (entry, mut first) =
        (source.len.and_then(|_| entry(path, &[path.into()], "tick")), Some(source));
    kept_or_made((path, &[]), entry, |file| {
        let source =
            first.take().map_or_else(|| Source::open(path, terminal::observer(path)), Ok)?;
        // A warning must come again each time, and only an import gives it.
        source
            .import(file, Compression::LZ4)
            .map(|trace| (trace.clone(), trace.warnings().is_empty()))
    })
}

/// The trace in a sound entry, or else the one that `make` writes into an empty file. That also says whether the file
/// may be kept. `paths` are the files that the entry may be an index of.
fn kept_or_made(
    (path, paths): (&Path, &[PathBuf]),
    entry: Option<PathBuf>,
    mut make: impl FnMut(File) -> Result<(Trace, bool)>,
) -> Result<Trace> {
    let limit = limit()?;
    if let Some(entry) = entry {
        if let Some(trace) = File::open(&entry)
            .ok()
            .and_then(|file| Trace::from_kept(file, paths, terminal::observer(path)))
        {
            let _ = mark_used(&entry);
            return Ok(trace);
        }
        if let Ok(output) = Output::create(&entry, true) {
            match make(output.file().try_clone()?) {
                Ok((trace, may_keep)) => {
                    if may_keep && output.close().publish().is_ok() {
                        let _ = evict(entry.parent().unwrap_or(&entry), limit);
                    }
                    return Ok(trace);
                }
                // The cache's disk may be full.
                Err(error) if error.chain().any(|cause| cause.is::<std::io::Error>()) => {}
                Err(error) => return Err(error),
            }
        }
    }
    make(scratch_file()?).map(|(trace, _)| trace)
}

/// The path of the cache entry for a file or a folder. Any change to its `files` gives another path.
fn entry(path: &Path, files: &[PathBuf], extension: &str) -> Option<PathBuf> {
    let stamps = files
        .iter()
        .map(|file| Some((file.file_name(), system::file_stamp(&file.metadata().ok()?))));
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
