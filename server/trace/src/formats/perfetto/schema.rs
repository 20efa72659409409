//! The numbers of the fields that are used, with a module for each of Perfetto's messages.

/// The one field of a file.
pub(super) const PACKET: u32 = 1;
/// The id of an entry of any interned table, and the text of one that is only a text.
pub(super) const IID: u32 = 1;
pub(super) const INTERNED_TEXT: u32 = 2;

pub(super) mod packet {
    pub(crate) const PROCESS_TREE: u32 = 2;
    pub(crate) const CHROME_EVENTS: u32 = 5;
    pub(crate) const CLOCK_SNAPSHOT: u32 = 6;
    pub(crate) const TIMESTAMP: u32 = 8;
    pub(crate) const SEQUENCE_ID: u32 = 10;
    pub(crate) const TRACK_EVENT: u32 = 11;
    pub(crate) const INTERNED_DATA: u32 = 12;
    pub(crate) const SEQUENCE_FLAGS: u32 = 13;
    pub(crate) const STATE_CLEARED: u32 = 41;
    pub(crate) const PREVIOUS_DROPPED: u32 = 42;
    pub(crate) const PROCESS_DESCRIPTOR: u32 = 43;
    pub(crate) const THREAD_DESCRIPTOR: u32 = 44;
    pub(crate) const DEFLATED_PACKETS: u32 = 50;
    pub(crate) const GPU_STAGE: u32 = 53;
    pub(crate) const CLOCK_ID: u32 = 58;
    pub(crate) const DEFAULTS: u32 = 59;
    pub(crate) const TRACK_DESCRIPTOR: u32 = 60;
    pub(crate) const PERF_SAMPLE: u32 = 66;
    pub(crate) const IS_FIRST: u32 = 87;
    pub(crate) const MACHINE_ID: u32 = 98;
    pub(crate) const CLOCK_SYNC: u32 = 107;
    pub(crate) const ZSTD_PACKETS: u32 = 133;

    /// The bits of `SEQUENCE_FLAGS`.
    pub(crate) const CLEARS_STATE: u64 = 1;
    pub(crate) const NEEDS_STATE: u64 = 2;

    /// What tells how the trace was taken, and nothing of the program: the writer's ids, the
    /// configuration, statistics, markers and schemas.
    pub(crate) const BOOKKEEPING: [u32; 16] =
        [3, 33, 34, 35, 36, 45, 47, 48, 51, 69, 72, 79, 89, 90, 98, 124];

    /// The kinds of data that are met most, for the warning about what was left out.
    pub(crate) const NAMES: [(u32, &str); 22] = [
        (1, "ftrace_events"),
        (4, "inode_file_map"),
        (CHROME_EVENTS, "chrome_events"),
        (7, "sys_stats"),
        (9, "process_stats"),
        (37, "profile_packet"),
        (38, "battery"),
        (39, "android_log"),
        (40, "power_rails"),
        (46, "trigger"),
        (52, "gpu_counter_event"),
        (54, "streaming_profile_packet"),
        (56, "heap_graph"),
        (57, "graphics_frame_event"),
        (61, "module_symbols"),
        (67, "cpu_info"),
        (68, "smaps_packet"),
        (71, "gpu_mem_total_event"),
        (73, "memory_tracker_snapshot"),
        (76, "frame_timeline_event"),
        (84, "statsd_atom"),
        (95, "etw_events"),
    ];
}

/// `TracePacketDefaults` and `TrackEventDefaults` use the numbers of the fields that they stand for.
pub(super) mod track_event {
    pub(crate) const TIME_DELTA_US: u32 = 1;
    pub(crate) const THREAD_TIME_DELTA_US: u32 = 2;
    pub(crate) const CATEGORY_IIDS: u32 = 3;
    pub(crate) const ANNOTATIONS: u32 = 4;
    pub(crate) const TASK_EXECUTION: u32 = 5;
    pub(crate) const LEGACY_EVENT: u32 = 6;
    pub(crate) const TYPE: u32 = 9;
    pub(crate) const NAME_IID: u32 = 10;
    pub(crate) const TRACK_UUID: u32 = 11;
    pub(crate) const EXTRA_VALUES: u32 = 12;
    pub(crate) const TIME_US: u32 = 16;
    pub(crate) const THREAD_TIME_US: u32 = 17;
    pub(crate) const LOG_MESSAGE: u32 = 21;
    pub(crate) const CATEGORIES: u32 = 22;
    pub(crate) const NAME: u32 = 23;
    pub(crate) const COUNTER_VALUE: u32 = 30;
    pub(crate) const EXTRA_TRACKS: u32 = 31;
    pub(crate) const SOURCE_LOCATION: u32 = 33;
    pub(crate) const SOURCE_LOCATION_IID: u32 = 34;
    pub(crate) const OLD_FLOW_IDS: u32 = 36;
    pub(crate) const OLD_ENDING_FLOW_IDS: u32 = 42;
    pub(crate) const FLOAT_COUNTER_VALUE: u32 = 44;
    pub(crate) const EXTRA_FLOAT_TRACKS: u32 = 45;
    pub(crate) const EXTRA_FLOAT_VALUES: u32 = 46;
    pub(crate) const FLOW_IDS: u32 = 47;
    pub(crate) const ENDING_FLOW_IDS: u32 = 48;

