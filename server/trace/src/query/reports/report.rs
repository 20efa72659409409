//! Zones, spans and frames by name, and plots.

use std::ops::Range;

use anyhow::Result;
use bincode::{Decode, Encode};
use rustc_hash::FxHashMap;
use tickscope_wire::columns::Section;
use tickscope_wire::folded::FoldedCalls;
use tickscope_wire::gap;

use super::calls::{Call, Slowest, Subject};
use super::field_sum;
use super::frames::{Frames, Mark, Series};
use super::plots::{PlotRow, Plots};
use super::polls::Polls;
use super::rows::{Row, Rows, UNSELECTED};
use super::running::Running;
use super::tallies::Tallies;
use crate::index::breaks::Framing;
use crate::index::{Matcher, Matches, Visitor};
use crate::model::field::Field;
use crate::model::folded::FoldedPart;
use crate::query::summaries::{self, Sums, read_on_all_cores, sum_up};
use crate::{Catalog, Event, Flags, Kind, Nanos, Selection, Trace, Window};

/// What a report is about.
#[derive(Clone)]
pub struct Question {
    /// The events to sum up. Self time leaves out every child, selected or not.
    pub selection: Selection,
    /// A field of which each value gets a row of its own.
    pub group_by: Option<String>,
    /// A numeric field of the calls' own, which each row adds up.
    pub sum: Option<String>,
    /// A zone from one start of which to the next a frame runs, in place of the frame marks.
    pub frame_zone: Option<String>,
    /// How many of which calls [`Report::slowest`] is to have.
    pub slowest: Option<(Subject, usize)>,
    /// Calls that are longer than this are left out of [`Report::slowest`].
    pub slowest_up_to: Nanos,
}

impl Question {
    /// The plain report of a selection.
    pub const fn about(selection: Selection) -> Question {
        Question {
            selection,
            group_by: None,
            sum: None,
            frame_zone: None,
            slowest: None,
            slowest_up_to: Nanos::MAX,
        }
    }
}

/// The sums of a trace, in no order.
#[derive(Default)]
pub struct Report {
    /// The zones, by name.
    pub zones: Vec<Row>,
    /// The spans, by name.
    pub spans: Vec<Row>,
    /// The times from one mark to the next, for each series in each process.
    pub frames: Vec<Row>,
    /// The plots, by process and name.
    pub plots: Vec<((u32, String), PlotRow)>,
    /// The calls that [`Question::slowest`] asks for.
    pub slowest: Vec<Call>,
}

impl Report {
    /// The rows of zones, of spans or of frames.
    pub fn rows(&self, subject: Subject) -> &[Row] {
        [&self.zones, &self.spans, &self.frames][subject as usize]
    }
}

/// Sums up the selected events.
pub fn report(trace: &Trace, question: &Question) -> Result<Report> {
    let Question { selection, group_by, sum, frame_zone, slowest, .. } = question;
    let is_plain = group_by.is_none() && sum.is_none() && frame_zone.is_none() && slowest.is_none();
    let mut sums = ReportSums::new(trace, question, usize::MAX);
    if is_plain && selection.is_by_name_at_most() {
        sum_up(trace, selection.window, &mut sums)?;
    } else {
        let fresh = || ReportSums::new(trace, question, summaries::MAX_ROWS);
        read_on_all_cores(trace, selection.window, fresh, &mut sums)?;
    }
    if sums.calls.rows.iter().any(|rows| rows.is_cut) {
        trace
            .observer()
            .warn("there are too many rows; the rest count as `(other values)` or `(other names)`");
    }
    let (mut plots, slowest) =
        (sums.plots.by_name(trace.catalog()), sums.calls.slowest.calls().collect());
    plots.retain(|((_, name), _)| selection.has_name(name));
    let [mut zones, mut spans, frames] = sums.calls.into_rows();
    give_folded_polls(&mut zones, &mut spans);
    mark_polls(&mut zones, &spans);
    Ok(Report { zones, spans, frames, plots, slowest })
}

/// A folded poll no longer knows its span, but it has that span's name.
fn give_folded_polls(zones: &mut [Row], spans: &mut [Row]) {
    let take = |row: &'_ mut Row| Some((row.polls.take()?, row.name.clone()));
    let folded: FxHashMap<_, _> =
        zones.iter_mut().filter_map(take).map(|(polls, name)| (name, polls)).collect();
    for span in spans.iter_mut().filter(|span| span.group.is_none()) {
        if let Some(polls) = folded.get(&span.name) {
            span.polls.get_or_insert_default().add(**polls);
        }
    }
}

