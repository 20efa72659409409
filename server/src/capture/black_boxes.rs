//! The black boxes of the processes under `collector run`.

use std::path::Path;

use anyhow::{Context, Result};
use tickscope_trace::output::TEMPORARY_FOLDER_VARIABLE;
use tickscope_trace::store::recover::{BlackBox, Death};

use super::recorder::Recorder;
use crate::terminal;

/// A private folder, which is removed with all in it when this is dropped.
pub(crate) struct BlackBoxes(tempfile::TempDir);

impl BlackBoxes {
    pub(crate) fn new() -> Result<BlackBoxes> {
        let mut builder = tempfile::Builder::new();
        // On Windows each user has a temporary folder that is private.
        #[cfg(unix)]
        builder.permissions(std::os::unix::fs::PermissionsExt::from_mode(0o700));
        builder.prefix("tickscope-run-").tempdir().map(BlackBoxes).with_context(|| {
            format!("cannot make a folder for the black box; set {TEMPORARY_FOLDER_VARIABLE}")
        })
    }

    pub(crate) fn folder(&self) -> &Path {
        self.0.path()
    }

    fn all(&self) -> Vec<BlackBox> {
        BlackBox::find(self.folder()).unwrap_or_default()
    }

    pub(crate) fn is_any_in_use(&self) -> bool {
        self.all().iter().any(BlackBox::is_in_use)
    }

    /// Records and removes the boxes of processes that have ended, but not those of `spared`, whose
    /// cause of death is still to come.
    pub(crate) fn collect_ended(&self, spared: u32, recorder: &mut Recorder) {
        for black_box in self.all() {
            // What a process sent before it ended may still be unread, and older than its journal.
            let is_due = |(pid, stream)| pid != spared && !recorder.is_connected(stream);
            if black_box.owner().is_some_and(is_due) && black_box.is_abandoned() {
                collect(&black_box, None, recorder);
            }
        }
    }

    /// Records the boxes of all processes that have ended.
    pub(crate) fn collect_rest(self, death: &Death, recorder: &mut Recorder) {
        for black_box in self.all().iter().filter(|black_box| !black_box.is_in_use()) {
            collect(black_box, Some(death), recorder);
        }
    }
}

fn collect(black_box: &BlackBox, death: Option<&Death>, recorder: &mut Recorder) {
    if let Err(error) = recorder.recover(black_box, death) {
        terminal::note(format_args!("warning: cannot read a black box: {error:#}"));
    }
    let _ = std::fs::remove_dir_all(black_box.folder());
}
