//! `TICKSCOPE_FILE` with `TICKSCOPE_KEEP_BEFORE`: a file for the time around each `trigger!` and crash.

use std::collections::VecDeque;
use std::io;
use std::path::{Path, PathBuf};

use tickscope_wire::Nanos;
use tickscope_wire::incident::{
    self, Incident, MAX_GROWTH, MAX_LISTED, RateLimit, Trigger, TriggerKind,
};
use tickscope_wire::meta::Definition;

use super::backlog::Backlog;
use super::file::TickFile;
use crate::on::state::settings::Keeping;
use crate::on::sys;

/// The newest incident and its file. The file stays open once it is whole, since a later trigger
/// may overlap it.
struct Newest {
    file: TickFile,
    until: Nanos,
    /// No later trigger moves `until` past this.
    latest: Nanos,
    listed: usize,
    /// The triggers that are not written to the file yet.
    untold: Incident,
    is_whole: bool,
}

pub(super) struct Incidents {
    path: &'static Path,
    keeping: Keeping,
    /// The rate limit for other triggers, and the one for crashes.
    limits: [RateLimit; 2],
    skipped: u64,
    newest: Option<Newest>,
    /// The files of this run, the oldest first.
    files: VecDeque<PathBuf>,
    next_number: u64,
}

impl Incidents {
    pub(super) fn new(path: &'static Path, keeping: Keeping) -> io::Result<Incidents> {
        let limits = [RateLimit::new(incident::INCIDENTS_AN_HOUR); 2];
        TickFile::check(path).map(|()| Incidents {
            path,
            keeping,
            limits,
            skipped: 0,
            newest: None,
            files: VecDeque::new(),
            next_number: 1,
        })
    }

    /// Whether a file waits only for a sweep that repeats the open zones.
    pub(super) fn is_due(&self, now: Nanos) -> bool {
        self.newest.as_ref().is_some_and(|newest| !newest.is_whole && now >= newest.until)
    }

    /// Takes the triggers of a chunk that the backlog has got, and writes that chunk if it is wanted.
    pub(super) fn take(&mut self, triggers: Vec<Trigger>, backlog: &Backlog) -> io::Result<()> {
        triggers.into_iter().try_for_each(|trigger| self.add(trigger, backlog))?;
        self.write(|newest| newest.write(backlog))
    }

    /// Ends the file if its time was over at `now`, when the last sweep began.
    pub(super) fn end_if_due(&mut self, now: Nanos, backlog: &Backlog) -> io::Result<()> {
        if self.is_due(now) { self.write(|newest| newest.end(backlog)) } else { Ok(()) }
    }

    /// Calls `write` on the newest incident, unless it is whole. A file that cannot be written is
    /// given up, and can be opened with what it has.
    fn write(&mut self, write: impl FnOnce(&mut Newest) -> io::Result<()>) -> io::Result<()> {
        let Some(newest) = self.newest.as_mut().filter(|newest| !newest.is_whole) else {
            return Ok(());
        };
        write(newest).inspect_err(|_| self.newest = None)
    }

    fn add(&mut self, trigger: Trigger, backlog: &Backlog) -> io::Result<()> {
        let (from, until) =
            (trigger.start - self.keeping.before, trigger.start + self.keeping.after);
        let overlaps = |newest: &Newest| from <= newest.until && trigger.start <= newest.latest;
        if !self.newest.as_ref().is_some_and(overlaps) {
            if !self.limits[usize::from(trigger.kind == TriggerKind::Crash)].allows(trigger.start) {
                self.skipped += 1;
                return Ok(());
            }
            self.end_if_due(Nanos::MAX, backlog)?;
            if sys::is_newly_sandboxed() {
                return Err(io::Error::other("the program has restricted its system calls"));
            }
            self.make_room();
            let name = (self.path, self.next_number);
            let file = TickFile::create(name, backlog, Some(backlog.position_at(from)))?;
            self.next_number = file.number + 1;
            self.files.push_back(file.path.clone());
            self.newest = Some(Newest {
                file,
                until,
                latest: until + MAX_GROWTH,
                listed: 0,
                untold: Incident {
                    skipped: std::mem::take(&mut self.skipped),
                    ..Incident::default()
                },
                is_whole: false,
            });
        }
        if let Some(newest) = &mut self.newest {
            (newest.until, newest.is_whole) = (until.clamp(newest.until, newest.latest), false);
            if newest.listed < MAX_LISTED || trigger.kind == TriggerKind::Crash {
                newest.listed += 1;
                newest.untold.triggers.push(trigger);
            } else {
                newest.untold.unlisted += 1;
            }
        }
        Ok(())
    }

    /// Deletes the oldest files, until one more like the largest fits within the total.
    fn make_room(&mut self) {
        let sizes =
            Vec::from_iter(self.files.iter().map(|it| it.metadata().map_or(0, |it| it.len())));
        let mut total: u64 = sizes.iter().chain(sizes.iter().max()).sum();
        for size in sizes {
            if total > self.keeping.max_total
                && let Some(oldest) = self.files.pop_front()
            {
                let _ = std::fs::remove_file(oldest);
                total -= size;
            }
        }
    }

    /// The triggers that got no file and that no file tells of.
    pub(super) fn skipped(&self) -> u64 {
        self.skipped
    }
}

impl Newest {
    fn write(&mut self, backlog: &Backlog) -> io::Result<()> {
        if self.untold != Incident::default() {
            let untold = [Definition::Incident(std::mem::take(&mut self.untold))];
            self.file.write(&backlog.identity.definitions_chunk(0, &untold))?;
        }
        self.file.catch_up(backlog)
    }

    fn end(&mut self, backlog: &Backlog) -> io::Result<()> {
        self.is_whole = true;
        self.write(backlog).and_then(|()| self.file.write(&backlog.identity.end_chunk()))
    }
}
