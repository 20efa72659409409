//! Takes the one trace out of a zip file.

use std::cell::Cell;
use std::fs::File;
use std::io::{self, BufReader, Read, Seek, SeekFrom};
use std::path::Path;

use anyhow::{Context, Result, anyhow, bail, ensure};
use zip::ZipArchive;

use crate::io::output::scratch_file;
use crate::{Format, Observer};

/// How a zip begins: with its first file, or if it is empty, with its end.
pub(super) const MAGICS: [&[u8]; 2] = [b"PK\x03\x04", b"PK\x05\x06"];

/// A trace may expand to this many times the zip's length, or to `ALWAYS_ALLOWED` if that is more.
/// Real ones shrink up to about 50 times, and deflate can reach 1,032.
const MAX_EXPANSION: u64 = 250;
const ALWAYS_ALLOWED: u64 = 256 << 20;
/// The list of files is held in memory, so no more than this is read to find it and take it in.
const MAX_LIST: u64 = 16 << 20;
const NAMES_SHOWN: usize = 5;

/// The trace that a zip holds.
pub(super) struct Unpacked {
    /// A scratch file, to be read from its start.
    pub file: File,
    /// The length that the trace's own compression may expand it to.
    pub limit: u64,
}

/// Unpacks the only file of `zip`, or among several the only one that is named as a trace.
pub(super) fn unpack(zip: &File, observer: &dyn Observer) -> Result<Unpacked> {
    let (len, allowance) = (zip.metadata()?.len(), Cell::new(MAX_LIST));
    let reader = WithAllowance { inner: BufReader::new(zip), allowance: &allowance };
    let mut archive = ZipArchive::new(reader).map_err(|error| match allowance.get() {
        0 => anyhow!(
            "the zip is cut off at byte {len}, or its list of files is past the limit of {} MiB",
            MAX_LIST >> 20
        ),
        _ => anyhow!("the zip is damaged, or cut off at byte {len}: {error}"),
    })?;
    allowance.set(u64::MAX);
    let names = archive.file_names_raw().map(|name| String::from_utf8_lossy(name).into_owned());
    let (number, name) = choose(names.enumerate().collect())?;

    let mut entry = (archive.by_index(number))
        .with_context(|| format!("cannot unpack {name:?} from the zip; unzip it first"))?;
    let (size, limit) = (entry.size(), len.saturating_mul(MAX_EXPANSION).max(ALWAYS_ALLOWED));
    ensure!(size <= limit, past_limit(limit));
    observer.begin("unpacking", 0);
    let mut file = scratch_file()?;
    // One byte more shows a false size, and makes the library check the checksum.
    let copied = io::copy(&mut (&mut entry).take(size + 1), &mut file);
    let at = file.metadata()?.len();
    copied.with_context(|| format!("cannot unpack {name:?} from the zip, at byte {at} of it"))?;
    ensure!(at == size, "the zip is damaged: {name:?} does not have the {size} bytes it should");
    file.rewind()?;
    Ok(Unpacked { file, limit })
}

/// A reader that fails once it has given more than its limit.
pub(super) struct Limited<R> {
    rest: io::Take<R>,
    limit: u64,
}

impl<R: Read> Limited<R> {
    pub(super) fn new(inner: R, limit: u64) -> Limited<R> {
        Limited { rest: inner.take(limit.saturating_add(1)), limit }
    }
}

impl<R: Read> Read for Limited<R> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        match self.rest.limit() {
            0 => Err(io::Error::other(past_limit(self.limit))),
            _ => self.rest.read(buffer),
        }
    }
}

fn past_limit(limit: u64) -> String {
    format!(
        "the zip expands past the limit of {} MiB for its size; if you trust it, unzip it first",
        limit >> 20
    )
}

fn choose(mut files: Vec<(usize, String)>) -> Result<(usize, String)> {
    // This leaves out folders, and the hidden files that macOS adds.
    files.retain(|(_, name)| {
        name.rsplit(['/', '\\'])
            .next()
            .is_some_and(|file| !file.is_empty() && !file.starts_with('.'))
    });
    let is_trace = |(_, name): &(usize, String)| {
        Format::of_name(Path::new(name)).is_ok_and(Format::is_readable)
    };
    let has_trace = files.iter().any(is_trace);
    files.retain(|file| !has_trace || is_trace(file));
    let shown: Vec<_> = files.iter().take(NAMES_SHOWN).map(|(_, name)| name).collect();
    let more = if files.len() > NAMES_SHOWN { " and more" } else { "" };
    match files.len() {
        0 => bail!("the zip holds no file"),
        1 => Ok(files.remove(0)),
        count if has_trace => bail!(
            "the zip holds {count} traces, {shown:?}{more}; unzip it, and name one or the folder"
        ),
        count => bail!("none of the zip's {count} files is named as a trace: {shown:?}{more}"),
    }
}

/// A reader that fails once it has read its allowance.
struct WithAllowance<'a, R> {
    inner: R,
    allowance: &'a Cell<u64>,
}

impl<R: Read> Read for WithAllowance<'_, R> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        if self.allowance.get() == 0 {
            return Err(io::ErrorKind::QuotaExceeded.into());
        }
        let count = self.inner.read(buffer)?;
        self.allowance.update(|left| left.saturating_sub(count as u64));
        Ok(count)
    }
}

impl<R: Seek> Seek for WithAllowance<'_, R> {
    fn seek(&mut self, place: SeekFrom) -> io::Result<u64> {
        self.inner.seek(place)
    }
}
