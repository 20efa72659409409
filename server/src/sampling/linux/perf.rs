//! `perf_event_open`, and the records in its rings.
#![allow(unsafe_code)]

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

use super::binary::FileId;
use super::record::{REGISTERS, Record, What};

/// The bytes of a ring and of the stack in a sample, from the best to what any user may lock.
const SIZES: [(usize, u32); 4] =
    [(4 << 20, 32 << 10), (2 << 20, 32 << 10), (512 << 10, 16 << 10), (128 << 10, 8 << 10)];
const LONGEST_WAIT: Timespec = Timespec { tv_sec: 0, tv_nsec: 20_000_000 };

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
    /// What an event on another thread is made of.
    attributes: sys::perf_event_attr,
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
        for (size, stack) in SIZES {
            let attributes = attributes(rate, size, stack);
            let mut own = attributes;
            own.set_disabled(1);
            own.set_inherit(for_commands.into());
            own.set_enable_on_exec(for_commands.into());
            let files = cpus
                .iter()
                .map(|&cpu| open_event(own, 0, cpu))
                .collect::<io::Result<Vec<_>>>()
                .map_err(explain)?;
            let ring = |(&cpu, file): (&u32, File)| {
                let map = MmapOptions::new()
                    .len(rustix::param::page_size() + size)
                    .map_raw(&file)
                    .ok()?;
                Some(Ring { cpu, file, map, size })
            };
            if let Some(rings) = cpus.iter().zip(files).map(ring).collect() {
                return Ok(Rings { rings, attributes });
            }
        }
        Err(anyhow!(
            "the kernel locks no memory for samples; raise `sysctl kernel.perf_event_mlock_kb`"
        ))
    }

    /// Has a thread, and all that it starts, write to these rings for as long as the files are open.
    pub(super) fn attach(&self, tid: i32) -> io::Result<Vec<File>> {
        let open = |ring: &Ring| {
            let event = open_event(self.attributes, tid, ring.cpu)?;
            // SAFETY: both descriptors are open events, and the call takes no pointer.
            match unsafe { ioctls::SET_OUTPUT(event.as_raw_fd(), ring.file.as_raw_fd()) } {
                0 => Ok(event),
                _ => Err(io::Error::last_os_error()),
            }
        };
        self.rings.iter().map(open).collect()
    }

    /// Sleeps until a ring is filling up, or for a moment.
    pub(super) fn wait(&self) {
        let mut files: Vec<_> =
            self.rings.iter().map(|ring| PollFd::new(&ring.file, PollFlags::IN)).collect();
        let _ = rustix::event::poll(&mut files, Some(&LONGEST_WAIT));
    }

    /// Moves the records of all rings into `records`, and adds `offset` to their times.
    pub(super) fn drain(&mut self, records: &mut Vec<Record>, offset: Nanos) {
        let known = records.len();
        self.rings.iter().for_each(|ring| ring.drain(records));
        records[known..].iter_mut().for_each(|record| record.time += offset);
    }
}

