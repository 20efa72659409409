//! Cuts a stream of text into blocks that probably end between two events.

use std::io::{self, Read};

use memchr::memmem;

use crate::model::json::scan::Scan;

/// A block of text. If reading failed, it has the text up to there, and the failure.
pub(super) struct Block {
    pub text: Vec<u8>,
    pub failure: Option<io::Error>,
}

/// The blocks of `source`, each of about `len` bytes.
pub(super) fn blocks(mut source: impl Read, len: usize) -> impl Iterator<Item = Block> {
    let mut rest = Some(Vec::new());
    std::iter::from_fn(move || {
        let mut text = rest.take()?;
        text.reserve_exact(len);
        let read = source.by_ref().take(len as u64).read_to_end(&mut text);
        if read.as_ref().is_ok_and(|&count| count == len) {
            rest = Some(text.split_off(likely_boundary(&text).unwrap_or(text.len())));
        }
        Some(Block { text, failure: read.err() })
    })
}

/// The start of the last object with a phase, if that is near the end. It may yet lie
/// within a string or among the arguments, which only costs the work of reading the next block twice.
fn likely_boundary(text: &[u8]) -> Option<usize> {
    let near_end = text.len().saturating_sub(64 << 10).max(text.len() / 2);
    opening_brace(text, near_end, near_end + memmem::rfind(&text[near_end..], PHASE)?)
}

const PHASE: &[u8] = br#""ph""#;

/// Whether a scan has stopped right behind a string, as it does at a quote that should have been escaped.
pub(super) fn follows_a_quote(scan: &Scan<'_>) -> bool {
    scan.text[..scan.at].trim_ascii_end().ends_with(b"\"")
}

/// Where the list goes on after the broken event that `at` lies in: at the next event, or else at its end.
/// `is_all` says that no more text follows.
pub(super) fn after_event(text: &[u8], at: usize, is_all: bool) -> Option<usize> {
    /// A `}]` may lie within the broken event. It ends the list only if no event follows in so many bytes.
    const LOOK_AHEAD: usize = 1 << 20;
    // The first phase may still be that of the broken event.
    let mut phases = memmem::find_iter(&text[at..], PHASE).take(2).map(|phase| at + phase);
    let next = phases.find_map(|phase| Some((opening_brace(text, at, phase)?, phase)));
    let seen = next.map_or(text.len(), |(_, phase)| phase + PHASE.len());
    let ends_list = |&bracket: &usize| text[at..bracket].trim_ascii_end().ends_with(b"}");
    let mut brackets = memchr::memchr_iter(b']', &text[at..seen]).map(|bracket| at + bracket);
    match brackets.find(ends_list) {
        Some(end) if seen - end >= LOOK_AHEAD || (is_all && next.is_none()) => Some(end),
        _ => next.map(|(event, _)| event),
    }
}

/// The start of the object that `within` lies right in, if that is after `from`.
fn opening_brace(text: &[u8], from: usize, within: usize) -> Option<usize> {
    let mut depth = 0_usize;
    let opens = |&at: &usize| {
        depth += usize::from(text[at] == b'}');
        text[at] == b'{' && depth.checked_sub(1).map(|outer| depth = outer).is_none()
    };
    (from..within).rev().find(opens)
}
