//! The records of `perf_event_open(2)`, on a little-endian machine.

use perf_event_open_sys::bindings as sys;
use tickscope_trace::Nanos;

use super::binary::FileId;
use super::record::{Occasion, Record, Snapshot, What};

/// What each sample has. All our events share it, so that one parser reads them.
pub(super) const SAMPLE_TYPE: u32 = sys::PERF_SAMPLE_TID
    | sys::PERF_SAMPLE_TIME
    | sys::PERF_SAMPLE_ID
    | sys::PERF_SAMPLE_PERIOD
    | sys::PERF_SAMPLE_CALLCHAIN
    | sys::PERF_SAMPLE_RAW
    | sys::PERF_SAMPLE_REGS_USER
    | sys::PERF_SAMPLE_STACK_USER;

/// The bits of a tracepoint's flags for a hard interrupt, a soft one, and one that cannot be masked.
const IN_INTERRUPT: u8 = 0x08 | 0x10 | 0x40;

struct Words<'a>(&'a [u8]);

impl<'a> Words<'a> {
    fn bytes(&mut self, len: usize) -> Option<&'a [u8]> {
        self.0.split_off(..len)
    }

    fn half(&mut self) -> Option<u32> {
        Some(u32::from_le_bytes(self.bytes(4)?.try_into().ok()?))
    }

    fn word(&mut self) -> Option<u64> {
        Some(u64::from_le_bytes(self.bytes(8)?.try_into().ok()?))
    }

    fn text(&self) -> &'a [u8] {
        self.0.split(|&byte| byte == 0).next().unwrap_or_default()
    }
}

/// Parses a whole record. `woken_at` is where the woken thread's id lies in the data of a wake.
pub(super) fn record(bytes: &[u8], cpu: u32, woken_at: usize) -> Option<Record> {
    let mut words = Words(bytes);
    let (kind, misc) = (words.half()?, words.half()? & 0xffff);
    // A sample begins with its thread, its time and its event, and any other record ends with them.
    let is_sample = kind == sys::PERF_RECORD_SAMPLE;
    let mut identity =
        Words(if is_sample { words.bytes(24)? } else { bytes.last_chunk::<24>()?.as_slice() });
    let (mut pid, mut tid) = (identity.half()?, identity.half()?);
    let (time, event) = (identity.word()? as Nanos, identity.word()?);
    let what = match kind {
        sys::PERF_RECORD_SAMPLE => sample(words, event, woken_at)?,
        sys::PERF_RECORD_MMAP2 => {
            let [_, start, len, offset] =
                [words.word()?, words.word()?, words.word()?, words.word()?];
            let (device, inode) = ((words.half()?, words.half()?), words.word()?);
            words.bytes(16)?;
            What::Map {
                start,
                len,
                offset,
                file: FileId { path: words.text().into(), device, inode },
            }
        }
        sys::PERF_RECORD_THROTTLE => What::Throttle { is_on: true },
        sys::PERF_RECORD_UNTHROTTLE => What::Throttle { is_on: false },
        sys::PERF_RECORD_COMM => {
            (pid, tid) = (words.half()?, words.half()?);
            let name = String::from_utf8_lossy(words.text()).into_owned();
            What::Name { name, is_exec: misc & sys::PERF_RECORD_MISC_COMM_EXEC != 0 }
        }
        sys::PERF_RECORD_FORK | sys::PERF_RECORD_EXIT => {
            let (parent_pid, parent_tid);
            (pid, parent_pid, tid, parent_tid) =
                (words.half()?, words.half()?, words.half()?, words.half()?);
            if kind == sys::PERF_RECORD_EXIT {
                What::Exit
            } else {
                What::Fork { parent_pid, parent_tid }
            }
        }
        sys::PERF_RECORD_SWITCH if misc & sys::PERF_RECORD_MISC_SWITCH_OUT == 0 => What::SwitchIn,
        sys::PERF_RECORD_SWITCH => {
            What::SwitchOut { is_preempted: misc & sys::PERF_RECORD_MISC_SWITCH_OUT_PREEMPT != 0 }
        }
        sys::PERF_RECORD_LOST => What::Lost(words.word().and_then(|_| words.word())?),
        _ => What::Nothing,
    };
    Some(Record { time, pid, tid, cpu, what })
}

fn sample(mut words: Words<'_>, event: u64, woken_at: usize) -> Option<What> {
    let occasion = if words.word()? > 1 { Occasion::Tick } else { Occasion::Leaving };
    let (mut snapshot, mut is_in_kernel) = (Snapshot::default(), false);
    for _ in 0..words.word()? {
        match words.word()? {
            context @ sys::PERF_CONTEXT_MAX.. => is_in_kernel = context == sys::PERF_CONTEXT_KERNEL,
            address if is_in_kernel => snapshot.in_kernel.push(address),
            address => snapshot.by_frame_pointers.push(address),
        }
    }
    // Only a tracepoint has more data than the padding.
    let len = words.half()?;
    if let data @ [_, _, flags, _, _, ..] = words.bytes(len as usize)? {
        let woken = Words(data.get(woken_at..)?).half()?;
        return Some(What::Wake { woken, is_interrupt: flags & IN_INTERRUPT != 0 });
    }
    if words.word()? == u64::from(sys::PERF_SAMPLE_REGS_ABI_64) {
        for register in snapshot.registers.insert([0; _]) {
            *register = words.word()?;
        }
        let len = words.word()?;
        let room = words.bytes(len as usize)?;
        snapshot.stack = room.get(..words.word().unwrap_or(0) as usize)?.into();
    }
    Some(What::Sample { event, occasion, snapshot })
}
