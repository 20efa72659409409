//! CUPTI's records. Newer releases only add to their ends, so each is read by the offsets of its first members.
#![allow(unsafe_code)]

/// The kinds of records. The tests hold these and the offsets against NVIDIA's headers, by the names in the comments.
pub mod kind {
    pub const COPY: u32 = 1; // CUPTI_ACTIVITY_KIND_MEMCPY
    pub const FILL: u32 = 2; // CUPTI_ACTIVITY_KIND_MEMSET
    pub const DRIVER: u32 = 4; // CUPTI_ACTIVITY_KIND_DRIVER
    pub const RUNTIME: u32 = 5; // CUPTI_ACTIVITY_KIND_RUNTIME
    pub const KERNEL: u32 = 10; // CUPTI_ACTIVITY_KIND_CONCURRENT_KERNEL
    pub const PEER_COPY: u32 = 22; // CUPTI_ACTIVITY_KIND_MEMCPY2
    pub const WAIT: u32 = 38; // CUPTI_ACTIVITY_KIND_SYNCHRONIZATION
}

/// The offsets of a record's start, end, device, stream, correlation and graph.
type Layout = [usize; 6];

const KERNEL: Layout = [16, 24, 40, 48, 92, 156]; // Kernel: start end deviceId streamId correlationId graphId
const COPY: Layout = [16, 24, 32, 40, 44, 72]; // Memcpy: start end deviceId streamId correlationId graphId
const PEER_COPY: Layout = [16, 24, 32, 40, 60, 80]; // MemcpyPtoP: start end deviceId streamId correlationId graphId
const FILL: Layout = [16, 24, 32, 40, 44, 72]; // Memset: start end deviceId streamId correlationId graphId
const KERNEL_NAME: usize = 104; // Kernel: name
const COPY_DETAILS: [usize; 2] = [4, 8]; // Memcpy: copyKind bytes
const PEER_COPY_DETAILS: [usize; 2] = [4, 8]; // MemcpyPtoP: copyKind bytes
const FILL_BYTES: usize = 8; // Memset: bytes
const CALL: [usize; 5] = [4, 8, 16, 28, 32]; // API: cbid start end threadId correlationId
const WAIT: [usize; 5] = [4, 8, 16, 24, 32]; // Synchronization: type start end correlationId streamId

/// What a record is called by.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub enum Name {
    /// The address of a kernel's name, which lasts as long as CUPTI.
    Kernel(usize),
    Copy(u8),
    Fill,
    /// The kind of the record, and the call's id.
    Call(u32, u32),
    Wait(u32),
}

/// The track that a record belongs on.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum Lane {
    Calls { thread: u32 },
    Waits,
    Stream { device: u32, stream: u32 },
}

#[derive(Clone, Copy)]
pub struct Record {
    pub lane: Lane,
    pub name: Name,
    pub start: u64,
    pub end: u64,
    /// It ties work to the call that launched it.
    pub correlation: u32,
    /// The fields that it has beside that. One that is zero is left out.
    pub details: [(&'static str, u64); 2],
}

impl Record {
    /// Reads a record, unless it is of a kind that we have not asked for.
    ///
    /// # Safety
    ///
    /// It is a whole record of a known release.
    pub unsafe fn read(record: *const u8) -> Option<Record> {
        // SAFETY: the caller's promise, here and below. Each offset is of the kind that the record has.
        let (byte, half) = (
            |at| unsafe { *record.add(at) },
            |at| unsafe { record.add(at).cast::<u32>().read_unaligned() },
        );
        // SAFETY: as above.
        let whole = |at| unsafe { record.add(at).cast::<u64>().read_unaligned() };
        let work = |[start, end, device, stream, correlation, graph]: Layout, name, bytes| Record {
            lane: Lane::Stream { device: half(device), stream: half(stream) },
            name,
            start: whole(start),
            end: whole(end),
            correlation: half(correlation),
            details: [("bytes", bytes), ("graph", half(graph).into())],
        };
        let copy = |layout, [direction, bytes]: [usize; 2]| {
            work(layout, Name::Copy(byte(direction)), whole(bytes))
        };
        Some(match half(0) {
            kind::KERNEL => work(KERNEL, Name::Kernel(whole(KERNEL_NAME) as usize), 0),
            kind::COPY => copy(COPY, COPY_DETAILS),
            kind::PEER_COPY => copy(PEER_COPY, PEER_COPY_DETAILS),
            kind::FILL => work(FILL, Name::Fill, whole(FILL_BYTES)),
            kind @ (kind::DRIVER | kind::RUNTIME) => {
                let [id, start, end, thread, correlation] = CALL;
                let (lane, name) =
                    (Lane::Calls { thread: half(thread) }, Name::Call(kind, half(id)));
                let (start, end, correlation) = (whole(start), whole(end), half(correlation));
                Record { lane, name, start, end, correlation, details: Default::default() }
            }
            kind::WAIT => {
                let [what, start, end, correlation, stream] = WAIT;
                // A wait for a whole device has no stream.
                let stream = Some(half(stream)).filter(|&it| it != u32::MAX).unwrap_or(0);
                let (start, end, correlation) = (whole(start), whole(end), half(correlation));
                let details = [("stream", stream.into()), Default::default()];
                Record {
                    lane: Lane::Waits,
                    name: Name::Wait(half(what)),
                    start,
                    end,
                    correlation,
                    details,
                }
            }
            _ => return None,
        })
    }
}
