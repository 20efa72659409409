//! Parquet: one row for each event, in time order.

use std::io::Write;
use std::sync::Arc;

use anyhow::{Context, Result};
use parquet::basic::Compression;
use parquet::data_type::{BoolType, ByteArray, ByteArrayType, DataType, DoubleType, Int64Type};
use parquet::file::properties::WriterProperties;
use parquet::file::writer::{SerializedFileWriter, SerializedRowGroupWriter};
use parquet::schema::parser::parse_message_type;
use rustc_hash::FxHashMap;

use crate::extra::Link;
use crate::model::json;
use crate::model::nesting::Nesting;
use crate::model::open_spans::{self, OpenSpans};
use crate::query::Interner;
use crate::{Batch, Catalog, Event, Flags, Kind, Nanos, Trace, Window, extra};

type Out<'a> = &'a mut (dyn Write + Send);

/// `write_group` writes the columns in this order.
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
const GROUP_ROWS: usize = 1 << 18;
const GROUP_BYTES: usize = 8 << 20;

pub(super) fn export(trace: &Trace, file: Out<'_>) -> Result<()> {
    let properties = WriterProperties::builder().set_compression(Compression::SNAPPY).build();
    let mut writer = SerializedFileWriter::new(
        file,
        Arc::new(parse_message_type(SCHEMA)?),
        Arc::new(properties),
    )?;
    let (texts, mut nesting) =
        (Texts::of(trace.catalog()), Nesting::new(trace.catalog().threads.len()));
    let (mut names, mut spans) = (Interner::new(trace.catalog()), OpenSpans::new(trace.catalog()));
    let (mut batch, mut parents, mut shared_names) = (Batch::default(), Vec::new(), Vec::new());
    let mut events = trace.events(Window::ALL).with_progress("exporting");
    loop {
        let mut stack_bytes = 0;
        while batch.events.len() < GROUP_ROWS
            && batch.extras.len() + stack_bytes < GROUP_BYTES
            && let Some((event, extra)) = events.next_event()?
        {
            parents.push(match event.kind {
                Kind::Zone => {
                    nesting.place(&event, |_| names.number(&event, extra)).parent.map(|it| it.0)
                }
                Kind::Span => {
                    let mut found = None;
                    spans.place(&event, extra, |parent| {
                        found = parent.copied();
                        names.number(&event, extra)
                    });
                    found
                }
                _ => nesting.enclosing(&event),
            });
            // A stack is spelled out, and so weighs as much as many rows.
            stack_bytes += if event.kind.has_stack() { 1024 } else { 0 };
            batch.push(event, extra);
        }
        if batch.events.is_empty() {
            return Ok(writer.close().map(drop)?);
        }
        shared_names.extend((shared_names.len()..names.len()).map(|it| text(names.name(it))));
        write_group(
            Group { writer: writer.next_row_group()?, batch: &batch },
            trace,
            &texts,
            parents.iter().map(|&parent| shared_names[parent?].clone()),
        )?;
        batch.clear();
        parents.clear();
    }
}

/// The catalog's texts, in a form that rows share without copying.
struct Texts {
    /// The name, category and file of each site.
    sites: Vec<[Option<ByteArray>; 3]>,
    /// The names of the process, of the thread and of the host.
    threads: Vec<[Option<ByteArray>; 3]>,
    /// Each trigger's time and words, the earliest first.
    triggers: Vec<(Nanos, Option<ByteArray>)>,
}

impl Texts {
    fn of(catalog: &Catalog) -> Texts {
        let sites =
            catalog.sites.iter().map(|site| [&*site.name, &site.category, &site.file].map(text));
        let threads = catalog.threads.iter().map(|thread| {
            let process = &catalog.processes[thread.process as usize];
            [&*process.name, &thread.name, &process.host].map(text)
        });
        let mut triggers: Vec<_> =
            catalog.triggers().map(|(_, it)| (it.start, text(&it.to_string()))).collect();
        triggers.sort_by_key(|&(time, _)| time);
        Texts { sites: sites.collect(), threads: threads.collect(), triggers }
    }

    /// The words of the trigger that lies nearest.
    fn incident(&self, time: Nanos) -> Option<ByteArray> {
        let later = self.triggers.partition_point(|(start, _)| *start < time);
        let neighbours = self.triggers[later.saturating_sub(1)..].iter().take(2);
        neighbours.min_by_key(|(start, _)| start.abs_diff(time))?.1.clone()
    }
}

fn text(text: &str) -> Option<ByteArray> {
    (!text.is_empty()).then(|| text.into())
}

