//! Decides which triggers get a file, which share one, and when a file is whole.

use std::collections::HashSet;
use std::sync::Arc;
use std::time::{Duration, Instant};

use anyhow::Result;
use tickscope_trace::Nanos;
use tickscope_trace::index::{Limit, Watcher};
use tickscope_wire::chunk::HEADER_LEN;
use tickscope_wire::incident::{
    KEEP_AFTER, KEEP_BEFORE, MAX_GROWTH, RateLimit, Trigger, TriggerKind,
};
use tickscope_wire::meta::Program;

use super::KeepOptions;
use super::file::IncidentFile;
use super::history::{Chunk, History};
use crate::capture::arrival::Arrival;
use crate::capture::outputs::{Outputs, SHARES_OF_TOTAL};
use crate::{system, terminal, units};

/// How late a trigger may be found: a quiet program sends once a second, and a hang has its grace.
const LATENESS: Duration = Duration::from_secs(2);
/// The history also covers the wait for a program whose link has broken.
const SPARE_HISTORY: Duration = Duration::from_secs(2);
/// A hang may be found while a later incident is being written.
const MAX_OPEN: usize = 2;
/// Each warning that can come again is shown this rarely.
const REPEAT_WARNING: Duration = Duration::from_secs(60);

pub(crate) struct IncidentWriter {
    /// The shortest first.
    limits: Arc<[Limit]>,
    /// The names among them that a program is known to have.
    known: HashSet<String>,
    before: Nanos,
    after: Nanos,
    /// What one file may take.
    max_bytes: u64,
    history: History,
    open: Vec<IncidentFile>,
    /// Crashes have a limit of their own, so that a storm of hitches hides none.
    rates: [RateLimit; 2],
    incidents_an_hour: u32,
    /// The triggers that got no file: since the last file, and since the last warning.
    skipped: u64,
    skipped_untold: u64,
    last_warning: Option<Instant>,
    /// The incidents that could not be written in full.
    pub failures: u64,
}

fn duration(nanos: Nanos) -> Duration {
    Duration::from_nanos(nanos.max(0) as u64)
}

impl IncidentWriter {
    pub(crate) fn new(options: &KeepOptions, max_total: Option<u64>) -> IncidentWriter {
        let mut limits = options.keep_when.clone();
        limits.sort_by_key(|limit| limit.duration);
        IncidentWriter {
            limits: limits.into(),
            known: HashSet::new(),
            before: options.keep_before.unwrap_or(KEEP_BEFORE),
            after: options.keep_after.unwrap_or(KEEP_AFTER),
            max_bytes: max_total.map_or(u64::MAX, |total| total / SHARES_OF_TOTAL),
            history: History::new(options.keep_memory),
            open: Vec::new(),
            rates: [RateLimit::new(options.max_incidents); 2],
            incidents_an_hour: options.max_incidents,
            skipped: 0,
            skipped_untold: 0,
            last_warning: None,
            failures: 0,
        }
    }

    /// What the open files take at most.
    pub(crate) fn open_bytes(&self) -> u64 {
        self.max_bytes.saturating_mul(MAX_OPEN as u64)
    }

    pub(crate) fn status(&self, outputs: &Outputs) -> String {
        let incidents = units::counted(outputs.opened, "incident");
        format!("{incidents} so far, and {} wait for a trigger", units::size(self.history.bytes))
    }

    /// How long after a moment a trigger can still be found that wants it kept.
    fn reach(&self) -> Duration {
        duration(self.before + self.limits.last().map_or(0, |limit| limit.duration)) + LATENESS
    }

