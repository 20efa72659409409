use std::sync::Arc;

use rustc_hash::FxHashMap;

use crate::{Catalog, Event, extra};

/// Past this many names, or bytes of them, the rest are counted under [`OVERFLOW`].
const MAX_NAMES: usize = 250_000;
const MAX_BYTES: usize = 32 << 20;
const OVERFLOW: &str = "(other names)";

/// Numbers the names of events from zero up. Sites that share a name share a number.
pub(crate) struct Interner<'a> {
    catalog: &'a Catalog,
    of_site: Vec<Option<u32>>,
    numbers: FxHashMap<Arc<str>, u32>,
    names: Vec<Arc<str>>,
    bytes: usize,
}

impl<'a> Interner<'a> {
    pub(crate) fn new(catalog: &'a Catalog) -> Interner<'a> {
        let of_site = vec![None; catalog.sites.len()];
        Interner { catalog, of_site, numbers: FxHashMap::default(), names: Vec::new(), bytes: 0 }
    }

    #[inline]
    pub(crate) fn number(&mut self, event: &Event, extra: &[u8]) -> usize {
        match extra::name(extra) {
            Some(name) => self.intern(name) as usize,
            None => self.of_site(event.site) as usize,
        }
    }

    #[inline]
    pub(crate) fn of_site(&mut self, site: u32) -> u32 {
        self.of_site[site as usize].unwrap_or_else(|| {
            let number = self.intern(&self.catalog.sites[site as usize].name);
            *self.of_site[site as usize].insert(number)
        })
    }

    pub(crate) fn intern(&mut self, name: &str) -> u32 {
        if let Some(&known) = self.numbers.get(name) {
            return known;
        }
        if name != OVERFLOW && (self.names.len() >= MAX_NAMES || self.bytes > MAX_BYTES) {
            return self.intern(OVERFLOW);
        }
        let (name, number) = (Arc::<str>::from(name), self.names.len() as u32);
        self.bytes += name.len();
        self.names.push(name.clone());
        self.numbers.insert(name, number);
        number
    }

    pub(crate) fn into_names(self) -> Vec<String> {
        self.names.iter().map(|name| name.to_string()).collect()
    }

    pub(crate) fn len(&self) -> usize {
        self.names.len()
    }

    pub(crate) fn name(&self, number: usize) -> &str {
        &self.names[number]
    }
}

/// Numbers the values of the key that events are grouped by. Past the limits of an [`Interner`], the rest share one.
pub(super) struct Groups<'a>(Interner<'a>);

impl<'a> Groups<'a> {
    pub(super) fn new(catalog: &'a Catalog) -> Groups<'a> {
        Groups(Interner::new(catalog))
    }

    pub(super) fn number(&mut self, value: Option<String>) -> Option<u32> {
        value.map(|value| self.0.intern(&value))
    }

    pub(super) fn value(&self, number: Option<u32>) -> Option<String> {
        let value = self.0.name(number? as usize);
        Some(if value == OVERFLOW { super::reports::rows::OTHER_VALUES } else { value }.into())
    }
}
