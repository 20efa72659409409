//! The program's source code, kept in a trace so that it shows on any machine.

use std::collections::{BTreeMap, BTreeSet};
use std::fs::{self, File};
use std::io::Read;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, ensure};
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};

use crate::{Event, Trace};

/// The top-level key of an object that has the text of each file.
const KEY: &str = "tickscope.sources";
const MAX_FILE: u64 = 2 << 20;
const MAX_TOTAL: u64 = 24 << 20;
/// The longest value of [`KEY`] that is read. Escapes make JSON longer than its text.
const MAX_JSON: u64 = 2 * MAX_TOTAL;
/// The number of lines to show on each side of an event's line.
const CONTEXT: usize = 12;

/// A folder from which source files may be read.
#[derive(Clone)]
pub struct SourceFolder(PathBuf);

impl SourceFolder {
    /// The folder at `path`, which must exist.
    pub fn new(path: &Path) -> Result<SourceFolder> {
        let folder =
            fs::canonicalize(path).with_context(|| format!("cannot read {}", path.display()))?;
        ensure!(folder.is_dir(), "{} is not a folder", path.display());
        Ok(SourceFolder(folder))
    }

    /// Reads a source file. A compiler names a file from the root of its project, which may lie
    /// above the folder. Whatever the name and any links say, the file must lie within the folder.
    fn read(&self, name: &str) -> Option<String> {
        let mut paths =
            self.0.ancestors().filter_map(|root| fs::canonicalize(root.join(name)).ok());
        let path = paths.find(|path| path.starts_with(&self.0) && path.is_file())?;
        let mut bytes = Vec::new();
        File::open(path).ok()?.take(MAX_FILE + 1).read_to_end(&mut bytes).ok()?;
        (bytes.len() as u64 <= MAX_FILE).then(|| String::from_utf8_lossy(&bytes).into_owned())
    }

    /// Adds to a trace that was just written the source files that its sites name.
    pub fn embed(&self, trace: Trace) -> Result<Trace> {
        let names: BTreeSet<_> = trace.catalog().sites.iter().map(|site| &*site.file).collect();
        let (mut files, mut total) = (BTreeMap::new(), 0);
        for (name, text) in names.into_iter().filter_map(|name| Some((name, self.read(name)?))) {
            total += text.len() as u64;
            if total > MAX_TOTAL {
                trace
                    .observer()
                    .warn(&format!("source files past {} MiB are left out", MAX_TOTAL >> 20));
                break;
            }
            files.insert(name, text);
        }
        if files.is_empty() {
            trace.observer().warn(&format!("none of its source files is in {}", self.0.display()));
            return Ok(trace);
        }
        let json = serde_json::to_vec(&files)?;
        trace.attach(KEY, &json)
    }
}

/// Where an event is in the source.
#[derive(Serialize)]
#[allow(missing_docs)]
pub(crate) struct Excerpt {
    pub file: String,
    pub line: usize,
    /// The lines around `line`, each with its number, if the trace has the file.
    pub lines: Vec<(usize, String)>,
}

/// viztracer's `file_info`.
#[derive(Deserialize)]
struct FileInfo {
    files: BTreeMap<String, (String, usize)>,
    functions: BTreeMap<String, (String, usize)>,
}

impl Excerpt {
    /// The place of an event, if the trace knows it. `folder` stands in for code that the trace lacks.
    pub(crate) fn of(
        trace: &Trace,
        event: &Event,
        extra: &[u8],
        folder: Option<&SourceFolder>,
    ) -> Option<Excerpt> {
        let site = &trace.catalog().sites[event.site as usize];
        let (file, line, text) = if site.file.is_empty() {
            values::<FileInfo>(trace, "file_info").find_map(|mut info| {
                let (file, line) = info.functions.remove(trace.catalog().name(event, extra))?;
                let text = info.files.remove(&file).map(|(text, _)| text);
                Some((file, line, text))
            })?
        } else {
            let text = values::<BTreeMap<String, String>>(trace, KEY)
                .find_map(|mut files| files.remove(&site.file))
                .or_else(|| folder?.read(&site.file));
            (site.file.clone(), site.line as usize, text)
        };
        let text = text.unwrap_or_default();
        let numbered = (1..).zip(text.trim_start_matches('\u{feff}').lines().map(str::to_owned));
        let lines = numbered.filter(|(number, _)| line.abs_diff(*number) <= CONTEXT).collect();
        Some(Excerpt { file, line, lines })
    }
}

/// The values of a top-level key, the newest first. A merged trace may have several.
pub(super) fn values<T: DeserializeOwned>(trace: &Trace, key: &str) -> impl Iterator<Item = T> {
    let attachments = trace.catalog().attachments.iter().enumerate().rev();
    let named = attachments.filter(move |(_, found)| {
        found.key.split('#').next() == Some(key) && found.len <= MAX_JSON
    });
    named.filter_map(|(number, _)| {
        let mut json = Vec::new();
        let append = |piece: &[u8]| {
            json.extend_from_slice(piece);
            Ok(())
        };
        trace.read_attachment(number, append).ok()?;
        serde_json::from_slice(&json).ok()
    })
}
