//! Tells a fold which sites have one name, and so one row in a report.

use std::fmt;
use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::Relaxed;

const SITES: usize = 1 << 16;
const FUNCTIONS: usize = 1 << 14;

/// A hash of each site's name. All zeros is an empty one.
pub struct NameKeys {
    /// A site in the upper half, and its key in the lower.
    sites: [AtomicU64; SITES],
    /// The key of a name in the upper half, and that of the first function with this name in the lower.
    functions: [AtomicU64; FUNCTIONS],
}

/// FNV-1a, which is the same however the text is cut into pieces.
pub(super) struct NameHash(pub u64);

impl NameHash {
    pub(super) fn of(name: &[u8]) -> NameHash {
        NameHash(0xcbf2_9ce4_8422_2325).then(name)
    }

    fn then(&self, bytes: &[u8]) -> NameHash {
        let mix = |hash: u64, &byte: &u8| (hash ^ u64::from(byte)).wrapping_mul(0x100_0000_01b3);
        NameHash(bytes.iter().fold(self.0, mix))
    }

    pub(super) fn key(&self) -> u32 {
        (self.0 ^ self.0 >> 32) as u32
    }
}

impl fmt::Write for NameHash {
    fn write_str(&mut self, text: &str) -> fmt::Result {
        *self = self.then(text.as_bytes());
        Ok(())
    }
}

impl NameKeys {
    /// Notes a site's name, and its function's path if it is named after one. A second function with
    /// a name gets a key of its own, since reports tell the two apart.
    pub fn define(&self, site: u32, name: impl fmt::Display, path: &str) {
        let mut hash = NameHash::of(&[]);
        let _ = fmt::write(&mut hash, format_args!("{name}"));
        let (name, function) = (hash.key(), hash.then(path.as_bytes()).key());
        let own = u64::from(name) << 32 | u64::from(function);
        let is_first = || {
            let first = &self.functions[name as usize % FUNCTIONS];
            first.compare_exchange(0, own, Relaxed, Relaxed).err().is_none_or(|first| first == own)
        };
        let key = if path.is_empty() || is_first() { name } else { function };
        self.sites[site as usize % SITES].store(u64::from(site) << 32 | u64::from(key), Relaxed);
    }

    /// A number that is equal for the sites of one name.
    pub(super) fn of(&self, site: u32) -> u32 {
        let stored = self.sites[site as usize % SITES].load(Relaxed);
        if stored >> 32 == site.into() { stored as u32 } else { site }
    }
}
