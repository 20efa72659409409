//! What is handed to someone else: a picture, and a trace without some fields.

use serde_json::json;

use crate::import_cases::{with_json, zone};
use crate::support::{Lab, Running};

#[test]
fn a_flame_graph_has_its_blocks_in_proportion_and_its_names_as_text() {
    let name = "<script>&\u{1b}]]>";
    let lab = with_json([
        zone("a", 0, 3000),
        zone("b", 0, 1000),
        zone(name, 1500, 500),
        zone("c", 5000, 1000),
        zone("thin", 5000, 1),
    ]);
    lab.collector("convert t.json t.svg").succeeded();
    let script = "import xml.etree.ElementTree as E\n\
        for g in E.parse('t.svg').getroot()[2:]: print(ascii(g[0].text), *(g[1].get(key) for key in ['x', 'y', 'width']))";
    let blocks = Running::start(lab.command("python3", "-c").arg(script)).wait().succeeded().stdout;
    assert_eq!(
        Vec::from_iter(blocks.lines()),
        [
            r"'a\n3.00 ms, 75.0% of all; self 1.50 ms' 0.00 18 900.00",
            r"'b\n1.00 ms, 25.0% of all; self 1.00 ms' 0.00 36 300.00",
            r"'<script>&\ufffd]]>\n500 \xb5s, 12.5% of all; self 500 \xb5s' 300.00 36 150.00",
            r"'c\n1.00 ms, 25.0% of all; self 999 \xb5s' 900.00 18 300.00",
        ]
    );
    assert!(std::fs::read_to_string(lab.path("t.svg")).unwrap().contains("too deep to draw: 1<"));
}

#[test]
fn a_dropped_field_is_nowhere_in_the_file_and_can_still_select() {
    let args = json!({"user": "secret", "route": "/a", "request": {"token": "secret", "size": 7}});
    let event = |phase: &str, ts: i64| json!({"ph": phase, "name": "x", "cat": "c", "id": 1, "pid": 1, "tid": 1, "ts": ts, "args": args});
    let lab = Lab::new();
    let events =
        [event("B", 0), event("b", 1), event("i", 2), event("e", 3), event("E", 4), event("M", 0)];
    lab.write("t.json", json!({"host_name": "secret", "traceEvents": events}).to_string());
    lab.collector("convert t.json t.pftrace").succeeded();
    for file in ["t.json", "t.pftrace"] {
        let dropped = "--drop-field user --drop-field request.token --drop-field host";
        lab.collector(&format!("filter {file} -o out.json --force --where user=secret {dropped}"))
            .succeeded();
        assert!(
            !std::fs::read_to_string(lab.path("out.json")).unwrap().contains("secret"),
            "{file}"
        );
        let kept = lab.events("out.json", "X").remove(0);
        assert_eq!(kept["args"], json!({"route": "/a", "request": {"size": 7}}), "{file}");
    }
    lab.collector("filter t.json -o no.json --drop-field usr")
        .said(1, "no event has the field `usr`; the fields are");
}
