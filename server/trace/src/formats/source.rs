//! Opens any input as a [`Trace`]. Its first bytes tell its format, whatever its name.

use std::fs::File;
use std::io::{self, BufReader, Read, Seek};
use std::path::{Path, PathBuf};
use std::sync::Arc;

use anyhow::{Context, Result, bail, ensure};
use tickscope_wire::preamble;

use crate::formats::{self, foreign, json, perfetto, zip};
use crate::io::output::{Output, scratch_file};
use crate::query::code::SourceFolder;
use crate::{Compression, Format, Observer, Trace, index};

/// This many of the first bytes of a file's content tell its format.
const HEAD: u64 = 1024;
/// zstd gives nothing before it has a whole block.
const ZSTD_BLOCK: u64 = 132 << 10;

/// An input that has been recognised, and not read yet.
pub struct Source {
    /// The input's format.
    pub format: Format,
    /// The input's length, unless it is a pipe.
    pub len: Option<u64>,
    path: PathBuf,
    head: Vec<u8>,
    file: File,
    /// For what came out of a zip, the length that it may expand to.
    zip_limit: Option<u64>,
    opened: Option<Trace>,
    observer: Arc<dyn Observer>,
}

impl Source {
    /// Opens a file, or stdin for `-`.
    pub fn open(path: &Path, observer: Arc<dyn Observer>) -> Result<Source> {
        let file = if path == "-" { stdin_as_file() } else { File::open(path) };
        Source::of_file(file.with_context(|| cannot_read(path))?, path, observer)
    }

    /// Takes a file that is open, and that messages call `path`. A zip stands for the trace in it.
    pub fn of_file(file: File, path: &Path, observer: Arc<dyn Observer>) -> Result<Source> {
        let source = Source::recognise(file, path, observer)?;
        if source.is_zip() { source.unzip().with_context(|| cannot_read(path)) } else { Ok(source) }
    }

    /// Whether the file itself is a `.tick` file, which can be followed as it grows.
    pub fn is_tick_file(&self) -> bool {
        self.format == Format::Tick && self.zip_limit.is_none() && self.opened.is_none()
    }

    fn is_zip(&self) -> bool {
        zip::MAGICS.iter().any(|magic| self.head.starts_with(magic))
    }

    fn unzip(self) -> Result<Source> {
        let zip::Unpacked { file, limit } = zip::unpack(&self.seekable()?, &*self.observer)?;
        let inner = Source::recognise(file, &self.path, self.observer)?;
        ensure!(!inner.is_zip(), "the zip holds another zip; unzip it first");
        Ok(Source { zip_limit: Some(limit), ..inner })
    }

    /// The file, or a copy of all that comes through a pipe.
    fn seekable(&self) -> Result<File> {
        if self.len.is_some() {
            return Ok(self.file.try_clone()?);
        }
        let mut copy = scratch_file()?;
        io::copy(&mut (&*self.head).chain(&self.file), &mut copy)?;
        Ok(copy)
    }

    fn recognise(file: File, path: &Path, observer: Arc<dyn Observer>) -> Result<Source> {
        let (mut head, mut content) = (Vec::new(), Vec::new());
        (&file).take(HEAD).read_to_end(&mut head).with_context(|| cannot_read(path))?;
        let ending = match head[..] {
            [0x1f, 0x8b, ..] => ".gz",
            [0x28, 0xb5, 0x2f, 0xfd, ..] | [0x50..=0x5f, 0x2a, 0x4d, 0x18, ..] => ".zst",
            _ => "",
        };
        if ending == ".zst" {
            (&file).take(ZSTD_BLOCK).read_to_end(&mut head).with_context(|| cannot_read(path))?;
        }
        // The head ends anywhere, and any damage is met again by the import.
        let _ = decompressed(&*head, ending)?.take(HEAD).read_to_end(&mut content);
        let named = Format::of_name(path).ok();
        let protobuf = named.filter(|format| format.is_protobuf());
        let format = match head[..head.len().min(preamble::MAGIC.len())] {
            [] if named != Some(Format::Tick) => Format::Json,
            ref magic if preamble::MAGIC.starts_with(magic) => Format::Tick,
            _ if let Some(what) = foreign::recognise(&content, path) => {
                bail!("tickscope does not read the format of {}, which is {what}", path.display())
            }
            _ if perfetto::recognise(&content, protobuf.is_some()) => {
                protobuf.unwrap_or(Format::Pftrace).compressed(ending)
            }
            _ => Format::Json.compressed(ending),
        };
        let len = length_of(&file).with_context(|| cannot_read(path))?;
        Ok(Source {
            format,
            len,
            path: path.to_owned(),
            head,
            file,
            zip_limit: None,
            opened: None,
            observer,
        })
    }

