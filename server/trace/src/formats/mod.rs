//! The formats that traces are read from and saved as.

pub(crate) mod folded;
mod foreign;
pub mod json;
mod parquet;
pub mod perfetto;
pub(crate) mod source;
mod svg;
mod zip;

use std::fs::File;
use std::io::Write;
use std::path::Path;

use anyhow::{Context, Result};

use crate::io::output::{Output, scratch_file};
use crate::{Compression, Trace, index};

/// A kind of file that a trace can be saved as.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Format {
    /// tickscope's own `.tick` file.
    Tick,
    /// Chrome's trace events.
    Json,
    /// Chrome's trace events, in one gzip member.
    JsonGzip,
    /// Chrome's trace events, in zstd frames.
    JsonZstd,
    /// Perfetto's protobuf, named `.pftrace`.
    Pftrace,
    /// A `.pftrace` file in one gzip member.
    PftraceGzip,
    /// A `.pftrace` file in zstd frames.
    PftraceZstd,
    /// Perfetto's protobuf under its other name, `.perfetto-trace`.
    PerfettoTrace,
    /// A `.perfetto-trace` file in one gzip member.
    PerfettoTraceGzip,
    /// A `.perfetto-trace` file in zstd frames.
    PerfettoTraceZstd,
    /// Folded stacks, for flame graph tools. It is only written.
    Folded,
    /// A flame graph. It is only written.
    Svg,
    /// One row for each event, for query engines. It is only written.
    Parquet,
}

const EXTENSIONS: [(&str, Format); 13] = [
    (".tick", Format::Tick),
    (".json", Format::Json),
    (".json.gz", Format::JsonGzip),
    (".json.zst", Format::JsonZstd),
    (".pftrace", Format::Pftrace),
    (".pftrace.gz", Format::PftraceGzip),
    (".pftrace.zst", Format::PftraceZstd),
    (".perfetto-trace", Format::PerfettoTrace),
    (".perfetto-trace.gz", Format::PerfettoTraceGzip),
    (".perfetto-trace.zst", Format::PerfettoTraceZstd),
    (".folded", Format::Folded),
    (".svg", Format::Svg),
    (".parquet", Format::Parquet),
];

impl Format {
    /// The format that a file's name asks for.
    pub fn of_name(path: &Path) -> Result<Format> {
        let name = path.as_os_str().as_encoded_bytes().to_ascii_lowercase();
        let found = EXTENSIONS.iter().find(|(extension, _)| name.ends_with(extension.as_bytes()));
        found.map(|&(_, format)| format).with_context(|| {
            let known = EXTENSIONS.map(|(extension, _)| extension).join(", ");
            format!("the name {} must end in one of {known}", path.display())
        })
    }

    /// How names of this format end.
    pub fn extension(self) -> &'static str {
        EXTENSIONS.iter().find(|(_, format)| *format == self).map_or("", |(extension, _)| extension)
    }

    /// The same format with another compression, which is named by how it makes a name end.
    pub(crate) fn compressed(self, ending: &str) -> Format {
        let plain = self.extension().trim_end_matches(".gz").trim_end_matches(".zst");
        Format::of_name([plain, ending].concat().as_ref()).unwrap_or(self)
    }

    /// Whether the format is Perfetto's protobuf, under any of its names.
    pub fn is_protobuf(self) -> bool {
        [".pftrace", ".perfetto-trace"].iter().any(|name| self.extension().starts_with(name))
    }

    /// Whether a trace can be read from this format. The others are only written.
    pub fn is_readable(self) -> bool {
        !matches!(self, Format::Folded | Format::Svg | Format::Parquet)
    }

    /// The compression that this format has, unless it takes any. Export favours speed.
    pub fn fixed_compression(self) -> Option<&'static str> {
        match self {
            Format::Tick => None,
            Format::Json | Format::Folded | Format::Svg | Format::Parquet => Some("none"),
            Format::Pftrace | Format::PerfettoTrace => Some("none"),
            Format::JsonGzip | Format::PftraceGzip | Format::PerfettoTraceGzip => Some("gzip:1"),
            Format::JsonZstd | Format::PftraceZstd | Format::PerfettoTraceZstd => Some("zstd"),
        }
    }

    /// The compression to write with, given what the user `asked` for and what the input has.
    pub fn compression(
        self,
        asked: Option<Compression>,
        inherited: Compression,
    ) -> Result<Compression> {
        let Some(fixed) = self.fixed_compression() else { return Ok(asked.unwrap_or(inherited)) };
        let fixed: Compression = fixed.parse()?;
        let chosen = asked.unwrap_or(fixed);
        let extension = self.extension();
        anyhow::ensure!(
            chosen.name() == fixed.name(),
            "a {extension} file cannot be compressed with {}",
            chosen.name()
        );
        Ok(chosen)
    }
}

/// Writes all of `trace` to `output`, in the format that its name asks for.
pub fn save(trace: &Trace, output: &Output, compression: Option<Compression>) -> Result<()> {
    let format = Format::of_name(output.path())?;
    let compression = format.compression(compression, trace.compression())?;
    let written = match format {
        Format::Tick => index::copy(trace, output.file().try_clone()?, compression).map(drop),
        _ => export(trace, format, compression, &mut output.file()),
    };
    written.with_context(|| format!("cannot write {}", output.path().display()))
}

/// Writes all of `trace` in any format but [`Format::Tick`], which needs a file.
pub fn export(
    trace: &Trace,
    format: Format,
    compression: Compression,
    out: &mut (dyn Write + Send),
) -> Result<()> {
    match format {
        Format::Tick => anyhow::bail!("a .tick file is not an export"),
        Format::Json | Format::JsonGzip | Format::JsonZstd => json::export(trace, out, compression),
        Format::Folded => folded::export(trace, out),
        Format::Svg => svg::export(trace, out),
        Format::Parquet => parquet::export(trace, out),
        _ => perfetto::export(trace, out, compression),
    }
}

/// Has `make` write a trace into an empty file, and gets that into `output` in any format.
pub(crate) fn produce(
    output: &Output,
    asked: Option<Compression>,
    inherited: Compression,
    make: impl FnOnce(File, Compression) -> Result<Trace>,
) -> Result<Trace> {
    let format = Format::of_name(output.path())?;
    let compression = format.compression(asked, inherited)?;
    if format == Format::Tick {
        return make(output.file().try_clone()?, compression);
    }
    let trace = make(scratch_file()?, Compression::LZ4)?;
    save(&trace, output, asked).map(|()| trace)
}

/// Whether `head` has a control byte other than white space, which no text format of ours allows.
fn is_binary(head: &[u8]) -> bool {
    head.iter().any(|byte| *byte < b' ' && !byte.is_ascii_whitespace())
}
