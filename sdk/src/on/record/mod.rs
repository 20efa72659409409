//! What a thread writes into its ring.
//!
//! Every module here writes through `ring`. A program calls no `init`, so its first write must itself set off what
//! other modules have to do then. `ring` knows that only by the three items below.

pub(super) mod allocation_stack;
pub(super) mod blob;
pub(super) mod events;
pub(super) mod field;
pub(super) mod flow;
pub(super) mod future;
pub(super) mod memory;
mod method_name;
pub(super) mod own_entries;
pub(super) mod registration;
pub(super) mod ring;
pub(super) mod site;
pub(super) mod span;
pub(super) mod thread_name;
mod wakes;
pub(super) mod zone;

use super::lifecycle::RecordingHooks;

static HOOKS: RecordingHooks = RecordingHooks {
    on_panic: events::panic,
    before_exit: memory::before_exit,
    after_fork: memory::after_fork,
};

fn after_attach() {
    thread_name::write();
    memory::replay_early_events();
}

fn before_slow_write() {
    thread_name::write_if_owed();
}
