//! PyTorch writes each allocation and each free as an instant.

use super::scan;
use crate::Kind;

/// The name of those instants. An imported allocation keeps it, and is written as such an instant again.
pub(crate) const MEMORY: &str = "[memory]";

pub(crate) struct MemoryChange {
    /// [`Kind::Alloc`] or [`Kind::Free`].
    pub kind: Kind,
    /// The name of the device.
    pub pool: String,
    pub address: u64,
    pub bytes: u64,
}

impl MemoryChange {
    pub(crate) fn of(args: &str) -> Option<MemoryChange> {
        let number = |key| scan::decode(scan::member(args, key)?).parse::<i128>().ok();
        let pool = match (number("Device Type")?, number("Device Id")?) {
            (0, _) => "cpu".into(),
            (1, id) => format!("cuda:{id}"),
            (kind, id) => format!("device {kind}:{id}"),
        };
        let (bytes, address) = (number("Bytes")?, number("Addr")? as u64);
        let kind = if bytes < 0 { Kind::Free } else { Kind::Alloc };
        Some(MemoryChange { kind, pool, address, bytes: bytes.unsigned_abs().try_into().ok()? })
    }
}
