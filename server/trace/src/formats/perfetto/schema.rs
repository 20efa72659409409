//! The numbers of the fields that are used, with a module for each of Perfetto's messages.

/// The one field of a file.
pub const PACKET: u32 = 1;
/// The id of an entry of any interned table, and the text of one that is only a text.
pub const IID: u32 = 1;
pub const INTERNED_TEXT: u32 = 2;

pub mod packet {
    pub const PROCESS_TREE: u32 = 2;
    pub const CHROME_EVENTS: u32 = 5;
    pub const CLOCK_SNAPSHOT: u32 = 6;
    pub const TIMESTAMP: u32 = 8;
    pub const SEQUENCE_ID: u32 = 10;
    pub const TRACK_EVENT: u32 = 11;
    pub const INTERNED_DATA: u32 = 12;
    pub const SEQUENCE_FLAGS: u32 = 13;
    pub const STATE_CLEARED: u32 = 41;
    pub const PREVIOUS_DROPPED: u32 = 42;
    pub const PROCESS_DESCRIPTOR: u32 = 43;
    pub const THREAD_DESCRIPTOR: u32 = 44;
    pub const DEFLATED_PACKETS: u32 = 50;
    pub const CLOCK_ID: u32 = 58;
    pub const DEFAULTS: u32 = 59;
    pub const TRACK_DESCRIPTOR: u32 = 60;
    pub const PERF_SAMPLE: u32 = 66;
    pub const IS_FIRST: u32 = 87;
    pub const ZSTD_PACKETS: u32 = 133;

    /// The bits of `SEQUENCE_FLAGS`.
    pub const CLEARS_STATE: u64 = 1;
    pub const NEEDS_STATE: u64 = 2;

    /// What tells how the trace was taken, and nothing of the program: the writer's ids, the
    /// configuration, statistics, markers and schemas.
    pub const BOOKKEEPING: [u32; 16] =
        [3, 33, 34, 35, 36, 45, 47, 48, 51, 69, 72, 79, 89, 90, 98, 124];

