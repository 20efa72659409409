//! `TICKSCOPE_FILE`: the stream written straight into a `.tick` file.

use std::fmt::Display;
use std::fs::File;
use std::io::{self, Write};
use std::path::{Path, PathBuf};

use tickscope_wire::meta::Position;

use super::backlog::{Backlog, Progress};
use crate::on::sys::Descriptor;

pub(super) struct TickFile {
    file: Descriptor<File>,
    pub path: PathBuf,
    pub number: u64,
    progress: Progress,
}

fn refusal(wanted: &Path, cause: impl Display) -> io::Error {
    io::Error::other(format!("TICKSCOPE_FILE={wanted:?}: {cause}"))
}

impl TickFile {
    /// Fails if it is clear already that no file can have this name.
    pub(super) fn check(wanted: &Path) -> io::Result<()> {
        if wanted.extension().is_none_or(|extension| extension != "tick") {
            let cause = "the name must end in .tick; `collector convert` makes JSON of that";
            return Err(refusal(wanted, cause));
        }
        wanted.with_file_name("").metadata().map(drop).map_err(|error| refusal(wanted, error))
    }

    /// Begins a file with the stream from `from` on, or with all of it. It takes the first free name
    /// whose number is `number` or more: one that exists may be an earlier run's, or a parent's.
    pub(super) fn create(
        (wanted, mut number): (&Path, u64),
        backlog: &Backlog,
        from: Option<Position>,
    ) -> io::Result<TickFile> {
        let mut path = wanted.to_owned();
        let file = loop {
            if number > 1 {
                let mut name = wanted.file_stem().unwrap_or_default().to_owned();
                name.push(format!("-{number}.tick"));
                path.set_file_name(name);
            }
            match File::create_new(&path).and_then(Descriptor::new) {
                Err(error) if error.kind() == io::ErrorKind::AlreadyExists => number += 1,
                created => break created.map_err(|error| refusal(wanted, error))?,
            }
        };
        let file = TickFile { file, path, number, progress: Progress::from(from) };
        file.write(&backlog.identity.file_start(from)).map(|()| file)
    }

    /// Writes what the backlog has gained.
    pub(super) fn catch_up(&mut self, backlog: &Backlog) -> io::Result<()> {
        while let Some(chunk) = self.progress.next(backlog) {
            self.write(&chunk)?;
        }
        Ok(())
    }

    pub(super) fn write(&self, chunk: &[u8]) -> io::Result<()> {
        let written = self.file.get().and_then(|mut file| file.write_all(chunk));
        written.map_err(|error| io::Error::other(format!("cannot write {:?}: {error}", self.path)))
    }
}
