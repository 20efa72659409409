//! The build with `tracing-enabled`. Each folder uses only those below it.
//!
//! | Folder | Holds |
//! |---|---|
//! | `integrations` | `tracing`, `log`, locks, device tracks, C and Python |
//! | `record` | What a thread writes into its ring |
//! | `lifecycle` | Every way in and out: the first event, `fork`, exit and signals |
//! | `worker` | The thread that drains the rings and sends what it finds |
//! | `state` | Settings, the clock, and what the threads of a process share |
//! | `sys` | The operating system |

// Windows has no `fork`.
#![cfg_attr(windows, allow(dead_code))]
// `tickscope-c` reaches some of these items, which are no part of the API.
#![allow(missing_docs)]

mod integrations;
mod lifecycle;
mod record;
mod state;
mod sys;
mod worker;

pub use integrations::foreign;
pub(crate) use integrations::heartbeat::heartbeat;
pub(crate) use integrations::locks::{LockName, LockSpan};
#[cfg(feature = "log")]
pub(crate) use integrations::log::log;
#[cfg(feature = "tracing")]
pub(crate) use integrations::tracing::Recorder;
pub(crate) use integrations::track::Track;
pub(crate) use lifecycle::delivery::{Snapshot, flush};
pub use record::events::{frame, message, plot, trigger};
pub use record::field::Key;
pub(crate) use record::flow::Flow;
pub(crate) use record::future::in_task;
pub use record::future::{InZone, in_own_task, in_zone};
pub(crate) use record::memory::{heap_alloc, heap_free, in_pool};
pub use record::site::Site;
pub(crate) use record::thread_name::set_thread_name;
pub use record::zone::Zone;
pub(crate) use state::keeper::set_enabled;
pub use state::labels::configure_plot;
pub(crate) use state::labels::set_process_name;
pub(crate) use state::settings::Options;
