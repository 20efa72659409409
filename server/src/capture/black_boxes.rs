//! The black boxes of a capture's programs: those that they hand over, and where they cannot, those in the folder
//! that `collector run` gives them.

use std::collections::HashMap;
use std::net::SocketAddr;
use std::path::Path;

use anyhow::{Context, Result};
use tickscope_trace::output::TEMPORARY_FOLDER_VARIABLE;
use tickscope_trace::store::recover::{BlackBox, Death};

use super::handovers::Handovers;
use super::recorder::Recorder;
use crate::terminal;

/// Twice the programs that can be connected, since the young children of a `fork` are not.
const MAX_HANDED: usize = 4096;

#[derive(Default)]
pub(crate) struct BlackBoxes {
    handovers: Option<Handovers>,
    /// By their streams.
    handed: HashMap<u64, BlackBox>,
    /// It is removed with all in it when this is dropped.
    folder: Option<tempfile::TempDir>,
    /// The process whose boxes are left for [`BlackBoxes::collect_rest`], which is told the cause of its death.
    pub spared: Option<u32>,
}

impl BlackBoxes {
    /// Takes the boxes of the programs that dial this address, where the system allows that.
    pub(super) fn of_collector(address: SocketAddr) -> BlackBoxes {
        BlackBoxes { handovers: Handovers::bind(address, super::token()), ..BlackBoxes::default() }
    }

    /// Makes a private folder for the boxes, unless programs can hand them over.
    pub(crate) fn make_folder_if_needed(&mut self) -> Result<Option<&Path>> {
        if self.handovers.is_some() {
            return Ok(None);
        }
        let mut builder = tempfile::Builder::new();
        // On Windows each user has a temporary folder that is private.
        #[cfg(unix)]
        builder.permissions(std::os::unix::fs::PermissionsExt::from_mode(0o700));
        let folder = builder.prefix("tickscope-run-").tempdir().with_context(|| {
            format!("cannot make a folder for the black box; set {TEMPORARY_FOLDER_VARIABLE}")
        })?;
        Ok(Some(self.folder.insert(folder).path()))
    }

    /// Returns once a program may have handed a box over.
    pub(super) async fn arrival(&mut self) {
        match &mut self.handovers {
            Some(handovers) => handovers.arrival().await,
            None => std::future::pending().await,
        }
    }

    fn receive(&mut self) {
        for black_box in self.handovers.iter_mut().flat_map(Handovers::receive) {
            if let Some((_, stream)) = black_box.owner().filter(|_| self.handed.len() < MAX_HANDED)
            {
                self.handed.insert(stream, black_box);
            }
        }
    }

    fn in_folder(&self) -> impl Iterator<Item = BlackBox> {
        let folders = self.folder.iter().flat_map(|folder| BlackBox::find(folder.path()));
        folders.flatten().map(BlackBox::Folder)
    }

    /// Whether a box of this stream is still to be read.
    pub(super) fn has(&self, stream: u64) -> bool {
        self.handed.contains_key(&stream)
    }

    pub(super) fn is_empty(&self) -> bool {
        self.handed.is_empty()
    }

    pub(crate) fn is_any_in_use(&mut self) -> bool {
        self.receive();
        let is_in_use = |black_box: &BlackBox| black_box.is_in_use() && !black_box.is_void();
        self.handed.values().any(is_in_use) || self.in_folder().any(|it| is_in_use(&it))
    }

    /// Records and removes the boxes of processes that have ended.
    pub(super) fn collect_ended(&mut self, recorder: &mut Recorder) {
        self.receive();
        let spared = self.spared;
        let is_due = |black_box: &BlackBox| {
            // What a process sent before it ended may still be unread, and older than its journal.
            black_box.owner().is_some_and(|(pid, stream)| {
                !recorder.is_connected(stream)
                    && (black_box.is_void() || Some(pid) != spared && black_box.is_abandoned())
            })
        };
        let mut due = Vec::from_iter(self.in_folder().filter(is_due));
        due.extend(self.handed.extract_if(|_, it| is_due(it)).map(|(_, it)| it));
        for black_box in due {
            collect(black_box, None, recorder);
        }
    }

    /// Records the boxes of all processes that have ended.
    pub(super) fn collect_rest(mut self, death: Option<&Death>, recorder: &mut Recorder) {
        self.receive();
        let handed = std::mem::take(&mut self.handed).into_values();
        for black_box in handed.chain(self.in_folder()).filter(|it| !it.is_in_use()) {
            collect(black_box, death, recorder);
        }
    }
}

fn collect(black_box: BlackBox, death: Option<&Death>, recorder: &mut Recorder) {
    if !black_box.is_void()
        && let Err(error) = recorder.recover(&black_box, death)
    {
        terminal::note(format_args!("warning: cannot read a black box: {error:#}"));
    }
    if let BlackBox::Folder(folder) = black_box {
        let _ = std::fs::remove_dir_all(folder);
    }
}
