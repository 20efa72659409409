//! Cuts a stream of text into blocks that probably end between two events.

use std::io::{self, Read};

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
    let phase = near_end + memchr::memmem::rfind(&text[near_end..], b"\"ph\"")?;
    let mut depth = 0_usize;
    let opens = |&at: &usize| {
        depth += usize::from(text[at] == b'}');
        text[at] == b'{' && depth.checked_sub(1).map(|outer| depth = outer).is_none()
    };
    (near_end..phase).rev().find(opens)
}
