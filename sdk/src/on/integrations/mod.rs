//! Events that come from other libraries, other languages and other clocks.

pub mod foreign;
pub mod locks;
#[cfg(feature = "log")]
pub mod log;
#[cfg(feature = "tracing")]
pub mod tracing;
pub mod track;
