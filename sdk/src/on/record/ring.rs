//! The way into the calling thread's ring.

use tickscope_ring::record::{Record, Token};
use tickscope_ring::{Host, Priority};

use super::{HOOKS, after_attach, before_slow_write};
use crate::on::lifecycle::{self, start, threads};
use crate::on::state::clock;
use crate::on::state::keeper::{self, Lent};
use crate::on::state::process::{self, Phase};
use crate::on::state::runtime::Runtime;
use crate::on::state::thread::{self, State};

/// What could not be recorded.
#[derive(Clone, Copy, PartialEq)]
pub enum Loss {
    Zone,
    /// It is counted as `Other`, but its site is defined even in an overload.
    Trigger,
    Other,
}

/// Tries to write a record by the fast path.
#[inline(always)]
pub(crate) fn write_fast(record: Record<'_>) -> Option<Token> {
    thread::fast_path().write(record, clock::halves)
}

/// Tries to write a record that needs no time by the fast path.
#[inline(always)]
pub(crate) fn write_untimed(record: Record<'_>) -> Option<Token> {
    thread::fast_path().write_untimed(record)
}

/// Writes a record by the fast path or, failing that, by the slow one.
#[inline(always)]
pub(crate) fn write(record: Record<'_>, priority: Priority) -> Option<Token> {
    let written = if record.code.is_timed() { write_fast(record) } else { write_untimed(record) };
    written.or_else(|| write_slow(record, priority))
}

#[cold]
#[inline(never)]
pub(crate) fn write_slow(record: Record<'_>, priority: Priority) -> Option<Token> {
    if let Some(keeper) = keeper::find() {
        let Record { code, numbers, blob } = record;
        let (numbers, blob, is_end) =
            (Lent::new(numbers), Lent::new(blob), priority == Priority::End);
        let token = (keeper.write)(code.bits(), numbers, blob, is_end);
        keeper.attach_thread(thread::fast_path_address());
        return Token::from_bits(token);
    }
    threads::start_if_due(attach()?);
    let State::Attached(runtime, producer) = thread::state() else { return None };
    before_slow_write();
    producer.write(record, priority, runtime)
}

#[cold]
#[inline(never)]
pub fn lose(loss: Loss) {
    if let Some(keeper) = keeper::find() {
        return (keeper.lose)(loss == Loss::Zone);
    }
    match thread::state() {
        State::Attached(_, producer) => producer.lose(loss == Loss::Zone, clock::now()),
        State::Detached => start::lose_without_slot(loss == Loss::Zone),
        State::Ignored => {}
    }
}

/// The thread's number in the trace, if it has a ring. A fiber that it runs has another.
#[inline]
pub(crate) fn serial() -> Option<u32> {
    if !matches!(thread::state(), State::Attached(..)) {
        attach()?;
    }
    let State::Attached(_, producer) = thread::state() else { return None };
    Some(thread::own_ring_in_fiber().unwrap_or(producer).serial())
}

/// Gives this thread a ring if it has none, and starts recording if need be.
pub(crate) fn attach() -> Option<&'static Runtime> {
    match thread::state() {
        State::Attached(runtime, _) => return Some(runtime),
        State::Ignored => return None,
        State::Detached if process::phase() == Phase::Ending || keeper::find().is_some() => {
            return None;
        }
        State::Detached => {}
    }
    let runtime = Runtime::current().or_else(|| {
        lifecycle::set_hooks(&HOOKS);
        thread::ignoring(start::start)
    })?;
    while !(runtime.arena.has_free_slot() && thread::take_slot(runtime)) {
        if !(runtime.arena.has_ended_threads() && runtime.wait_for_room()) {
            return None;
        }
    }
    after_attach();
    Some(runtime)
}
