//! Puts wgpu's passes on a device track, aligned with the zones of the CPU.
//!
//! ```no_run
//! # fn frame(device: &wgpu::Device, queue: &wgpu::Queue) {
//! let mut gpu = tickscope_wgpu::QueueTrack::new("graphics queue", device, queue);
//!
//! tickscope::zone!("draw");
//! let mut encoder = device.create_command_encoder(&Default::default());
//! let timestamp_writes = gpu.compute_pass(tickscope::zone_site!("blur"));
//! encoder.begin_compute_pass(&wgpu::ComputePassDescriptor { label: None, timestamp_writes });
//! gpu.submit([encoder.finish()]);
//! # }
//! ```
//!
//! The device needs [`wgpu::Features::TIMESTAMP_QUERY`]. Without it, or without tickscope's feature
//! `tracing-enabled`, no pass is timed and [`QueueTrack::submit`] only submits.

mod batch;
mod clock;

use std::collections::VecDeque;
use std::io::Write;
use std::time::Instant;

use tickscope::{Flow, Site, Track, TrackZone};

use crate::batch::Batch;
use crate::clock::Clock;

/// The most batches whose timestamps have not come back.
const MAX_BATCHES: usize = 1024;
/// A calibration takes the quickest of so many trips to the device.
const TRIPS: usize = 8;

/// A batch that the device has been given.
struct Submitted {
    batch: Batch,
    at: Instant,
    flow: Option<Flow>,
}

/// The row of the timeline for one queue.
pub struct QueueTrack {
    device: wgpu::Device,
    queue: wgpu::Queue,
    track: Track,
    /// `None` if nothing is timed.
    clock: Option<Clock>,
    /// The batches of the next submission. All but the last are full.
    filling: Vec<Batch>,
    submitted: VecDeque<Submitted>,
    spare: Vec<Batch>,
    has_warned: bool,
}

/// `eprintln!` would panic where stderr is closed.
fn warn(message: &str) {
    let _ = writeln!(std::io::stderr(), "tickscope: {message}");
}

impl QueueTrack {
    /// Makes the track, and [calibrates](QueueTrack::calibrate) it.
    pub fn new(name: &str, device: &wgpu::Device, queue: &wgpu::Queue) -> QueueTrack {
        // The track's own ticks are nanoseconds, since `Clock` converts the device's.
        let (mut track, mut clock) = (Track::new(name, 1.0), None);
        if tickscope::__private::COMPILED_IN {
            if device.features().contains(wgpu::Features::TIMESTAMP_QUERY) {
                let origin = Instant::now();
                track.calibrate(0, origin);
                clock = Some(Clock::new(origin, queue.get_timestamp_period().into()));
            } else {
                warn("no pass is timed: the device lacks wgpu::Features::TIMESTAMP_QUERY");
            }
        }
        let (device, queue) = (device.clone(), queue.clone());
        let (filling, submitted, spare, has_warned) = Default::default();
        let mut this =
            QueueTrack { device, queue, track, clock, filling, submitted, spare, has_warned };
        this.calibrate();
        this
    }

