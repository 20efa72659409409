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

/// A line of a source file.
#[derive(Clone, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[allow(missing_docs)]
pub struct Place {
    pub file: String,
    pub line: usize,
}

/// viztracer's `file_info`.
#[derive(Deserialize)]
struct FileInfo {
    files: BTreeMap<String, (String, usize)>,
    functions: BTreeMap<String, (String, usize)>,
}

/// Finds events in the source. It holds the places of viztracer's functions, whose sites have none.
pub(crate) struct Places(BTreeMap<String, (String, usize)>);

impl Places {
    pub(crate) fn of(trace: &Trace) -> Places {
        Places(values::<FileInfo>(trace, "file_info").flat_map(|info| info.functions).collect())
    }

    pub(crate) fn of_event(&self, trace: &Trace, event: &Event, extra: &[u8]) -> Option<Place> {
        let site = &trace.catalog().sites[event.site as usize];
        let (file, line) = match &*site.file {
            "" => self.0.get(trace.catalog().name(event, extra))?.clone(),
            file => (file.into(), site.line as usize),
        };
        Some(Place { file, line })
    }
}

/// The source files that a trace holds.
pub struct Sources(BTreeMap<String, String>);

impl Sources {
    /// Reads them all.
    pub fn of(trace: &Trace) -> Sources {
        let imported = values::<FileInfo>(trace, "file_info").flat_map(|info| info.files);
        let own = values::<BTreeMap<String, String>>(trace, KEY).flatten();
        let mut files = Vec::from_iter(own.chain(imported.map(|(name, (text, _))| (name, text))));
        // Of two with one name, the newer is to stay.
        files.reverse();
        Sources(files.into_iter().collect())
    }

    /// Takes a file from `folder` if the trace names it and lacks it, as a capture does until it is saved.
    pub fn complete(&mut self, trace: &Trace, file: &str, folder: &SourceFolder) {
        if !self.0.contains_key(file) && trace.catalog().sites.iter().any(|site| site.file == file)
        {
            self.0.extend(folder.read(file).map(|text| (file.to_owned(), text)));
        }
    }

    /// The lines around a place, each with its number. There are none if the file is missing.
    pub fn lines_around(&self, Place { file, line }: &Place) -> Vec<(usize, &str)> {
        let text = self.0.get(file).map_or("", |text| text.trim_start_matches('\u{feff}'));
        (1..).zip(text.lines()).filter(|(number, _)| line.abs_diff(*number) <= CONTEXT).collect()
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
