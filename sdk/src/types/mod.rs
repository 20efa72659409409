//! Types that the build with `tracing-enabled` and the one without share.

#[allow(missing_docs)] // These two are reached only through `__private`.
pub(crate) mod style;
#[allow(missing_docs)]
pub(crate) mod value;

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
