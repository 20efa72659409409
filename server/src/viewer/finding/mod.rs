//! One HTML file that opens with nothing installed. It is the viewer's own page, with the answers to the questions that
//! a reader is likely to ask, so that it needs no query engine.

mod answers;
mod document;
mod timeline;

use std::io::{BufWriter, Write};
use std::path::Path;
use std::sync::Arc;

use anyhow::Result;
use serde_json::{Value, json};
use tickscope_trace::output::Output;
use tickscope_trace::query::code::SourceFolder;
use tickscope_trace::query::why::Explanation;
use tickscope_trace::view::{Call, Layout};
use tickscope_trace::{Trace, Window};

use self::answers::{Answers, address_of, key};
use self::document::Stored;
use self::timeline::Timeline;
use super::run::{Snapshot, short_name};
use crate::question::Subject;
use crate::{explanation, terminal, units};

/// The most bytes of the file, and the part of them that is left for the page's own code and its opening.
const MOST_BYTES: usize = 10_000_000;
const PAGE_BYTES: usize = 400_000;

/// What a file is made of.
pub(crate) struct Finding<'a> {
    /// Where the trace was read from.
    pub path: &'a Path,
    pub trace: Trace,
    /// The subject that the file opens on, or why there is none.
    pub explanation: Result<Explanation>,
    /// The keys that were removed from the trace, and must not show in the command line either.
    pub dropped_fields: &'a [String],
    pub code: Option<SourceFolder>,
}

