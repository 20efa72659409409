//! Rewrites what earlier versions wrote as the current version would have. No other module knows the old
//! layouts, and `docs/reference/formats.md` says how they differ.
//!
//! Old chunks are stored as they came, and upgraded each time that they are read.

use std::borrow::Cow;
use std::collections::BTreeMap;

use tickscope_ring::Layout;
use tickscope_ring::blackbox::Shape;
use tickscope_wire::columns::{MAX_EVENTS, Payload, RowWriter};
use tickscope_wire::meta::{self, Cpu, Definition, PlotStyle, Position, Site, Stack};
use tickscope_wire::varint::{MALFORMED, Reader, unzigzag};
use tickscope_wire::{ChunkKind, Error, Header, extra};

use crate::model::catalog::{Ending, Id};
use crate::store::catalog_items::CatalogItem;
use crate::store::{CATALOG, SORTED};
use crate::{Cause, Event, Flags, Kind, Nanos};

/// Version 1 left the header's byte for the version zero.
fn is_old(header: &Header) -> bool {
    header.version == 0
}

/// The current form of a chunk's payload, or of the pieces of a catalog together.
pub(crate) fn message<'a>(header: &Header, payload: &'a [u8]) -> Result<Cow<'a, [u8]>, Error> {
    Ok(Cow::Owned(match header.kind {
        _ if !is_old(header) => return Ok(payload.into()),
        ChunkKind::EVENTS | SORTED => events(payload)?,
        ChunkKind::DEFINITIONS => meta::encode_items(meta::decode::<Vec<Definition>>(payload)?),
        CATALOG => catalog(payload)?,
        _ => return Ok(payload.into()),
    }))
}

/// The current form of a black box's [`Shape`]. Old rings read as new ones that have no keys.
pub(crate) fn shape<'a>(header: &Header, payload: &'a [u8]) -> Result<Cow<'a, [u8]>, Error> {
    if !is_old(header) {
        return Ok(payload.into());
    }
    let (_, slots, small, large, reserve, tail): (u32, _, _, _, _, _) = meta::decode(payload)?;
    let layout = Layout { slots, small, large, reserve, tail, keys: 0 };
    Ok(meta::encode(&Shape { version: 1, layout }).into())
}

/// The current form of a checkpoint of a black box whose [`Shape`] has this version. In version 1, an
/// open zone also had its row, as its third field. Up to version 2, a thread had nothing of folded zones.
pub(crate) fn checkpoint(version: u32, payload: &[u8]) -> Result<Cow<'_, [u8]>, Error> {
    type Reading = (u64, Nanos);
    type Timebase = (Reading, i64, Reading, bool, Option<Reading>, Nanos);
    type Lock = (Nanos, u64, u32, u8, bool);
    type BeforeZones = (u32, [u32; 2], bool, [u64; 2], Vec<u8>, Nanos, Vec<Lock>, u32);
    type Checkpoint<Zone> = (Position, Timebase, Vec<(u32, BeforeZones, Vec<Zone>, [Vec<u8>; 2])>);

    fn upgrade<Zone: bincode::Decode<()>>(
        payload: &[u8],
        upgrade_zone: fn(Zone) -> (Nanos, u64, [u32; 3]),
    ) -> Result<Vec<u8>, Error> {
        let (position, timebase, threads): Checkpoint<Zone> = meta::decode(payload)?;
        let threads = threads.into_iter().map(|(slot, before, zones, after)| {
            let (folded_until, held): (Nanos, Vec<u64>) = (0, Vec::new());
            let zones: Vec<_> = zones.into_iter().map(upgrade_zone).collect();
            (slot, before, zones, after, folded_until, held)
        });
        Ok(meta::encode(&(position, timebase, threads.collect::<Vec<_>>())))
    }
    Ok(match version {
        1 => {
            upgrade(payload, |(start, chunk, _, rest): (_, _, u32, _)| (start, chunk, rest))?.into()
        }
        2 => upgrade(payload, |zone| zone)?.into(),
        _ => payload.into(),
    })
}

