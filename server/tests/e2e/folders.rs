//! A folder is one trace.

use tickscope_wire::meta::Program;
use tickscope_wire::{Batch, Event};

use crate::support::raw_client::RawClient;
use crate::support::{Lab, built};

#[test]
fn a_rotated_capture_reads_as_if_it_had_never_been_cut() {
    let lab = Lab::new();
    std::fs::create_dir(lab.path("runs")).unwrap();
    let steps =
        format!("open {} close snapshot=whole.tick", "requests=3000 flush=60000 ".repeat(12));
    let line = format!("run --rotate-size 10kB -o runs/t.json.gz -- {} {steps}", built("program"));
    lab.collector(&line).succeeded();
    assert!(lab.files("runs").contains(&"t-10.tick".into()));
    lab.write("runs/notes.txt", "no trace");
    lab.collector("split whole.tick -o parts --size 100kB").succeeded();
    lab.collector("convert runs converted.json").succeeded();
    lab.collector("filter runs -o filtered.tick").succeeded();
    for question in ["", "--tree", "--group-by route", "--slowest 5"] {
        let keys = ["name", "group", "count", "total_ns", "self_ns", "max_ns", "duration_ns"];
        let answer = |file| lab.columns(&format!("report {file} --json {question}"), &keys);
        for file in ["runs", "runs/", "parts", "converted.json", "filtered.tick"] {
            assert_eq!(answer(file), answer("whole.tick"), "{file} {question}");
        }
    }
    assert_eq!(lab.zones("runs"), lab.zones("whole.tick"));
    for line in
        ["why runs request", "dump runs", "diff runs parts", "split runs -o again --every 1h"]
    {
        lab.collector(line).succeeded();
    }

    // What was kept of the folder must not outlive a change to it.
    std::fs::remove_file(lab.path("runs/t.tick")).unwrap();
    std::fs::remove_file(lab.path("runs/t.json.gz")).unwrap();
    assert!(lab.zones("runs")[0] < lab.zones("whole.tick")[0]);
}

#[test]
fn a_later_file_may_hold_earlier_times() {
    let lab = Lab::new();
    let collector = lab.listen("--once --rotate-size 1B -o t.tick");
    let mut client = RawClient::greeted(&collector.address, Program::default());
    for (sequence, start) in (0..).zip([3000, 2000, 1000]) {
        let mut batch = Batch::default();
        batch.push(
            Event { start, duration: 10, thread: sequence as u32 + 1, ..Event::default() },
            &[],
        );
        client.send_events(sequence, &batch);
    }
    client.say_goodbye();
    collector.process.wait().succeeded();
    assert_eq!((lab.files("").len(), lab.zones(".")), (3, [3, 0, 0]));
}

#[test]
fn a_folder_with_no_trace_or_a_broken_one_says_so() {
    let lab = Lab::new();
    lab.collector("report .").said(1, "holds no .tick, JSON or Perfetto trace");
    lab.write("broken.json", "[{]");
    lab.collector("report .").said(1, "broken.json");
}
