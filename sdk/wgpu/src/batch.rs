//! The queries and buffers that time some passes of one submission. They are used again and again.

use std::sync::{Arc, OnceLock};
use std::time::Instant;

use tickscope::Site;
use wgpu::BufferUsages as Usage;

const MAX_PASSES: u32 = 64;
/// A timestamp for the beginning, and one for the end.
const BYTES_PER_PASS: u64 = 2 * wgpu::QUERY_SIZE as u64;

/// A pass with its times, in the device's ticks.
pub struct Pass {
    pub site: &'static Site,
    pub start: u64,
    pub end: u64,
}

pub struct Passes {
    pub list: Vec<Pass>,
    /// When the host learned that they had ended.
    pub read_at: Instant,
}

pub struct Batch {
    queries: wgpu::QuerySet,
    resolved: wgpu::Buffer,
    readable: wgpu::Buffer,
    sites: Vec<&'static Site>,
    /// The start that each pair of queries had when it was last read.
    old_starts: [u64; MAX_PASSES as usize],
    /// Set when `readable` has been mapped, or that has failed.
    mapped: Arc<OnceLock<(Instant, bool)>>,
}

impl Batch {
    pub fn new(device: &wgpu::Device) -> Batch {
        let (label, size) = (Some("tickscope"), u64::from(MAX_PASSES) * BYTES_PER_PASS);
        let buffer = |usage| {
            device.create_buffer(&wgpu::BufferDescriptor {
                label,
                size,
                usage,
                mapped_at_creation: false,
            })
        };
        let queries = wgpu::QuerySetDescriptor {
            label,
            ty: wgpu::QueryType::Timestamp,
            count: 2 * MAX_PASSES,
        };
        Batch {
            queries: device.create_query_set(&queries),
            resolved: buffer(Usage::QUERY_RESOLVE | Usage::COPY_SRC),
            readable: buffer(Usage::COPY_DST | Usage::MAP_READ),
            sites: Vec::new(),
            old_starts: [0; _],
            mapped: Arc::default(),
        }
    }

    pub fn is_full(&self) -> bool {
        self.sites.len() == MAX_PASSES as usize
    }

    pub fn add_compute_pass(
        &mut self,
        site: &'static Site,
    ) -> wgpu::ComputePassTimestampWrites<'_> {
        let first = 2 * self.sites.len() as u32;
        self.sites.push(site);
        wgpu::ComputePassTimestampWrites {
            query_set: &self.queries,
            beginning_of_pass_write_index: Some(first),
            end_of_pass_write_index: Some(first + 1),
        }
    }

    /// The commands that bring the timestamps to where the host can read them.
    pub fn copy_out(&self, device: &wgpu::Device) -> wgpu::CommandBuffer {
        let mut encoder = device.create_command_encoder(&Default::default());
        let passes = self.sites.len() as u32;
        encoder.resolve_query_set(&self.queries, 0..2 * passes, &self.resolved, 0);
        encoder.copy_buffer_to_buffer(
            &self.resolved,
            0,
            &self.readable,
            0,
            u64::from(passes) * BYTES_PER_PASS,
        );
        encoder.finish()
    }

    /// Follows the submission of those commands.
    pub fn begin_reading(&mut self) {
        let mapped = self.mapped.clone();
        let note = move |outcome: Result<(), _>| _ = mapped.set((Instant::now(), outcome.is_ok()));
        self.readable.map_async(wgpu::MapMode::Read, .., note);
    }

    /// The passes that ran, once their times have come back. The batch is then empty.
    pub fn take_passes(&mut self) -> Option<Passes> {
        let (read_at, is_mapped) = *self.mapped.get()?;
        let mut list = Vec::new();
        if is_mapped {
            if let Ok(bytes) = self.readable.get_mapped_range(..) {
                let pairs = bytes
                    .as_chunks()
                    .0
                    .as_chunks()
                    .0
                    .iter()
                    .map(|pair: &[_; 2]| pair.map(u64::from_le_bytes));
                for ((&site, old_start), [start, end]) in
                    self.sites.iter().zip(&mut self.old_starts).zip(pairs)
                {
                    // A pass that was never submitted leaves zeros, or the times of an earlier one.
                    if std::mem::replace(old_start, start) != start && start != 0 && start <= end {
                        list.push(Pass { site, start, end });
                    }
                }
            }
            self.readable.unmap();
        }
        self.sites.clear();
        self.mapped = Arc::default();
        Some(Passes { list, read_at })
    }
}
