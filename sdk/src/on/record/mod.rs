//! What a thread writes into its ring.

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
