//! Puts wgpu's passes on a device track, aligned with the zones of the CPU.
//!
//! ```no_run
//! # use tickscope_wgpu::wgpu;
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

use std::collections::VecDeque;
use std::io::Write;
use std::sync::{Arc, OnceLock};
use std::time::Instant;

use tickscope::__private::{DeviceClock, lose_zone};
use tickscope::{Flow, Site, Track, TrackZone};
/// The release of wgpu that the features chose.
#[cfg(feature = "wgpu-30")]
pub use wgpu_30 as wgpu;
/// The release of wgpu that the features chose.
#[cfg(not(feature = "wgpu-30"))]
pub use wgpu_31 as wgpu;

use crate::batch::{Batch, Pass};

/// A calibration takes the quickest of so many trips to the device.
const TRIPS: usize = 8;

/// What [`wgpu::Queue::submit`] returns.
#[cfg(feature = "wgpu-30")]
pub type Submitted = wgpu::SubmissionIndex;
/// What [`wgpu::Queue::submit`] returns.
#[cfg(not(feature = "wgpu-30"))]
pub type Submitted = Option<wgpu::SubmissionIndex>;

/// The timed passes that the device was given at once.
struct Submission {
    batches: Vec<Batch>,
    at: Instant,
    /// When the host learned that the work had ended.
    ended: Arc<OnceLock<Instant>>,
    flow: Option<Flow>,
}

/// The row of the timeline for one queue.
pub struct QueueTrack {
    device: wgpu::Device,
    queue: wgpu::Queue,
    track: Track,
    /// The moment from which `track` counts.
    origin: Instant,
    /// `None` if nothing is timed.
    clock: Option<DeviceClock>,
    /// The batches of the next submission. All but the last are full.
    filling: Vec<Batch>,
    /// Submissions whose queries have not been resolved, since Metal writes them only as their work ends.
    running: VecDeque<Submission>,
    reading: VecDeque<Submission>,
    spare: Vec<Batch>,
}

/// `eprintln!` would panic where stderr is closed.
fn warn(message: &str) {
    let _ = writeln!(std::io::stderr(), "tickscope: {message}");
}

impl QueueTrack {
    /// Makes the track, and [calibrates](QueueTrack::calibrate) it.
    pub fn new(name: &str, device: &wgpu::Device, queue: &wgpu::Queue) -> QueueTrack {
        let (origin, mut clock) = (Instant::now(), None);
        // The track's own ticks are nanoseconds, since `clock` converts the device's.
        let mut track = Track::new(name, 1.0);
        if tickscope::__private::COMPILED_IN {
            if device.features().contains(wgpu::Features::TIMESTAMP_QUERY) {
                track.calibrate(0, origin);
                clock = Some(DeviceClock::new(origin, queue.get_timestamp_period().into()));
            } else {
                warn("no pass is timed: the device lacks wgpu::Features::TIMESTAMP_QUERY");
            }
        }
        let (device, queue) = (device.clone(), queue.clone());
        let mut this = QueueTrack {
            device,
            queue,
            track,
            origin,
            clock,
            filling: Default::default(),
            running: Default::default(),
            reading: Default::default(),
            spare: Default::default(),
        };
        this.calibrate();
        this
    }

    /// The `timestamp_writes` of a compute pass, which must be part of the next [`submit`](Self::submit).
    pub fn compute_pass(
        &mut self,
        site: &'static Site,
    ) -> Option<wgpu::ComputePassTimestampWrites<'_>> {
        // A site has no id while recording is off.
        self.clock.as_ref().and(site.__zone_id())?;
        let Some(batch) = self.batch_with_room() else {
            lose_zone();
            return None;
        };
        Some(batch.add_compute_pass(Some(site)))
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
    pub fn submit(&mut self, commands: impl IntoIterator<Item = wgpu::CommandBuffer>) -> Submitted {
        // The caller's iterator may be slow, and the submission's time must come after it.
        let commands = Vec::from_iter(commands);
        let flow = (!self.filling.is_empty()).then(|| tickscope::flow!("submission"));
        let batches = std::mem::take(&mut self.filling);
        self.submit_batches(commands, batches, flow)
    }

    /// Waits until the device is idle, and records all that was submitted. Call it before the end, or the
    /// last passes count as dropped.
    pub fn flush(&mut self) {
        // A device that is lost ends the work and fails the readings too.
        let wait = |device: &wgpu::Device| _ = device.poll(wgpu::PollType::wait_indefinitely());
        if !self.running.is_empty() {
            wait(&self.device);
            self.submit_batches(Vec::new(), Vec::new(), None);
        }
        if !self.reading.is_empty() {
            wait(&self.device);
            self.record_finished();
        }
    }