    /// The values of `TYPE`.
    pub(crate) const BEGIN: u64 = 1;
    pub(crate) const END: u64 = 2;
    pub(crate) const INSTANT: u64 = 3;
    pub(crate) const COUNTER: u64 = 4;
}

pub(super) mod legacy_event {
    pub(crate) const NAME_IID: u32 = 1;
    pub(crate) const PHASE: u32 = 2;
    pub(crate) const DURATION_US: u32 = 3;
    pub(crate) const UNSCOPED_ID: u32 = 6;
    pub(crate) const ID_SCOPE: u32 = 7;
    pub(crate) const BIND_ID: u32 = 8;
    pub(crate) const LOCAL_ID: u32 = 10;
    pub(crate) const GLOBAL_ID: u32 = 11;
    pub(crate) const BIND_TO_ENCLOSING: u32 = 12;
    pub(crate) const FLOW_DIRECTION: u32 = 13;
    pub(crate) const INSTANT_SCOPE: u32 = 14;
    pub(crate) const PID: u32 = 18;
    pub(crate) const TID: u32 = 19;
}

pub(super) mod annotation {
    pub(crate) const NAME_IID: u32 = 1;
    pub(crate) const BOOL: u32 = 2;
    pub(crate) const UNSIGNED: u32 = 3;
    pub(crate) const SIGNED: u32 = 4;
    pub(crate) const FLOAT: u32 = 5;
    pub(crate) const TEXT: u32 = 6;
    pub(crate) const POINTER: u32 = 7;
    pub(crate) const NESTED: u32 = 8;
    pub(crate) const JSON: u32 = 9;
    pub(crate) const NAME: u32 = 10;
    pub(crate) const ENTRIES: u32 = 11;
    pub(crate) const ITEMS: u32 = 12;
    pub(crate) const TEXT_IID: u32 = 17;
}

pub(super) mod nested_value {
    pub(crate) const TYPE: u32 = 1;
    pub(crate) const KEYS: u32 = 2;
    pub(crate) const VALUES: u32 = 3;
    pub(crate) const ITEMS: u32 = 4;
    pub(crate) const SIGNED: u32 = 5;
    pub(crate) const FLOAT: u32 = 6;
    pub(crate) const BOOL: u32 = 7;
    pub(crate) const TEXT: u32 = 8;

    /// The values of `TYPE`.
    pub(crate) const OBJECT: u64 = 1;
    pub(crate) const ARRAY: u64 = 2;
}

pub(super) mod interned {
    pub(crate) const CATEGORIES: u32 = 1;
    pub(crate) const NAMES: u32 = 2;
    pub(crate) const ANNOTATION_NAMES: u32 = 3;
    pub(crate) const SOURCE_LOCATIONS: u32 = 4;
    pub(crate) const FUNCTION_NAMES: u32 = 5;
    pub(crate) const FRAMES: u32 = 6;
    pub(crate) const CALLSTACKS: u32 = 7;
    pub(crate) const MAPPING_PATHS: u32 = 17;
    pub(crate) const MAPPINGS: u32 = 19;
    pub(crate) const LOG_BODIES: u32 = 20;
    pub(crate) const GPU_SPECIFICATIONS: u32 = 24;
    pub(crate) const ANNOTATION_TEXTS: u32 = 29;
}

/// Each pair is of the queue and of the stage.
pub(super) mod gpu_stage {
    pub(crate) const DURATION: u32 = 2;
    pub(crate) const IDS: [u32; 2] = [3, 4];
    pub(crate) const EXTRA_DATA: u32 = 6;
    pub(crate) const SPECIFICATIONS: u32 = 7;
    pub(crate) const GPU: u32 = 11;
    pub(crate) const IIDS: [u32; 2] = [13, 14];
    pub(crate) const NAME: u32 = 17;
    pub(crate) const NAME_IID: u32 = 20;
    /// The lists within `SPECIFICATIONS`.
    pub(crate) const LISTS: [u32; 2] = [2, 3];
}

