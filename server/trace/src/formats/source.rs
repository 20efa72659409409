//! Opens any input as a [`Trace`]. Its first bytes tell its format, whatever its name.

use std::fs::File;
use std::io::{self, BufReader, Read};
use std::path::{Path, PathBuf};
use std::sync::Arc;

use anyhow::{Context, Result, ensure};
use tickscope_wire::preamble;

use crate::formats::{self, json, perfetto, zip};
use crate::io::output::{Output, scratch_file};
use crate::query::code::SourceFolder;
use crate::{Compression, Format, Observer, Trace, index};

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
        self.format == Format::Tick && self.zip_limit.is_none()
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
        let mut head = Vec::new();
        let read = (&file).take(perfetto::HEAD).read_to_end(&mut head);
        let len = read.and_then(|_| length_of(&file)).with_context(|| cannot_read(path))?;
        let format = match head[..head.len().min(preamble::MAGIC.len())] {
            [0x1f, 0x8b, ..] => perfetto::recognise(&head, path).unwrap_or(Format::JsonGzip),
            [0x28, 0xb5, 0x2f, 0xfd, ..] | [0x50..=0x5f, 0x2a, 0x4d, 0x18, ..] => Format::JsonZstd,
            [] if !matches!(Format::of_name(path), Ok(Format::Tick)) => Format::Json,
            ref magic if preamble::MAGIC.starts_with(magic) => Format::Tick,
            _ => perfetto::recognise(&head, path).unwrap_or(Format::Json),
        };
        Ok(Source { format, len, path: path.to_owned(), head, file, zip_limit: None, observer })
    }

    /// The trace. Any other than a `.tick` file is imported into a scratch file.
    pub fn into_trace(self) -> Result<Trace> {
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
            embed(index::recompress(&[&trace], file, compression)?)
        })
    }

    /// Imports JSON or protobuf into an empty file that is open for reading and writing.
    pub fn import(self, file: File, compression: Compression) -> Result<Trace> {
        self.observer.begin("reading", self.len.unwrap_or(0));
        let bytes = (&*self.head).chain(ReportingReader(&self.file, &*self.observer));
        let buffered = |bytes| BufReader::with_capacity(1 << 17, bytes);
        let text: Box<dyn Read + Send> = match self.format {
            Format::JsonGzip | Format::PftraceGzip | Format::PerfettoTraceGzip => {
                Box::new(flate2::bufread::MultiGzDecoder::new(buffered(bytes)))
            }
            Format::JsonZstd => Box::new(zstd::Decoder::with_buffer(buffered(bytes))?),
            _ => Box::new(bytes),
        };
        let text = zip::Limited::new(text, self.zip_limit.unwrap_or(u64::MAX));
        let import = if self.format.is_protobuf() { perfetto::import } else { json::import };
        import(text, file, compression, json::Budget::default(), self.observer.clone())
            .with_context(|| format!("cannot import {}", self.path.display()))
    }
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
