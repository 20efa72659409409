//! The rows of groups whose values are whole numbers, of which a report may have very many.
//!
//! Most lookups in so large a table wait for memory. Unlike a `HashMap`, this one can be asked to
//! fetch a place ahead of time.

use tickscope_wire::vector::fetch;

/// The index of a name, and a value.
pub(super) type Group = (u32, i64);

#[derive(Clone, Copy, Default)]
struct Place {
    value: i64,
    name: u32,
    /// Zero in a place that is free.
    row: u32,
}

/// A group lies at the first free place from that of its hash on. At most half are taken.
pub(super) struct WholeGroups {
    places: Vec<Place>,
    len: usize,
}

impl Default for WholeGroups {
    fn default() -> WholeGroups {
        WholeGroups { places: vec![Place::default(); 2], len: 0 }
    }
}

impl WholeGroups {
    #[inline]
    fn first_place(&self, (name, value): Group) -> usize {
        const ODD: u64 = 0x9e37_79b9_7f4a_7c15;
        let mixed = (value as u64 ^ u64::from(name).rotate_right(20)).wrapping_mul(ODD);
        ((mixed ^ mixed >> 32).wrapping_mul(ODD) >> 32) as usize & (self.places.len() - 1)
    }

    /// The group's place, or the free one that it would take.
    #[inline]
    fn find(&self, group: Group) -> usize {
        let mut at = self.first_place(group);
        while let Place { value, name, row: 1.. } = self.places[at]
            && (name, value) != group
        {
            at = (at + 1) & (self.places.len() - 1);
        }
        at
    }

    #[inline]
    pub(super) fn fetch(&self, group: Group) {
        fetch(&self.places[self.first_place(group)]);
    }

    #[inline]
    pub(super) fn get(&self, group: Group) -> Option<u32> {
        Some(self.places[self.find(group)].row).filter(|&row| row != 0)
    }

    /// Adds a group that is new. Its row must not be zero.
    pub(super) fn insert(&mut self, (name, value): Group, row: u32) {
        self.len += 1;
        if 2 * self.len > self.places.len() {
            let larger = vec![Place::default(); 2 * self.places.len()];
            let old = std::mem::replace(&mut self.places, larger);
            old.into_iter().filter(|place| place.row != 0).for_each(|place| self.put(place));
        }
        self.put(Place { value, name, row });
    }

    fn put(&mut self, place: Place) {
        let at = self.find((place.name, place.value));
        self.places[at] = place;
    }
}
