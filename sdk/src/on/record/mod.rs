//! What a thread writes into its ring.

mod allocation_stack;
pub mod blob;
pub mod events;
pub mod field;
pub mod flow;
pub mod future;
pub mod memory;
mod method_name;
pub mod own_entries;
pub mod registration;
pub mod ring;
pub mod site;
pub mod span;
pub mod thread_name;
mod wakes;
pub mod zone;

use super::lifecycle::RecordingHooks;

static HOOKS: RecordingHooks = RecordingHooks {
    on_panic: events::panic,
    before_exit: memory::before_exit,
    after_fork: memory::after_fork,
};
