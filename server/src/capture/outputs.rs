//! Opens the files of captures, and has them saved.

use std::fs::File;
use std::sync::Arc;

use anyhow::{Context, Result, anyhow};
use tickscope_trace::Compression;
use tickscope_trace::index::ChunkFile;
use tickscope_wire::Header;

use super::Options;
use super::files::{CapturePaths, FileNamer, cannot_write};
use super::saver::Saver;
use crate::viewer::RunList;

/// `--max-total` is divided by this to give the size of one file, unless `--rotate-size` gives it.
pub(super) const SHARES_OF_TOTAL: u64 = 8;

/// A `.tick` file that is being written.
pub(super) struct OpenFile {
    file: File,
    chunks: ChunkFile,
    pub paths: CapturePaths,
}

impl OpenFile {
    pub(super) fn append(&mut self, chunk: &[u8]) -> Result<()> {
        self.chunks.append(chunk).map_err(|error| {
            let path = cannot_write(&self.paths.tick);
            anyhow!("{path}: {error}; what it holds so far is kept, and opens as it is")
        })
    }

    pub(super) fn written(&self) -> u64 {
        self.chunks.written()
    }
}

pub(super) struct Outputs {
    namer: FileNamer,
    saver: Saver,
    /// What the viewer shows, which is told of each new file.
    pub shown: Option<Arc<RunList>>,
    compression: Option<Compression>,
    scratch: Vec<u8>,
    /// The number of files so far.
    pub opened: u64,
}

impl Outputs {
    /// `open_bytes` is what the open files may take of `--max-total`.
    pub(super) fn new(options: &Options, open_bytes: u64) -> Result<Outputs> {
        let allowance = options.max_total.map(|total| total - open_bytes);
        let (mut namer, saver) =
            (FileNamer::new(options)?, Saver::spawn(allowance, options.source.clone()));
        if allowance.is_some() {
            saver.count(namer.adopt_earlier()?);
        }
        Ok(Outputs {
            namer,
            saver,
            shown: None,
            compression: options.compression,
            scratch: Vec::new(),
            opened: 0,
        })
    }

    /// Begins the next file. `continues` tells whether it goes on with a rotating capture.
    pub(super) fn open(&mut self, continues: bool) -> Result<OpenFile> {
        let (file, paths) = self.namer.create()?;
        self.opened += 1;
        Ok(OpenFile { chunks: self.begin(&file, &paths, continues)?, file, paths })
    }

    /// Takes back all that was written to a file.
    pub(super) fn empty(&mut self, open: &mut OpenFile) -> Result<()> {
        open.file.set_len(0).with_context(|| cannot_write(&open.paths.tick))?;
        self.begin(&open.file, &open.paths, false).map(|chunks| open.chunks = chunks)
    }

    fn begin(&self, file: &File, paths: &CapturePaths, continues: bool) -> Result<ChunkFile> {
        let chunks =
            file.try_clone().and_then(ChunkFile::new).with_context(|| cannot_write(&paths.tick))?;
        match &self.shown {
            Some(run_list) if continues => run_list.continue_run(&paths.tick),
            Some(run_list) => run_list.begin_run(&paths.tick, chunks.follower()?),
            None => {}
        }
        Ok(chunks)
    }

    pub(super) fn show_failure(&self, failure: &anyhow::Error) {
        self.shown.iter().for_each(|run_list| run_list.fail(format!("{failure:#}")));
    }

    /// A whole chunk, compressed as files are to have it.
    pub(super) fn sealed(&mut self, header: &Header, stored: &[u8]) -> Result<Vec<u8>> {
        match self.compression {
            Some(compression) => compression.reseal(header, stored, &mut self.scratch),
            None => Ok([&header.to_bytes(), stored].concat()),
        }
    }

    /// Has a file indexed and exported in the background.
    pub(super) fn close(&mut self, file: OpenFile) {
        self.saver.save(file.chunks, file.paths);
    }

    /// Leaves a file that cannot be written as it is. It still counts towards `--max-total`.
    pub(super) fn abandon(&mut self, file: OpenFile) {
        self.saver.count([file.paths]);
    }

    /// Waits until all files are saved.
    pub(super) fn finish(self) -> Result<()> {
        self.saver.wait()
    }
}
