//! Looks through `/proc` at the threads that stay blocked and of which the kernel has given no stack.

use std::fs::File;
use std::os::unix::fs::FileExt;

use rustc_hash::FxHashMap;
use tickscope_trace::Nanos;

use super::reasons;
use super::record::{Occasion, Record, What};
use super::unwind::Unwinder;
use crate::system;

/// The most threads that are looked at before the rings have their next turn.
const LOOKS_AT_ONCE: usize = 32;
const STACK_BYTES: usize = 32 << 10;

pub(super) struct Blocked {
    /// Whether each switch comes with a stack.
    has_stacks: bool,
    /// The threads that are off the processors, each with its process and since when that is known.
    all: FxHashMap<u32, (u32, Nanos)>,
    /// Those among them that have not been looked at, each with when that is due.
    unseen: FxHashMap<u32, Nanos>,
}

impl Blocked {
    pub(super) fn new(has_stacks: bool) -> Blocked {
        Blocked { has_stacks, all: FxHashMap::default(), unseen: FxHashMap::default() }
    }

    /// Returns false for the wake of a thread that is not one of these.
    pub(super) fn take(&mut self, &Record { time, pid, tid, ref what, .. }: &Record) -> bool {
        match *what {
            What::Wake { woken, .. } => return self.all.contains_key(&woken),
            What::SwitchOut { is_preempted: false } | What::Found { .. } => {
                self.all.insert(tid, (pid, time));
                if !self.has_stacks || matches!(what, What::Found { .. }) {
                    self.unseen.insert(tid, time);
                }
            }
            What::SwitchIn | What::Exit | What::Sample { occasion: Occasion::Tick, .. } => {
                self.all.remove(&tid);
                self.unseen.remove(&tid);
            }
            What::Blind { until } => {
                for (&tid, (_, since)) in &mut self.all {
                    *since = until;
                    self.unseen.insert(tid, until);
                }
            }
            _ => {}
        }
        true
    }

    /// The stacks of some threads that were blocked at `now`. Each counts only if no switch turns out to have
    /// come before it.
    pub(super) fn look(&mut self, now: Nanos, unwinder: &mut Unwinder) -> Vec<Record> {
        let due = self.unseen.extract_if(|_, due| *due <= now).take(LOOKS_AT_ONCE);
        let look = |(tid, _)| {
            let &(pid, since) = self.all.get(&tid)?;
            let what = look_at(pid, tid, since, unwinder)?;
            Some(Record { time: system::monotonic_now(), pid, tid, cpu: 0, what })
        };
        due.filter_map(look).collect()
    }
}

fn look_at(pid: u32, tid: u32, since: Nanos, unwinder: &mut Unwinder) -> Option<What> {
    // It has the call's number and arguments, and then the stack pointer and the instruction pointer.
    let call = std::fs::read_to_string(format!("/proc/{pid}/task/{tid}/syscall")).ok()?;
    let mut words = call.split_whitespace();
    let reason = reasons::of_system_call(words.next()?.parse().ok()?);
    let mut last = || u64::from_str_radix(words.next_back()?.strip_prefix("0x")?, 16).ok();
    let (here, top) = (last()?, last()?);
    let memory = File::open(format!("/proc/{pid}/task/{tid}/mem")).ok()?;
    let mut stack = vec![0; STACK_BYTES];
    let len = memory.read_at(&mut stack, top).ok()?;
    let stack = unwinder.walk_blocked(pid, [top, here], &stack[..len], &memory);
    Some(What::Stack(Occasion::Blocked(reason, since), stack))
}
