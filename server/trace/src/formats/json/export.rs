//! Writes a trace as JSON. The order of events is free, so each chunk is formatted and compressed
//! on its own, on all cores.

use std::collections::BTreeMap;
use std::io::Write;

use anyhow::Result;
use rustc_hash::FxHashSet;

use super::own_keys::{self, OwnKeys, StandIns};
use super::write_event::EventWriter;
use super::write_samples::write_samples;
use super::write_spans::SpanWriter;
use super::{BASE_TIME_KEY, holds_samples};
use crate::index::Decoder;
use crate::io::codec::pieces::{Piece, PieceWriter};
use crate::io::parallel;
use crate::model::catalog::{FIRST_MADE_UP_ID, Id, Process};
use crate::model::json::text;
use crate::{Batch, Compression, Event, Nanos, Trace, Window};

/// Text is compressed in pieces of about this length, which stay in the processor's cache.
const PIECE: usize = 256 << 10;

#[derive(Default)]
struct Scratch {
    decoder: Decoder,
    batch: Batch,
    text: Vec<u8>,
}

/// Perfetto reads times as doubles, which from here on cannot hold every nanosecond.
const EXACT_BELOW: Nanos = (1 << 42) * 1000;

/// What to add to every time. Perfetto drops events before zero, and rounds late ones.
fn shift(trace: &Trace) -> Nanos {
    let (start, end) = (trace.totals().start, trace.totals().end);
    let would_round = end >= EXACT_BELOW && !trace.catalog().is_in_whole_micros;
    let would_fit = end - start < Event::MAX_TIME - 1000;
    if (start < 0 || would_round) && would_fit { -start.div_euclid(1000) * 1000 } else { 0 }
}

/// The made-up ids to write threads with. Perfetto takes a `tid` that is zero, missing or out of
/// range for the `pid`. Where that would merge two threads, the odd one gets a made-up id. So do
/// zones that overlap another in part, which Perfetto drops.
fn stand_ins(trace: &Trace, real_pids: BTreeMap<i64, i64>) -> StandIns {
    let (catalog, totals) = (trace.catalog(), &trace.totals().threads);
    let is_odd = |id: &Id| !matches!(id, Id::Text(_) | Id::Number(1..=0xffff_ffff));
    let busy =
        || catalog.threads.iter().zip(0..).filter(|&(_, number)| totals[number as usize].zones > 0);
    let mains = busy().filter(|(thread, number)| {
        !is_odd(&thread.tid) && thread.tid == catalog.process_of(*number).pid
    });
    let mut taken: FxHashSet<_> = mains.map(|(thread, _)| thread.process).collect();
    let used: FxHashSet<_> = catalog.threads.iter().map(|thread| &thread.tid).collect();
    let mut made_up = (FIRST_MADE_UP_ID..).map(Id::Number).filter(|tid| !used.contains(tid));
    let merged = busy().filter(|(thread, _)| is_odd(&thread.tid) && !taken.insert(thread.process));
    let threads = merged.map(|(_, number)| number).zip(&mut made_up).collect();
    let overlaps = trace.totals().overlaps.iter().copied().zip(made_up).collect();
    StandIns { threads, overlaps, real_pids }
}

/// Returns the trace with made-up ids for the processes whose `pid` is out of range, and the real
/// id for each made-up one. Perfetto would take such a `pid` for zero, which merges processes.
fn with_pids_in_range(trace: &Trace) -> (Trace, BTreeMap<i64, i64>) {
    let processes = &trace.catalog().processes;
    let odd = |process: &Process| process.pid.number().filter(|&pid| u32::try_from(pid).is_err());
    let mut real_pids = BTreeMap::new();
    if !processes.iter().any(|process| odd(process).is_some()) {
        return (trace.clone(), real_pids);
    }
    let used: FxHashSet<_> = processes.iter().filter_map(|process| process.pid.number()).collect();
    let mut made_up = (FIRST_MADE_UP_ID..).filter(|pid| !used.contains(pid));
    let mut catalog = trace.catalog().clone();
    for process in &mut catalog.processes {
        if let Some(real) = odd(process)
            && let Some(stand_in) = made_up.next()
        {
            process.pid = Id::Number(stand_in);
            real_pids.insert(stand_in, real);
        }
    }
    (trace.clone().with_catalog(catalog), real_pids)
}

