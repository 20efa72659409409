//! Writes a trace as Perfetto's protobuf, in the order of time.
//!
//! `ids` gives processes and threads ids that fit the format, `sequence` encodes packets, and `slices`
//! keeps the beginnings and ends of each track in order. `events` says what each kind of event becomes, as
//! `steps` that all cores encode.

mod annotations;
mod events;
mod ids;
mod samples;
mod sequence;
mod slices;
mod steps;

use std::io::Write;

use anyhow::Result;

use self::events::EventWriter;
use self::ids::Ids;
use super::wire::Message;
use crate::io::codec::pieces::PieceWriter;
use crate::io::parallel;
use crate::{Compression, Trace};

/// Packets are encoded and compressed in pieces of about this length. Each piece interns its names anew.
const PIECE: usize = 2 << 20;

pub(crate) fn export(
    trace: &Trace,
    file: &mut (dyn Write + Send),
    compression: Compression,
) -> Result<()> {
    let ids = Ids::new(trace);
    let (start, mut head) = (trace.totals().start, Message::default());
    if let Some(now) = trace.catalog().epoch.map(|epoch| epoch + start).filter(|now| *now >= 0) {
        sequence::tie_to_wall_clock(&mut head, start + ids.shift, now);
    }
    ids.describe(&mut head)?;
    let (mut writer, mut file) =
        (EventWriter::new(trace, &ids), PieceWriter::new(file, compression)?);
    file.write(&head.0)?;
    parallel::map_ordered(
        std::iter::from_fn(|| writer.next_steps(PIECE).transpose()),
        |(), steps| compression.piece(&steps.encode(trace.catalog(), &ids)),
        |piece| file.append(&piece),
    )?;
    file.finish()
}
