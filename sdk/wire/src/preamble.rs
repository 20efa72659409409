//! The first bytes of a file, and of each direction of a connection.

use crate::Error;

/// The format version that this build writes.
pub const VERSION: u32 = 1;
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

/// Checks that this build can read what follows `bytes`.
pub fn check(bytes: &[u8; LEN]) -> Result<(), Error> {
    let [magic @ .., a, b, c, d] = *bytes;
    if magic != MAGIC {
        return Err(Error::NotTickscope);
    }
    match u32::from_le_bytes([a, b, c, d]) {
        VERSION => Ok(()),
        other => Err(Error::Version(other)),
    }
}
