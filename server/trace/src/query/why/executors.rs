//! What a thread did between the polls of a request. An executor whose thread is held up looks at no timer or
//! socket, and so wakes nobody: the request then seems to wait at whatever await it has come to.

use tickscope_wire::wait::Reason;

use super::intervals::Intervals;
use crate::{Catalog, Event, Nanos};

/// A thread that turns to something else within this time was not held up.
const LEAST_HOLD: Nanos = 1_000_000;
/// A poll that follows the end of a rest within this time is what the rest was ended for.
const PROMPT: Nanos = 1_000_000;

/// A time in which the thread had nothing to do, or was not seen.
struct Rest {
    to: Nanos,
    waker: Option<u32>,
}

/// The events of one thread, which come in the order of their starts.
pub(super) struct Executor {
    is_scheduled: bool,
    /// The long zones, and the long stretches with neither a poll nor a rest.
    holds: Vec<(Nanos, Nanos)>,
    /// The long zones that are the request's own.
    pub own_holds: Intervals,
    rests: Vec<Rest>,
    /// The end of the last poll or rest.
    free_since: Nanos,
    /// The start of each outermost poll.
    polls: Vec<Nanos>,
    /// Whether the thread polls or looks at sockets. What it wakes need have nothing to do with its work.
    pub is_known: bool,
}

/// Whether a thread that blocks outside of all polls has nothing to do. In doubt it is taken to rest, which blames nobody.
fn is_rest(catalog: &Catalog, reason: Reason, stack: u64) -> bool {
    let mut names = catalog.stack_frames(stack).map(|site| &catalog.sites[site as usize].name);
    let is_idle = |name: &String| {
        let mut words = name.split(|letter: char| !letter.is_ascii_alphanumeric());
        words.any(|word| ["park", "epoll", "ppoll", "uring", "cond", "Condvar"].contains(&word))
            || ["poll", "__poll", "select", "__select"].contains(&&**name)
    };
    reason != Reason::Preempted && (stack == 0 || names.any(is_idle))
}

impl Executor {
    pub(super) fn new(is_scheduled: bool, from: Nanos) -> Executor {
        Executor {
            is_scheduled,
            holds: Default::default(),
            own_holds: Default::default(),
            rests: Default::default(),
            free_since: from,
            polls: Default::default(),
            is_known: false,
        }
    }

    fn hold(&mut self, from: Nanos, to: Nanos) {
        if to - from >= LEAST_HOLD {
            self.holds.push((from, to));
        }
    }

    /// Ends a stretch outside of polls. Without the sampler, the thread may have rested in it.
    fn turn_to(&mut self, event: &Event) {
        if self.is_scheduled {
            self.hold(self.free_since, event.start);
        }
        self.free_since = self.free_since.max(event.end());
    }

    pub(super) fn zone(&mut self, zone: &Event, name: &str, is_poll: bool, is_the_requests: bool) {
        // asyncio's loop rests in these. It also calls them between two callbacks, and they then return at once.
        let is_loops = name.ends_with("Selector.select") || name == "IocpProactor.select";
        if is_loops && zone.duration >= LEAST_HOLD && zone.end() > self.free_since {
            return self.rest(zone, None);
        }
        self.hold(zone.start, zone.end());
        if is_the_requests && zone.duration >= LEAST_HOLD {
            self.own_holds.add(zone.start, zone.end());
        }
        if is_poll && zone.end() > self.free_since {
            self.is_known = true;
            self.polls.push(zone.start);
            self.turn_to(zone);
        }
    }

    pub(super) fn wait(
        &mut self,
        catalog: &Catalog,
        wait: &Event,
        reason: Reason,
        waker: Option<u32>,
    ) {
        if wait.end() > self.free_since && is_rest(catalog, reason, wait.value) {
            self.is_known |= reason == Reason::Io;
            self.rest(wait, waker);
        }
    }

    pub(super) fn rest(&mut self, rest: &Event, waker: Option<u32>) {
        self.turn_to(rest);
        self.rests.push(Rest { to: rest.end(), waker });
    }

    /// A worker of tokio may be too busy to rest, and poll only tasks that have no spans.
    pub(super) fn sample(&mut self, catalog: &Catalog, stack: u64) {
        let is_worker =
            |site: u32| catalog.sites[site as usize].name.contains("multi_thread::worker");
        self.is_known = self.is_known || catalog.stack_frames(stack).any(is_worker);
    }

    fn last_rest(&self, time: Nanos) -> Option<&Rest> {
        self.rests[..self.rests.partition_point(|rest| rest.to <= time)].last()
    }

    /// Since when the thread was held up, if one thing did that for most of an await that ends at a poll here.
    pub(super) fn held_since(&self, (from, to): (Nanos, Nanos)) -> Option<Nanos> {
        let rested = self.last_rest(to).map_or(Nanos::MIN, |rest| rest.to);
        let earliest_end = if self.is_scheduled { from } else { to - (to - from) / 10 };
        let holds = self.holds.iter().filter(|&&(start, end)| {
            (earliest_end..=to).contains(&end) && start.max(from) >= rested
        });
        let holds = holds.map(|&(start, end)| (start.max(from), end));
        holds
            .filter(|(start, end)| end - start >= LEAST_HOLD.max((to - from) / 2))
            .map(|(start, _)| start)
            .min()
    }

    /// The thread that has ended this one's rest for the sake of the poll at `time`.
    pub(super) fn woken_by(&self, time: Nanos) -> Option<u32> {
        let rest = self.last_rest(time).filter(|rest| time - rest.to < PROMPT)?;
        let first_poll = self.polls.get(self.polls.partition_point(|&start| start < rest.to))?;
        rest.waker.filter(|_| *first_poll >= time)
    }
}