/// Gives a row of zones the polls of the spans of its name, which are among its calls.
fn mark_polls(zones: &mut [Row], spans: &[Row]) {
    let spans: FxHashMap<_, _> = spans.iter().map(|it| ((&it.name, &it.group), it)).collect();
    for zone in zones {
        zone.polls = spans.get(&(&zone.name, &zone.group)).and_then(|span| span.polls.clone());
    }
}

#[derive(Encode, Decode)]
struct Summary {
    rows: [Vec<Row>; 3],
    frame_ends: Vec<(Series, (Nanos, Mark))>,
    plots: Vec<((u32, u32), PlotRow)>,
    slowest: Vec<Call>,
}

/// The rows of each [`Subject`], and the slowest calls of one.
#[derive(Default)]
struct Calls {
    rows: [Rows; 3],
    tallies: Tallies,
    wanted: Option<Subject>,
    up_to: Nanos,
    slowest: Slowest,
}

impl Calls {
    fn into_rows(mut self) -> [Vec<Row>; 3] {
        self.tallies.settle(&mut self.rows[Subject::Zones as usize].all);
        self.rows.map(Rows::into_selected)
    }

    fn offer(&mut self, subject: Subject, event: &Event) {
        if self.wanted == Some(subject)
            && (self.slowest.floor..=self.up_to).contains(&event.duration)
        {
            self.slowest.offer(Call::of(event));
        }
    }

    fn add_frame(
        &mut self,
        (trace, question): (&Trace, &Question),
        (process, name): &Series,
        mark: &Mark,
        end: Nanos,
    ) {
        let framing = if question.frame_zone.is_some() { Framing::Zones } else { Framing::Marks };
        let (frame, breaks) = (mark.frame(end), &trace.totals().breaks);
        if mark.is_selected && !breaks.cut(framing, (*process, frame.thread), [frame.start, end]) {
            let rows = &mut self.rows[Subject::Frames as usize];
            let group = mark.group.as_deref().map(|group| Field::Text(group.into()));
            let number = rows.number(*process, name, group.as_ref(), frame.site);
            let row = &mut rows.all[number as usize];
            row.add(&Event { flags: Flags::default(), ..frame });
            row.total += i128::from(frame.duration);
            self.offer(Subject::Frames, &frame);
        }
    }
}

struct ReportSums<'a> {
    trace: &'a Trace,
    question: &'a Question,
    matcher: Matcher<'a>,
    max_rows: usize,
    calls: Calls,
    frames: Frames,
    plots: Plots,
    /// This field and the next three are about the window that is being read.
    window: Window,
    counts_from: Nanos,
    running: Running,
    /// The same for the times in which the sampler did not see a thread.
    unseen: Running,
    polls: Polls,
}

