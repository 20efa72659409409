//! The rows of groups, by their values as integers, of which a report may have very many.
//!
//! Most lookups in so large a table wait for memory. Unlike a `HashMap`, this one fetches slots ahead
//! of time, and knows most groups that it lacks from a filter that stays in the cache.

use tickscope_wire::vector::fetch;

/// The index of a name, and a value.
pub(super) type Group = (u32, i64);

const SLOTS_A_WORD: usize = 16;
/// A slot is fetched this many lookups before it is read.
const AHEAD: usize = 16;

#[derive(Clone, Copy, Default)]
struct Slot {
    value: i64,
    name: u32,
    /// Zero in a slot that is free.
    row: u32,
}

/// A group lies at the first free slot from that of its hash on. At most half are taken.
pub(super) struct IntegerGroups {
    slots: Vec<Slot>,
    /// A word for each [`SLOTS_A_WORD`], in which each group of theirs has set two bits.
    filter: Vec<u64>,
    len: usize,
}

impl Default for IntegerGroups {
    fn default() -> IntegerGroups {
        IntegerGroups { slots: vec![Slot::default(); SLOTS_A_WORD], filter: vec![0], len: 0 }
    }
}

impl IntegerGroups {
    /// The group's first slot, and its bits in the filter.
    #[inline]
    fn hash(&self, (name, value): Group) -> (usize, u64) {
        const ODD: u64 = 0x9e37_79b9_7f4a_7c15;
        let mixed = (value as u64 ^ u64::from(name).rotate_right(20)).wrapping_mul(ODD);
        let hash = (mixed ^ mixed >> 32).wrapping_mul(ODD) >> 32;
        (hash as usize & (self.slots.len() - 1), 1 << (hash >> 26) | 1 << (hash >> 20 & 63))
    }

    /// The group's slot, or the free one that it would take.
    #[inline]
    fn find(&self, group: Group, mut at: usize) -> usize {
        while let Slot { value, name, row: 1.. } = self.slots[at]
            && (name, value) != group
        {
            at = (at + 1) & (self.slots.len() - 1);
        }
        at
    }

    pub(super) fn get(&self, group: Group) -> Option<u32> {
        Some(self.slots[self.find(group, self.hash(group).0)].row).filter(|&row| row != 0)
    }

    /// Gives `take` the index and the row of each of `groups` that has a row.
    pub(super) fn get_all(&self, groups: &[Group], mut take: impl FnMut(usize, u32)) {
        let (mut likely, mut len) = (vec![(0, 0); groups.len()], 0);
        for (index, &group) in groups.iter().enumerate() {
            let (at, bits) = self.hash(group);
            likely[len] = (index as u32, at as u32);
            len += usize::from(self.filter[at / SLOTS_A_WORD] & bits == bits);
        }
        for (done, &(index, at)) in likely[..len].iter().enumerate() {
            if let Some(&(_, at)) = likely.get(done + AHEAD) {
                fetch(&self.slots[at as usize]);
            }
            let Slot { row, .. } = self.slots[self.find(groups[index as usize], at as usize)];
            if row != 0 {
                take(index as usize, row);
            }
        }
    }

    /// Adds a group that is new. Its row must not be zero.
    pub(super) fn insert(&mut self, (name, value): Group, row: u32) {
        self.len += 1;
        if 2 * self.len > self.slots.len() {
            let larger = vec![Slot::default(); 2 * self.slots.len()];
            self.filter = vec![0; larger.len() / SLOTS_A_WORD];
            let old = std::mem::replace(&mut self.slots, larger);
            old.into_iter().filter(|slot| slot.row != 0).for_each(|slot| self.put(slot));
        }
        self.put(Slot { value, name, row });
    }

    fn put(&mut self, slot: Slot) {
        let (first, bits) = self.hash((slot.name, slot.value));
        let at = self.find((slot.name, slot.value), first);
        self.filter[first / SLOTS_A_WORD] |= bits;
        self.slots[at] = slot;
    }
}
