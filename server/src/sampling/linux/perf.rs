//! `perf_event_open`, and its rings.
#![allow(unsafe_code)]

use std::borrow::Cow;
use std::fs::File;
use std::io::{self, ErrorKind};
use std::os::fd::{AsRawFd, FromRawFd};
use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::{Acquire, Relaxed, Release};

use anyhow::{Result, anyhow};
use memmap2::{MmapOptions, MmapRaw};
use perf_event_open_sys::{bindings as sys, ioctls};
use rustix::event::{PollFd, PollFlags, Timespec};
use tickscope_trace::Nanos;

use super::parse;
use super::record::{REGISTERS, Record, What};
use super::tracepoint::Waking;
use crate::system;

/// The bytes of a ring, from the best to what any user may lock.
const RING_SIZES: [usize; 6] = [16 << 20, 4 << 20, 2 << 20, 1 << 20, 512 << 10, 256 << 10];
/// The most that all rings take, unless each has the second size.
const MOST_LOCKED: usize = 64 << 20;
/// The bytes of the stack that a sample copies, and that each switch does.
const STACK_BYTES: [u32; 2] = [32 << 10, 16 << 10];
/// A ring with less room than this may have lost a record.
const LONGEST_RECORD: u64 = STACK_BYTES[0] as u64 + (2 << 10);

const ALL_THREADS: i32 = -1;

/// What the kernel tells this user.
#[derive(Clone, Copy)]
pub(super) struct Rights {
    /// Samples of the kernel, and the stack at which a thread leaves the processor.
    pub has_kernel: bool,
    /// Who wakes whom.
    pub waking: Option<Waking>,
}

struct Ring {
    cpu: u32,
    file: File,
    /// A page of bookkeeping, and then the records.
    map: MmapRaw,
    size: usize,
}

/// The kernel's rings of records, one for each processor.
pub(super) struct Rings {
    rings: Vec<Ring>,
    pub rights: Rights,
    /// The events that a thread gets on each processor, the clock first.
    events: Vec<sys::perf_event_attr>,
    /// The events of the calling thread and of the machine, beside those that own the rings.
    others: Vec<File>,
}

impl Rings {
    /// Opens the rings. Their events are the calling thread's and are off. If they are
    /// `for_commands`, a command inherits them, and its `exec` switches them on.
    pub(super) fn open(rate: u32, for_commands: bool) -> Result<Rings> {
        let online = std::fs::read_to_string("/sys/devices/system/cpu/online")?;
        let ranges =
            online.trim().split(',').map(|range| range.split_once('-').unwrap_or((range, range)));
        let cpus: Vec<u32> = ranges
            .filter_map(|(first, last)| Some(first.parse().ok()?..=last.parse().ok()?))
            .flatten()
            .collect();
        let own = |mut event: sys::perf_event_attr| {
            event.set_disabled(1);
            event.set_inherit(for_commands.into());
            event.set_enable_on_exec(for_commands.into());
            event
        };
        let has_kernel = open_event(own(leaving()), 0, cpus.first().map_or(0, |&cpu| cpu)).is_ok();
        let is_wanted = |size: &usize| *size <= (MOST_LOCKED / cpus.len()).max(RING_SIZES[1]);
        for size in RING_SIZES.into_iter().filter(is_wanted) {
            let clock = clock(rate, size, has_kernel);
            let files = cpus.iter().map(|&cpu| open_event(own(clock), 0, cpu));
            let files = files.collect::<io::Result<Vec<_>>>().map_err(explain)?;
            let ring = |(&cpu, file): (&u32, File)| {
                let map = MmapOptions::new().len(rustix::param::page_size() + size).map_raw(&file);
                Some(Ring { cpu, file, map: map.ok()?, size })
            };
            let Some(rings) = cpus.iter().zip(files).map(ring).collect() else { continue };
            let events = [clock].into_iter().chain(has_kernel.then(leaving)).collect();
            let rights = Rights { has_kernel, waking: None };
            let mut rings = Rings { rings, rights, events, others: Vec::new() };
            if for_commands {
                rings.others = rings.redirect(rings.events[1..].iter().copied().map(own), 0)?;
            }
            if let Some(tracepoint) = has_kernel.then(Waking::find).flatten()
                && let Ok(files) = rings.redirect([waking(&tracepoint)].into_iter(), ALL_THREADS)
            {
                rings.others.extend(files);
                rings.rights.waking = Some(tracepoint);
            }
            return Ok(rings);
        }
        Err(anyhow!(
            "the kernel locks no memory for samples; raise `sysctl kernel.perf_event_mlock_kb`"
        ))
    }

