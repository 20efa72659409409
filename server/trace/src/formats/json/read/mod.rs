//! Imports Chrome-format JSON, in bounded memory.
//!
//! `blocks` cuts the text, `events` reads each block, `document` checks that the cuts were right,
//! `gather` builds the catalog, and [`crate::import`] joins beginnings with ends, and the points
//! of flows, between two sorts.

mod blocks;
mod document;
mod events;
mod flow_points;
mod gather;
pub(crate) mod profiles;
mod samples;
mod top_level;

use std::fs::File;
use std::io::{ErrorKind, Read};
use std::sync::Arc;

use anyhow::{Result, bail};

use self::document::Document;
pub(crate) use self::gather::Gatherer;
use self::top_level::TopLevel;
use crate::import::{Pairer, write_sorted};
use crate::index::Writer;
use crate::io::parallel;
use crate::{Compression, Nanos, Observer, Trace};

/// A trace that starts after this, in 2001, is taken to count from the Unix epoch.
const EARLIEST_UNIX_TIME: Nanos = 1_000_000_000_000_000_000;

/// How much an import holds in memory. The result does not depend on the budget.
#[derive(Clone, Copy)]
pub struct Budget {
    /// The bytes of text that one thread reads at a time.
    pub block: usize,
    /// The bytes of events that are sorted without a scratch file.
    pub sort: usize,
}

impl Default for Budget {
    fn default() -> Budget {
        Budget { block: 512 << 10, sort: 64 << 20 }
    }
}

/// Reads the JSON of `source` into the empty `file`, and opens that. Text in UTF-16 needs its BOM.
pub fn import(
    source: impl Read + Send,
    file: File,
    compression: Compression,
    budget: Budget,
    observer: Arc<dyn Observer>,
) -> Result<Trace> {
    let Document { mut gatherer, mut top_level, mut warnings, first_out_of_range, broken, .. } =
        read(source, budget)?;
    if let Some((count, at)) = broken {
        warnings.push(format!("events with a quote that is not escaped are left out: {count} of them, the first at byte {at}"));
    }
    if let count @ 1.. = gatherer.settle_time_zero()? {
        warnings.push(format!("events that have no time, since `ts` is 0 and the trace lies far from there, are left out: {count} of them"));
    }
    // A member that was understood is no attachment.
    if top_level.has(super::own_keys::KEY) {
        warnings.push("its key `tickscope` is not as tickscope writes it, so source places, plot styles and endings are missing".into());
    }
    read_samples(&top_level, &mut gatherer, &mut warnings);
    warnings.extend(out_of_range_warning(gatherer.out_of_range, first_out_of_range));
    let Gatherer {
        mut catalog,
        exported_stacks,
        mut whole,
        halves,
        flows,
        events,
        start,
        end,
        timeless,
        ..
    } = gatherer;
    catalog.attachments = top_level.attachments.clone();
    catalog.epoch = top_level.epoch.or((events > 0 && start > EARLIEST_UNIX_TIME).then_some(0));
    let threads = top_level.own_keys.real_threads(&catalog);
    // An export of ours may have joined several ranks, and tells of each process itself.
    for process in catalog.processes.iter_mut().filter(|_| !top_level.own_keys.has_details()) {
        (process.rank, process.host) = (top_level.rank, top_level.host.clone());
    }
    std::mem::take(&mut top_level.own_keys).apply(&mut catalog);

    observer.begin("sorting", 0);
    let mut pairer = Pairer::new((&catalog, &exported_stacks), &mut whole, end, budget.sort);
    halves.drain(|event, extra| pairer.take(event, extra))?;
    pairer.finish()?;
    warnings.extend(pairer.warnings());
    let whole = flows.finish(&catalog, whole, budget.sort / 2)?;
    if timeless > 0 {
        warnings.push(format!(
            "events without `ts` are kept, but lie nowhere in time: {timeless} of them"
        ));
    }
    warnings.iter().for_each(|warning| observer.warn(warning));

    let mut writer = Writer::new(file, &catalog, compression)?;
    top_level.write(&mut writer)?;
    drop(catalog);
    observer.begin("sorting", events);
    write_sorted(whole, &threads, &mut writer, end, &*observer)?;
    writer.finish(observer).map(|trace| trace.with_warnings(warnings))
}

fn read(source: impl Read + Send, budget: Budget) -> Result<Document> {
    let text = encoding_rs_io::DecodeReaderBytesBuilder::new().utf8_passthru(true).build(source);
    let (mut document, mut is_cut) = (Document::new(Gatherer::new(budget.sort)), false);
    parallel::map_ordered(
        blocks::blocks(text, budget.block).map(Ok),
        |(), block| Ok((events::read(&block.text, false), block)),
        |(guess, block)| {
            document.feed(&block.text, guess)?;
            match block.failure {
                Some(error) if error.kind() == ErrorKind::UnexpectedEof => is_cut = true,
                Some(error) => bail!("at byte {} of its text: {error}", document.len()),
                None => {}
            }
            Ok(())
        },
    )?;
    document.finish(is_cut).map(|()| document)
}

/// Makes samples of the top-level members that hold some, and of V8's profiles.
fn read_samples(top_level: &TopLevel, gatherer: &mut Gatherer, warnings: &mut Vec<String>) {
    if let Err(error) = samples::read(top_level, gatherer) {
        warnings.push(format!("its samples are kept, but could not all be read: {error}"));
    }
    match profiles::read(gatherer) {
        Ok(0) => {}
        Ok(count) => warnings.push(format!(
            "`ProfileChunk` events that are damaged or lack their `Profile` lose samples: {count} of them"
        )),
        Err(error) => {
            warnings.push(format!("its profiles are kept, but could not all be read: {error}"))
        }
    }
}

/// The warning about `count` events with a time that no trace can hold, the first at byte `first`.
fn out_of_range_warning(count: u64, first: Option<u64>) -> Option<String> {
    let first = first.map(|at| format!(", the first at byte {at}")).unwrap_or_default();
    (count > 0).then(|| format!(
            "events with a time that is not within 126 years of zero are left out, or unfinished if it \
             is their end: {count} of them{first}; `ts` and `dur` must be in microseconds"
))
}
