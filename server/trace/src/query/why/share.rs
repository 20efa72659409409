//! The shares that the time of one call is split into.

use rustc_hash::FxHashMap;
use serde::Serialize;
use tickscope_wire::wait::Reason;

use crate::model::catalog::FOLDED_ZONES;
use crate::query::Interner;
use crate::{Catalog, Event, Nanos};

/// Past this many paths, a zone on a new one counts as its parent's own time.
const MAX_PATHS: usize = 200_000;
/// The most waits of one share that are followed.
const MAX_WAITS: usize = 100_000;

/// What time was spent on.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum CauseKind {
    /// The self time of a zone.
    Zone,
    /// A sampled function.
    Function,
    /// Time in which a thread was blocked, but not on a lock.
    Waiting,
    /// Waiting for a lock, a channel or a condition variable.
    Lock,
    /// Time in which a thread was ready, and had no processor.
    Preempted,
    /// Time whose samples and switches were lost.
    Unknown,
    /// A span that was suspended, with no child at work.
    Await,
    /// A task that its executor did not poll: it had been woken, or the executor's thread was held up.
    Scheduler,
    /// Waiting for a device to do its work.
    Gpu,
}

/// What makes the shares of two calls the same.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub(super) struct Key {
    /// Whether the share is on a thread other than the call's own.
    pub is_elsewhere: bool,
    pub kind: CauseKind,
    pub path: u32,
    /// The name of one of tickscope's locks or of the call that awaits a device, and otherwise zero.
    pub lock: u32,
    /// Why the sampler saw the thread blocked.
    pub reason: Option<Reason>,
}

impl Key {
    /// The key of a share on the call's own threads.
    pub(super) fn own(kind: CauseKind, path: u32) -> Key {
        Key { is_elsewhere: false, kind, path, lock: 0, reason: None }
    }
}

/// What a wait was for.
#[derive(Clone, Copy)]
pub(super) enum Awaited {
    /// This thread, which has ended the wait.
    Thread(u32),
    /// The span with this id, which has woken a task on this thread.
    Span(u64, u32),
    /// Whoever held the lock of this wait.
    Holder(Event),
    /// A processor for this thread, up to this time.
    Processor(u32, Nanos),
    /// The devices that this thread works with.
    Devices(u32),
}

/// A wait, or the part of one that counts for a share.
#[derive(Clone, Copy)]
pub(super) struct Wait {
    pub from: Nanos,
    pub to: Nanos,
    pub awaited: Awaited,
}

#[derive(Clone, Default)]
pub(super) struct Share {
    pub time: Nanos,
    pub thread: u32,
    /// For a zone: how many calls it has, and whether one reaches out of the window.
    pub calls: u64,
    pub reaches_out: bool,
    /// The longest zone with its extra bytes, or the longest wait. A span's wait is on the thread that
    /// polled it next.
    pub longest: Option<(Event, Vec<u8>)>,
    /// The samples by their stacks, or the nanoseconds of the sampler's waits by theirs.
    pub samples: FxHashMap<u64, u64>,
    /// The waits of which it is known what they were for.
    pub waits: Vec<Wait>,
}

impl Share {
    pub(super) fn add_wait(&mut self, wait: Wait) {
        if self.waits.len() < MAX_WAITS {
            self.waits.push(wait);
        }
    }

    pub(super) fn offer(&mut self, event: &Event, extra: &[u8]) {
        if self.longest.as_ref().is_none_or(|(longest, _)| event.duration > longest.duration) {
            self.longest = Some((*event, extra.to_vec()));
        }
    }
}

/// Numbers paths of names. Path zero is the empty one.
pub(super) struct PathInterner<'a> {
    pub names: Interner<'a>,
    /// The parent and the last name of each path.
    steps: Vec<(u32, u32)>,
    numbers: FxHashMap<(u32, u32), u32>,
    /// What stands for each name that has a number in it.
    aliases: FxHashMap<u32, u32>,
}

impl<'a> PathInterner<'a> {
    /// The first name of each of the `aliases` counts as the second.
    pub(super) fn new(catalog: &'a Catalog, aliases: &[(String, String)]) -> PathInterner<'a> {
        let mut names = Interner::new(catalog);
        let steps = vec![(0, names.intern("(no zone)"))];
        let aliases =
            aliases.iter().map(|(name, alias)| (names.intern(name), names.intern(alias))).collect();
        PathInterner { names, steps, numbers: FxHashMap::default(), aliases }
    }

    pub(super) fn child(&mut self, parent: u32, name: u32) -> u32 {
        if self.steps.len() < MAX_PATHS && !self.numbers.contains_key(&(parent, name)) {
            self.numbers.insert((parent, name), self.steps.len() as u32);
            self.steps.push((parent, name));
        }
        self.numbers.get(&(parent, name)).copied().unwrap_or(parent)
    }

    /// The path that is `parent` and then an event's name.
    pub(super) fn extended(&mut self, parent: u32, event: &Event, extra: &[u8]) -> u32 {
        let name = self.names.number(event, extra) as u32;
        self.child(parent, self.aliases.get(&name).copied().unwrap_or(name))
    }

    /// The path of the folded zones within `parent`.
    pub(super) fn folded_in(&mut self, parent: u32) -> u32 {
        let name = self.names.intern(FOLDED_ZONES);
        self.child(parent, name)
    }

    /// The path that folded zones lie in, if `path` stands for some.
    pub(super) fn around_folded(&self, path: u32) -> Option<u32> {
        (self.last_name(path) == FOLDED_ZONES).then_some(self.steps[path as usize].0)
    }

    /// Whether `path` goes on from `outer`.
    pub(super) fn is_below(&self, path: u32, outer: u32) -> bool {
        path != 0 && outer == 0 || self.lineage(path).skip(1).any(|it| it == outer)
    }

    /// A path and those that it begins with, the longest first.
    pub(super) fn lineage(&self, path: u32) -> impl Iterator<Item = u32> {
        std::iter::successors(Some(path), |&path| Some(self.steps[path as usize].0))
            .take_while(|&path| path != 0)
    }

    pub(super) fn depth(&self, path: u32) -> usize {
        self.lineage(path).count()
    }

    pub(super) fn last_name(&self, path: u32) -> &str {
        self.names.name(self.steps[path as usize].1 as usize)
    }

    /// The names of a path, the outermost first.
    pub(super) fn spelled(&self, path: u32) -> Vec<String> {
        let mut names: Vec<_> =
            self.lineage(path).map(|it| self.last_name(it).to_owned()).collect();
        names.reverse();
        names
    }
}