    pub(crate) fn add(
        &mut self,
        program: &Program,
        arrival: &mut Arrival,
        outputs: &mut Outputs,
    ) -> Result<()> {
        let (header, mut stored) = (&{ arrival.header }, arrival.take_bytes()?);
        stored.drain(..HEADER_LEN);
        let id = header.stream;
        let stream = self.history.stream(id, program, || Watcher::new(self.limits.clone()));
        let Some(events) = arrival.watched() else {
            stream.watcher.define(header, &stored);
            stream.definitions.push((*header, stored));
            let known = stream.watcher.known_limits().map(|index| self.limits[index].name.clone());
            self.known.extend(known);
            return Ok(());
        };
        let sighting = stream.watcher.look(header, events);
        let [from, until] =
            [sighting.first_time, header.end].map(|time| stream.on_wall_clock(time));
        self.history.push(Chunk { header: *header, stored, from, until, arrived: Instant::now() });
        sighting.triggers.iter().for_each(|trigger| self.take(id, trigger, outputs));
        let has_triggers = !sighting.triggers.is_empty();
        self.write(outputs, |incident, history, outputs| match has_triggers {
            true => incident.fill(history, outputs),
            false if from > incident.until => Ok(()),
            false => incident.fill_from(id, &history.streams[&id], outputs),
        });
        Ok(())
    }

    /// A program has come, or come back.
    pub(crate) fn expect_more(&mut self, id: u64) {
        self.history.streams.entry(id).and_modify(|stream| stream.has_left = false);
    }

    /// No more is expected of a stream. `is_whole` if it has said so itself; otherwise this is a crash,
    /// unless it has told how it ends.
    pub(crate) fn end_stream(&mut self, id: u64, is_whole: bool, outputs: &mut Outputs) {
        let Some(stream) = self.history.streams.get_mut(&id) else { return };
        let is_news =
            !std::mem::replace(&mut stream.has_left, true) && !stream.watcher.has_ending();
        if let Some(last) = stream.chunks.back().filter(|_| is_news && !is_whole) {
            let trigger = Trigger::at(last.header.end, TriggerKind::Crash, "");
            self.take(id, &trigger, outputs);
            self.write(outputs, IncidentFile::fill);
        }
    }

    /// Gives a trigger in the newest chunk of a stream to a file, or counts it as skipped.
    fn take(&mut self, id: u64, trigger: &Trigger, outputs: &mut Outputs) {
        let stream = &self.history.streams[&id];
        let Some(newest) = stream.chunks.back() else { return };
        let (place, now) = ((id, newest.header.sequence), newest.until);
        let [start, end] = [trigger.start, trigger.end()].map(|time| stream.on_wall_clock(time));
        let (from, until) = (start - self.before, end + self.after);
        if trigger.duration > 0 && !self.known.contains(&trigger.text) {
            self.known.insert(trigger.text.clone());
        }
        let overlaps = |it: &IncidentFile| {
            from <= it.until && it.from <= until && end <= it.latest && !it.is_cut
        };
        let (index, skipped) = match self.open.iter().position(overlaps) {
            Some(index) => (index, 0),
            None if self.begin(trigger, (from, until), outputs) => {
                (self.open.len() - 1, std::mem::take(&mut self.skipped))
            }
            None => return,
        };
        let deadline = Instant::now() + duration((until - now).min(self.after)) + self.reach();
        let incident = &mut self.open[index];
        incident.until = until.clamp(incident.until, incident.latest);
        incident.deadline = incident.deadline.max(deadline);
        // A long call is found late, and may have begun before the file does.
        if incident.note(place, trigger, skipped)
            && start - self.before / 2 < incident.from
            && let earlier = self.history.start_within(from, self.max_bytes / 2)
            && (self.history.crowded_out_until..incident.from).contains(&earlier)
            && let Err(error) = incident.rewind(earlier, outputs)
        {
            self.give_up(index, &error, outputs);
        }
    }

