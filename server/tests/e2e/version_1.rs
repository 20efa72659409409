//! What version 1 wrote must read the same for ever. Nothing in `tests/v1` is ever changed.

use std::io::Write;
use std::net::TcpStream;

use crate::support::Lab;

const COLUMNS: &[&str] = &[
    "kind",
    "name",
    "start_ns",
    "duration_ns",
    "thread",
    "depth",
    "unfinished",
    "value",
    "args",
    "stack",
];

fn stored(name: &str) -> Vec<u8> {
    std::fs::read(format!("{}/tests/v1/{name}", env!("CARGO_MANIFEST_DIR"))).unwrap()
}

#[track_caller]
fn reads_as(lab: &Lab, file: &str, expected: &str) {
    let events =
        lab.columns(&format!("dump {file} --json --count 10000"), COLUMNS).replace("; ", "\n");
    assert_eq!(events.trim(), String::from_utf8(stored(expected)).unwrap().trim());
}

#[test]
fn a_stream_is_still_recorded() {
    let lab = Lab::new();
    let collector = lab.listen("--once -o t.tick");
    let mut socket = TcpStream::connect(&collector.address).unwrap();
    socket.write_all(&stored("stream.bin")).unwrap();
    socket.shutdown(std::net::Shutdown::Write).unwrap();
    std::io::copy(&mut socket, &mut std::io::sink()).unwrap();
    collector.process.wait().succeeded();
    reads_as(&lab, "t.tick", "stream.txt");
}

#[test]
fn files_still_open_whole_with_their_index_and_without() {
    let lab = Lab::new();
    for name in ["captured", "imported"] {
        let bytes = stored(&format!("{name}.tick"));
        lab.write("whole.tick", &bytes);
        lab.write("no-index.tick", &bytes[..bytes.len() - 1]);
        assert_eq!(
            lab.collector("convert whole.tick t.json --force")
                .succeeded()
                .stderr
                .matches("warning: whole")
                .count(),
            0
        );
        assert!(
            lab.read_json("t.json")["tickscope.sources"]["src/game.rs"].is_string()
                || name == "captured"
        );
        for file in ["whole.tick", "no-index.tick"] {
            reads_as(&lab, file, &format!("{name}.txt"));
        }
    }
}
