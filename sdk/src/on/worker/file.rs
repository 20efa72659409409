//! `TICKSCOPE_FILE`: the stream written straight into a `.tick` file.

use std::fs::File;
use std::io::{self, Write};
use std::path::{Path, PathBuf};

use super::backlog::{Backlog, Identity, Progress};
use crate::on::warn;

pub struct TickFile {
    file: File,
    path: PathBuf,
    /// Written with the first chunk, by the worker, whom a size limit's signal cannot reach.
    start: Vec<u8>,
    progress: Progress,
    pub is_ending: bool,
    pub has_failed: bool,
}

impl TickFile {
    /// Takes the next free name if `wanted` exists: it may be an earlier run's, or a parent's.
    pub fn create(wanted: &Path, identity: &Identity) -> io::Result<TickFile> {
        let refuse = |cause: &dyn std::fmt::Display| {
            io::Error::other(format!("TICKSCOPE_FILE={wanted:?}: {cause}"))
        };
        if wanted.extension().is_none_or(|extension| extension != "tick") {
            return Err(refuse(
                &"the name must end in .tick; `collector convert` makes JSON of that",
            ));
        }
        let mut path = wanted.to_owned();
        for number in 2_u64.. {
            match File::create_new(&path) {
                Ok(file) => {
                    let (start, progress) = (identity.file_start(), Progress::default());
                    return Ok(TickFile {
                        file,
                        path,
                        start,
                        progress,
                        is_ending: false,
                        has_failed: false,
                    });
                }
                Err(error) if error.kind() != io::ErrorKind::AlreadyExists => {
                    return Err(refuse(&error));
                }
                Err(_) => {
                    let mut name = wanted.file_stem().unwrap_or_default().to_owned();
                    name.push(format!("-{number}.tick"));
                    path.set_file_name(name);
                }
            }
        }
        Err(refuse(&"no name is free"))
    }

    pub fn send(&mut self, backlog: &mut Backlog) {
        if let Err(error) = self.write(backlog) {
            warn(format_args!("recording has stopped: cannot write {:?}: {error}", self.path));
            self.has_failed = true;
        }
    }

    fn write(&mut self, backlog: &mut Backlog) -> io::Result<()> {
        self.file.write_all(&std::mem::take(&mut self.start))?;
        while let Some(chunk) = self.progress.next(backlog) {
            self.file.write_all(&chunk)?;
        }
        if std::mem::take(&mut self.is_ending) {
            self.file.write_all(&backlog.identity.end_chunk())?;
        }
        backlog.acknowledge(self.progress.events);
        Ok(())
    }
}