impl<'a> ReportSums<'a> {
    fn new(trace: &'a Trace, question: &'a Question, max_rows: usize) -> ReportSums<'a> {
        let (wanted, count) = question.slowest.unzip();
        let (matcher, calls) = (
            question.selection.matcher(trace).grouping_by(question.group_by.as_deref()),
            Calls {
                wanted,
                up_to: question.slowest_up_to,
                slowest: Slowest::new(count.unwrap_or(0)),
                ..Calls::default()
            },
        );
        let (window, counts_from) = (Window::ALL, Nanos::MIN);
        ReportSums {
            trace,
            question,
            matcher,
            max_rows,
            calls,
            frames: Default::default(),
            plots: Default::default(),
            window,
            counts_from,
            running: Default::default(),
            unseen: Default::default(),
            polls: Default::default(),
        }
    }

    fn catalog(&self) -> &'a Catalog {
        self.trace.catalog()
    }

    fn len(&self) -> usize {
        self.calls.rows.iter().map(|rows| rows.all.len()).sum::<usize>() + self.plots.0.len()
    }

    fn add_spans(&mut self, section: &Section, numbers: &[u32]) {
        let process = self.catalog().process_number(section.thread);
        for (row, &number) in
            numbers.iter().enumerate().filter(|&(_, &number)| number != UNSELECTED)
        {
            let (span, sums) = (
                section.event(row),
                &mut self.calls.rows[Subject::Spans as usize].all[number as usize],
            );
            sums.total += i128::from(self.window.clip(span).duration);
            self.polls.add_span(process, &span, number);
            if span.start >= self.counts_from {
                sums.add(&span);
                self.calls.offer(Subject::Spans, &span);
            }
        }
    }

    /// Takes frame marks, or the zones that stand for them.
    fn add_marks(&mut self, section: &Section, Matches { passing, groups }: &Matches) {
        let (catalog, Question { frame_zone, .. }) = (self.catalog(), self.question);
        let (process, has_names) = (catalog.process_number(section.thread), section.has_names());
        for row in (0..section.rows()).filter(|_| self.matcher.has_thread(section.thread)) {
            let own_name = (has_names && frame_zone.is_some()).then(|| section.name(row)).flatten();
            let name = own_name.unwrap_or(&catalog.sites[section.sites[row] as usize].name);
            if frame_zone.as_ref().is_none_or(|zone| zone == name)
                && section.starts[row] >= self.window.from
            {
                let event = section.event(row);
                let group = self.matcher.groups().zip(groups.as_ref());
                let group =
                    group.and_then(|(values, groups)| Some(values.get(groups[row])?.to_string()));
                let is_selected = passing.as_ref().is_none_or(|it| it[row]);
                self.frames.waiting.push((
                    (process, name.into()),
                    Mark { event: Call::of(&event), group, is_selected },
                ));
            }
        }
    }

    /// Takes the time of folded zones off the zones around them, or counts them for their own rows.
    fn add_folded(&mut self, section: &Section, numbers: &[u32], range: Range<usize>) {
        let is_scheduled = self.trace.totals().threads[section.thread as usize].is_scheduled;
        let rows = &mut self.calls.rows[Subject::Zones as usize].all;
        for row in range {
            let event = section.event(row);
            let around = self.calls.tallies.around(&event);
            if event.kind == Kind::Folded {
                let parent = around.last().map_or(UNSELECTED, |zone| zone.tag);
                rows[parent as usize].self_time -=
                    i128::from(FoldedPart::busy(&event, self.window));
            } else if numbers[row] != UNSELECTED
                && let Some(calls) = FoldedCalls::of(&section.extra(row))
            {
                let mut outer = around.iter().take(calls.outer.into());
                let is_covered = outer.any(|zone| zone.tag == numbers[row]);
                let sums = &mut rows[numbers[row] as usize];
                let total = sums.add_folded((&event, &calls), self.window, is_covered);
                // So short a zone is taken to have been on a processor.
                if is_scheduled {
                    sums.add_scheduled(total, 0);
                }
            }
        }
    }

    /// Adds what few reports need of zones: the slowest calls, and the time on a processor.
    fn add_details(&mut self, section: &Section, numbers: &[u32], range: Range<usize>) {
        let is_scheduled = self.trace.totals().threads[section.thread as usize].is_scheduled;
        if !is_scheduled && self.question.slowest.is_none() {
            return;
        }
        for row in range.filter(|&row| numbers[row] != UNSELECTED) {
            let (zone, number) = (section.event(row), numbers[row] as usize);
            if zone.start >= self.counts_from {
                self.calls.offer(Subject::Zones, &zone);
            }
            if let Some((time, running)) =
                is_scheduled.then(|| self.running.zone(&self.window.clip(zone), number)).flatten()
            {
                let is_lossy = self.trace.totals().count(Kind::Gap) > 0;
                let unseen = is_lossy.then(|| self.unseen.zone(&self.window.clip(zone), number));
                let waiting = time - running - unseen.flatten().map_or(0, |(_, unseen)| unseen);
                self.calls.rows[Subject::Zones as usize].all[number]
                    .add_scheduled(running.into(), waiting.into());
            }
        }
    }
}

