//! The beginnings on one track that wait for their ends.

use std::collections::BTreeMap;

use rustc_hash::FxHashMap;

use crate::Event;

/// An end looks at no more beginnings of its name than this for one of its own process.
const MAX_SEARCH: usize = 256;

pub(super) struct Beginning {
    pub event: Event,
    pub extra: Vec<u8>,
    /// The hash of the beginning's name.
    pub name: u64,
}

#[derive(Default)]
pub(super) struct OpenEvents {
    /// The innermost beginnings. Nearly every end takes the last of these, so they need no index.
    recent: Vec<Beginning>,
    /// The other open beginnings, by the order in which they came.
    all: BTreeMap<u64, Beginning>,
    by_name: FxHashMap<u64, Vec<u64>>,
    seen: u64,
}

impl OpenEvents {
    pub(super) fn len(&self) -> usize {
        self.all.len() + self.recent.len()
    }

    pub(super) fn push(&mut self, beginning: Beginning) {
        self.recent.push(beginning);
    }

    /// Takes the innermost beginning with this name, or with any. One that `is_preferred` goes
    /// first.
    pub(super) fn take(
        &mut self,
        name: Option<u64>,
        is_preferred: impl Fn(&Event) -> bool,
    ) -> Option<Beginning> {
        let is_it = |last: &mut Beginning| {
            name.is_none_or(|name| name == last.name) && is_preferred(&last.event)
        };
        if let Some(last) = self.recent.pop_if(is_it) {
            return Some(last);
        }
        for beginning in self.recent.drain(..) {
            self.seen += 1;
            self.by_name.entry(beginning.name).or_default().push(self.seen);
            self.all.insert(self.seen, beginning);
        }
        let choose = |numbers: &mut dyn Iterator<Item = &u64>| {
            let mut numbers = numbers.take(MAX_SEARCH).copied().peekable();
            let innermost = *numbers.peek()?;
            Some(numbers.find(|number| is_preferred(&self.all[number].event)).unwrap_or(innermost))
        };
        let number = match name {
            Some(name) => choose(&mut self.by_name.get(&name)?.iter().rev())?,
            None => choose(&mut self.all.keys().rev())?,
        };
        let beginning = self.all.remove(&number)?;
        let named = self.by_name.get_mut(&beginning.name)?;
        named.remove(named.iter().rposition(|&it| it == number)?);
        if named.is_empty() {
            self.by_name.remove(&beginning.name);
        }
        Some(beginning)
    }

    /// The beginnings, in the order in which they came.
    pub(super) fn into_beginnings(self) -> impl Iterator<Item = Beginning> {
        self.all.into_values().chain(self.recent)
    }
}
