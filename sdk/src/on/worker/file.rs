//! `TICKSCOPE_FILE`: the stream written straight into a `.tick` file.

use std::fs::File;
use std::io::{self, Write};
use std::path::{Path, PathBuf};

use super::backlog::{Backlog, Progress};
use crate::on::sys::Descriptor;

pub struct TickFile {
    file: Descriptor<File>,
    path: PathBuf,
    has_begun: bool,
    progress: Progress,
    pub is_ending: bool,
}

impl TickFile {
    /// Takes the next free name if `wanted` exists: it may be an earlier run's, or a parent's.
    pub fn create(wanted: &Path) -> io::Result<TickFile> {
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
            match File::create_new(&path).and_then(Descriptor::new) {
                Ok(file) => {
                    let (has_begun, progress, is_ending) = Default::default();
                    return Ok(TickFile { file, path, has_begun, progress, is_ending });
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

    pub fn send(&mut self, backlog: &mut Backlog) -> io::Result<()> {
        self.write(backlog)
            .map_err(|error| io::Error::other(format!("cannot write {:?}: {error}", self.path)))
    }

    fn write(&mut self, backlog: &mut Backlog) -> io::Result<()> {
        if !std::mem::replace(&mut self.has_begun, true) {
            self.file.get()?.write_all(&backlog.identity.file_start())?;
        }
        while let Some(chunk) = self.progress.next(backlog) {
            self.file.get()?.write_all(&chunk)?;
        }
        if std::mem::take(&mut self.is_ending) {
            self.file.get()?.write_all(&backlog.identity.end_chunk())?;
        }
        backlog.acknowledge(self.progress.events);
        Ok(())
    }
}