impl Visitor for ReportSums<'_> {
    type Prepared = Vec<u32>;

    fn needs_fields(&self) -> bool {
        self.matcher.needs_fields() || self.question.sum.is_some()
    }

    fn prepare(&mut self, section: &Section) -> Option<Vec<u32>> {
        let (catalog, Question { sum, frame_zone, .. }) = (self.catalog(), self.question);
        // A span that is selected may be polled on any thread.
        if section.kind == Kind::Zone && self.trace.totals().count(Kind::Span) > 0 {
            let process = catalog.process_number(section.thread);
            self.polls.add_zones(process, section, self.window, self.counts_from);
        }
        if !self.matcher.has_thread(section.thread) {
            return None;
        }
        let subject = match section.kind {
            Kind::Running | Kind::Gap | Kind::Folded => return Some(Vec::new()),
            Kind::Plot => {
                self.plots.add_section(
                    catalog,
                    section,
                    self.matcher.test(section).passing.as_deref(),
                );
                return None;
            }
            Kind::Frame => Subject::Frames,
            Kind::Span => Subject::Spans,
            _ => Subject::Zones,
        };
        let matches = self.matcher.test(section);
        if section.kind == if frame_zone.is_some() { Kind::Zone } else { Kind::Frame } {
            self.add_marks(section, &matches);
        }
        let rows =
            (subject != Subject::Frames).then_some(&mut self.calls.rows[subject as usize])?;
        let groups = self.matcher.groups().zip(matches.groups.as_deref());
        if section.kind == Kind::FoldedCalls {
            return Some(rows.numbers_of_folded(
                catalog,
                section,
                matches.passing.as_deref(),
                groups,
            ));
        }
        let passing = matches.passing.as_deref();
        let numbers = match self.trace.devices().of_thread(section.thread) {
            device @ 1.. if subject == Subject::Zones => {
                rows.numbers_on_device(catalog, (section, device), passing, groups)
            }
            _ => rows.numbers_of(catalog, section, passing, groups),
        };
        if let Some(key) = sum {
            for (call, term) in field_sum::terms(section, key) {
                if numbers[call] != UNSELECTED && section.starts[call] >= self.counts_from {
                    rows.all[numbers[call] as usize].sum.get_or_insert_default().add(term);
                }
            }
        }
        if subject == Subject::Spans {
            self.add_spans(section, &numbers);
        }
        (subject == Subject::Zones).then_some(numbers)
    }

    fn visit(&mut self, section: &Section, numbers: &Vec<u32>, range: Range<usize>) {
        if section.kind == Kind::Zone {
            let rows = &mut self.calls.rows[Subject::Zones as usize].all;
            self.calls.tallies.add(rows, section, numbers, range.clone());
            return self.add_details(section, numbers, range);
        }
        if section.kind.is_folded() {
            return self.add_folded(section, numbers, range);
        }
        let rows = &mut self.calls.rows[Subject::Zones as usize].all;
        for (row, run) in range.map(|row| (row, self.window.clip(section.event(row)))) {
            if section.kind == Kind::Running {
                self.running.run(&run, |number, time| {
                    rows[number].add_scheduled(time.into(), (-time).into())
                });
            } else if run.duration > 0 && gap::is_of_the_sampler(&section.extra(row)) {
                self.unseen.run(&run, |number, time| rows[number].add_scheduled(0, (-time).into()));
            }
        }
    }

    fn reach(&mut self, time: Nanos) -> bool {
        let asked = (self.trace, self.question);
        self.frames.reach(time, |series, mark, end| self.calls.add_frame(asked, series, mark, end));
        let spans = &mut self.calls.rows[Subject::Spans as usize].all;
        self.polls
            .reach(time, |row, poll| spans[row as usize].polls.get_or_insert_default().add(poll));
        self.len() <= self.max_rows
    }
}

impl Sums for ReportSums<'_> {
    type Summary = Summary;
    const KIND: u64 = 0;
    const JOINED_SLICES: usize = 4;

    fn for_summary(trace: &Trace) -> impl Sums<Summary = Summary> {
        static EVERYTHING: Question = Question::about(Selection::ALL);
        ReportSums::new(trace, &EVERYTHING, summaries::MAX_ROWS)
    }

    fn has_many_rows(&self) -> bool {
        self.len() > summaries::MAX_ROWS
    }

    fn prepare_fields(&self) -> Result<()> {
        self.matcher.find_crossings()
    }

    fn read(&mut self, trace: &Trace, window: Window, is_first: bool) -> Result<()> {
        (self.window, self.counts_from) = (window, if is_first { Nanos::MIN } else { window.from });
        self.matcher.reach(window.from)?;
        self.calls.rows.iter_mut().for_each(Rows::forget_values);
        (self.running, self.unseen, self.polls) = Default::default();
        self.calls.tallies.enter(window, self.counts_from);
        let kinds = [
            Kind::Zone,
            Kind::Span,
            Kind::Frame,
            Kind::Plot,
            Kind::Running,
            Kind::Gap,
            Kind::Folded,
            Kind::FoldedCalls,
        ];
        // A mark without the field still ends a frame.
        let needs_all = self.question.frame_zone.is_some() || self.matcher.may_pass();
        trace.visit(window, if needs_all { &kinds } else { &[Kind::Frame] }, self)
    }

    fn merge(&mut self, summary: Summary) {
        let selection = &self.question.selection;
        for (own, rows) in self.calls.rows.iter_mut().zip(&summary.rows) {
            own.merge(rows.iter().filter(|row| selection.has_name(&row.name)));
        }
        for (series, (first, last)) in
            summary.frame_ends.into_iter().filter(|(it, _)| selection.has_name(&it.1))
        {
            self.frames.append(series, first, last, |series, mark, end| {
                self.calls.add_frame((self.trace, self.question), series, mark, end)
            });
        }
        for call in summary.slowest {
            self.calls.slowest.offer(call);
        }
        for (key, row) in summary.plots {
            self.plots.add(key, row);
        }
    }

    fn into_summary(self) -> Option<Summary> {
        let is_whole =
            self.len() <= self.max_rows && !self.calls.rows.iter().any(|rows| rows.is_cut);
        is_whole.then(|| Summary {
            slowest: self.calls.slowest.calls().collect(),
            rows: self.calls.into_rows(),
            frame_ends: self.frames.ends.into_iter().collect(),
            plots: self.plots.0.into_iter().collect(),
        })
    }
}