    /// Has a thread, and all that it starts, write to these rings for as long as the files are open.
    pub(super) fn attach(&self, tid: i32) -> io::Result<Vec<File>> {
        self.redirect(self.events.iter().copied(), tid)
    }

    fn redirect(
        &self,
        events: impl Iterator<Item = sys::perf_event_attr>,
        tid: i32,
    ) -> io::Result<Vec<File>> {
        let open = |(event, ring): (_, &Ring)| {
            let event = open_event(event, tid, ring.cpu)?;
            // SAFETY: both descriptors are open events, and the call takes no pointer.
            match unsafe { ioctls::SET_OUTPUT(event.as_raw_fd(), ring.file.as_raw_fd()) } {
                0 => Ok(event),
                _ => Err(io::Error::last_os_error()),
            }
        };
        events
            .flat_map(|event| self.rings.iter().map(move |ring| (event, ring)))
            .map(open)
            .collect()
    }

    /// Sleeps until a ring is filling up, or for so many nanoseconds.
    pub(super) fn wait(&self, longest: Nanos) {
        let mut files: Vec<_> =
            self.rings.iter().map(|ring| PollFd::new(&ring.file, PollFlags::IN)).collect();
        let _ = rustix::event::poll(&mut files, Some(&Timespec { tv_sec: 0, tv_nsec: longest }));
    }

    /// Moves the records of all rings into `records`, and adds `offset` to the kernel's times.
    pub(super) fn drain(&mut self, records: &mut Vec<Record>, offset: Nanos) {
        let woken_at = self.rights.waking.map_or(0, |waking| waking.woken_at);
        for ring in &self.rings {
            let known = records.len();
            let was_full = ring.drain(|bytes| {
                let record = parse::record(bytes, ring.cpu, woken_at);
                records
                    .extend(record.map(|record| Record { time: record.time + offset, ..record }));
            });
            if let Some(last) = records[known..].last().filter(|_| was_full) {
                records
                    .push(Record { what: What::Blind { until: system::monotonic_now() }, ..*last });
            }
        }
    }
}

/// An event that takes a sample each time that it happens.
fn event(kind: u32, config: u64) -> sys::perf_event_attr {
    let mut event = sys::perf_event_attr {
        type_: kind,
        size: size_of::<sys::perf_event_attr>() as u32,
        config,
        sample_type: parse::SAMPLE_TYPE.into(),
        sample_regs_user: REGISTERS.iter().map(|number| 1 << number).sum(),
        clockid: rustix::time::ClockId::Monotonic as i32,
        ..Default::default()
    };
    event.__bindgen_anon_1.sample_period = 1;
    event.set_inherit(1);
    event.set_exclude_hv(1);
    event.set_use_clockid(1);
    event.set_sample_id_all(1);
    event
}

/// The event that takes the samples, and tells of threads, mappings and switches.
fn clock(rate: u32, ring_size: usize, has_kernel: bool) -> sys::perf_event_attr {
    let mut event = event(sys::PERF_TYPE_SOFTWARE, sys::PERF_COUNT_SW_CPU_CLOCK.into());
    event.sample_stack_user = STACK_BYTES[0];
    event.__bindgen_anon_1.sample_period = 1_000_000_000 / u64::from(rate);
    event.__bindgen_anon_2.wakeup_watermark = ring_size as u32 / 8;
    event.set_exclude_kernel((!has_kernel).into());
    event.set_exclude_callchain_kernel((!has_kernel).into());
    event.set_watermark(1);
    event.set_mmap(1);
    event.set_mmap2(1);
    event.set_comm(1);
    event.set_comm_exec(1);
    event.set_task(1);
    event.set_context_switch(1);
    event
}

