//! Chrome's Trace Event format.

mod export;
pub(super) mod own_keys;
mod process_details;
mod read;
mod write_event;
mod write_samples;
mod write_spans;

pub(crate) use export::export;
pub use read::{Budget, import};
pub(super) use read::{Gatherer, profiles};
pub(super) use write_spans::SpanPlace;

use crate::Trace;
use crate::extra::Link;
use crate::model::catalog::Attachment;

/// The Unix time at which `ts` is zero, as PyTorch writes it.
const BASE_TIME_KEY: &str = "baseTimeNanoseconds";
const FRAMES_KEY: &str = "stackFrames";
const SAMPLES_KEY: &str = "samples";

/// Whether a top-level member is one that a trace's samples were read from. A trace that is made
/// from it leaves that out, and gets its own on export.
pub(crate) fn holds_samples(trace: &Trace, attachment: &Attachment) -> bool {
    [FRAMES_KEY, SAMPLES_KEY].contains(&&*attachment.key) && trace.has_stacks()
}

/// The name of the JSON member that holds a link. On a span, the member of [`Link::Span`] holds the
/// span's own id.
pub(super) fn member_of(link: Link) -> &'static str {
    match link {
        Link::Span => "tickscope.span",
        Link::Parent => "tickscope.parent",
        Link::Ready => "tickscope.ready_ns",
        Link::Waker => "tickscope.waker",
    }
}

/// The member that names the site of an event with a run-time name, and so its place in the source.
const SITE_MEMBER: &str = "tickscope.site";
