//! Names the formats of other profilers that tickscope does not read, so that their files are not called damaged.

use std::path::Path;

const XPLANE: &str = "an XPlane profile of JAX or TensorFlow; give the .trace.json.gz beside it";

const BY_CONTENT: [(&[u8], &str); 7] = [
    (b"PERFILE2", "a recording of perf; `collector run --sample` takes samples"),
    (b"tr\xfdP", "a capture of Tracy"),
    (b"tlZ\x04", "a capture of Tracy"),
    (b"tZst", "a capture of Tracy"),
    (b"NVIDIA Tegra Profiler Report", "a report of Nsight Systems"),
    (b"SQLite format 3\0", "an SQLite database"),
    (b"PAR1", "a Parquet file; give the trace that it was made from"),
];

const BY_NAME: [(&str, &str); 4] = [
    (".pprof", "a profile of pprof"),
    (".pprof.gz", "a profile of pprof"),
    (".etl", "a recording of Event Tracing for Windows"),
    (".utrace", "a trace of Unreal Insights"),
];

/// What a file is whose content begins with `head`, if it is of such a format.
pub(super) fn recognise(head: &[u8], path: &Path) -> Option<&'static str> {
    // Like a trace of Perfetto, an XPlane is a list in field 1. But its first item begins with a plane's name.
    let start = &head[..head.len().min(24)];
    let planes: [&[u8]; 3] = [b"/host:", b"/device:", b"Task Env"];
    let names_plane = |plane: &&[u8]| {
        memchr::memmem::find(start, plane)
            .is_some_and(|at| start[..at].iter().nth_back(1) == Some(&0x12))
    };
    let name = path.as_os_str().as_encoded_bytes().to_ascii_lowercase();
    let is_binary = super::is_binary(head);
    if head.starts_with(b"\n")
        && (planes.iter().any(names_plane) || name.ends_with(b".xplane.pb"))
        && is_binary
    {
        return Some(XPLANE);
    }
    let by_content = BY_CONTENT.iter().find(|(magic, _)| head.starts_with(magic)).map(|it| it.1);
    by_content.or(BY_NAME
        .iter()
        .find(|(end, _)| name.ends_with(end.as_bytes()) && is_binary)
        .map(|it| it.1))
}
