/// Hears how long work is going, and of anything wrong that does not stop it.
pub trait Observer: Send + Sync {
    /// Reports that a step of `total` units begins, and that the one before is over. Zero is an
    /// unknown total.
    fn begin(&self, _step: &str, _total: u64) {}
    /// Reports that this many more units of the step are done.
    fn advance(&self, _units: u64) {}
    /// Reports that something was damaged, missing or left out. The text may hold parts of the
    /// trace.
    fn warn(&self, _message: &str) {}
    /// Whether the result is no longer wanted. Reading then fails.
    fn is_cancelled(&self) -> bool {
        false
    }
}

/// An observer that ignores everything.
pub struct Silent;

impl Observer for Silent {}
