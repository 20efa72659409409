//! What one fold tells the next about the zones that are open between them.

use crate::record::{Code, op};

/// The most zones that a context names.
const MAX_ZONES: usize = 64;

/// A `CONTEXT` record: the token and the name's key of each of the innermost open zones.
#[derive(Clone, Copy)]
pub(crate) struct Context {
    words: [u64; 1 + MAX_ZONES],
    zones: usize,
}

impl Context {
    pub(crate) const NONE: Context = Context { words: [0; _], zones: 0 };

    /// `zones` has the outermost first.
    pub(super) fn new(zones: impl ExactSizeIterator<Item = (u32, u32)>) -> Context {
        let (mut words, count) = ([0; _], zones.len().min(MAX_ZONES));
        words[0] = Code::CONTEXT.word(count as u32);
        let left_out = zones.len() - count;
        for (word, (token, name_key)) in words[1..].iter_mut().zip(zones.skip(left_out)) {
            *word = u64::from(token) << 32 | u64::from(name_key);
        }
        Context { words, zones: count }
    }

    /// Its words, of which there are none if it names no zone.
    pub(crate) fn record(&self) -> &[u64] {
        if self.zones == 0 { &[] } else { &self.words[..=self.zones] }
    }

    /// Whether `words` has any record but a context.
    pub(crate) fn is_followed(words: &[u64]) -> bool {
        words.first().map(|&word| Code::split(word)).is_some_and(|(code, zones)| {
            code.op() != op::CONTEXT || words.len() > 1 + zones as usize
        })
    }
}
