//! Perfetto's protobuf: a list of packets, of which track events and samples are modelled.

mod read;
mod schema;
mod wire;
mod write;

pub use read::import;
pub(crate) use write::export;

/// The annotation that holds the `tid` of an event which is not on its thread's own track.
const THREAD_KEY: &str = "tickscope.thread";
/// The annotation that marks a slice whose end was never seen.
const UNFINISHED_KEY: &str = "unfinished";

/// Whether a file's content, which begins with `head`, is protobuf. Its name decides only where it begins
/// like no trace, so that the right reader tells what is wrong.
pub(crate) fn recognise(head: &[u8], is_named_so: bool) -> bool {
    // A packet's tag is also a line feed, and its length may be a bracket. But JSON has no other control
    // bytes than white space.
    match (head, head.trim_ascii_start()) {
        ([wire::PACKET_TAG, ..], _) if super::is_binary(head) => true,
        (_, [b'[' | b'{' | 0xef | 0xfe | 0xff, ..] | []) => false,
        _ => is_named_so,
    }
}