    /// A trace that is open already, such as that of a folder.
    pub fn of_trace(trace: Trace, path: &Path) -> Result<Source> {
        let (len, file, observer) =
            (Some(trace.file_len()), trace.own_file().try_clone()?, trace.observer().clone());
        let (path, head) = (path.to_owned(), Vec::new());
        Ok(Source {
            format: Format::Tick,
            len,
            path,
            head,
            file,
            zip_limit: None,
            opened: Some(trace),
            observer,
        })
    }

    /// The trace. Any other than a `.tick` file is imported into a scratch file.
    pub fn into_trace(self) -> Result<Trace> {
        if let Some(trace) = self.opened {
            return Ok(trace);
        }
        if self.format != Format::Tick {
            return self.import(scratch_file()?, Compression::LZ4);
        }
        let trace = self.seekable().and_then(|file| Trace::from_file(file, self.observer));
        trace.with_context(|| cannot_read(&self.path))
    }

    /// Writes the whole input to `output`, in the format that its name asks for, with the source
    /// code that is found in `code`.
    pub fn convert(
        self,
        output: &Output,
        compression: Option<Compression>,
        code: Option<&SourceFolder>,
    ) -> Result<Trace> {
        let embed = |trace: Trace| match code {
            Some(code) => code.embed(trace),
            None => Ok(trace),
        };
        if self.format != Format::Tick {
            return formats::produce(output, compression, Compression::LZ4, |file, compression| {
                embed(self.import(file, compression)?)
            });
        }
        let trace = self.into_trace()?;
        if code.is_none() {
            return formats::save(&trace, output, compression).map(|()| trace);
        }
        formats::produce(output, compression, trace.compression(), |file, compression| {
            embed(index::copy(&trace, file, compression)?)
        })
    }

    /// Imports JSON or protobuf into an empty file that is open for reading and writing.
    pub fn import(self, file: File, compression: Compression) -> Result<Trace> {
        let (budget, observer) = (json::Budget::default(), self.observer.clone());
        let imported = match self.format.is_protobuf() {
            true => self.seekable().and_then(|packets| {
                let open = || {
                    (&packets)
                        .rewind()
                        .map_err(Into::into)
                        .and_then(|()| self.content(&[], &packets))
                };
                perfetto::import(open, file, compression, budget, observer)
            }),
            false => json::import(
                self.content(&self.head, &self.file)?,
                file,
                compression,
                budget,
                observer,
            ),
        };
        imported.with_context(|| format!("cannot import {}", self.path.display()))
    }

    /// What `head` and the rest of `file` hold, decompressed.
    fn content<'a>(&'a self, head: &'a [u8], file: &'a File) -> Result<impl Read + Send> {
        self.observer.begin("reading", self.len.unwrap_or(0));
        let bytes = decompressed(
            head.chain(ReportingReader(file, &*self.observer)),
            self.format.extension(),
        )?;
        Ok(zip::Limited::new(bytes, self.zip_limit.unwrap_or(u64::MAX)))
    }
}

/// `ending` is how the name of such a file ends.
fn decompressed<'a>(
    bytes: impl Read + Send + 'a,
    ending: &str,
) -> Result<Box<dyn Read + Send + 'a>> {
    let buffered = |bytes| BufReader::with_capacity(1 << 17, bytes);
    Ok(match ending.rsplit('.').next() {
        Some("gz") => Box::new(flate2::bufread::MultiGzDecoder::new(buffered(bytes))),
        Some("zst") => Box::new(zstd::Decoder::with_buffer(buffered(bytes))?),
        _ => Box::new(bytes),
    })
}

impl Trace {
    /// Opens a trace of any format, or stdin for `-`.
    pub fn open(path: &Path, observer: Arc<dyn Observer>) -> Result<Trace> {
        Source::open(path, observer)?.into_trace()
    }
}

/// The length of a regular file, or `None` for a pipe or a terminal.
fn length_of(file: &File) -> io::Result<Option<u64>> {
    // On Windows `Metadata::is_file` holds for whatever is neither a folder nor a link.
    #[cfg(windows)]
    if !winapi_util::file::typ(file)?.is_disk() {
        return Ok(None);
    }
    file.metadata().map(|metadata| metadata.is_file().then_some(metadata.len()))
}

fn stdin_as_file() -> io::Result<File> {
    #[cfg(unix)]
    let copy = std::os::fd::AsFd::as_fd(&io::stdin()).try_clone_to_owned();
    #[cfg(windows)]
    let copy = std::os::windows::io::AsHandle::as_handle(&io::stdin()).try_clone_to_owned();
    copy.map(File::from)
}

fn cannot_read(path: &Path) -> String {
    format!("cannot read {}", path.display())
}

struct ReportingReader<'a>(&'a File, &'a dyn Observer);

impl Read for ReportingReader<'_> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        self.0.read(buffer).inspect(|&count| self.1.advance(count as u64))
    }
}