fn attributes(rate: u32, size: usize, stack: u32) -> sys::perf_event_attr {
    let mut event = sys::perf_event_attr {
        type_: sys::PERF_TYPE_SOFTWARE,
        size: size_of::<sys::perf_event_attr>() as u32,
        config: sys::PERF_COUNT_SW_CPU_CLOCK.into(),
        sample_type: (sys::PERF_SAMPLE_TID
            | sys::PERF_SAMPLE_TIME
            | sys::PERF_SAMPLE_ID
            | sys::PERF_SAMPLE_REGS_USER
            | sys::PERF_SAMPLE_STACK_USER)
            .into(),
        sample_regs_user: REGISTERS.iter().map(|number| 1 << number).sum(),
        sample_stack_user: stack,
        clockid: rustix::time::ClockId::Monotonic as i32,
        ..Default::default()
    };
    event.__bindgen_anon_1.sample_period = 1_000_000_000 / u64::from(rate);
    event.__bindgen_anon_2.wakeup_watermark = size as u32 / 4;
    let switches = [
        sys::perf_event_attr::set_inherit,
        sys::perf_event_attr::set_exclude_kernel,
        sys::perf_event_attr::set_exclude_hv,
        sys::perf_event_attr::set_use_clockid,
        sys::perf_event_attr::set_watermark,
        sys::perf_event_attr::set_sample_id_all,
        sys::perf_event_attr::set_mmap,
        sys::perf_event_attr::set_mmap2,
        sys::perf_event_attr::set_comm,
        sys::perf_event_attr::set_comm_exec,
        sys::perf_event_attr::set_task,
        sys::perf_event_attr::set_context_switch,
    ];
    switches.iter().for_each(|set| set(&mut event, 1));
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

    /// Copies bytes from between the tail and the head.
    fn bytes(&self, at: u64, len: usize) -> Vec<u8> {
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
        [part(start, first), part(0, len - first)].concat()
    }

    /// The word at `at`. A record is made of whole words, so none is split by the ring's end.
    fn word(&self, at: u64) -> u64 {
        // SAFETY: the word is aligned and lies within the mapping, and the kernel leaves it alone
        // until the tail moves.
        unsafe {
            self.map
                .as_ptr()
                .add(self.map.len() - self.size + ((at as usize % self.size) & !7))
                .cast::<u64>()
                .read()
        }
    }

    fn drain(&self, records: &mut Vec<Record>) {
        let head =
            self.counter(std::mem::offset_of!(sys::perf_event_mmap_page, data_head)).load(Acquire);
        let tail = self.counter(std::mem::offset_of!(sys::perf_event_mmap_page, data_tail));
        let mut at = tail.load(Relaxed);
        while at < head {
            let header = self.word(at);
            records.push(self.parse(
                at,
                header as u32,
                u32::from((header >> 32) as u16),
                header >> 48,
            ));
            at += (header >> 48).max(8);
        }
        tail.store(head, Release);
    }

    /// Parses the record at `at`. The layouts are those of `perf_event_open(2)`, on a little-endian
    /// machine.
    fn parse(&self, at: u64, kind: u32, misc: u32, len: u64) -> Record {
        let word = |index: u64| self.word(at + 8 * index);
        let halves = |word: u64| (word as u32, (word >> 32) as u32);
        let text = |index: u64| {
            let bytes = self.bytes(at + 8 * index, len.saturating_sub(8 * index) as usize);
            bytes.split(|&byte| byte == 0).next().unwrap_or_default().to_vec()
        };
        // A sample begins with its thread, its time and its event, and any other record ends with them.
        let identity =
            if kind == sys::PERF_RECORD_SAMPLE { 1 } else { (len / 8).saturating_sub(3) };
        let ((mut pid, mut tid), time) = (halves(word(identity)), word(identity + 1) as Nanos);
        let what = match kind {
            sys::PERF_RECORD_SAMPLE if word(4) == u64::from(sys::PERF_SAMPLE_REGS_ABI_64) => {
                let stack = 5 + REGISTERS.len() as u64;
                let filled = word(len / 8 - 1).min(word(stack));
                What::Sample {
                    event: word(3),
                    registers: Some(std::array::from_fn(|index| word(5 + index as u64))),
                    stack: self.bytes(at + 8 * (stack + 1), filled as usize),
                }
            }
            sys::PERF_RECORD_SAMPLE => {
                What::Sample { event: word(3), registers: None, stack: Vec::new() }
            }
            sys::PERF_RECORD_MMAP2 => What::Map {
                start: word(2),
                len: word(3),
                offset: word(4),
                file: FileId { path: text(9), device: halves(word(5)), inode: word(6) },
            },
            sys::PERF_RECORD_THROTTLE | sys::PERF_RECORD_UNTHROTTLE => {
                What::Throttle { is_on: kind == sys::PERF_RECORD_THROTTLE }
            }
            sys::PERF_RECORD_COMM => {
                (pid, tid) = halves(word(1));
                What::Name {
                    name: String::from_utf8_lossy(&text(2)).into_owned(),
                    is_exec: misc & sys::PERF_RECORD_MISC_COMM_EXEC != 0,
                }
            }
            sys::PERF_RECORD_FORK | sys::PERF_RECORD_EXIT => {
                let (parent_pid, parent_tid);
                ((pid, parent_pid), (tid, parent_tid)) = (halves(word(1)), halves(word(2)));
                if kind == sys::PERF_RECORD_EXIT {
                    What::Exit
                } else {
                    What::Fork { parent_pid, parent_tid }
                }
            }
            sys::PERF_RECORD_SWITCH => {
                What::Switch { is_in: misc & sys::PERF_RECORD_MISC_SWITCH_OUT == 0 }
            }
            sys::PERF_RECORD_LOST => What::Lost(word(2)),
            _ => What::Nothing,
        };
        Record { time, pid, tid, cpu: self.cpu, what }
    }
}