/// The event that takes the stack of a thread that leaves its processor.
fn leaving() -> sys::perf_event_attr {
    let switches = event(sys::PERF_TYPE_SOFTWARE, sys::PERF_COUNT_SW_CONTEXT_SWITCHES.into());
    sys::perf_event_attr { sample_stack_user: STACK_BYTES[1], ..switches }
}

/// The event of any wake on the machine. A thread's own events miss an interrupt that wakes it, and the wake with
/// which it ends.
fn waking(tracepoint: &Waking) -> sys::perf_event_attr {
    let mut event = event(sys::PERF_TYPE_TRACEPOINT, tracepoint.id);
    event.set_inherit(0);
    event.set_exclude_callchain_kernel(1);
    event.set_exclude_callchain_user(1);
    event
}

/// Opens an event on a thread and a processor. Thread zero is the calling one.
fn open_event(mut event: sys::perf_event_attr, tid: i32, cpu: u32) -> io::Result<File> {
    // SAFETY: `event` is valid for the call, and has its own size.
    match unsafe {
        perf_event_open_sys::perf_event_open(
            &mut event,
            tid,
            cpu as i32,
            -1,
            sys::PERF_FLAG_FD_CLOEXEC.into(),
        )
    } {
        ..0 => Err(io::Error::last_os_error()),
        // SAFETY: the descriptor is new, and nothing else owns it.
        descriptor => Ok(unsafe { File::from_raw_fd(descriptor) }),
    }
}

fn explain(error: io::Error) -> anyhow::Error {
    let level = std::fs::read_to_string("/proc/sys/kernel/perf_event_paranoid")
        .ok()
        .and_then(|text| text.trim().parse::<i32>().ok());
    let remedy = match (error.kind(), level) {
        (_, None) => "it needs a kernel with CONFIG_PERF_EVENTS".into(),
        (ErrorKind::PermissionDenied, Some(level @ 3..)) => {
            format!(
                "kernel.perf_event_paranoid is {level}; `sudo sysctl kernel.perf_event_paranoid=2` allows it"
            )
        }
        (_, Some(level)) => format!(
            "kernel.perf_event_paranoid is {level}, which allows it; in a container, allow that call in the seccomp profile or add CAP_PERFMON"
        ),
    };
    anyhow!("the kernel refuses perf_event_open: {error}; {remedy}")
}

impl Ring {
    fn counter(&self, offset: usize) -> &AtomicU64 {
        // SAFETY: the counter is an aligned word of the first page, which both sides use
        // atomically.
        unsafe { AtomicU64::from_ptr(self.map.as_mut_ptr().add(offset).cast()) }
    }

    /// The bytes at `at`, which lie between the tail and the head.
    fn bytes(&self, at: u64, len: usize) -> Cow<'_, [u8]> {
        let (start, len) = (at as usize % self.size, len.min(self.size));
        let first = len.min(self.size - start);
        let part = |start: usize, len: usize| {
            // SAFETY: the part lies within the mapping, and the kernel leaves it alone until the
            // tail moves.
            unsafe {
                std::slice::from_raw_parts(
                    self.map.as_ptr().add(self.map.len() - self.size + start),
                    len,
                )
            }
        };
        if first == len {
            part(start, len).into()
        } else {
            [part(start, first), part(0, len - first)].concat().into()
        }
    }

    /// Hands on each record. Returns whether the ring was full.
    fn drain(&self, mut take: impl FnMut(&[u8])) -> bool {
        let head = self.counter(std::mem::offset_of!(sys::perf_event_mmap_page, data_head));
        let tail = self.counter(std::mem::offset_of!(sys::perf_event_mmap_page, data_tail));
        let (mut at, mut was_full) = (tail.load(Relaxed), false);
        // A ring may fill up while it is read, and its last record then tells when that was.
        for _ in 0..2 {
            let end = head.load(Acquire);
            while at < end {
                let header = self.bytes(at, 8);
                let len = u16::from_le_bytes([header[6], header[7]]).max(8);
                take(&self.bytes(at, len.into()));
                at += u64::from(len);
            }
            was_full = head.load(Acquire) - tail.load(Relaxed) + LONGEST_RECORD > self.size as u64;
            if !was_full {
                break;
            }
        }
        tail.store(at, Release);
        was_full
    }
}