/// Upgrades a catalog. In version 1, it was one message of ten fields, and an ending was its words.
fn catalog(payload: &[u8]) -> Result<Vec<u8>, Error> {
    type Process = (Id, String, Option<String>, u64, Nanos, Vec<Cpu>, BTreeMap<String, String>);
    type Lists = (Vec<Process>, Vec<(u32, Id, String)>, Vec<Site>, Vec<Stack>);
    type Imported = (Vec<(u32, u8, String, String)>, Vec<(String, u64, u32)>, Vec<(u8, u64)>);
    type Catalog = (Lists, Vec<(String, PlotStyle)>, Option<Nanos>, bool, Imported);

    let (lists, plots, epoch, is_in_whole_micros, imported): Catalog = meta::decode(payload)?;
    let ((processes, threads, sites, stacks), (metadata, attachments, phases)) = (lists, imported);
    let processes =
        processes.into_iter().map(|(pid, name, ending, origin, anchor, cpus, missing)| {
            let ending = ending.map(|words| Ending::from_words(&words));
            let ending = ending.map(|Ending { cause, detail }| (cause, detail));
            CatalogItem::Process { pid, name, ending, origin, anchor, cpus, missing }
        });
    let items = processes
        .chain(threads.into_iter().map(CatalogItem::Thread))
        .chain(sites.into_iter().map(CatalogItem::Site))
        .chain(stacks.into_iter().map(CatalogItem::Stack))
        .chain(plots.into_iter().map(CatalogItem::Plot))
        .chain([CatalogItem::Clock { epoch, is_in_whole_micros }])
        .chain(metadata.into_iter().map(CatalogItem::Metadata))
        .chain(attachments.into_iter().map(CatalogItem::Attachment))
        .chain(phases.into_iter().map(CatalogItem::SourcePhase));
    Ok(meta::encode_items(items))
}

/// A column of LEB128 numbers, whose last one repeats for ever.
struct Column<'a> {
    rest: Reader<'a>,
    last: u64,
}

impl Column<'_> {
    #[inline(always)]
    fn next<T: TryFrom<u64>>(&mut self) -> Result<T, Error> {
        if !self.rest.0.is_empty() {
            self.last = self.rest.number()?;
        }
        T::try_from(self.last).map_err(|_| MALFORMED)
    }
}

fn events(payload: &[u8]) -> Result<Vec<u8>, Error> {
    let (mut reader, mut total) = (Reader(payload), 0);
    let (mut rows, mut upgraded) = (RowWriter::default(), Payload::default());
    while !reader.0.is_empty() {
        let (thread, kind, count) =
            (reader.number()?, Kind::from(reader.number::<u8>()?), reader.number::<u32>()?);
        total += u64::from(count);
        Error::check_limit("events in a chunk", total, MAX_EVENTS as u64)?;
        let mut columns = [Reader(&[]); 7];
        for column in &mut columns {
            let len = reader.number()?;
            column.0 = reader.take(len)?;
        }
        section(kind, count, columns, &mut rows)?;
        rows.finish(thread, kind, &mut upgraded);
    }
    Ok(upgraded.take_bytes())
}

fn section(
    kind: Kind,
    count: u32,
    columns: [Reader<'_>; 7],
    rows: &mut RowWriter,
) -> Result<(), Error> {
    let [numbers @ .., mut places, mut extras] = columns;
    let [mut sites, mut shapes, mut gaps, mut durations, mut values] =
        numbers.map(|rest| Column { rest, last: 0 });
    // The next row that has extra bytes, and their length.
    let mut next_place = |row: u32| match places.0 {
        [] => Ok(None),
        _ => Ok(Some((row.saturating_add(places.number()?), places.number()?))),
    };
    let (mut place, mut last) = (next_place(0)?, Event::default());
    for row in 0..count {
        let shape: u64 = shapes.next()?;
        let depth = u16::try_from(shape >> 3).map_err(|_| MALFORMED)?;
        let base = last.start.wrapping_add(if depth > last.depth { 0 } else { last.duration });
        let (start, duration) = (base.wrapping_add(unzigzag(gaps.next()?)), durations.next()?);
        let (site, value, flags) = (sites.next()?, values.next()?, Flags(shape as u8 & 7));
        last = Event { start, duration, value, site, depth, flags, ..last };

        let mut extra: &[u8] = &[];
        if let Some((_, len)) = place.filter(|&(with_extra, _)| with_extra == row) {
            (extra, place) = (extras.take(len)?, next_place(row)?);
        }
        if kind == Kind::Ending {
            let cause = extra::text(extra).and_then(Cause::from_words).unwrap_or_default();
            last.value = cause.0;
        }
        rows.push(&last, extra);
    }
    Ok(())
}
