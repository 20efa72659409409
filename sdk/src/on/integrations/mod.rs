//! Events that come from other libraries, other languages and other clocks.

#[allow(missing_docs)]
pub mod foreign;
pub mod locks;
#[cfg(feature = "log")]
pub mod log;
#[cfg(feature = "tracing")]
pub mod tracing;
pub mod track;
