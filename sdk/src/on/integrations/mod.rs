//! Events that come from other libraries, other languages and other clocks.

pub mod foreign;
pub(super) mod heartbeat;
pub(super) mod locks;
#[cfg(feature = "log")]
pub(super) mod log;
#[cfg(feature = "tracing")]
pub(super) mod tracing;
pub(super) mod track;
