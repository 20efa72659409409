//! Gives the stacks of an open trace other functions.

use std::sync::Arc;

use rustc_hash::FxHashMap;

use super::Trace;
use crate::Kind;
use crate::model::catalog::{Site, Stack};

impl Trace {
    /// Whether any event has a call stack.
    pub fn has_stacks(&self) -> bool {
        self.totals().count(Kind::Sample) + self.totals().count(Kind::Wait) > 0
    }

    /// Puts in place of a stack frame's site what `rename` gives: a function, and those inlined into it. A trace
    /// that was cut or merged stays as it is, since its events use the catalog's own numbers.
    pub fn with_functions(mut self, mut rename: impl FnMut(&Site) -> Option<Vec<Site>>) -> Trace {
        let old = self.catalog();
        if self.index.streams.iter().any(|stream| stream.direct.is_some()) {
            return self;
        }
        let (mut renamed, mut sites) = (FxHashMap::default(), Vec::new());
        let (mut stacks, mut numbers) = (old.stacks[..1].to_vec(), vec![0]);
        for &Stack { caller, site } in &old.stacks[1..] {
            let inlined = renamed.entry(site).or_insert_with(|| {
                let first = (old.sites.len() + sites.len()) as u32;
                let Some(new) = rename(&old.sites[site as usize]) else { return site..site + 1 };
                sites.extend(new);
                first..(old.sites.len() + sites.len()) as u32
            });
            numbers.push(inlined.clone().fold(numbers[caller as usize], |caller, site| {
                stacks.push(Stack { caller, site });
                stacks.len() as u32 - 1
            }));
        }
        if !sites.is_empty() {
            let index = Arc::make_mut(&mut self.index);
            index.catalog.sites.extend(sites);
            index.catalog.stacks = stacks;
            for stack in index.streams.iter_mut().flat_map(|stream| stream.stacks.values_mut()) {
                *stack = numbers.get(*stack as usize).copied().unwrap_or(0);
            }
        }
        self
    }
}
