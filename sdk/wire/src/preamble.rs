//! The first bytes of a file, and of each direction of a connection.

use crate::Error;

pub use crate::VERSION;
/// What every stream begins with.
pub const MAGIC: [u8; 8] = *b"TICKSCOP";
/// The length of the preamble.
pub const LEN: usize = 12;

/// The preamble of the current version.
pub fn bytes() -> [u8; LEN] {
    let mut bytes = [0; LEN];
    bytes[..8].copy_from_slice(&MAGIC);
    bytes[8..].copy_from_slice(&VERSION.to_le_bytes());
    bytes
}

/// The version that `bytes` name, unless it is newer than this build.
pub fn check(bytes: &[u8; LEN]) -> Result<u32, Error> {
    let [magic @ .., a, b, c, d] = *bytes;
    if magic != MAGIC {
        return Err(Error::NotTickscope);
    }
    match u32::from_le_bytes([a, b, c, d]) {
        version @ 1..=VERSION => Ok(version),
        other => Err(Error::Version(other)),
    }
}