pub(crate) fn export(
    trace: &Trace,
    file: &mut (dyn Write + Send),
    compression: Compression,
) -> Result<()> {
    let (ref trace, real_pids) = with_pids_in_range(trace);
    let (catalog, shift, stand_ins) = (trace.catalog(), shift(trace), stand_ins(trace, real_pids));
    let writer = EventWriter::new(catalog, shift, &stand_ins);
    trace.observer().begin("exporting", trace.totals().events());

    let mut names = Vec::new();
    writer.write_metadata(&mut names);
    // Every event is written behind a comma, which the first must lose.
    let mut is_empty = names.is_empty();
    let mut file = PieceWriter::new(file, compression)?;
    file.write(&[br#"{"traceEvents":["#, names.get(1..).unwrap_or_default()].concat())?;

    let chunks = trace.chunks_in(Window::ALL).map(Ok);
    let format = |Scratch { decoder, batch, text }: &mut Scratch, chunk| {
        trace.load(chunk, decoder, batch)?;
        let mut pieces = Vec::new();
        for (event, extra) in batch.iter() {
            writer.write(text, event, extra);
            if text.len() >= PIECE {
                pieces.push(take_piece(text, compression, pieces.is_empty())?);
            }
        }
        if !text.is_empty() {
            pieces.push(take_piece(text, compression, pieces.is_empty())?);
        }
        Ok((pieces, chunk.events))
    };
    let comma = compression.piece(b",")?;
    let mut append = |pieces: &[Piece]| {
        if !pieces.is_empty() && !std::mem::take(&mut is_empty) {
            file.append(&comma)?;
        }
        pieces.iter().try_for_each(|piece| file.append(piece))
    };
    parallel::map_ordered(chunks, format, |(pieces, events)| {
        trace.observer().advance(events.into());
        append(&pieces)
    })?;
    let mut spans = SpanWriter::new(trace, &writer);
    parallel::map_ordered(
        std::iter::from_fn(|| spans.next_text(PIECE).transpose()),
        |(), mut text| take_piece(&mut text, compression, true),
        |piece| append(&[piece]),
    )?;

    let mut write = |text: &[u8]| file.write(text);
    write(b"\n]")?;
    if trace.has_stacks()
        && !catalog.attachments.iter().any(|attachment| holds_samples(trace, attachment))
    {
        write_samples(trace, &writer, &mut write)?;
    }
    write_keys(trace, shift, &stand_ins, write)?;
    file.finish()
}

/// Writes the top-level members that follow the events, and the end.
fn write_keys(
    trace: &Trace,
    shift: Nanos,
    stand_ins: &StandIns,
    mut write: impl FnMut(&[u8]) -> Result<()>,
) -> Result<()> {
    let (catalog, mut text) = (trace.catalog(), Vec::new());
    for (number, attachment) in trace.attachments(|_| true) {
        text.extend_from_slice(b",\n");
        text::string(&mut text, &attachment.key);
        text.push(b':');
        trace.read_attachment(number, |piece| {
            text.extend_from_slice(piece);
            write(&std::mem::take(&mut text))
        })?;
    }
    let lacks = |key: &str| catalog.attachments.iter().all(|attachment| attachment.key != key);
    if catalog.source_phases.is_empty() && !catalog.is_in_whole_micros && lacks("displayTimeUnit") {
        text.extend_from_slice(b",\n\"displayTimeUnit\":\"ns\"");
    }
    if let Some(base) =
        catalog.epoch.map(|epoch| epoch - shift).filter(|&base| base != 0 && lacks(BASE_TIME_KEY))
    {
        write!(text, ",\n\"{BASE_TIME_KEY}\":{base}")?;
    }
    if let Some(keys) = OwnKeys::of(catalog, shift, stand_ins) {
        write!(text, ",\n\"{}\":", own_keys::KEY)?;
        text::verbatim(&mut text, &serde_json::to_string(&keys)?);
    }
    text.push(b'}');
    write(&text)
}

/// Compresses and empties `text`, without its leading comma if it is a chunk's first.
fn take_piece(text: &mut Vec<u8>, compression: Compression, is_first: bool) -> Result<Piece> {
    let piece = compression.piece(&text[usize::from(is_first)..]);
    text.clear();
    piece
}