    /// The `timestamp_writes` of a compute pass, which must be part of the next [`submit`](Self::submit).
    pub fn compute_pass(
        &mut self,
        site: &'static Site,
    ) -> Option<wgpu::ComputePassTimestampWrites<'_>> {
        Some(self.batch_for(site)?.add_compute_pass(site))
    }

    /// The same for a render pass.
    pub fn render_pass(
        &mut self,
        site: &'static Site,
    ) -> Option<wgpu::RenderPassTimestampWrites<'_>> {
        let writes = self.compute_pass(site)?;
        Some(wgpu::RenderPassTimestampWrites {
            query_set: writes.query_set,
            beginning_of_pass_write_index: writes.beginning_of_pass_write_index,
            end_of_pass_write_index: writes.end_of_pass_write_index,
        })
    }

    /// Stands in place of [`wgpu::Queue::submit`]. It draws an arrow from the caller's open zone to the
    /// first timed pass, and records the earlier passes whose times have come back. It never waits.
    pub fn submit(
        &mut self,
        commands: impl IntoIterator<Item = wgpu::CommandBuffer>,
    ) -> Option<wgpu::SubmissionIndex> {
        let batches = std::mem::take(&mut self.filling);
        // The caller's iterator may be slow, and the submission's time must come after it.
        let mut commands: Vec<_> = commands.into_iter().collect();
        commands.extend(batches.iter().map(|batch| batch.copy_out(&self.device)));
        let mut flow = (!batches.is_empty()).then(|| tickscope::flow!("submission"));
        let at = Instant::now();
        let index = self.queue.submit(commands);
        for mut batch in batches {
            batch.begin_reading();
            self.submitted.push_back(Submitted { batch, at, flow: flow.take() });
        }
        self.record_finished();
        index
    }

    /// Waits until the device is idle, and records all that was submitted. Call it before the end, or the
    /// last passes are missing.
    pub fn flush(&mut self) {
        if !self.submitted.is_empty() {
            // A device that is lost fails the readings too.
            let _ = self.device.poll(wgpu::PollType::wait_indefinitely());
            self.record_finished();
        }
    }

    /// Aligns the two clocks anew, with a few empty passes that it waits for. A program that runs for
    /// long can call it where a stall does no harm, to take out their drift.
    pub fn calibrate(&mut self) {
        self.flush();
        let Some(clock) = &mut self.clock else { return };
        let mut batch = Batch::new(&self.device);
        let trips = (0..TRIPS).filter_map(|_| {
            let mut encoder = self.device.create_command_encoder(&Default::default());
            let timestamp_writes =
                Some(batch.add_compute_pass(tickscope::zone_site!("calibration")));
            encoder
                .begin_compute_pass(&wgpu::ComputePassDescriptor { label: None, timestamp_writes });
            let commands = [encoder.finish(), batch.copy_out(&self.device)];
            let submitted = Instant::now();
            self.queue.submit(commands);
            batch.begin_reading();
            let _ = self.device.poll(wgpu::PollType::wait_indefinitely());
            // A batch that is still being read cannot be used again.
            let passes = batch.take_passes();
            if passes.is_none() {
                batch = Batch::new(&self.device);
            }
            Some((passes?.list.first()?.start, submitted))
        });
        clock.align(trips);
    }

    fn batch_for(&mut self, site: &'static Site) -> Option<&mut Batch> {
        // A site has no id while recording is off.
        self.clock.as_ref().and(site.__zone_id())?;
        if self.filling.last().is_none_or(Batch::is_full) {
            if self.filling.len() + self.submitted.len() >= MAX_BATCHES {
                if !std::mem::replace(&mut self.has_warned, true) {
                    warn(
                        "some passes are not timed: too many wait for QueueTrack::submit or for the device",
                    );
                }
                return None;
            }
            self.filling.push(self.spare.pop().unwrap_or_else(|| Batch::new(&self.device)));
        }
        self.filling.last_mut()
    }

    fn record_finished(&mut self) {
        let Some(clock) = &mut self.clock else { return };
        while let Some(passes) =
            self.submitted.front_mut().and_then(|first| first.batch.take_passes())
            && let Some(Submitted { batch, at, flow }) = self.submitted.pop_front()
        {
            self.spare.push(batch);
            let first = passes.list.iter().map(|pass| pass.start).min();
            let Some((first, last)) = first.zip(passes.list.iter().map(|pass| pass.end).max())
            else {
                continue;
            };
            clock.keep_within((first, at), (last, passes.read_at));
            let zone = |pass: &batch::Pass| {
                TrackZone::new(pass.site, clock.nanos(pass.start), clock.nanos(pass.end))
            };
            self.track.record(&mut passes.list.iter().map(zone).collect::<Vec<_>>());
            flow.into_iter().for_each(|flow| self.track.arrive(flow, clock.nanos(first)));
        }
    }
}

impl Drop for QueueTrack {
    fn drop(&mut self) {
        self.record_finished();
    }
}

impl std::fmt::Debug for QueueTrack {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.debug_struct("QueueTrack").finish_non_exhaustive()
    }
}
