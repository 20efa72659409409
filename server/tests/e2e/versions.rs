//! What each version of the format wrote must read the same for ever. No file in `tests/v1` or
//! `tests/v2` is ever changed.

use std::io::{Read, Write};
use std::net::TcpStream;

use crate::support::Lab;

const VERSIONS: [u8; 2] = [1, 2];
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

fn stored(version: u8, name: &str) -> Vec<u8> {
    std::fs::read(format!("{}/tests/v{version}/{name}", env!("CARGO_MANIFEST_DIR"))).unwrap()
}

#[track_caller]
fn reads_as(lab: &Lab, file: &str, expected: Vec<u8>) {
    let events =
        lab.columns(&format!("dump {file} --json --count 10000"), COLUMNS).replace("; ", "\n");
    assert_eq!(events.trim(), String::from_utf8(expected).unwrap().trim());
}

/// Sends a program's bytes, and returns the collector's.
fn replies_to(stream: &[u8], address: &str) -> Vec<u8> {
    let (mut socket, mut replies) = (TcpStream::connect(address).unwrap(), Vec::new());
    socket.write_all(stream).unwrap();
    socket.shutdown(std::net::Shutdown::Write).unwrap();
    socket.read_to_end(&mut replies).unwrap();
    replies
}

#[test]
fn a_stream_of_version_1_is_refused_and_one_of_version_2_is_recorded() {
    let lab = Lab::new();
    let collector = lab.listen("--once -o t.tick");
    let refusal =
        "it speaks version 1 of the protocol, and this collector version 2; build it with a newer";
    let replies = replies_to(&stored(1, "stream.bin"), &collector.address);
    assert!(String::from_utf8_lossy(&replies).contains(refusal));

    let replies = replies_to(&stored(2, "stream.bin"), &collector.address);
    assert_eq!(replies[..12], *b"TICKSCOP\x02\0\0\0");
    // Behind a header: a welcome that wants all definitions and events.
    assert_eq!(replies[12 + 80..][..3], [0; 3]);
    collector.process.wait().succeeded().mentioned(refusal);
    reads_as(&lab, "t.tick", stored(2, "stream.txt"));
    assert!(lab.collector("info t.tick").stdout.contains("exit with status 0"));
}

#[test]
fn files_still_open_whole_with_their_index_and_without() {
    let lab = Lab::new();
    for (version, name) in
        VERSIONS.into_iter().flat_map(|version| [(version, "captured"), (version, "imported")])
    {
        let bytes = stored(version, &format!("{name}.tick"));
        lab.write("whole.tick", &bytes);
        lab.write("no-index.tick", &bytes[..bytes.len() - 1]);
        let converted = lab.collector("convert whole.tick t.json --force").succeeded();
        assert!(!converted.stderr.contains("warning: whole"), "{converted:?}");
        assert!(
            lab.read_json("t.json")["tickscope.sources"]["src/game.rs"].is_string()
                || name == "captured"
        );
        lab.collector("convert whole.tick again.tick --compression zstd --force").succeeded();
        for file in ["whole.tick", "no-index.tick", "again.tick"] {
            reads_as(&lab, file, stored(version, &format!("{name}.txt")));
            assert!(lab.collector(&format!("info {file}")).stdout.contains("exit with status 0"));
        }
    }
}

#[test]
fn a_black_box_is_still_recovered() {
    for version in VERSIONS {
        let lab = Lab::new();
        std::fs::create_dir(lab.path("box")).unwrap();
        for name in ["program", "journal-0"] {
            lab.write(&format!("box/{name}"), stored(version, &format!("box/{name}")));
        }
        let mut rings = Vec::new();
        flate2::read::GzDecoder::new(&stored(version, "box/rings.gz")[..])
            .read_to_end(&mut rings)
            .unwrap();
        lab.write("box/rings", rings);
        lab.collector("recover box -o t.tick").succeeded();
        reads_as(&lab, "t.tick", stored(version, "box.txt"));
    }
}
