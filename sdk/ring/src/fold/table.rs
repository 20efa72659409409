//! The folded zones by name: while a fold adds them up, and as the rows of a `TABLE` record.

use std::sync::atomic::Ordering::Relaxed;

use tickscope_wire::buckets::bucket_of_short;
use tickscope_wire::extra;
use tickscope_wire::folded::{self, BIN_BITS, FoldedCalls};

use super::kept::Writer;
use super::names::{NameHash, NameKeys};
use crate::Word;
use crate::record::{self, Code, MAX_SITE};

/// Set beside a site for the zones that are polls.
const POLL: u32 = MAX_SITE + 1;
/// A word of counts has seven bits of each of a group of bins. This bit says that the next word has the
/// next seven.
const MORE_BITS: u64 = 1 << 63;
const GROUP: usize = 8;

fn bin_of(nanos: u32) -> usize {
    bucket_of_short::<BIN_BITS>(nanos) as usize
}

/// What sets the zones of one row apart.
#[derive(Clone, Copy)]
pub(super) struct Identity {
    /// The site and [`POLL`], and above those a hash of the run-time name.
    key: u64,
    /// Where the entry of a run-time name lies in the fold's input, and its bytes. Those are zero if
    /// there is none.
    name_at: u32,
    name_len: u16,
    /// Zero until the site's has been looked up.
    pub name_key: u32,
}

impl Identity {
    #[inline(always)]
    pub(super) fn of_site(site: u32) -> Identity {
        Identity { key: site.into(), name_at: 0, name_len: 0, name_key: 0 }
    }

    /// Stands for a zone of the context, which is never counted.
    pub(super) fn of_name(name_key: u32) -> Identity {
        Identity { key: u64::from(name_key) << 32, name_key, ..Identity::of_site(0) }
    }

    pub(super) fn as_poll(self) -> Identity {
        Identity { key: self.key | u64::from(POLL), ..self }
    }

    #[inline(always)]
    fn site_and_poll(self) -> u32 {
        self.key as u32 & (POLL | MAX_SITE)
    }

    /// The same with the name that the `len` bytes at `input[at]` begin with, if they do.
    pub(super) fn renamed(self, input: &[Word], at: usize, len: usize) -> Option<Identity> {
        let mut room = [[0; _]; _];
        let bytes = record::copy_bytes(input.get(at..at + len.div_ceil(8))?, 0, len, &mut room)?;
        let entry @ [_, name @ .., _] = extra::split_name(bytes).0 else { return None };
        let hash = NameHash::of(name);
        let key = hash.0 & !u64::from(POLL | MAX_SITE) | u64::from(self.site_and_poll());
        Some(Identity {
            key,
            name_at: at as u32,
            name_len: entry.len() as u16,
            name_key: hash.key(),
        })
    }
}

#[repr(C)]
pub(super) struct Row<const BINS: usize> {
    pub identity: Identity,
    sum: u64,
    total: u64,
    self_time: u64,
    min: u32,
    max: u32,
    pub ready: u64,
    /// The first row with this row's name.
    namesake: u16,
    /// Its places in the two indexes.
    slots: [u16; 2],
    counts: [u32; BINS],
}

pub(super) struct Table<const NAMES: usize, const BINS: usize> {
    len: usize,
    /// The most rows that it may have.
    pub limit: usize,
    /// Two hash tables of the rows' numbers plus one: by identity, and by name.
    indexes: [[[u16; 4]; NAMES]; 2],
    /// For the first row of each name, how many zones of that name are open.
    open: [u32; NAMES],
    rows: [Row<BINS>; NAMES],
}

impl<const NAMES: usize, const BINS: usize> Table<NAMES, BINS> {
    pub(super) fn clear(&mut self) {
        for row in &self.rows[..std::mem::take(&mut self.len)] {
            for (index, slot) in self.indexes.iter_mut().zip(row.slots) {
                index.as_flattened_mut()[usize::from(slot)] = 0;
            }
        }
    }

    #[inline(always)]
    pub(super) fn row(&mut self, number: u16) -> &mut Row<BINS> {
        &mut self.rows[usize::from(number) % NAMES]
    }

    /// The row of an index that `is_wanted`, or else the free slot where it belongs.
    #[inline(always)]
    fn probe(
        &self,
        index: usize,
        hash: usize,
        is_wanted: impl Fn(&Identity) -> bool,
    ) -> Result<u16, u16> {
        let (slots, mut slot) = (self.indexes[index].as_flattened(), hash);
        loop {
            slot %= slots.len();
            match slots[slot].checked_sub(1) {
                None => return Err(slot as u16),
                Some(row) if is_wanted(&self.rows[usize::from(row) % NAMES].identity) => {
                    return Ok(row);
                }
                Some(_) => slot += 1,
            }
        }
    }

