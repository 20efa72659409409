//! The commands that read traces, and the viewer.

use std::io::Write;
use std::net::TcpStream;

use serde_json::Value;

use crate::lab::{Lab, wait_until};

fn recorded() -> Lab {
    let lab = Lab::new();
    lab.run("open zones=3000").succeed();
    lab
}

#[test]
fn every_format_reads_back() {
    let lab = recorded();
    for file in ["copy.json", "copy.json.zst", "copy.pftrace", "copy.tick"] {
        lab.collector(&format!("convert trace.tick {file}"));
        assert_eq!(lab.counts(file), "open:1 work:3000", "{file}");
    }
    lab.collector("convert trace.tick copy.parquet");
    assert!(std::fs::read(lab.path("copy.parquet")).unwrap().ends_with(b"PAR1"));
}

#[test]
fn traces_are_cut_joined_and_explained() {
    let lab = Lab::new();
    lab.run("open zones=10000 flush zones=10000 flush zones=10000").succeed();
    // How well a recording compresses depends on the processor and its clock.
    let size = lab.path("trace.tick").metadata().unwrap().len() / 3;
    lab.collector(&format!("split trace.tick --size {size}B -o parts"));
    assert!(lab.files("parts").len() > 1);
    lab.collector("merge parts -o joined.tick");
    assert_eq!(lab.counts("joined.tick"), "open:1 work:30000");
    lab.collector("filter trace.tick --name work -o joined.tick --force");
    assert_eq!(lab.counts("joined.tick"), "work:30000");
    for command in ["dump trace.tick", "why trace.tick work", "diff trace.tick joined.tick"] {
        assert!(lab.collector(command).contains("work"), "{command}");
    }
}

#[test]
fn a_trace_comes_through_a_pipe() {
    let lab = recorded();
    let mut info = lab.start("collector", "info - --json");
    info.send(&std::fs::read(lab.path("trace.tick")).unwrap());
    info.close_stdin();
    assert_eq!(serde_json::from_str::<Value>(&info.succeed().stdout).unwrap()["zones"], 3001);
}

#[test]
fn a_folder_is_cached_until_its_trace_changes() {
    let lab = Lab::new();
    std::fs::create_dir(lab.path("runs")).unwrap();
    let write = |name| {
        let json = format!(r#"[{{"ph":"X","name":"{name}","pid":1,"tid":1,"ts":0,"dur":5}}]"#);
        std::fs::write(lab.path("runs/trace.json"), json).unwrap();
    };
    write("old");
    assert_eq!(lab.counts("runs"), "old:1");
    let [entry] = &lab.files("tickscope")[..] else { panic!("the cache has not one entry") };
    let last_used = || lab.path("tickscope").join(entry).metadata().unwrap().modified().unwrap();
    let made = last_used();
    assert_eq!(lab.counts("runs"), "old:1");
    assert!(last_used() > made);
    write("new");
    assert_eq!(lab.counts("runs"), "new:1");
    assert_eq!(lab.files("tickscope").len(), 2);
}

/// The body of the viewer's answer, which must be a success.
fn get(url: &str, path: &str) -> String {
    let (address, root) = url.strip_prefix("http://").unwrap().split_once('/').unwrap();
    let mut socket = TcpStream::connect(address).unwrap();
    let request = format!("GET /{root}{path} HTTP/1.0\r\nHost: {address}\r\n\r\n");
    socket.write_all(request.as_bytes()).unwrap();
    let answer = std::io::read_to_string(socket).unwrap();
    let (head, body) = answer.split_once("\r\n\r\n").unwrap();
    assert!(head.starts_with("HTTP/1.0 200"), "{answer}");
    body.to_owned()
}

#[test]
fn the_viewer_answers_and_ends_at_ctrl_c() {
    let lab = recorded();
    let mut viewer = lab.start("collector", "view trace.tick --no-open");
    let url = viewer.line_after("viewing at ");
    assert!(get(&url, "").contains("<script"));
    let statistics = get(&url, "api/statistics");
    assert!(statistics.contains(r#""count":3000"#), "{statistics}");
    lab.interrupt(&viewer);
    viewer.succeed();
}

#[test]
fn the_viewer_follows_a_growing_file() {
    let lab = Lab::new();
    let mut program = lab.start(
        crate::lab::PROGRAM,
        "TICKSCOPE_FILE=live.tick zones=70 flush say hear zones=30 flush hear",
    );
    program.line_after("ready");
    let mut viewer = lab.start("collector", "view live.tick --no-open");
    let url = viewer.line_after("viewing at ");
    assert!(get(&url, "api/statistics").contains(r#""count":70"#));
    program.send(b"\n");
    wait_until("the viewer shows the new zones", || {
        assert!(get(&url, "api/status").contains(r#""isReplacement":false"#));
        get(&url, "api/statistics").contains(r#""count":100"#)
    });
}
