//! Writes a trace as Perfetto's protobuf, in the order of time.
//!
//! `ids` gives processes and threads ids that fit the format, `sequence` encodes packets, and `slices`
//! keeps the beginnings and ends of each track in order. `events` says what each kind of event becomes.

mod annotations;
mod events;
mod ids;
mod samples;
mod sequence;
mod slices;

use std::io::Write;

use anyhow::Result;

use self::events::EventWriter;
use self::ids::Ids;
use crate::io::codec::pieces::PieceWriter;
use crate::io::parallel;
use crate::{Compression, Trace};

/// Packets are compressed in pieces of about this length, on all cores.
const PIECE: usize = 256 << 10;

pub(crate) fn export(
    trace: &Trace,
    file: &mut (dyn Write + Send),
    compression: Compression,
) -> Result<()> {
    let ids = Ids::new(trace);
    let mut writer = EventWriter::new(trace, &ids)?;
    let mut file = PieceWriter::new(file, compression)?;
    parallel::map_ordered(
        std::iter::from_fn(|| writer.next_packets(PIECE).transpose()),
        |(), packets| compression.piece(&packets),
        |piece| file.append(&piece),
    )?;
    file.finish()
}
