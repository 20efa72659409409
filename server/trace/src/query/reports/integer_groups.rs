//! The rows of groups, by their values as integers, of which a report may have very many.
//!
//! Most lookups in so large a table wait for memory. Unlike a `HashMap`, this one fetches places ahead
//! of time, and knows most groups that it lacks from a filter that stays in the cache.

use tickscope_wire::vector::fetch;

/// The index of a name, and a value.
pub(super) type Group = (u32, i64);

const PLACES_A_WORD: usize = 16;
/// A place is fetched this many lookups before it is read.
const AHEAD: usize = 16;

#[derive(Clone, Copy, Default)]
struct Place {
    value: i64,
    name: u32,
    /// Zero in a place that is free.
    row: u32,
}

/// A group lies at the first free place from that of its hash on. At most half are taken.
pub(super) struct IntegerGroups {
    places: Vec<Place>,
    /// A word for each [`PLACES_A_WORD`], in which each group of theirs has set two bits.
    filter: Vec<u64>,
    len: usize,
}

impl Default for IntegerGroups {
    fn default() -> IntegerGroups {
        IntegerGroups { places: vec![Place::default(); PLACES_A_WORD], filter: vec![0], len: 0 }
    }
}

impl IntegerGroups {
    /// The group's first place, and its bits in the filter.
    #[inline]
    fn hash(&self, (name, value): Group) -> (usize, u64) {
        const ODD: u64 = 0x9e37_79b9_7f4a_7c15;
        let mixed = (value as u64 ^ u64::from(name).rotate_right(20)).wrapping_mul(ODD);
        let hash = (mixed ^ mixed >> 32).wrapping_mul(ODD) >> 32;
        (hash as usize & (self.places.len() - 1), 1 << (hash >> 26) | 1 << (hash >> 20 & 63))
    }

    /// The group's place, or the free one that it would take.
    #[inline]
    fn find(&self, group: Group, mut at: usize) -> usize {
        while let Place { value, name, row: 1.. } = self.places[at]
            && (name, value) != group
        {
            at = (at + 1) & (self.places.len() - 1);
        }
        at
    }

    pub(super) fn get(&self, group: Group) -> Option<u32> {
        Some(self.places[self.find(group, self.hash(group).0)].row).filter(|&row| row != 0)
    }

    /// Gives `take` the index and the row of each of `groups` that has a row.
    pub(super) fn get_all(&self, groups: &[Group], mut take: impl FnMut(usize, u32)) {
        let (mut likely, mut len) = (vec![(0, 0); groups.len()], 0);
        for (index, &group) in groups.iter().enumerate() {
            let (at, bits) = self.hash(group);
            likely[len] = (index as u32, at as u32);
            len += usize::from(self.filter[at / PLACES_A_WORD] & bits == bits);
        }
        for (done, &(index, at)) in likely[..len].iter().enumerate() {
            if let Some(&(_, at)) = likely.get(done + AHEAD) {
                fetch(&self.places[at as usize]);
            }
            let Place { row, .. } = self.places[self.find(groups[index as usize], at as usize)];
            if row != 0 {
                take(index as usize, row);
            }
        }
    }

    /// Adds a group that is new. Its row must not be zero.
    pub(super) fn insert(&mut self, (name, value): Group, row: u32) {
        self.len += 1;
        if 2 * self.len > self.places.len() {
            let larger = vec![Place::default(); 2 * self.places.len()];
            self.filter = vec![0; larger.len() / PLACES_A_WORD];
            let old = std::mem::replace(&mut self.places, larger);
            old.into_iter().filter(|place| place.row != 0).for_each(|place| self.put(place));
        }
        self.put(Place { value, name, row });
    }

    fn put(&mut self, place: Place) {
        let (first, bits) = self.hash((place.name, place.value));
        let at = self.find((place.name, place.value), first);
        self.filter[first / PLACES_A_WORD] |= bits;
        self.places[at] = place;
    }
}