    /// Aligns the two clocks anew, with a few tiny passes that it waits for. A program that runs for
    /// long can call it where a stall does no harm, to take out their drift.
    pub fn calibrate(&mut self) {
        self.flush();
        // Without compute passes, the program's own submissions align the clocks.
        if self.clock.is_none() || self.device.limits().max_compute_workgroup_size_x == 0 {
            return;
        }
        self.clock = Some(DeviceClock::new(self.origin, self.queue.get_timestamp_period().into()));
        let pipeline = idle_pipeline(&self.device);
        for _ in 0..TRIPS {
            let Some(mut batch) = self.spare_batch() else { return };
            let mut encoder = self.device.create_command_encoder(&Default::default());
            let timestamp_writes = Some(batch.add_compute_pass(None));
            let mut pass = encoder
                .begin_compute_pass(&wgpu::ComputePassDescriptor { label: None, timestamp_writes });
            pass.set_pipeline(&pipeline);
            pass.dispatch_workgroups(1, 1, 1);
            drop(pass);
            self.submit_batches(vec![encoder.finish()], vec![batch], None);
            self.flush();
        }
    }

    fn spare_batch(&mut self) -> Option<Batch> {
        if self.spare.is_empty() {
            self.spare = Batch::of_new_query_set(&self.device);
        }
        self.spare.pop()
    }

    fn batch_with_room(&mut self) -> Option<&mut Batch> {
        if self.filling.last().is_none_or(Batch::is_full) {
            let batch = self.spare_batch()?;
            self.filling.push(batch);
        }
        self.filling.last_mut()
    }

    /// Submits some commands, and with them those that read the times of earlier ones that have ended.
    fn submit_batches(
        &mut self,
        mut commands: Vec<wgpu::CommandBuffer>,
        batches: Vec<Batch>,
        flow: Option<Flow>,
    ) -> Submitted {
        let count = self.running.iter().take_while(|it| it.ended.get().is_some()).count();
        let ended = || self.running.range(..count).flat_map(|it| &it.batches);
        if count > 0 {
            let mut encoder = self.device.create_command_encoder(&Default::default());
            ended().for_each(|batch| batch.copy_out(&mut encoder));
            commands.push(encoder.finish());
        }
        let at = Instant::now();
        let index = self.queue.submit(commands);
        ended().for_each(Batch::begin_reading);
        self.reading.extend(self.running.drain(..count));
        if !batches.is_empty() {
            let submission = Submission { batches, at, ended: Arc::default(), flow };
            let ended = submission.ended.clone();
            self.queue.on_submitted_work_done(move || _ = ended.set(Instant::now()));
            self.running.push_back(submission);
        }
        self.record_finished();
        index
    }

    fn record_finished(&mut self) {
        let Some(clock) = &mut self.clock else { return };
        let is_readable = |it: &&Submission| it.batches.iter().all(Batch::is_readable);
        let count = self.reading.iter().take_while(is_readable).count();
        for Submission { mut batches, at, ended, flow } in self.reading.drain(..count) {
            let mut passes = Vec::from_iter(batches.iter_mut().flat_map(Batch::take_passes));
            self.spare.append(&mut batches);
            let ended = ended.get().copied().unwrap_or_else(Instant::now);
            clock.convert(&mut passes, |pass| &mut pass.times, |_| at, ended);
            let zone = |pass: &Pass| Some(TrackZone::new(pass.site?, pass.times[0], pass.times[1]));
            self.track.record(&mut Vec::from_iter(passes.iter().filter_map(zone)));
            if let Some((flow, first)) = flow.zip(passes.iter().map(|pass| pass.times[0]).min()) {
                self.track.arrive(flow, first);
            }
        }
    }
}

/// A pipeline that does nothing. Metal gives no time to a pass that has no work at all.
fn idle_pipeline(device: &wgpu::Device) -> wgpu::ComputePipeline {
    let (label, code) = (Some("tickscope"), "@compute @workgroup_size(1) fn main() {}");
    let source = wgpu::ShaderSource::Wgsl(code.into());
    device.create_compute_pipeline(&wgpu::ComputePipelineDescriptor {
        label,
        layout: None,
        module: &device.create_shader_module(wgpu::ShaderModuleDescriptor { label, source }),
        entry_point: None,
        compilation_options: Default::default(),
        cache: None,
    })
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
