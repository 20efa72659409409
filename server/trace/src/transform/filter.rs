use std::fs::File;
use std::sync::Arc;

use anyhow::Result;
use rustc_hash::FxHashSet;

use super::dropped_fields::DroppedFields;
use super::memory_dumps::{self, KeptDumps};
use super::{last_values, lineage};
use crate::formats::{self, json};
use crate::index::Writer;
use crate::io::output::{Output, scratch_file};
use crate::model::catalog::Attachment;
use crate::model::json::scan;
use crate::{Catalog, Compression, Event, Kind, Observer, Selection, Silent, Trace, Window};

/// What a filter leaves out of the events that it selects.
#[derive(Default)]
pub struct Thinning {
    /// How many of Chrome's memory dumps to keep.
    pub keep_memory_dumps: Option<usize>,
    /// The keys of the fields to remove. They can still select.
    pub dropped_fields: Vec<String>,
    /// Whether to keep the frame marks at the window's end, without which a frame that ends there is lost.
    pub closes_frames: bool,
}

/// Writes the selected events to `output`, and returns that trace. It opens alone: it has all names,
/// the whole of each zone that reaches into the window, and each plot's last value from before it.
pub fn filter(
    trace: &Trace,
    selection: &Selection,
    thinning: &Thinning,
    output: &Output,
    compression: Option<Compression>,
) -> Result<Trace> {
    formats::produce(output, compression, trace.compression(), |file, compression| {
        thinning.write(trace, selection, file, compression)
    })
}

/// Does what [`filter`] does, into a file that has no name.
pub fn filtered(trace: &Trace, selection: &Selection, thinning: &Thinning) -> Result<Trace> {
    thinning.write(trace, selection, scratch_file()?, Compression::LZ4)
}

impl Thinning {
    fn write(
        &self,
        trace: &Trace,
        selection: &Selection,
        file: File,
        compression: Compression,
    ) -> Result<Trace> {
        let dumps = (self.keep_memory_dumps)
            .map(|count| KeptDumps::choose(trace, selection.window, count))
            .transpose()?;
        let (dropped, closes_frames) = (DroppedFields(&self.dropped_fields), self.closes_frames);
        let has_attachment = &|attachment: &Attachment| !dropped.has_attachment(&attachment.key);
        Excerpt { trace, selection, dumps, dropped, closes_frames, has_attachment, is_quiet: false }
            .write(file, compression)
    }
}

/// A part of a trace.
pub(super) struct Excerpt<'a> {
    pub trace: &'a Trace,
    pub selection: &'a Selection,
    pub dumps: Option<KeptDumps>,
    pub dropped: DroppedFields<'a>,
    pub closes_frames: bool,
    pub has_attachment: &'a dyn Fn(&Attachment) -> bool,
    /// Whether to report no progress, because the caller does.
    pub is_quiet: bool,
}

impl Excerpt<'_> {
    pub(super) fn write(&self, file: File, compression: Compression) -> Result<Trace> {
        let Excerpt { trace, selection, .. } = *self;
        let attachments: Vec<_> = trace
            .attachments(|attachment| {
                (self.has_attachment)(attachment) && !json::holds_samples(trace, attachment)
            })
            .collect();
        let catalog = Catalog {
            attachments: attachments.iter().map(|&(_, attachment)| attachment.clone()).collect(),
            ..self.catalog()
        };
        let mut writer = Writer::new(file, &catalog, compression)?;
        for (new, (old, _)) in attachments.into_iter().enumerate() {
            trace.read_attachment(old, |piece| writer.attach(new, piece))?;
        }

        let (mut matcher, mut kept_blocks) = (selection.matcher(trace), FxHashSet::default());
        let mut push = |event: &Event, extra: &[u8]| {
            let mut is_kept = matcher.matches(event, extra)?
                && self
                    .dumps
                    .as_ref()
                    .is_none_or(|dumps| dumps.keeps(event, catalog.category(event), extra));
            // An allocation that is picked by a field keeps its free, wherever that is, or it would seem a leak.
            if matches!(event.kind, Kind::Alloc | Kind::Free) && !selection.conditions.is_empty() {
                let block = (catalog.process_number(event.thread), event.value);
                match event.kind {
                    Kind::Alloc => kept_blocks.extend(is_kept.then_some(block)),
                    _ => is_kept |= kept_blocks.remove(&block) || event.value == Event::WHOLE_POOL,
                }
            }
            if is_kept { writer.push(event, &self.dropped.remove(event, extra)) } else { Ok(()) }
        };
        let from = selection.window.from;
        let is_within = (trace.totals().start + 1..=trace.totals().end).contains(&from);
        let mut repeated = is_within.then(|| last_values::samples(trace, from)).transpose()?;
        let to = selection.window.to;
        let events = trace.events(Window::new(from, to.saturating_add(self.closes_frames.into())));
        let mut events =
            if self.is_quiet { events.on_all_cores() } else { events.with_progress("filtering") };
        loop {
            let next = events.next_event()?;
            if let Some(samples) =
                repeated.take_if(|_| next.is_none_or(|(event, _)| event.start >= from))
            {
                samples.iter().try_for_each(|(sample, extra)| push(sample, extra))?;
            }
            let Some((event, extra)) = next else { break };
            if event.start < to || event.kind == Kind::Frame {
                push(&event, extra)?;
            }
        }
        writer.finish(if self.is_quiet {
            Arc::new(Silent) as Arc<dyn Observer>
        } else {
            trace.observer().clone()
        })
    }

    /// The trace's catalog, with every process marked as coming from it.
    fn catalog(&self) -> Catalog {
        let (mut catalog, totals) = (lineage::marked_catalog(self.trace), self.trace.totals());
        catalog.source_phases.clear();
        self.dropped.remove_from_catalog(&mut catalog);
        catalog.is_in_whole_micros &=
            self.selection.window.from <= totals.start || self.selection.window.from % 1000 == 0;
        if self.dumps.is_some() {
            catalog.metadata.retain(|event| {
                !memory_dumps::is_clutter(
                    event.phase,
                    &scan::decode(scan::member(&event.members, "cat").unwrap_or_default()),
                )
            });
        }
        catalog
    }
}
