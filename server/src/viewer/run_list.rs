//! What a page can show: the runs of a collector or of a folder, and a trace to compare them with.

use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex};
use std::time::{Duration, Instant};

use anyhow::{Context, Result};
use tickscope_trace::index::Follower;
use tickscope_trace::query::code::SourceFolder;
use tickscope_trace::{Observer, Trace};

use super::lock;
use super::run::{Run, Snapshot, short_name};
use crate::folder;

/// The oldest runs past this many are not listed.
const MAX_RUNS: usize = 1000;
/// This many runs stay open: the one that is shown, the one before, and one more page's.
const MAX_OPEN: usize = 3;
const LIST_AGAIN: Duration = Duration::from_secs(1);

#[derive(Default)]
pub(crate) struct RunList {
    is_of_a_capture: bool,
    /// Whether a page that shows the newest run goes on to the next. An incident must stay while it is read.
    pub follows_runs: bool,
    /// The folder that is shown. Its whole is the first run, and each of its traces another.
    folder: Option<PathBuf>,
    pub frame_zone: Option<String>,
    /// The source code of a capture, which its files get only when they are saved.
    pub code: Option<SourceFolder>,
    /// The runs, the oldest first.
    runs: Mutex<Vec<Arc<Run>>>,
    listed: Mutex<Option<Instant>>,
    /// The runs that are open, the last used first.
    open: Mutex<Vec<Arc<Run>>>,
    pub compared: Mutex<Option<(String, Trace)>>,
    /// Why the collector cannot write.
    pub failure: Mutex<Option<String>>,
}

impl RunList {
    /// A list that gets a run for each capture.
    pub(crate) fn of_a_capture(code: Option<SourceFolder>, has_incidents: bool) -> RunList {
        RunList { is_of_a_capture: true, follows_runs: !has_incidents, code, ..RunList::default() }
    }

    pub(crate) fn of_path(path: &Path, frame_zone: Option<String>) -> RunList {
        let runs = vec![Run::new(path, frame_zone.clone(), None).into()].into();
        RunList {
            folder: path.is_dir().then(|| path.into()),
            frame_zone,
            runs,
            ..RunList::default()
        }
    }

    pub(crate) fn is_of_a_capture(&self) -> bool {
        self.is_of_a_capture
    }

    /// Notes that a capture has begun a file, or has begun one anew.
    pub(crate) fn begin_run(&self, path: &Path, follower: Follower) {
        let (mut runs, new) = (lock(&self.runs), Run::new(path, None, Some(follower)));
        // An open file would keep its room on the disk even when it is deleted.
        if let Some(last) = runs.last() {
            last.drop_given_follower();
        }
        runs.retain(|run| run.name != new.name);
        runs.push(new.into());
        *lock(&self.failure) = None;
    }

    /// Notes that a rotating capture has gone on to another file.
    pub(crate) fn continue_run(&self, path: &Path) {
        if let Some(run) = lock(&self.runs).last() {
            run.add_file(path);
        }
    }

    pub(crate) fn fail(&self, failure: String) {
        *lock(&self.failure) = Some(failure);
    }

    pub(crate) fn compare_with(&self, path: &Path, trace: Trace) {
        *lock(&self.compared) = Some((short_name(path), trace));
    }

    /// The runs whose files are there. The first of a folder is the whole of it. An incident comes with its reason.
    pub(crate) fn labels(&self) -> Vec<(String, Option<String>)> {
        if lock(&self.listed).is_none_or(|listed| listed.elapsed() > LIST_AGAIN) {
            *lock(&self.listed) = Some(Instant::now());
            self.list();
            let (runs, began) = (lock(&self.runs).clone(), Instant::now());
            let newest_first = runs.iter().rev().take_while(|_| began.elapsed() < LIST_AGAIN / 10);
            newest_first.for_each(|run| run.find_reason());
        }
        lock(&self.runs)
            .iter()
            .map(|run| (run.name.clone(), run.reason().map(String::from)))
            .collect()
    }

    fn list(&self) {
        let mut paths =
            self.folder.as_deref().and_then(|it| folder::traces(it).ok()).unwrap_or_default();
        paths.sort_by_cached_key(|path| path.metadata().and_then(|file| file.modified()).ok());
        let mut runs = lock(&self.runs);
        if self.is_of_a_capture {
            runs.retain(|run| run.has_files());
        } else {
            let known = runs.split_off(1);
            runs.extend(paths.iter().rev().take(MAX_RUNS).rev().map(|path| {
                let found = known.iter().find(|run| run.name == short_name(path)).cloned();
                found.unwrap_or_else(|| Run::new(path, self.frame_zone.clone(), None).into())
            }));
        }
        let surplus = runs.len().saturating_sub(MAX_RUNS + 1);
        runs.drain(..surplus);
    }

    /// The run with this name. With none, it is a collector's newest, or what the command line named.
    pub(crate) fn run(&self, name: Option<&str>) -> Result<Option<Arc<Run>>> {
        let (runs, mut open) = (lock(&self.runs), lock(&self.open));
        let run = match name {
            Some(name) => {
                let found = runs.iter().chain(&*open).find(|run| run.name == name);
                Some(found.with_context(|| format!("there is no run called {name}"))?)
            }
            None if self.is_of_a_capture => runs.last(),
            None => runs.first(),
        };
        let Some(run) = run.cloned() else { return Ok(None) };
        open.retain(|other| !Arc::ptr_eq(other, &run));
        open.insert(0, run.clone());
        let kept = open.len().min(MAX_OPEN);
        open.drain(kept..).for_each(|unused| unused.close());
        Ok(Some(run))
    }

    /// A run as it is now, although no page may have been following it.
    pub(crate) fn open_afresh(
        &self,
        name: &str,
        observer: Arc<dyn Observer>,
    ) -> Result<Arc<Snapshot>> {
        if let Some(run) = self.run(Some(name))? {
            run.refresh(observer.clone())?;
        }
        self.open(Some(name), observer)
    }

    /// A run as it was last read. One that is not open is read first.
    pub(crate) fn open(
        &self,
        name: Option<&str>,
        observer: Arc<dyn Observer>,
    ) -> Result<Arc<Snapshot>> {
        let run = self.run(name)?.context("there is no trace yet")?;
        if run.current().is_none() {
            run.refresh(observer)?;
        }
        run.current().with_context(|| format!("{} cannot be read yet", run.name))
    }
}