pub(super) mod source_location {
    pub(crate) const FILE: u32 = 2;
    pub(crate) const FUNCTION: u32 = 3;
    pub(crate) const LINE: u32 = 4;
}

pub(super) mod task_execution {
    pub(crate) const POSTED_FROM_IID: u32 = 1;
}

pub(super) mod log_message {
    pub(crate) const BODY_IID: u32 = 2;
    pub(crate) const PRIORITY: u32 = 3;
}

pub(super) mod track {
    pub(crate) const UUID: u32 = 1;
    pub(crate) const NAME: u32 = 2;
    pub(crate) const PROCESS: u32 = 3;
    pub(crate) const THREAD: u32 = 4;
    pub(crate) const PARENT: u32 = 5;
    pub(crate) const COUNTER: u32 = 8;
    pub(crate) const STATIC_NAME: u32 = 10;
    pub(crate) const ATRACE_NAME: u32 = 13;
}

pub(super) mod process {
    pub(crate) const PID: u32 = 1;
    pub(crate) const COMMAND_LINE: u32 = 2;
    pub(crate) const NAME: u32 = 6;
}

pub(super) mod thread {
    pub(crate) const PID: u32 = 1;
    pub(crate) const TID: u32 = 2;
    pub(crate) const NAME: u32 = 5;
    pub(crate) const TIME_US: u32 = 6;
    pub(crate) const THREAD_TIME_US: u32 = 7;
}

pub(super) mod process_tree {
    pub(crate) const PROCESSES: u32 = 1;
    pub(crate) const THREADS: u32 = 2;
    /// The fields of a process and of a thread in it.
    pub(crate) const ID: u32 = 1;
    pub(crate) const THREAD_NAME: u32 = 2;
    pub(crate) const COMMAND_LINE: u32 = 3;
}

pub(super) mod counter {
    pub(crate) const TYPE: u32 = 1;
    pub(crate) const CATEGORIES: u32 = 2;
    pub(crate) const UNIT: u32 = 3;
    pub(crate) const MULTIPLIER: u32 = 4;
    pub(crate) const IS_INCREMENTAL: u32 = 5;
    pub(crate) const UNIT_NAME: u32 = 6;

    /// The values of `TYPE`, and of `UNIT`.
    pub(crate) const THREAD_TIME: u64 = 1;
    pub(crate) const INSTRUCTIONS: u64 = 2;
    pub(crate) const NANOSECONDS: u64 = 1;
    pub(crate) const BYTES: u64 = 3;
}

pub(super) mod clock {
    /// The fields of a snapshot.
    pub(crate) const READINGS: u32 = 1;
    pub(crate) const PRIMARY: u32 = 2;
    /// The fields of one of its readings.
    pub(crate) const ID: u32 = 1;
    pub(crate) const TIME: u32 = 2;
    pub(crate) const IS_INCREMENTAL: u32 = 3;
    pub(crate) const UNIT: u32 = 4;

    /// The ids of clocks.
    pub(crate) const REALTIME: u64 = 1;
    pub(crate) const MONOTONIC: u64 = 3;
    pub(crate) const BOOTTIME: u64 = 6;
    pub(crate) const OF_ONE_SEQUENCE: std::ops::Range<u64> = 64..128;
}

pub(super) mod clock_sync {
    pub(crate) const EXCHANGES: u32 = 1;
    /// The snapshots of one exchange.
    pub(crate) const GUEST: u32 = 2;
    pub(crate) const HOST: u32 = 3;
}

pub(super) mod chrome_events {
    pub(crate) const METADATA: u32 = 2;
    /// The fields of one item of `METADATA`.
    pub(crate) const NAME: u32 = 1;
    pub(crate) const TEXT: u32 = 2;
}

pub(super) mod perf_sample {
    pub(crate) const PID: u32 = 2;
    pub(crate) const TID: u32 = 3;
    pub(crate) const CALLSTACK_IID: u32 = 4;
}

pub(super) mod callstack {
    /// The stack frames, the outermost first.
    pub(crate) const FRAME_IIDS: u32 = 2;
}

pub(super) mod frame {
    pub(crate) const FUNCTION_IID: u32 = 2;
    pub(crate) const MAPPING_IID: u32 = 3;
    pub(crate) const ADDRESS: u32 = 4;
}

pub(super) mod mapping {
    pub(crate) const PATH_IIDS: u32 = 7;
}
