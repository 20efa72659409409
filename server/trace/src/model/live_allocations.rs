//! Follows allocations and frees, in time order.
//!
//! The clocks of two threads may disagree by some microseconds in a trace. So a free that comes a
//! moment before another thread's allocation of its address, or a moment after that thread has got
//! the address again, is no fault.

use std::collections::VecDeque;

use rustc_hash::{FxHashMap, FxHashSet};
use tickscope_wire::extra::{self, Value};

use crate::{Catalog, Event, Kind, Nanos};

/// How far the clocks of two threads may disagree.
const SKEW: Nanos = 50_000;
/// The most allocations that are followed at once. Each takes about 30 bytes.
const MAX_LIVE: usize = 28_000_000;
/// A second free of an address is recognised as a double free for between one and two times this
/// many later frees.
const REMEMBERED_FREES: usize = 1 << 17;
const MAX_UNEXPLAINED: usize = 256;

/// A live allocation.
#[derive(Clone, Copy)]
pub(crate) struct Block {
    pub bytes: u64,
    /// A number by which the caller knows the allocation, such as that of its zone.
    pub tag: u32,
}

#[derive(Default)]
pub(crate) struct Pool {
    pub process: u32,
    pub name: String,
    pub live: FxHashMap<u64, Block>,
    pub live_bytes: u64,
}

/// A free of an address that was not live, or an allocation of one that was.
pub(crate) struct Fault {
    pub event: Event,
    pub pool: usize,
    pub kind: FaultKind,
}

#[derive(Clone, Copy)]
pub(crate) enum FaultKind {
    DoubleFree,
    UnknownFree,
    /// It has the tag of the allocation that was live.
    SecondAllocation(u32),
}

#[derive(Default)]
pub(crate) struct LiveAllocations {
    pub pools: Vec<Pool>,
    /// The processes of which some events are missing. They get no faults.
    pub incomplete: FxHashSet<u32>,
    pub faults: Vec<Fault>,
    by_name: FxHashMap<(u32, String), usize>,
    by_site: FxHashMap<(u32, u32), usize>,
    live: usize,
    freed: [FxHashSet<(usize, u64)>; 2],
    /// Frees that an allocation may yet explain, and allocations whose address is yet to be freed.
    unexplained: VecDeque<Fault>,
}

/// The size of an allocation.
pub(crate) fn bytes(extra: &[u8]) -> u64 {
    if let Some(Value::Unsigned(bytes)) = extra::field(extra, "bytes") { bytes } else { 0 }
}

impl LiveAllocations {
    /// The kinds of event that [`LiveAllocations::take`] needs.
    pub(crate) const KINDS: [Kind; 3] = [Kind::Alloc, Kind::Free, Kind::Gap];

    /// Takes the next allocation, free or gap. Returns the number of the pool that the event is
    /// about, if any.
    pub(crate) fn take(
        &mut self,
        catalog: &Catalog,
        event: &Event,
        extra: &[u8],
        tag: u32,
    ) -> Option<usize> {
        self.settle(event.start);
        let process = catalog.process_number(event.thread);
        if event.kind == Kind::Gap || event.site == 0 {
            if extra::field(extra, tickscope_wire::gap::OTHERS) != Some(Value::Unsigned(0)) {
                self.incomplete.insert(process);
            }
            return None;
        }
        let LiveAllocations { pools, by_name, by_site, .. } = self;
        let pool = *by_site.entry((process, event.site)).or_insert_with(|| {
            let name = &catalog.sites[event.site as usize].name;
            *by_name.entry((process, name.clone())).or_insert_with(|| {
                pools.push(Pool { process, name: name.clone(), ..Pool::default() });
                pools.len() - 1
            })
        });
        let is_answer = |Fault { pool: its_pool, event: other, .. }: &Fault| {
            (*its_pool, other.value) == (pool, event.value)
                && other.kind != event.kind
                && other.thread != event.thread
        };
        match (self.unexplained.iter().position(is_answer), event.kind) {
            (Some(answered), _) => drop(self.unexplained.remove(answered)),
            (None, Kind::Alloc) => self.alloc(pool, event, Block { bytes: bytes(extra), tag }),
            (None, _) => self.free(pool, event),
        }
        Some(pool)
    }

    fn alloc(&mut self, number: usize, event: &Event, block: Block) {
        let pool = &mut self.pools[number];
        if self.live == MAX_LIVE {
            self.incomplete.insert(pool.process);
            return;
        }
        let old = pool.live.insert(event.value, block);
        pool.live_bytes = pool
            .live_bytes
            .saturating_sub(old.map_or(0, |old| old.bytes))
            .saturating_add(block.bytes);
        match old {
            Some(old) => {
                let kind = FaultKind::SecondAllocation(old.tag);
                self.unexplained.push_back(Fault { event: *event, pool: number, kind })
            }
            None => self.live += 1,
        }
    }

    fn free(&mut self, number: usize, event: &Event) {
        let pool = &mut self.pools[number];
        if event.value == Event::WHOLE_POOL {
            (self.live, pool.live_bytes) = (self.live - std::mem::take(&mut pool.live).len(), 0);
        } else if let Some(block) = pool.live.remove(&event.value) {
            (self.live, pool.live_bytes) =
                (self.live - 1, pool.live_bytes.saturating_sub(block.bytes));
            if self.freed[0].len() == REMEMBERED_FREES {
                self.freed.swap(0, 1);
                self.freed[0].clear();
            }
            self.freed[0].insert((number, event.value));
        // In a pool, zero is an offset. But programs also free null.
        } else if !self.incomplete.contains(&pool.process) && event.value != 0 {
            let is_double = self.freed.iter().any(|freed| freed.contains(&(number, event.value)));
            let kind = if is_double { FaultKind::DoubleFree } else { FaultKind::UnknownFree };
            self.unexplained.push_back(Fault { event: *event, pool: number, kind });
        }
    }

    /// Makes faults of what nothing up to `now` has explained.
    pub(crate) fn settle(&mut self, now: Nanos) {
        loop {
            let is_crowded = self.unexplained.len() > MAX_UNEXPLAINED;
            let is_due = |it: &mut Fault| is_crowded || it.event.start + SKEW < now;
            let Some(fault) = self.unexplained.pop_front_if(is_due) else { return };
            if !self.incomplete.contains(&self.pools[fault.pool].process) {
                self.faults.push(fault);
            }
        }
    }
}
