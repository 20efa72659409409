//! The buffers that decoding reuses from section to section.

/// Room for numbers, which is cleared only when it grows.
#[derive(Clone, Default)]
pub(super) struct Buffer(Vec<u32>);

impl Buffer {
    pub(super) fn take(&mut self, len: usize) -> &mut [u32] {
        self.0.resize(self.0.len().max(len), 0);
        &mut self.0[..len]
    }
}

/// Buffers that decoding reuses.
#[derive(Clone, Default)]
pub(super) struct Scratch {
    pub halves: Buffer,
    pub places: Buffer,
    pub zones: [Buffer; 3],
    pub numbers: Vec<u64>,
    pub durations: Vec<u64>,
}
