//! Types that the build with `tracing-enabled` and the one without share.

#[allow(missing_docs)] // These two are reached only through `__private`.
pub mod style;
#[allow(missing_docs)]
pub mod value;

/// Whether this is the build that records.
pub const COMPILED_IN: bool = cfg!(feature = "tracing-enabled");

/// Recording had started before [`Builder::apply`](crate::Builder::apply), so the settings were not taken.
#[cfg(feature = "std")]
#[derive(Debug)]
#[non_exhaustive]
pub struct AlreadyStarted;

#[cfg(feature = "std")]
impl core::fmt::Display for AlreadyStarted {
    fn fmt(&self, f: &mut core::fmt::Formatter<'_>) -> core::fmt::Result {
        f.write_str("tickscope's settings must be applied before the first event")
    }
}

#[cfg(feature = "std")]
impl core::error::Error for AlreadyStarted {}

/// A layer for `tracing_subscriber`, which needs the feature `tracing`.
///
/// A span is a zone each time it is entered, so each poll of a future is one, on the thread that
/// ran it. A span that is entered more than once also gets an async span, with all its fields.
/// Events are messages. Unlike the macros, the layer allocates for each span.
///
/// ```
/// use tracing_subscriber::prelude::*;
///
/// tracing_subscriber::registry().with(tickscope::TracingLayer::new()).init();
/// ```
#[cfg(feature = "tracing")]
#[derive(Debug, Default)]
pub struct TracingLayer(());

#[cfg(feature = "tracing")]
impl TracingLayer {
    /// A layer that records all that reaches it. `with_filter` narrows that.
    pub fn new() -> TracingLayer {
        TracingLayer(())
    }
}