    /// Opens a file for a trigger, unless there were too many or that fails.
    fn begin(
        &mut self,
        trigger: &Trigger,
        (from, until): (Nanos, Nanos),
        outputs: &mut Outputs,
    ) -> bool {
        let rate = &mut self.rates[usize::from(trigger.kind == TriggerKind::Crash)];
        if !rate.allows(system::monotonic_now()) {
            (self.skipped, self.skipped_untold) = (self.skipped + 1, self.skipped_untold + 1);
            return false;
        }
        if self.open.len() == MAX_OPEN {
            let earliest = (0..MAX_OPEN).min_by_key(|&index| self.open[index].until);
            self.close(earliest.unwrap_or(0), outputs);
        }
        let Ok(file) = outputs.open(false).inspect_err(|error| self.fail(error)) else {
            return false;
        };
        if from < self.history.crowded_out_until {
            let path = file.paths.tick.display();
            terminal::note(format_args!("warning: {path} begins late; raise --keep-memory"));
        }
        // Half of the room is left for the time after the trigger.
        let start = self.history.start_within(from, self.max_bytes / 2);
        if start > from {
            let path = file.paths.tick.display();
            terminal::note(format_args!("warning: {path} begins late; raise --max-total"));
        }
        self.open.push(IncidentFile::new(
            file,
            start.min(until),
            until + MAX_GROWTH,
            self.max_bytes,
        ));
        true
    }

    /// Writes to each open file. A failure costs that file alone.
    fn write(
        &mut self,
        outputs: &mut Outputs,
        write: impl Fn(&mut IncidentFile, &History, &mut Outputs) -> Result<()>,
    ) {
        for index in (0..self.open.len()).rev() {
            if let Err(error) = write(&mut self.open[index], &self.history, outputs) {
                self.give_up(index, &error, outputs);
            }
        }
    }

    fn fail(&mut self, error: &anyhow::Error) {
        self.failures += 1;
        terminal::note(format_args!("error: {error:#}"));
    }

    fn give_up(&mut self, index: usize, error: &anyhow::Error, outputs: &mut Outputs) {
        self.fail(error);
        outputs.show_failure(error);
        outputs.abandon(self.open.remove(index).file);
    }

    fn close(&mut self, index: usize, outputs: &mut Outputs) {
        let incident = &mut self.open[index];
        if let Err(error) = incident.fill(&self.history, outputs).and_then(|()| incident.end()) {
            return self.give_up(index, &error, outputs);
        }
        if incident.is_cut {
            let path = incident.file.paths.tick.display();
            terminal::note(format_args!("warning: {path} ends early; raise --max-total"));
        }
        outputs.close(self.open.remove(index).file);
    }

    /// Closes the files that are whole, and forgets what no trigger can want. Returns the streams that it
    /// has forgotten.
    pub(crate) fn tidy(&mut self, outputs: &mut Outputs) -> Vec<u64> {
        while let Some(index) = self.open.iter().position(|it| it.deadline <= Instant::now()) {
            self.close(index, outputs);
        }
        if self.last_warning.is_none_or(|last| last.elapsed() > REPEAT_WARNING) {
            self.warn_of_skipped();
        }
        let needed_from = self.open.iter().map(|incident| incident.from).min();
        self.history.forget(
            self.reach() + SPARE_HISTORY,
            needed_from.unwrap_or(Nanos::MAX),
            self.before,
        )
    }

    fn warn_of_skipped(&mut self) {
        if self.skipped_untold > 0 {
            terminal::note(format_args!(
                "warning: skipped {} past the limit of {} incidents an hour; --max-incidents raises it",
                units::counted(std::mem::take(&mut self.skipped_untold), "trigger"),
                self.incidents_an_hour
            ));
            self.last_warning = Some(Instant::now());
        }
    }

    pub(crate) fn end_capture(&mut self, outputs: &mut Outputs) {
        while !self.open.is_empty() {
            self.close(0, outputs);
        }
        self.warn_of_skipped();
        if !self.history.streams.is_empty() {
            for Limit { name, .. } in
                self.limits.iter().filter(|it| self.known.insert(it.name.clone()))
            {
                terminal::note(format_args!(
                    "warning: --keep-when names `{name}`, which is no constant name of a zone, span or frame that ran"
                ));
            }
        }
        self.history.clear();
    }
}
