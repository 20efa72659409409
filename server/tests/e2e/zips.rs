//! A zip that holds one trace.

use std::io::{Cursor, Write};

use zip::write::{SimpleFileOptions, ZipWriter};

use crate::support::{COLLECTOR, Lab, Running};

const TRACE: &[u8] = br#"[{"ph":"X","name":"a","pid":1,"tid":1,"ts":1,"dur":10}]"#;

fn zip(files: &[(&str, &[u8])]) -> Vec<u8> {
    let mut writer = ZipWriter::new(Cursor::new(Vec::new()));
    for (name, bytes) in files {
        writer.start_file(name, SimpleFileOptions::default()).unwrap();
        writer.write_all(bytes).unwrap();
    }
    writer.finish().unwrap().into_inner()
}

/// A zip of the trace, with a field of its entry in the list of files replaced.
fn with_field(offset: usize, value: &[u8]) -> Vec<u8> {
    let mut bytes = zip(&[("t.json", TRACE)]);
    let entry = memchr::memmem::rfind(&bytes, b"PK\x01\x02").unwrap();
    bytes[entry + offset..][..value.len()].copy_from_slice(value);
    bytes
}

#[test]
fn the_one_trace_is_read_in_any_format_and_among_other_files() {
    let lab = Lab::new();
    lab.write("t.json", TRACE);
    for name in ["u.json", "u.json.gz", "u.json.zst", "u.tick"] {
        lab.collector(&format!("convert t.json {name}")).succeeded();
        let (trace, path) = (std::fs::read(lab.path(name)).unwrap(), format!("run/{name}"));
        let hidden = format!("__MACOSX/run/._{name}");
        let crowded = [("run/", &b""[..]), (&path, &trace), (&hidden, b"x"), ("notes.txt", b"x")];
        for bytes in [zip(&[("no extension", &trace)]), zip(&crowded)] {
            lab.write("t.zip", &bytes);
            assert_eq!(lab.counts("t.zip"), "a:1", "{name}");
        }
    }
    let mut collector = Running::start(&mut lab.command(COLLECTOR, "convert - piped.tick"));
    collector.write(&zip(&[("t.json", TRACE)]));
    collector.wait().succeeded();
    assert_eq!(lab.counts("piped.tick"), "a:1");
    lab.collector("split t.zip -o parts --every 1s").succeeded();
    assert_eq!(lab.files("parts"), ["t-001.tick"]);
}

#[test]
fn any_other_zip_is_refused_with_its_cause() {
    const METHOD: usize = 10;
    const CHECKSUM: usize = 16;
    const SIZE: usize = 24;
    let (lab, whole) = (Lab::new(), zip(&[("t.json", TRACE)]));
    for (bytes, message) in [
        (zip(&[]), "holds no file"),
        (zip(&[("a.json", TRACE), ("b.json", TRACE)]), r#"2 traces, ["a.json", "b.json"]"#),
        (zip(&[("a.txt", TRACE), ("b.txt", TRACE)]), "none of the zip's 2 files"),
        (zip(&[("t.zip", &whole)]), "holds another zip"),
        (whole[..70].to_vec(), "cut off at byte 70"),
        (with_field(METHOD, &[12]), "compression method not supported"),
        (with_field(CHECKSUM, &[0; 4]), "checksum"),
        (with_field(SIZE, &9_u32.to_le_bytes()), r#""t.json""#),
        (with_field(SIZE, &(257_u32 << 20).to_le_bytes()), "past the limit of 256 MiB"),
    ] {
        lab.write("t.zip", bytes);
        lab.collector("convert t.zip out.tick").said(1, message);
        assert_eq!(lab.files(""), ["t.zip"]);
    }
}

#[test]
fn the_limit_also_holds_for_gzip_within_a_zip() {
    let mut encoder = flate2::write::GzEncoder::new(Vec::new(), Default::default());
    encoder.write_all(&b" ".repeat(1 << 20)).unwrap();
    let (lab, spaces) = (Lab::new(), encoder.finish().unwrap());
    lab.write("t.json", TRACE);
    lab.collector("convert t.json t.json.gz").succeeded();
    let padded = [std::fs::read(lab.path("t.json.gz")).unwrap(), spaces.repeat(2000)].concat();
    lab.write("t.zip", zip(&[("t.json.gz", &padded)]));
    lab.collector("info t.zip").said(1, "past the limit of 256 MiB");
}
