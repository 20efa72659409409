//! Parquet: one row for each event, in time order.

mod columns;

use std::borrow::Cow;
use std::io::Write;
use std::sync::Arc;

use anyhow::Result;
use parquet::data_type::{BoolType, ByteArrayType, DoubleType, Int64Type};
use parquet::file::writer::SerializedFileWriter;
use parquet::schema::parser::parse_message_type;
use parquet::schema::types::SchemaDescriptor;
use rustc_hash::FxHashMap;

use self::columns::{Cell, Columns, Encoded};
use crate::extra::Link;
use crate::index::Cursor;
use crate::io::parallel;
use crate::model::json;
use crate::model::nesting::Nesting;
use crate::model::open_spans::{self, OpenSpans};
use crate::query::Interner;
use crate::{Batch, Event, Flags, Kind, Nanos, Trace, Window, extra};

/// `encode` writes the columns in this order.
const SCHEMA: &str = "message event {
    required binary kind (STRING);
    required binary name (STRING);
    optional binary category (STRING);
    optional binary process (STRING);
    optional int64 pid;
    optional binary thread (STRING);
    optional int64 tid;
    required int64 start_ns;
    optional int64 unix_ns;
    required int64 duration_ns;
    required int64 depth;
    optional binary parent (STRING);
    required boolean unfinished;
    optional double value;
    optional binary args (STRING);
    optional binary stack (STRING);
    optional binary file (STRING);
    optional int64 line;
    optional int64 span_id;
    optional int64 parent_span_id;
    optional int64 ready_ns;
    optional binary host (STRING);
    optional binary incident (STRING);
}";

/// A row group ends at this many rows, or bytes of their texts.
const GROUP_ROWS: usize = 1 << 17;
const GROUP_BYTES: usize = 8 << 20;

pub(super) fn export(trace: &Trace, file: &mut (dyn Write + Send)) -> Result<()> {
    let mut writer = SerializedFileWriter::new(
        file,
        Arc::new(parse_message_type(SCHEMA)?),
        columns::properties(),
    )?;
    let (catalog, schema) = (trace.catalog(), writer.schema_descr().clone());
    let mut triggers = Vec::from_iter(catalog.triggers().map(|(_, it)| (it.start, it.to_string())));
    triggers.sort();
    let mut groups = Groups {
        events: trace.events(Window::ALL).with_progress("exporting"),
        names: Interner::new(catalog),
        nesting: Nesting::new(catalog.threads.len()),
        spans: OpenSpans::new(catalog),
    };
    parallel::map_ordered(
        std::iter::from_fn(|| groups.next().transpose()),
        |(), group| encode(&group, (trace, &triggers), &schema),
        |columns| {
            let mut group = writer.next_row_group()?;
            columns
                .into_iter()
                .try_for_each(|(pages, closed)| group.append_column(&pages, closed))?;
            Ok(group.close().map(drop)?)
        },
    )?;
    Ok(writer.close().map(drop)?)
}

/// The events of one row group.
#[derive(Default)]
struct Group {
    batch: Batch,
    /// The number of the name of each event's parent, and those names.
    parents: Vec<Option<u32>>,
    names: FxHashMap<u32, String>,
}

struct Groups<'a> {
    events: Cursor<'a>,
    names: Interner<'a>,
    nesting: Nesting<u32>,
    spans: OpenSpans<'a, u32>,
}

impl Groups<'_> {
    fn next(&mut self) -> Result<Option<Group>> {
        let (mut group, mut stack_bytes) = (Group::default(), 0);
        group.batch.events.reserve(GROUP_ROWS);
        while group.parents.len() < GROUP_ROWS
            && group.batch.extras.len() + stack_bytes < GROUP_BYTES
            && let Some((event, extra)) = self.events.next_event()?
        {
            let mut parent = None;
            let mut tag = |found| {
                parent = found;
                self.names.number(&event, extra) as u32
            };
            match event.kind {
                Kind::Zone => self.nesting.place(&event, tag),
                Kind::Span => self.spans.place(&event, extra, |found| tag(found.copied())),
                _ => parent = self.nesting.enclosing(&event),
            }
            if let Some(name) = parent {
                group.names.entry(name).or_insert_with(|| self.names.name(name as usize).into());
            }
            // A stack is spelled out, and so weighs as much as many rows.
            stack_bytes += if event.kind.has_stack() { 1024 } else { 0 };
            group.parents.push(parent);
            group.batch.push(event, extra);
        }
        Ok(Some(group).filter(|group| !group.parents.is_empty()))
    }
}

/// The place of the trigger that lies nearest to `time`.
fn nearest(triggers: &[(Nanos, String)], time: Nanos) -> Option<usize> {
    let later = triggers.partition_point(|(start, _)| *start < time);
    (later.saturating_sub(1)..triggers.len())
        .take(2)
        .min_by_key(|&at| triggers[at].0.abs_diff(time))
}