struct Group<'a, 'file> {
    writer: SerializedRowGroupWriter<'a, Out<'file>>,
    batch: &'a Batch,
}

impl Group<'_, '_> {
    fn column<Type: DataType>(
        &mut self,
        mut cell: impl FnMut(&Event, &[u8]) -> Option<Type::T>,
    ) -> Result<()> {
        let mut present = Vec::new();
        let cells = self.batch.iter().map(|(event, extra)| cell(event, extra));
        let values: Vec<_> =
            cells.inspect(|cell| present.push(cell.is_some().into())).flatten().collect();
        let mut column = self.writer.next_column()?.context("more columns than the schema has")?;
        let typed = column.typed::<Type>();
        let is_optional = typed.get_descriptor().max_def_level() > 0;
        typed.write_batch(&values, is_optional.then_some(&present), None)?;
        Ok(column.close()?)
    }
}

fn write_group(
    mut group: Group<'_, '_>,
    trace: &Trace,
    texts: &Texts,
    mut parents: impl Iterator<Item = Option<ByteArray>>,
) -> Result<()> {
    let catalog = trace.catalog();
    let of_site = |site: u32, which: usize| texts.sites[site as usize][which].clone();
    let of_thread =
        |event: &Event, which: usize| texts.threads[event.thread as usize][which].clone();
    let kinds: Vec<_> = (0..=u8::MAX).map(|kind| text(Kind::from(kind).traits().name)).collect();

    group.column::<ByteArrayType>(|event, _| kinds[usize::from(event.kind.number())].clone())?;
    group.column::<ByteArrayType>(|event, extra| {
        let has_own = matches!(event.kind, Kind::Message | Kind::Gap | Kind::Folded)
            || event.kind != Kind::Plot && extra::name(extra).is_some();
        Some(
            if has_own { text(catalog.name(event, extra)) } else { of_site(event.site, 0) }
                .unwrap_or_else(|| "".into()),
        )
    })?;
    group.column::<ByteArrayType>(|event, _| of_site(event.site, 1))?;
    group.column::<ByteArrayType>(|event, _| of_thread(event, 0))?;
    group.column::<Int64Type>(|event, _| catalog.process_of(event.thread).pid.number())?;
    group.column::<ByteArrayType>(|event, _| of_thread(event, 1))?;
    group.column::<Int64Type>(|event, _| catalog.threads[event.thread as usize].tid.number())?;
    group.column::<Int64Type>(|event, _| Some(event.start - trace.totals().start))?;
    group.column::<Int64Type>(|event, _| Some(catalog.epoch? + event.start))?;
    group.column::<Int64Type>(|event, _| Some(event.duration))?;
    group.column::<Int64Type>(|event, _| Some(event.depth.into()))?;
    group.column::<ByteArrayType>(|_, _| parents.next()?)?;
    group.column::<BoolType>(|event, _| Some(event.flags.any(Flags::UNFINISHED)))?;
    group.column::<DoubleType>(|event, extra| match event.kind {
        Kind::Plot => Some(event.plot_value()),
        Kind::Running | Kind::Folded | Kind::FoldedCalls => Some(event.value as f64),
        Kind::Alloc => Some(crate::model::live_allocations::bytes(extra) as f64),
        _ => None,
    })?;
    group.column::<ByteArrayType>(|event, extra| text(&json::arguments(event, extra)))?;
    let mut stacks = FxHashMap::default();
    let spell = |&stack: &u64| {
        let names: Vec<_> =
            catalog.spelled_stack(stack).iter().map(|name| name.replace(';', ":")).collect();
        text(&names.join(";"))
    };
    group.column::<ByteArrayType>(|event, _| {
        event
            .kind
            .has_stack()
            .then(|| stacks.entry(event.value).or_insert_with_key(spell).clone())?
    })?;
    group.column::<ByteArrayType>(|event, _| of_site(event.site, 2))?;
    group.column::<Int64Type>(|event, _| {
        Some(catalog.sites[event.site as usize].line.into()).filter(|&line| line > 0)
    })?;
    group.column::<Int64Type>(|event, extra| {
        open_spans::span_of(event, extra).map(|id| id as i64)
    })?;
    for link in [Link::Parent, Link::Ready] {
        group.column::<Int64Type>(|_, extra| link.of(extra).map(|number| number as i64))?;
    }
    group.column::<ByteArrayType>(|event, _| of_thread(event, 2))?;
    group.column::<ByteArrayType>(|event, _| texts.incident(event.start))?;
    Ok(group.writer.close().map(drop)?)
}
