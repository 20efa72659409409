//! Imports Perfetto's protobuf one packet at a time, in bounded memory.
//!
//! `packets` cuts the file, and `dispatch` follows the state that packets build up: `sequences`,
//! `clocks` and `tracks`. `events` turns each track event into what the same event is in JSON, so that
//! [`crate::import`] sorts and pairs both formats alike.

mod annotations;
mod clocks;
mod counters;
mod dispatch;
mod events;
mod flows;
mod gpu_stages;
mod late;
mod machines;
mod omissions;
mod packets;
mod samples;
mod sequences;
mod track_event;
mod tracks;

use std::fs::File;
use std::io::Read;
use std::sync::Arc;

use anyhow::{Result, bail};

use self::dispatch::Dispatcher;
use self::omissions::Loss;
use crate::formats::json::own_keys::OwnKeys;
use crate::formats::json::{Budget, Gatherer, profiles};
use crate::import::{Pairer, write_sorted};
use crate::index::Writer;
use crate::{Catalog, Compression, Observer, Trace};

/// Reads the packets that `open` gives into the empty `file`, and opens that. They are read a second time if the
/// snapshot of a clock comes after that clock's events.
pub fn import<Packets: Read>(
    open: impl Fn() -> Result<Packets>,
    file: File,
    compression: Compression,
    budget: Budget,
    observer: Arc<dyn Observer>,
) -> Result<Trace> {
    let read = |clocks| {
        let (mut dispatcher, mut skipped) = (Dispatcher::new(budget.sort, clocks), 0);
        let stop = packets::read(open()?, budget.block, &mut skipped, |packet, at| {
            dispatcher.take(packet, at)
        })?;
        anyhow::Ok((dispatcher, stop, skipped))
    };
    let mut first = read(Default::default())?;
    let (dispatcher, stop, skipped) = match first.0.late_clocks() {
        Some(clocks) => {
            drop(first);
            read(clocks)?
        }
        None => first,
    };
    let (mut converter, epoch, own_keys) = dispatcher.finish();
    converter.omissions.add(Loss::NoPacket, skipped);
    let mut warnings = Vec::new();
    match stop {
        Some(stop) if converter.gatherer.events == 0 && stop.is_fatal_without_events() => {
            bail!("{stop}")
        }
        Some(stop) => warnings.push(format!("{stop}; every whole packet before that was read")),
        None => {}
    }

    observer.begin("sorting", 0);
    let (mut gatherer, late, mut omissions) = converter.finish()?;
    match profiles::read(&mut gatherer) {
        Ok(count) => omissions.add(Loss::Profile, count),
        Err(error) => warnings.push(format!("its profiles could not all be read: {error}")),
    }
    let Gatherer { mut catalog, exported_stacks, mut whole, halves, flows, events, end, .. } =
        gatherer;
    catalog.epoch = epoch;
    let threads = own_keys.real_threads(&catalog);
    apply(own_keys, &mut catalog);

    let mut pairer = Pairer::new((&catalog, &exported_stacks), &mut whole, end, budget.sort);
    halves.drain(|event, extra| {
        let (event, extra) = late.place(event, extra);
        pairer.take(event, &extra)
    })?;
    pairer.finish()?;
    warnings.extend(omissions.warnings().chain(pairer.warnings()));
    let whole = flows.finish(&catalog, whole, budget.sort / 2)?;
    warnings.iter().for_each(|warning| observer.warn(warning));

    let mut writer = Writer::new(file, &catalog, compression)?;
    drop(catalog);
    observer.begin("sorting", events);
    write_sorted(whole, &threads, &mut writer, end, &*observer)?;
    writer.finish(observer).map(|trace| trace.with_warnings(warnings))
}

/// Applies tickscope's own keys, but keeps the place in the source that each event has told. The
/// keys give a colour only to a site without a place, and know one place for each name.
fn apply(own_keys: OwnKeys, catalog: &mut Catalog) {
    let places = catalog.sites.iter_mut().map(|site| (std::mem::take(&mut site.file), site.line));
    let places: Vec<_> = places.collect();
    own_keys.apply(catalog);
    for (site, place) in catalog.sites.iter_mut().zip(places).filter(|(_, it)| !it.0.is_empty()) {
        (site.file, site.line) = place;
    }
}