fn text<'a>(text: impl Into<Cow<'a, str>>) -> Option<Cell<'a>> {
    Some(text.into()).filter(|text| !text.is_empty()).map(Cell::Text)
}

/// `triggers` has each one's time and words, the earliest first.
fn encode(
    group: &Group,
    (trace, triggers): (&Trace, &[(Nanos, String)]),
    schema: &SchemaDescriptor,
) -> Result<Vec<Encoded>> {
    let (catalog, batch, mut out) = (trace.catalog(), &group.batch, Columns::new(schema));
    let keys = |key: fn(&Event) -> u32| Vec::from_iter(batch.events.iter().map(key));
    let (sites, threads) = (keys(|event| event.site), keys(|event| event.thread));
    let event = |row: usize| (&batch.events[row], batch.extra(&batch.events[row]));
    let site = |row: usize| &catalog.sites[sites[row] as usize];
    let thread = |row: usize| &catalog.threads[threads[row] as usize];
    let process = |row: usize| catalog.process_of(threads[row]);
    let or_none = |key: Option<u32>| key.map_or(0, |key| key + 1);

    out.repeating(&keys(|event| event.kind.number().into()), |row| {
        text(event(row).0.kind.traits().name)
    })?;
    let name = |row: usize| match event(row) {
        (plot @ Event { kind: Kind::Plot, .. }, _) => catalog.name(plot, &[]),
        (event, extra) => catalog.name(event, extra),
    };
    let name_key = |(row, (event, extra)): (u32, (&Event, &[u8]))| {
        let has_own = matches!(event.kind, Kind::Message | Kind::Gap | Kind::Folded)
            || extra::name(extra).is_some();
        if has_own { u32::MAX - row } else { event.site }
    };
    out.repeating(&Vec::from_iter((0..).zip(batch.iter()).map(name_key)), |row| {
        Some(Cell::Text(name(row).into()))
    })?;
    out.repeating(&sites, |row| text(&site(row).category))?;
    out.repeating(&threads, |row| text(&process(row).name))?;
    out.repeating(&threads, |row| process(row).pid.number().map(Cell::Number))?;
    out.repeating(&threads, |row| text(&thread(row).name))?;
    out.repeating(&threads, |row| thread(row).tid.number().map(Cell::Number))?;
    out.varying::<Int64Type>(batch, |event, _| Some(event.start - trace.totals().start))?;
    out.varying::<Int64Type>(batch, |event, _| Some(catalog.epoch? + event.start))?;
    out.varying::<Int64Type>(batch, |event, _| Some(event.duration))?;
    out.repeating(&keys(|event| event.depth.into()), |row| {
        Some(Cell::Number(event(row).0.depth.into()))
    })?;
    let parents = Vec::from_iter(group.parents.iter().copied().map(or_none));
    out.repeating(&parents, |row| text(&group.names[&group.parents[row]?]))?;
    out.varying::<BoolType>(batch, |event, _| Some(event.flags.any(Flags::UNFINISHED)))?;
    out.varying::<DoubleType>(batch, |event, extra| match event.kind {
        Kind::Plot => Some(event.plot_value()),
        Kind::Running | Kind::Folded | Kind::FoldedCalls => Some(event.value as f64),
        Kind::Alloc => Some(crate::model::live_allocations::bytes(extra) as f64),
        _ => None,
    })?;
    out.varying::<ByteArrayType>(batch, |event, extra| {
        let has_none =
            event.kind == Kind::Zone && extra.is_empty() && !event.flags.any(Flags::UNFINISHED);
        let arguments = (!has_none).then(|| json::arguments(event, extra))?;
        (!arguments.is_empty()).then(|| arguments.into_bytes().into())
    })?;
    let stacks = keys(|event| if event.kind.has_stack() { event.value as u32 } else { 0 });
    out.repeating(&stacks, |row| {
        let names = catalog.spelled_stack(stacks[row].into()).into_iter();
        text(Vec::from_iter(names.map(|name| name.replace(';', ":"))).join(";"))
    })?;
    out.repeating(&sites, |row| text(&site(row).file))?;
    out.repeating(&sites, |row| (site(row).line > 0).then(|| Cell::Number(site(row).line.into())))?;
    out.varying::<Int64Type>(batch, |event, extra| {
        open_spans::span_of(event, extra).map(|id| id as i64)
    })?;
    for link in [Link::Parent, Link::Ready] {
        out.varying::<Int64Type>(batch, |_, extra| link.of(extra).map(|number| number as i64))?;
    }
    out.repeating(&threads, |row| text(&process(row).host))?;
    let incident = |event: &Event| nearest(triggers, event.start);
    let incidents =
        Vec::from_iter(batch.events.iter().map(|it| or_none(incident(it).map(|at| at as u32))));
    out.repeating(&incidents, |row| text(&triggers[incident(event(row).0)?].1))?;
    Ok(out.encoded)
}