impl<'a> Finding<'a> {
    /// About what `why` would explain with no arguments.
    pub(crate) fn of_default_subject(path: &'a Path, trace: Trace) -> Finding<'a> {
        let explanation = Subject::default().explain(&trace, Vec::new());
        Finding { path, trace, explanation, dropped_fields: &[], code: None }
    }

    pub(crate) fn save(self, output: Output) -> Result<()> {
        let trace = &self.trace;
        let layout = Layout::of(trace)?.opening_on_activity(trace)?;
        let snapshot = Arc::new(Snapshot::new(trace.clone(), layout));
        let (subject, focus, threads) = self.center()?;
        let mut timeline = Timeline::of((trace, &snapshot.layout), subject, focus, &threads)?;

        let mut answers =
            Answers::new(snapshot.clone(), MOST_BYTES - PAGE_BYTES - timeline::MOST_BYTES);
        let (opening, call) = self.keep_explanation(&mut answers, &snapshot.layout)?;
        let origin = trace.totals().start;
        if self.explanation.is_ok() {
            answers.ask_panels(Some((subject.from - origin, subject.to - origin)))?;
        }
        answers.ask_panels(None)?;
        answers.ask_crashes()?;
        let window = timeline.detail.as_ref().map(|detail| detail.window);
        let (places, incomplete) = (timeline.detail.as_mut())
            .map(|it| (std::mem::take(&mut it.places), std::mem::take(&mut it.incomplete)))
            .unwrap_or_default();
        answers.ask_calls(call, incomplete, window)?;
        let messages = answers.ask_messages(focus - origin)?;
        answers.ask_sources(places, self.code.as_ref())?;

        let tracks = (timeline.tracks as u64, snapshot.layout.track_ids().count() as u64);
        let left_out = self.left_out(window, [("message", messages), ("track", tracks)]);
        let about = json!({
            "name": short_name(self.path), "opening": opening, "levels": timeline.levels,
            "leftOut": left_out, "madeBy": self.command_line(),
        });
        let about = Stored::json("about?".into(), about)?;
        let mut out = BufWriter::new(output.file());
        document::write(
            [&about].into_iter().chain(timeline.all_stored()).chain(&answers.stored),
            &mut out,
        )?;
        out.flush()?;
        drop(out);
        let (path, len) = (output.path().to_owned(), output.close().publish()?);
        terminal::end_progress();
        terminal::note(format_args!("saved {} ({}). {left_out}", path.display(), units::size(len)));
        Ok(())
    }

    /// The time of the subject, the moment of it that matters most, and the identities of the threads that do. With no
    /// subject, the middle of the trace stands in.
    fn center(&self) -> Result<(Window, i64, Vec<u32>)> {
        let trace = &self.trace;
        let Ok(Explanation { subject, causes, .. }) = &self.explanation else {
            let mut events = trace.events_from(trace.totals().events() / 2)?;
            let time = events.next_event()?.map_or(trace.totals().start, |(event, _)| event.start);
            return Ok((Window::new(time, time), time, Vec::new()));
        };
        let (call, chains) = (subject.event, causes.iter().flat_map(explanation::chain));
        let longest = Vec::from_iter(chains.filter_map(|(_, cause, _)| cause.longest));
        let focus = longest.first().map_or(call.start, |it| it.start.clamp(call.start, call.end()));
        let threads = [call].into_iter().chain(longest).map(|it| trace.thread_identity(it.thread));
        Ok((Window::new(call.start, call.end()), focus, threads.collect()))
    }

    /// Stores the explanation under each question that leads to it. Returns the URL's fragment that opens on it, and
    /// the subject if that is a call.
    fn keep_explanation(
        &self,
        answers: &mut Answers,
        layout: &Layout,
    ) -> Result<(String, Option<Value>)> {
        let found = match &self.explanation {
            Ok(found) => found,
            Err(error) => {
                answers.keep("why?".into(), json!({"error": format!("{error:#}")}))?;
                return Ok(("tab=statistics".into(), None));
            }
        };
        let (subject, catalog) = (&found.subject, self.trace.catalog());
        let (from, to) = (subject.start_ns, subject.start_ns + subject.duration_ns);
        let call =
            (subject.kind != "frame").then(|| json!(Call::named(&self.trace, &subject.event, "")));
        let series = layout.track_of_series(catalog, subject.event.thread, &subject.name);
        let asked = match (call.as_ref().and_then(address_of), series) {
            (Some(address), _) => vec![("why", address)],
            (None, Some(series)) => {
                vec![("series", series.into()), ("at", ((from + to) / 2).to_string())]
            }
            (None, None) => Vec::new(),
        };
        for parameters in [&asked[..], &[]] {
            answers
                .keep(key("why", parameters)?, super::timeline::explained(&self.trace, found))?;
        }
        let margin = (to - from) * 15 / 100 + 10;
        let view = format!("{}_{}", from - margin, to + margin);
        let place = [
            ("view", view),
            ("from", from.to_string()),
            ("to", to.to_string()),
            ("tab", "why".into()),
        ];
        let selected = call.as_ref().and_then(address_of).map(|address| ("event", address));
        let opening = Vec::from_iter(place.into_iter().chain(asked).chain(selected));
        Ok((serde_urlencoded::to_string(opening)?, call))
    }

    /// In words. `counts` has how many of some things the file has, and how many the trace has.
    fn left_out(&self, detail: Option<Window>, counts: [(&str, (u64, u64)); 2]) -> String {
        let totals = self.trace.totals();
        let moment = |time: i64| units::moment(time.min(totals.end) - totals.start);
        let mut words = match detail {
            Some(it) if it.from <= totals.start && it.to > totals.end => {
                "It has every event.".into()
            }
            Some(it) => format!(
                "It has every event from {} to {}. Elsewhere short events are merged, and few have details.",
                moment(it.from),
                moment(it.to)
            ),
            None => "Its short events are merged, and few have details.".into(),
        };
        for (noun, (kept, all)) in counts.into_iter().filter(|(_, (kept, all))| kept < all) {
            words += &format!(
                " It has only {} of the {}.",
                units::count(kept),
                units::counted(all, noun)
            );
        }
        if !self.dropped_fields.is_empty() {
            words += &format!(" These fields were removed: {}.", self.dropped_fields.join(", "));
        }
        words
    }

    /// The collector's own command line and version. A word that may hold a value of a dropped field is left out.
    fn command_line(&self) -> String {
        let words = std::env::args_os().skip(1).map(|word| {
            let word = word.to_string_lossy();
            let may_tell = |key: &String| word.contains(key) && word != *key;
            match self.dropped_fields.iter().any(may_tell) {
                true => "…".into(),
                false => shlex::try_quote(&word).unwrap_or_default().into_owned(),
            }
        });
        format!(
            "collector {} (version {})",
            Vec::from_iter(words).join(" "),
            env!("CARGO_PKG_VERSION")
        )
    }
}
