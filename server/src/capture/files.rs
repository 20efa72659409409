//! Names the files of captures.

use std::collections::BTreeSet;
use std::fs::{self, File};
use std::io::{ErrorKind, Read};
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, ensure};
use tickscope_trace::Format;
use tickscope_trace::output::Output;
use tickscope_wire::preamble;

use super::Options;

/// The files of one capture, or of one part of it.
#[derive(Clone)]
pub(super) struct CapturePaths {
    pub tick: PathBuf,
    pub export: Option<PathBuf>,
    pub replace: bool,
}

impl CapturePaths {
    fn all(&self) -> impl Iterator<Item = &PathBuf> {
        [&self.tick].into_iter().chain(&self.export)
    }

    fn is_a_trace(&self) -> bool {
        let mut start = [0; preamble::LEN];
        let is_read =
            File::open(&self.tick).and_then(|mut file| file.read_exact(&mut start)).is_ok();
        is_read && preamble::check(&start).is_ok()
    }

    pub(super) fn size(&self) -> u64 {
        self.all().filter_map(|path| path.metadata().ok()).map(|file| file.len()).sum()
    }

    pub(super) fn remove(&self, removed: &mut Removed) {
        for path in self.all() {
            removed.hold(path);
            let _ = fs::remove_file(path);
        }
    }
}

/// Files that lose their names, and whose space is freed only when this is dropped. Freeing takes
/// most of a second for each gigabyte, and a busy program cannot go unread for that long.
#[derive(Default)]
pub(super) struct Removed(Vec<File>);

impl Removed {
    fn hold(&mut self, path: &Path) {
        // On some Windows file systems an open file would keep its name.
        if cfg!(unix) && path.is_file() {
            self.0.extend(File::open(path));
        }
    }

    pub(super) fn free_in_background(self) {
        if !self.0.is_empty() {
            let _ = std::thread::Builder::new().spawn(|| drop(self));
        }
    }
}

/// Puts an empty file in the place of a regular one, which spares the wait for its truncation.
fn replace_with_empty(path: &Path) -> Result<()> {
    let (path, mut removed) = (path.canonicalize()?, Removed::default());
    ensure!(path.is_file());
    removed.hold(&path);
    Output::create(&path, true)?.close().publish()?;
    removed.free_in_background();
    Ok(())
}

pub(super) struct FileNamer {
    stem: PathBuf,
    format: Format,
    force: bool,
    /// Only grows, so that names stay in order when old files are deleted.
    number: u64,
    /// The highest number that earlier collectors have left, if their files count towards a total.
    last_taken: u64,
}

impl FileNamer {
    /// Fails now if the output could not be written later.
    pub(super) fn new(options: &Options) -> Result<FileNamer> {
        let (output, format) = (&options.output, Format::of_name(&options.output)?);
        let stem = without_extension(output, format);
        let namer = FileNamer { stem, format, force: options.force, number: 1, last_taken: 0 };
        Output::create(output, true)?;
        if options.force && namer.paths().tick.exists() {
            let tick = namer.paths().tick;
            File::options().write(true).open(&tick).with_context(|| cannot_write(&tick))?;
        }
        Ok(namer)
    }

    /// The files that earlier collectors have left under our names, the oldest first. Later names follow theirs.
    pub(super) fn adopt_earlier(&mut self) -> Result<Vec<CapturePaths>> {
        let first = self.paths_of(1).tick;
        let folder =
            first.parent().filter(|it| !it.as_os_str().is_empty()).unwrap_or(Path::new("."));
        let mut numbers = BTreeSet::from_iter((!self.force).then_some(1));
        for entry in
            fs::read_dir(folder).with_context(|| format!("cannot list {}", folder.display()))?
        {
            let name = entry?.file_name().to_string_lossy().into_owned();
            let number =
                name.rsplit('-').next().and_then(|end| end.split('.').next()?.parse::<u32>().ok());
            numbers.extend(number.filter(|&number| number > 1).map(u64::from));
        }
        numbers.retain(|&number| self.paths_of(number).all().any(|path| path.is_file()));
        self.last_taken = numbers.last().copied().unwrap_or(0);
        Ok(numbers
            .into_iter()
            .map(|it| self.paths_of(it))
            .filter(CapturePaths::is_a_trace)
            .collect())
    }

    fn paths(&self) -> CapturePaths {
        self.paths_of(self.number)
    }

    fn paths_of(&self, number: u64) -> CapturePaths {
        let path = |format: Format| {
            let mut name = self.stem.clone().into_os_string();
            name.push(if number > 1 { format!("-{number}") } else { String::new() });
            name.push(format.extension());
            PathBuf::from(name)
        };
        let export = (self.format != Format::Tick).then(|| path(self.format));
        // A later capture never replaces an earlier one of the same collector.
        CapturePaths { tick: path(Format::Tick), export, replace: self.force && number == 1 }
    }

    /// Creates the `.tick` file with the next free name.
    pub(super) fn create(&mut self) -> Result<(File, CapturePaths)> {
        loop {
            if !self.paths().replace {
                self.number = self.number.max(self.last_taken + 1);
            }
            let paths = self.paths();
            self.number += 1;
            if !paths.replace && paths.all().any(|path| path.symlink_metadata().is_ok()) {
                continue;
            }
            if paths.replace {
                // What cannot be replaced, such as a file that is a mount point, is truncated.
                let _ = replace_with_empty(&paths.tick);
            }
            let mut options = File::options();
            options.read(true).write(true).create(true).truncate(true).create_new(!paths.replace);
            match options.open(&paths.tick) {
                Ok(file) => return Ok((file, paths)),
                Err(error) if error.kind() == ErrorKind::AlreadyExists => {}
                Err(error) => return Err(error).with_context(|| cannot_write(&paths.tick)),
            }
        }
    }
}

/// `path` without the format's extension, which may have several parts, as `.json.gz` does.
fn without_extension(path: &Path, format: Format) -> PathBuf {
    let mut stem = path.to_owned();
    for _ in format.extension().matches('.') {
        // `Path` sees no extension in a name such as `.tick`.
        let name = stem.extension().and(stem.file_stem()).unwrap_or_default().to_owned();
        stem.set_file_name(name);
    }
    stem
}

pub(super) fn cannot_write(path: &Path) -> String {
    format!("cannot write {}", path.display())
}