    pub(super) fn has_room(&self, rows: usize) -> bool {
        self.len + rows <= self.limit
    }

    /// The number of a site's row, if there is one.
    #[inline(always)]
    pub(super) fn row_of_site(&self, site: u32) -> Option<u16> {
        self.probe(0, site as usize, |it| it.key == site.into()).ok()
    }

    /// The number of the row with this identity, unless it is new and there is no room.
    pub(super) fn find(&mut self, identity: Identity, names: &NameKeys) -> Option<u16> {
        // Sites are counted up, so they seldom collide.
        let hash = (identity.key ^ identity.key >> 32) as usize;
        let found = self.probe(0, hash, |it| it.key == identity.key);
        found.map_or_else(|slot| self.add(slot, identity, names), Some)
    }

    fn add(&mut self, slot: u16, mut identity: Identity, names: &NameKeys) -> Option<u16> {
        let number = Some(self.len).filter(|&len| len < self.limit)? as u16;
        if identity.name_key == 0 {
            identity.name_key = names.of(identity.key as u32 & MAX_SITE);
        }
        let by_name =
            self.probe(1, identity.name_key as usize, |it| it.name_key == identity.name_key);
        let (namesake, name_slot) = match by_name {
            Ok(namesake) => (namesake, self.row(namesake).slots[1]),
            Err(free) => (number, free),
        };
        self.indexes[0].as_flattened_mut()[usize::from(slot)] = number + 1;
        self.indexes[1].as_flattened_mut()[usize::from(name_slot)] = namesake + 1;
        (self.open[self.len], self.len) = (0, self.len + 1);
        let (sum, total, self_time, max, ready) = (0, 0, 0, 0, 0);
        let (min, slots, counts) = (u32::MAX, [slot, name_slot], [0; BINS]);
        *self.row(number) =
            Row { identity, sum, total, self_time, min, max, ready, namesake, slots, counts };
        Some(number)
    }

    /// How many zones with this row's name are open.
    #[inline(always)]
    pub(super) fn open(&mut self, row: u16) -> &mut u32 {
        let namesake = self.row(row).namesake;
        &mut self.open[usize::from(namesake) % NAMES]
    }

    /// Counts an open zone as ended, of which `children` nanoseconds were spent in zones within it.
    #[inline(always)]
    pub(super) fn add_zone(&mut self, row: u16, nanos: u32, children: u64) {
        let open = self.open(row);
        *open -= 1;
        let is_outermost = *open == 0;
        let (row, time) = (self.row(row), u64::from(nanos));
        row.sum += time;
        row.total += time * u64::from(is_outermost);
        row.self_time += time.saturating_sub(children);
        (row.min, row.max) = (row.min.min(nanos), row.max.max(nanos));
        row.counts[bin_of(nanos).min(BINS - 1)] += 1;
    }

    /// Adds the row of an earlier table. `None` if a count would grow too large.
    pub(super) fn merge(&mut self, row: u16, earlier: &TableRow<'_>) -> Option<()> {
        let (row, calls) = (self.row(row), &earlier.calls);
        row.sum += calls.sum;
        row.total += calls.total;
        row.self_time += calls.self_time;
        row.ready += calls.ready.unwrap_or(0);
        (row.min, row.max) = (row.min.min(calls.min), row.max.max(calls.max));
        earlier.add_counts(&mut row.counts)
    }

    /// Writes the table as a record, unless it has no zones.
    pub(super) fn write(
        &self,
        code: Code,
        stretch: [u64; 2],
        input: &[Word],
        out: &mut Writer<'_>,
    ) {
        let mut rows = self.rows[..self.len].iter().filter(|row| row.min != u32::MAX).peekable();
        if rows.peek().is_none() {
            return;
        }
        let record = out.len;
        out.put(&[0, stretch[0], stretch[1]]);
        rows.for_each(|row| row.write(input, out));
        out.replace(record, code.word((out.len - record - 1) as u32));
    }
}

