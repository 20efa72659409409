//! Entries that are kept to be recorded later, perhaps many times.

use tickscope_ring::Priority;
use tickscope_ring::record::{self, Code, Record};
use tickscope_wire::extra::Sink;

use super::blob::Blob;
use super::ring::{self, Loss};
use crate::on::state::own_memory::as_own;

/// Entries that fit this many words, as a few fields do, need no allocation.
const SHORT_WORDS: usize = 8;

/// Entries in memory that is the SDK's own.
pub(crate) struct OwnEntries {
    len: usize,
    short: [[u8; 8]; SHORT_WORDS],
    /// Holds all the entries, once `short` cannot.
    long: Vec<u8>,
}

impl OwnEntries {
    #[inline(always)]
    pub(crate) const fn new() -> OwnEntries {
        OwnEntries { len: 0, short: [[0; _]; _], long: Vec::new() }
    }

    #[inline]
    pub(crate) fn bytes(&self) -> &[u8] {
        self.short.as_flattened().get(..self.len).unwrap_or(&self.long)
    }

    /// Writes a record whose blob is `lead` and then these entries, or counts its loss.
    #[inline(always)]
    pub(crate) fn record(
        &self,
        code: Code,
        value: u64,
        lead: Option<[u64; 2]>,
        priority: Priority,
    ) {
        let Some(blob) = self.short.get(..self.len.div_ceil(8)) else {
            return self.record_long(code, value, lead, priority);
        };
        let numbers: &[u64] = match lead {
            Some([first, second]) => {
                &[value, record::blob_lengths(16 + self.len, 0), first, second]
            }
            None => &[value, record::blob_lengths(self.len, 0)],
        };
        if ring::write(Record { code, numbers, blob }, priority).is_none() {
            ring::lose(Loss::Other);
        }
    }

    #[inline(never)]
    fn record_long(&self, code: Code, value: u64, lead: Option<[u64; 2]>, priority: Priority) {
        let mut blob = Blob::new();
        lead.iter().flatten().for_each(|number| blob.put(&number.to_le_bytes()));
        blob.put(self.bytes());
        if !blob.finish_as(code, value, priority) {
            ring::lose(Loss::Other);
        }
    }

    #[inline(never)]
    fn put_long(&mut self, bytes: &[u8]) {
        as_own(|| {
            if self.long.is_empty() {
                self.long.reserve(256);
                self.long.extend(self.short.as_flattened().iter().take(self.len));
            }
            self.long.extend_from_slice(bytes);
        });
    }
}

impl Sink for OwnEntries {
    #[inline(always)]
    fn put(&mut self, bytes: &[u8]) {
        match self.short.as_flattened_mut().get_mut(self.len..self.len + bytes.len()) {
            Some(room) => room.copy_from_slice(bytes),
            None => self.put_long(bytes),
        }
        self.len += bytes.len();
    }
}

impl Drop for OwnEntries {
    #[inline(always)]
    fn drop(&mut self) {
        if self.long.capacity() > 0 {
            as_own(|| self.long = Vec::new());
        }
    }
}
