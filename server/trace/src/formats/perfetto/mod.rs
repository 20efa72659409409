//! Perfetto's protobuf: a list of packets, of which track events and samples are modelled.

mod read;
mod schema;
mod wire;
mod write;

use std::io::Read;
use std::path::Path;

pub use read::import;
pub(crate) use write::export;

use crate::Format;

/// This many of a file's first bytes tell protobuf from JSON, in gzip too.
pub(crate) const HEAD: u64 = 1024;

/// The annotation that holds the `tid` of an event which is not on its thread's own track.
const THREAD_KEY: &str = "tickscope.thread";
/// The annotation that marks a slice whose end was never seen.
const UNFINISHED_KEY: &str = "unfinished";

/// The format of a file that begins with `head`, if it is protobuf. Its name decides only where it begins
/// like no trace, so that the right reader tells what is wrong.
pub(crate) fn recognise(head: &[u8], path: &Path) -> Option<Format> {
    let (is_gzip, mut unpacked) = (head.starts_with(&[0x1f, 0x8b]), Vec::new());
    if is_gzip {
        // The head ends anywhere, and any damage is met again by the import.
        let _ = flate2::bufread::MultiGzDecoder::new(head).take(HEAD).read_to_end(&mut unpacked);
    }
    let head = if is_gzip { &unpacked } else { head };
    // A packet's tag is also a line feed, and its length may be a bracket. But JSON has no other control
    // bytes than white space.
    let is_binary = head.iter().any(|byte| *byte < b' ' && !byte.is_ascii_whitespace());
    let named = Format::of_name(path).ok().filter(|format| format.is_protobuf());
    let is_protobuf = match (head, head.trim_ascii_start()) {
        ([wire::PACKET_TAG, ..], _) if is_binary => true,
        (_, [b'[' | b'{' | 0xef | 0xfe | 0xff, ..] | []) => false,
        _ => named.is_some(),
    };
    is_protobuf.then_some(match (named, is_gzip) {
        (Some(Format::PerfettoTrace | Format::PerfettoTraceGzip), false) => Format::PerfettoTrace,
        (Some(Format::PerfettoTrace | Format::PerfettoTraceGzip), true) => {
            Format::PerfettoTraceGzip
        }
        (_, false) => Format::Pftrace,
        (_, true) => Format::PftraceGzip,
    })
}