    /// The kinds of data that are met most, for the warning about what was left out.
    pub const NAMES: [(u32, &str); 23] = [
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
        (53, "gpu_render_stage_event"),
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
pub mod track_event {
    pub const TIME_DELTA_US: u32 = 1;
    pub const THREAD_TIME_DELTA_US: u32 = 2;
    pub const CATEGORY_IIDS: u32 = 3;
    pub const ANNOTATIONS: u32 = 4;
    pub const TASK_EXECUTION: u32 = 5;
    pub const LEGACY_EVENT: u32 = 6;
    pub const TYPE: u32 = 9;
    pub const NAME_IID: u32 = 10;
    pub const TRACK_UUID: u32 = 11;
    pub const EXTRA_VALUES: u32 = 12;
    pub const TIME_US: u32 = 16;
    pub const THREAD_TIME_US: u32 = 17;
    pub const LOG_MESSAGE: u32 = 21;
    pub const CATEGORIES: u32 = 22;
    pub const NAME: u32 = 23;
    pub const COUNTER_VALUE: u32 = 30;
    pub const EXTRA_TRACKS: u32 = 31;
    pub const SOURCE_LOCATION: u32 = 33;
    pub const SOURCE_LOCATION_IID: u32 = 34;
    pub const OLD_FLOW_IDS: u32 = 36;
    pub const OLD_ENDING_FLOW_IDS: u32 = 42;
    pub const FLOAT_COUNTER_VALUE: u32 = 44;
    pub const EXTRA_FLOAT_TRACKS: u32 = 45;
    pub const EXTRA_FLOAT_VALUES: u32 = 46;
    pub const FLOW_IDS: u32 = 47;
    pub const ENDING_FLOW_IDS: u32 = 48;

    /// The values of `TYPE`.
    pub const BEGIN: u64 = 1;
    pub const END: u64 = 2;
    pub const INSTANT: u64 = 3;
    pub const COUNTER: u64 = 4;
}

pub mod legacy_event {
    pub const NAME_IID: u32 = 1;
    pub const PHASE: u32 = 2;
    pub const DURATION_US: u32 = 3;
    pub const UNSCOPED_ID: u32 = 6;
    pub const ID_SCOPE: u32 = 7;
    pub const BIND_ID: u32 = 8;
    pub const LOCAL_ID: u32 = 10;
    pub const GLOBAL_ID: u32 = 11;
    pub const BIND_TO_ENCLOSING: u32 = 12;
    pub const FLOW_DIRECTION: u32 = 13;
    pub const INSTANT_SCOPE: u32 = 14;
    pub const PID: u32 = 18;
    pub const TID: u32 = 19;
}

pub mod annotation {
    pub const NAME_IID: u32 = 1;
    pub const BOOL: u32 = 2;
    pub const UNSIGNED: u32 = 3;
    pub const SIGNED: u32 = 4;
    pub const FLOAT: u32 = 5;
    pub const TEXT: u32 = 6;
    pub const POINTER: u32 = 7;
    pub const NESTED: u32 = 8;
    pub const JSON: u32 = 9;
    pub const NAME: u32 = 10;
    pub const ENTRIES: u32 = 11;
    pub const ITEMS: u32 = 12;
    pub const TEXT_IID: u32 = 17;
}

pub mod nested_value {
    pub const TYPE: u32 = 1;
    pub const KEYS: u32 = 2;
    pub const VALUES: u32 = 3;
    pub const ITEMS: u32 = 4;
    pub const SIGNED: u32 = 5;
    pub const FLOAT: u32 = 6;
    pub const BOOL: u32 = 7;
    pub const TEXT: u32 = 8;

    /// The values of `TYPE`.
    pub const OBJECT: u64 = 1;
    pub const ARRAY: u64 = 2;
}

pub mod interned {
    pub const CATEGORIES: u32 = 1;
    pub const NAMES: u32 = 2;
    pub const ANNOTATION_NAMES: u32 = 3;
    pub const SOURCE_LOCATIONS: u32 = 4;
    pub const FUNCTION_NAMES: u32 = 5;
    pub const FRAMES: u32 = 6;
    pub const CALLSTACKS: u32 = 7;
    pub const MAPPING_PATHS: u32 = 17;
    pub const MAPPINGS: u32 = 19;
    pub const LOG_BODIES: u32 = 20;
    pub const ANNOTATION_TEXTS: u32 = 29;
}

pub mod source_location {
    pub const FILE: u32 = 2;
    pub const FUNCTION: u32 = 3;
    pub const LINE: u32 = 4;
}

pub mod task_execution {
    pub const POSTED_FROM_IID: u32 = 1;
}

pub mod log_message {
    pub const BODY_IID: u32 = 2;
    pub const PRIORITY: u32 = 3;
}

pub mod track {
    pub const UUID: u32 = 1;
    pub const NAME: u32 = 2;
    pub const PROCESS: u32 = 3;
    pub const THREAD: u32 = 4;
    pub const PARENT: u32 = 5;
    pub const COUNTER: u32 = 8;
    pub const STATIC_NAME: u32 = 10;
    pub const ATRACE_NAME: u32 = 13;
}

pub mod process {
    pub const PID: u32 = 1;
    pub const COMMAND_LINE: u32 = 2;
    pub const NAME: u32 = 6;
}

pub mod thread {
    pub const PID: u32 = 1;
    pub const TID: u32 = 2;
    pub const NAME: u32 = 5;
    pub const TIME_US: u32 = 6;
    pub const THREAD_TIME_US: u32 = 7;
}

pub mod process_tree {
    pub const PROCESSES: u32 = 1;
    pub const THREADS: u32 = 2;
    /// The fields of a process and of a thread in it.
    pub const ID: u32 = 1;
    pub const THREAD_NAME: u32 = 2;
    pub const COMMAND_LINE: u32 = 3;
}

pub mod counter {
    pub const TYPE: u32 = 1;
    pub const CATEGORIES: u32 = 2;
    pub const UNIT: u32 = 3;
    pub const MULTIPLIER: u32 = 4;
    pub const IS_INCREMENTAL: u32 = 5;

    /// The values of `TYPE`, and of `UNIT`.
    pub const THREAD_TIME: u64 = 1;
    pub const INSTRUCTIONS: u64 = 2;
    pub const NANOSECONDS: u64 = 1;
    pub const BYTES: u64 = 3;
}

pub mod clock {
    /// The fields of a snapshot.
    pub const READINGS: u32 = 1;
    pub const PRIMARY: u32 = 2;
    /// The fields of one of its readings.
    pub const ID: u32 = 1;
    pub const TIME: u32 = 2;
    pub const IS_INCREMENTAL: u32 = 3;
    pub const UNIT: u32 = 4;

    /// The ids of clocks.
    pub const REALTIME: u64 = 1;
    pub const MONOTONIC: u64 = 3;
    pub const BOOTTIME: u64 = 6;
    pub const OF_ONE_SEQUENCE: std::ops::Range<u64> = 64..128;
}

pub mod chrome_events {
    pub const METADATA: u32 = 2;
    /// The fields of one item of `METADATA`.
    pub const NAME: u32 = 1;
    pub const TEXT: u32 = 2;
}

pub mod perf_sample {
    pub const PID: u32 = 2;
    pub const TID: u32 = 3;
    pub const CALLSTACK_IID: u32 = 4;
}

pub mod callstack {
    /// The stack frames, the outermost first.
    pub const FRAME_IIDS: u32 = 2;
}

pub mod frame {
    pub const FUNCTION_IID: u32 = 2;
    pub const MAPPING_IID: u32 = 3;
    pub const ADDRESS: u32 = 4;
}

pub mod mapping {
    pub const PATH_IIDS: u32 = 7;
}
