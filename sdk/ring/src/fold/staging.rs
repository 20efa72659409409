//! Where a packer folds. A zone may end in a later block than it began in, so blocks are copied together
//! here, behind what the folds before have left.

use std::sync::atomic::Ordering::Relaxed;

use tickscope_wire::folded;

use super::kept::Writer;
use super::pairing::Folder;
use super::{Context, Folding, Job, NameKeys};
use crate::arena::LARGE_WORDS;
use crate::record::Code;
use crate::{Ticks, Word};

const WORDS: usize = 4 * LARGE_WORDS;
/// The most words that wait for the end of a zone which may turn out short.
const MAX_HELD: usize = 2048;

pub(crate) struct Staging {
    folder: Box<Folder<WORDS, 1024, { folded::BINS }>>,
    /// The records are the first `len` words of the first buffer, and a fold writes to the second.
    buffers: [Vec<Word>; 2],
    len: usize,
    block_words: usize,
    /// So many of them, at the end, wait for more. The context is what is open before those.
    held: usize,
    context: Context,
}

impl Staging {
    /// Its memory goes by the words of the longest block.
    pub(crate) fn new(block_words: usize) -> Staging {
        let words = (4 * block_words).clamp(2 * MAX_HELD, WORDS);
        let buffers = [(); 2].map(|()| (0..words).map(|_| Word::new(0)).collect());
        Staging {
            folder: Folder::boxed(),
            buffers,
            block_words,
            len: 0,
            held: 0,
            context: Context::NONE,
        }
    }

    fn words(&self) -> usize {
        self.buffers[0].len()
    }

    /// Begins with the records that [`Staging::take_held`] has given.
    pub(crate) fn resume(&mut self, held: &[u64]) {
        let mut out = Writer { words: &self.buffers[0], len: 0 };
        out.put(held);
        self.len = out.len.min(self.words());
    }

    /// Whether there is room for one more block.
    pub(crate) fn has_room(&self) -> bool {
        self.len + self.block_words < self.words()
    }

    /// Whether so much is left after a fold that folding it again would cost too much.
    pub(crate) fn is_worth_packing(&self) -> bool {
        self.len > self.words() / 4
    }

    /// Appends records that lie at this distance from their thread's slot.
    pub(crate) fn push(&mut self, words: &[Word], place: u32) {
        let mut out = Writer { words: &self.buffers[0], len: self.len };
        out.put(&[Code::PLACE.word(place)]);
        out.copy(words);
        self.len = out.len.min(self.words());
    }

    /// Folds the records, which come after the clock's upper half was `epoch`. They stay as they are if
    /// that would make more of them than there is room for.
    pub(crate) fn fold(
        &mut self,
        folding: Folding,
        (epoch, slope): (u32, u64),
        names: &NameKeys,
        seen: Ticks,
    ) {
        let [input, output] = &self.buffers;
        let input = &input[..self.len];
        let output = if folding.insists { output } else { &output[..self.len] };
        let job = Job {
            input,
            place: 0,
            epoch,
            output,
            folding,
            slope,
            names,
            seen,
            max_held: MAX_HELD,
            max_rows: self.block_words / 8,
        };
        let outcome = self.folder.fold(job);
        (self.held, self.context) = outcome.map_or((0, Context::NONE), |it| (it.held, it.context));
        if let Some(len) = outcome.and_then(|it| it.len) {
            self.buffers.swap(0, 1);
            self.len = len;
        }
    }

    /// Lends `pack` the records that the last fold has settled, and keeps the others.
    pub(crate) fn take_settled(&mut self, pack: impl FnOnce(&[Word])) {
        let (settled, held) = self.buffers[0][..self.len].split_at(self.len - self.held);
        pack(settled);
        let mut out = Writer { words: &self.buffers[1], len: 0 };
        out.put(self.context.record());
        out.copy(held);
        self.len = out.len;
        self.buffers.swap(0, 1);
    }

    pub(crate) fn take_held(&mut self) -> Vec<u64> {
        let held = &self.buffers[0][..std::mem::take(&mut self.len)];
        held.iter().map(|word| word.load(Relaxed)).collect()
    }
}