impl<const BINS: usize> Row<BINS> {
    fn write(&self, input: &[Word], out: &mut Writer<'_>) {
        let (Identity { name_at, name_len, .. }, site) =
            (self.identity, self.identity.site_and_poll());
        let (head, range) = (out.len, u64::from(self.min) << 32 | u64::from(self.max));
        out.put(&[0, self.sum, self.total, self.self_time, range]);
        if site & POLL != 0 {
            out.put(&[self.ready]);
        }
        out.copy(&input[name_at as usize..][..usize::from(name_len).div_ceil(8)]);
        let (counts_at, groups) = (out.len, self.counts.as_chunks::<GROUP>().0);
        let last = bin_of(self.max) / GROUP;
        for &(mut group) in groups.iter().take(last + 1).skip(bin_of(self.min) / GROUP) {
            loop {
                let word = u64::from_le_bytes(group.map(|count| count as u8 & 0x7f));
                group = group.map(|count| count >> 7);
                if group == [0; GROUP] {
                    break out.put(&[word]);
                }
                out.put(&[word | MORE_BITS]);
            }
        }
        let lengths = u64::from(name_len) << 16 | (out.len - counts_at) as u64;
        out.replace(head, lengths << 32 | u64::from(site));
    }
}

/// A row of a `TABLE` record. Its first word has the bytes of its name, the words of its counts, and its
/// site. Then come three times, its extremes, the ready time of polls, the name, and the counts from
/// the group of its shortest call on.
pub(crate) struct TableRow<'a> {
    pub site: u32,
    /// All but the counts.
    calls: FoldedCalls,
    name: &'a [Word],
    name_len: usize,
    counts: &'a [Word],
}

impl<'a> TableRow<'a> {
    /// Takes a row off the front of `rest`.
    pub(crate) fn take(rest: &mut &'a [Word]) -> Option<TableRow<'a>> {
        let [head, sum, total, self_time, range] = record::load(rest.split_off(..5)?)?;
        let ready = match head as u32 & POLL {
            0 => None,
            _ => Some(rest.split_off_first()?.load(Relaxed)),
        };
        let (min, max, name_len) = ((range >> 32) as u32, range as u32, (head >> 48) as usize);
        Some(TableRow {
            site: head as u32 & MAX_SITE,
            calls: FoldedCalls { sum, total, self_time, min, max, ready, ..FoldedCalls::default() },
            name: rest.split_off(..name_len.div_ceil(8))?,
            name_len,
            counts: rest.split_off(..usize::from((head >> 32) as u16))?,
        })
    }

    /// The row's identity, where the row ends at the index `end` of a fold's input.
    pub(super) fn identity(&self, input: &[Word], end: usize) -> Identity {
        let plain = Identity::of_site(self.site);
        let plain = if self.calls.ready.is_some() { plain.as_poll() } else { plain };
        let name_at = end - self.counts.len() - self.name.len();
        let renamed = (self.name_len > 0).then(|| plain.renamed(input, name_at, self.name_len));
        renamed.flatten().unwrap_or(plain)
    }

    /// Adds the row's counts to those of all bins. `None` if one would grow too large.
    fn add_counts(&self, counts: &mut [u32]) -> Option<()> {
        let (mut group, mut shift) = (bin_of(self.calls.min) / GROUP, 0);
        for word in self.counts.iter().map(|word| word.load(Relaxed)) {
            let (counts, mut any) = (counts.as_chunks_mut::<GROUP>().0.get_mut(group)?, 0);
            for (count, bits) in counts.iter_mut().zip((word & !MORE_BITS).to_le_bytes()) {
                *count = count.wrapping_add(u32::from(bits).unbounded_shl(shift));
                any |= *count;
            }
            if any > u32::MAX / 2 {
                return None;
            }
            (group, shift) =
                if word & MORE_BITS == 0 { (group + 1, 0) } else { (group, shift + 7) };
        }
        Some(())
    }

    /// The number of the row's zones, and the extra bytes of the event that stands for them.
    pub(crate) fn to_event(&self, outer: u16) -> (u64, Vec<u8>) {
        let (mut all, FoldedCalls { min, max, .. }) = ([0; folded::BINS], &self.calls);
        self.add_counts(&mut all);
        let counts = all.get(bin_of(*min)..=bin_of(*max)).unwrap_or_default().to_vec();
        let calls = FoldedCalls { outer, counts, ..self.calls };
        let mut room = [[0; _]; _];
        let name = record::copy_bytes(self.name, 0, self.name_len, &mut room).unwrap_or_default();
        let mut extra = Vec::with_capacity(512);
        extra.extend_from_slice(extra::split_name(name).0);
        calls.write(&mut extra);
        (calls.count(), extra)
    }
}
