//! The queries and buffers that time some passes of one submission. They are used again and again.

use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};
use std::sync::{Arc, OnceLock};

use tickscope::Site;

use crate::wgpu::{self, BufferUsages as Usage};

const MAX_PASSES: u32 = 16;
/// A timestamp for the beginning, and one for the end.
const BYTES_PER_PASS: u64 = 2 * wgpu::QUERY_SIZE as u64;
/// Metal allows a process 32 query sets, and loses the device at one more. Most are left to the program.
const MAX_QUERY_SETS: usize = 8;

static QUERY_SETS: AtomicUsize = AtomicUsize::new(0);

/// One of the few query sets, which many batches share.
struct QuerySet(wgpu::QuerySet);

impl Drop for QuerySet {
    fn drop(&mut self) {
        QUERY_SETS.fetch_sub(1, Relaxed);
    }
}

pub struct Pass {
    /// `None` for a pass that only aligns the clocks.
    pub site: Option<&'static Site>,
    /// Its start and end in the device's ticks.
    pub times: [u64; 2],
}

pub struct Batch {
    queries: Arc<QuerySet>,
    first_query: u32,
    resolved: wgpu::Buffer,
    readable: wgpu::Buffer,
    sites: Vec<Option<&'static Site>>,
    /// The start that each pair of queries had when it was last read.
    old_starts: [u64; MAX_PASSES as usize],
    /// Set when `readable` has been mapped, or that has failed.
    mapped: Arc<OnceLock<bool>>,
}

impl Batch {
    /// The batches of a new query set. There are none if the process has all the sets that it may.
    pub fn of_new_query_set(device: &wgpu::Device) -> Vec<Batch> {
        if QUERY_SETS.fetch_add(1, Relaxed) >= MAX_QUERY_SETS {
            QUERY_SETS.fetch_sub(1, Relaxed);
            return Vec::new();
        }
        let (label, count) = (Some("tickscope"), wgpu::QUERY_SET_MAX_QUERIES);
        let descriptor = wgpu::QuerySetDescriptor { label, ty: wgpu::QueryType::Timestamp, count };
        let queries = Arc::new(QuerySet(device.create_query_set(&descriptor)));
        let buffer = |usage| {
            let (size, mapped_at_creation) = (u64::from(MAX_PASSES) * BYTES_PER_PASS, false);
            device.create_buffer(&wgpu::BufferDescriptor { label, size, usage, mapped_at_creation })
        };
        let batch = |first_query| Batch {
            queries: queries.clone(),
            first_query,
            resolved: buffer(Usage::QUERY_RESOLVE | Usage::COPY_SRC),
            readable: buffer(Usage::COPY_DST | Usage::MAP_READ),
            sites: Vec::new(),
            old_starts: Default::default(),
            mapped: Arc::default(),
        };
        (0..count).step_by(2 * MAX_PASSES as usize).map(batch).collect()
    }

    pub fn is_full(&self) -> bool {
        self.sites.len() == MAX_PASSES as usize
    }

    pub fn add_compute_pass(
        &mut self,
        site: Option<&'static Site>,
    ) -> wgpu::ComputePassTimestampWrites<'_> {
        let first = self.first_query + 2 * self.sites.len() as u32;
        self.sites.push(site);
        wgpu::ComputePassTimestampWrites {
            query_set: &self.queries.0,
            beginning_of_pass_write_index: Some(first),
            end_of_pass_write_index: Some(first + 1),
        }
    }

    /// Adds the commands that bring the timestamps to where the host can read them.
    pub fn copy_out(&self, encoder: &mut wgpu::CommandEncoder) {
        let passes = self.sites.len() as u32;
        let queries = self.first_query..self.first_query + 2 * passes;
        encoder.resolve_query_set(&self.queries.0, queries, &self.resolved, 0);
        let bytes = u64::from(passes) * BYTES_PER_PASS;
        encoder.copy_buffer_to_buffer(&self.resolved, 0, &self.readable, 0, bytes);
    }

    /// Follows the submission of those commands.
    pub fn begin_reading(&self) {
        let mapped = self.mapped.clone();
        let note = move |outcome: Result<(), _>| _ = mapped.set(outcome.is_ok());
        self.readable.map_async(wgpu::MapMode::Read, .., note);
    }

    pub fn is_readable(&self) -> bool {
        self.mapped.get().is_some()
    }

    /// Empties the batch, and gives the passes that have times. The others count as dropped.
    pub fn take_passes(&mut self) -> Vec<Pass> {
        let mut times = [[0; 2]; MAX_PASSES as usize];
        if std::mem::take(&mut self.mapped).get() == Some(&true) {
            if let Ok(bytes) = self.readable.get_mapped_range(..) {
                let read = bytes.as_chunks().0.iter().copied().map(u64::from_le_bytes);
                times.as_flattened_mut().iter_mut().zip(read).for_each(|(to, time)| *to = time);
            }
            self.readable.unmap();
        }
        let mut passes = Vec::new();
        for ((site, old_start), times) in self.sites.drain(..).zip(&mut self.old_starts).zip(times)
        {
            // A pass that did no work leaves zeros, the times of an earlier one, or all ones on Metal.
            let is_new = std::mem::replace(old_start, times[0]) != times[0];
            if is_new && !times.contains(&0) && !times.contains(&u64::MAX) {
                passes.push(Pass { site, times });
            } else if site.is_some() {
                tickscope::__private::lose_zone();
            }
        }
        passes
    }
}

impl Drop for Batch {
    fn drop(&mut self) {
        self.sites.iter().flatten().for_each(|_| tickscope::__private::lose_zone());
    }
}
