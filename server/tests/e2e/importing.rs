//! JSON as users really have it, and JSON that is broken.

use std::io::Write;

use serde_json::json;

use crate::support::{COLLECTOR, Lab, Running, shared};

const A: &str = r#"{"ph":"X","name":"a","pid":1,"tid":1,"ts":1,"dur":10}"#;
const B: &str = r#"{"ph":"X","name":"b","pid":1,"tid":1,"ts":2,"dur":3}"#;
const TIMES: &[&str] = &["name", "total_ns", "self_ns"];

fn gzip(text: &[u8]) -> Vec<u8> {
    let mut encoder = flate2::write::GzEncoder::new(Vec::new(), Default::default());
    encoder.write_all(text).unwrap();
    encoder.finish().unwrap()
}

#[test]
fn every_spelling_gives_the_same_trace() {
    let clean = format!(r#"{{"traceEvents":[{A},{B}]}}"#);
    let spellings = [
        format!("[{B},{A}]"),
        format!("\u{feff}{clean}"),
        format!("{A}\r\n{B}\r\n"),
        format!("[{A},{B},]"),
        format!("[{A}\n{B}]"),
        format!("[{},{B}]", A.replace('}', ",}")),
        format!("[{A},{{}},{},{B}]", A.replace("\"ts\":1", "\"ts\":null")),
        format!(
            r#"{{"x":{{"traceEvents":[{A}]}},"traceEvents":[{A},{B}],"systemTraceEvents":{{}}}} and more"#
        ),
        format!(
            r#"[{A},{{"ph":"X","name":"\u0062","pid":1,"tid":1,"ts":"2.0000001","dur":0.3e1}}]"#
        ),
        format!(
            r#"[{{"ph":"E","pid":1,"tid":1,"ts":5}},{{"ph":"B","name":"b","pid":1,"tid":1,"ts":2}},{A}]"#
        ),
    ];
    let utf16 = format!("\u{feff}{clean}").encode_utf16().flat_map(u16::to_le_bytes).collect();
    let members = [gzip(&clean.as_bytes()[..30]), gzip(&clean.as_bytes()[30..])].concat();
    let lab = Lab::new();
    for bytes in spellings.map(String::into_bytes).into_iter().chain([utf16, members]) {
        lab.write("t.json", &bytes);
        let text = String::from_utf8_lossy(&bytes);
        assert_eq!(
            lab.columns("report t.json --json", TIMES),
            "a 10000 7000; b 3000 3000",
            "{text}"
        );
    }
}

#[test]
fn our_own_key_is_read_with_floats_for_integers_or_else_is_named() {
    let lab = Lab::new();
    let write = |line: &str| {
        let own = format!(r#"{{"sites":{{"a":{{"file":"a.rs","line":{line}}}}}}}"#);
        let rest = r#""baseTimeNanoseconds":1.5E18"#;
        lab.write("t.json", format!(r#"{{"traceEvents":[{A}],"tickscope":{own},{rest}}}"#));
    };
    write("39.0");
    assert_eq!(lab.columns("report t.json --json", &["file", "line"]), "a.rs 39");
    lab.collector("convert t.json u.json").succeeded();
    assert_eq!(lab.read_json("u.json")["baseTimeNanoseconds"], 1_500_000_000_000_000_000_i64);

    write(r#""thirty-nine""#);
    lab.collector("report t.json").said(0, "its key `tickscope` is not as tickscope writes it");
}

#[test]
fn a_base_time_that_is_no_number_is_kept_and_not_taken_for_zero() {
    let lab = Lab::new();
    lab.write("t.json", format!(r#"{{"traceEvents":[{A}],"baseTimeNanoseconds":"NaN"}}"#));
    lab.collector("convert t.json u.json").succeeded();
    assert_eq!(lab.read_json("u.json")["baseTimeNanoseconds"], "NaN");
}

#[test]
fn every_format_is_read_from_stdin() {
    let lab = Lab::new();
    lab.write("t.json", format!("[{A},{B}]"));
    for file in ["u.tick", "u.json", "u.json.gz", "u.json.zst"] {
        lab.collector(&format!("convert t.json {file}")).succeeded();
        let mut collector =
            Running::start(&mut lab.command(COLLECTOR, "convert - piped.tick --force"));
        collector.write(&std::fs::read(lab.path(file)).unwrap());
        collector.wait().succeeded();
        assert_eq!(lab.counts("piped.tick"), "a:1 b:1");
    }
}

#[test]
fn a_cut_off_file_keeps_its_whole_events() {
    let (lab, text) = (Lab::new(), format!(r#"{{"traceEvents":[{A},{B}]}}"#));
    let stream = gzip(text.as_bytes());
    for (bytes, counts) in
        [(&text.as_bytes()[..text.len() - 9], "a:1"), (&stream[..stream.len() - 4], "a:1 b:1")]
    {
        lab.write("t.json", bytes);
        lab.collector("info t.json").said(0, "cut off");
        assert_eq!(lab.counts("t.json"), counts);
    }
}

#[test]
fn an_end_under_another_name_is_told() {
    let lab = Lab::new();
    let halves = r#"{"ph":"B","name":"load","ts":2},{"ph":"E","name":"lode","ts":3}"#;
    lab.write("t.json", format!("[{A},{halves}]"));
    lab.collector("info t.json").said(0, r#"1 of them, the first "lode""#);
    assert_eq!(lab.info("t.json")["unfinished_zones"], 1);
}

#[test]
fn odd_times_are_exact() {
    let lab = Lab::new();
    lab.write_zones("t.json", ["early 0 -5.5 10", "overlap 0 0 10"]);
    assert_eq!(
        lab.columns("dump t.json --json", &["start_ns", "duration_ns", "tid"]),
        "0 10000 0; 5500 10000 0"
    );
    lab.write_zones("t.json", ["a 1 1712195498123456.789 0.002", "b 1 1712195498123456.791 0.001"]);
    assert_eq!(
        lab.columns("dump t.json --json", &["start_ns", "duration_ns", "depth"]),
        "0 2 0; 2 1 0"
    );
    assert_eq!(lab.info("t.json")["start_unix_ns"], json!(1_712_195_498_123_456_789_u64));
}

#[test]
fn a_time_out_of_range_costs_its_event_alone() {
    let lab = Lab::new();
    let odd = |name: &str, ts: &str, dur: &str| {
        format!(r#"{{"ph":"X","name":"{name}","pid":1,"tid":2,"ts":{ts},"dur":{dur}}}"#)
    };
    for time in
        ["1712195498123456789", "18446744073709551615", "-1e300", "1e99999", "NaN", "\"inf\""]
    {
        let (lost, endless) = (odd("lost", time, "1"), odd("endless", "5", time));
        lab.write("t.json", format!("[{A},{lost},{endless},{B}]"));
        let message = format!("2 of them, the first at byte {}; `ts` and `dur`", A.len() + 2);
        lab.collector("info t.json").said(0, &message);
        assert_eq!(
            lab.columns("dump t.json --json", &["name", "duration_ns", "unfinished"]),
            "a 10000 false; b 3000 false; endless 6000 true",
            "{time}"
        );
    }
    // Each time is in range, and neither the sum of two nor their distance is.
    let events = [odd("early", "-39e14", "1"), odd("late", "39e14", "39e14")];
    lab.write("t.json", format!("[{}]", events.join(",")));
    lab.collector("convert t.json u.json").succeeded().mentioned("1 of them");
    assert_eq!(lab.counts("u.json"), "early:1 late:1");
}

#[test]
fn an_id_out_of_range_gets_a_stand_in() {
    let lab = Lab::new();
    let ids = ["4294967297 5", "4294967298 5", "-1 5", "0 5", "1 1", "1 140234567890000", "1 1e30"];
    let zones = ids.iter().zip(0..).map(|(ids, ts)| {
        let (pid, tid) = ids.split_once(' ').unwrap();
        format!(r#"{{"ph":"X","name":"z","pid":{pid},"tid":{tid},"ts":{ts},"dur":50}}"#)
    });
    lab.write("t.json", format!("[{}]", zones.collect::<Vec<_>>().join(",")));
    lab.collector("convert t.json u.json").succeeded();
    let [counts] = lab.perfetto(
        "u.json",
        ["select count(distinct upid), count(distinct utid) from slice s
         join thread_track k on k.id = s.track_id join thread using (utid)"],
    );
    assert_eq!(counts, ["5|7"]);
    assert_eq!(lab.columns("dump u.json --json", &["pid", "tid"]), ids.join("; "));
}

#[test]
fn backslashes_that_escape_nothing_are_kept() {
    let lab = Lab::new();
    for (written, meant) in [
        (r"pkg\models\unet.py(40): forward", r"pkg\models\unet.py(40): forward"),
        (r"C:\new\train\utils.py", r"C:\new\train\utils.py"),
        (r"\\server\share\u", r"\\server\share\u"),
        (r#"d\x \"quoted\""#, r#"d\x "quoted""#),
        (r"C:\\new\tline", "C:\\new\tline"),
    ] {
        let zone = format!(
            r#"{{"ph":"X","name":"{written}","ts":1,"dur":1,"args":{{"at":"{written}"}}}}"#
        );
        lab.write("t.json", format!(r#"{{"traceEvents":[{zone}],"traceName":"{written}"}}"#));
        lab.collector("convert t.json u.json --force").succeeded();
        let file = lab.read_json("u.json");
        let zone = &file["traceEvents"][0];
        assert_eq!([&zone["name"], &zone["args"]["at"], &file["traceName"]], [meant; 3]);
    }
}

#[test]
#[ignore = "needs other programs' traces in TICKSCOPE_SHARED"]
fn files_from_users_open() {
    let (lab, case) = (Lab::new(), |name| shared("cases/traces").join(name).display().to_string());
    let counts = r"after:1 before:1 pkg\models\unet.py(40): forward:1";
    assert_eq!(lab.counts(&case("backslash.json")), counts);
    assert_eq!(lab.counts(&case("trace.zip")), "after:1 before:1");
}

#[test]
fn broken_input_names_the_cause_and_the_byte_and_leaves_nothing() {
    let cases = [
        (String::new(), "it is empty".to_owned()),
        ("name,ts\n".into(), "at byte 0: this is no trace".into()),
        (r#"{"name":"package"}"#.into(), "no `traceEvents`".into()),
        (format!(r#"[{A},{{"ph" "X"}}]"#), format!("at byte {}: expected `:`", A.len() + 8)),
        (r#"[{"ph":"X","ts":"soon"}]"#.into(), "at byte 16: a time is not a number".into()),
        (
            format!(r#"[{{"args":{}"#, "[".repeat(100_000)),
            "nest deeper than the limit of 1000".into(),
        ),
        (
            format!(r#"[{{"name":"{}"#, "x".repeat(33 << 20)),
            "at byte 1: an event is longer than the limit".into(),
        ),
    ];
    let lab = Lab::new();
    for (text, message) in cases {
        lab.write("t.json", text);
        lab.collector("convert t.json out.tick").said(1, &message);
        lab.collector("split t.json -o parts --every 1s").said(1, &message);
        assert_eq!(lab.files(""), ["t.json"]);
    }
}

#[test]
fn ctrl_c_leaves_nothing() {
    let lab = Lab::new();
    for command in ["convert - out.json.gz", "split - -o parts/new --every 1s"] {
        let mut collector = Running::start(&mut lab.command(COLLECTOR, command));
        collector.write(format!("[{}", format!("{A},").repeat(50_000)).as_bytes());
        assert_eq!(lab.files("").len(), 1);
        assert_eq!(collector.stop(rustix::process::Signal::INT).status, 130);
        assert_eq!(lab.files(""), [""; 0]);
    }
}

#[test]
fn every_codec_is_listed_written_and_inherited() {
    let lab = Lab::new();
    lab.write("t.json", format!("[{A},{B}]"));
    let list = lab.collector("list").succeeded().stdout;
    for (codec, level) in [("none", None), ("lz4", None), ("zstd", Some(19)), ("gzip", Some(2))] {
        assert!(list.contains(codec));
        let suffix = level.map_or(String::new(), |level| format!(":{level}"));
        lab.collector(&format!("convert t.json t.tick --force --compression {codec}{suffix}"))
            .succeeded();
        lab.collector("filter t.tick -o u.tick --force --name b").succeeded();
        let info = lab.info("u.tick");
        assert_eq!(
            json!([info["compression"], info["compression_level"], info["zones"]]),
            json!([codec, level, 1])
        );
    }
    lab.collector("convert t.json u.json.gz --compression zstd")
        .said(2, "cannot be compressed with zstd");
}
