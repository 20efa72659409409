//! What the API records, and what a capture is.

use rustix::process::Signal;
use serde_json::json;

use crate::support::{Lab, built, unused_address, wait_until};

#[test]
fn functions_and_methods_get_their_names() {
    let lab = Lab::new();
    lab.record("names").succeeded();
    let wanted = "Draw::outline:1 Grid::first:2 World::create:1 World::draw:1 World::step:1 custom:1 generic:2 match:1";
    assert_eq!(lab.counts("trace.tick"), wanted);
    let site = &lab.read_json("trace.json")["tickscope"]["sites"]["Grid::first"];
    assert_eq!(
        (&site["color"], &site["file"]),
        (&json!(0x112233), &json!("server/tests/programs/src/bin/program/api.rs"))
    );
    let source = include_str!("../programs/src/bin/program/api.rs");
    let line = source.lines().nth(site["line"].as_u64().unwrap() as usize - 1).unwrap();
    assert_eq!(line.trim(), "fn first(&self) -> T {");
}

#[test]
fn info_counts_each_kind() {
    let lab = Lab::new();
    lab.record("basics threads").succeeded();
    let info = lab.info("trace.tick");
    let keys =
        ["zones", "unfinished_zones", "plot_samples", "messages", "frames", "threads", "processes"];
    assert_eq!(keys.map(|key| info[key].as_u64().unwrap()), [1018, 1, 3, 3, 4, 3, 1]);
    assert_eq!(info["compression"], "lz4");
    let names = lab.events("trace.json", "M").into_iter().map(|name| name["args"]["name"].clone());
    let mut names: Vec<_> = names.map(|name| name.as_str().unwrap().to_owned()).collect();
    names.sort();
    assert_eq!(names, ["a-thread-with-a-long-name", "main", "program", "sleeper"]);
}

#[test]
fn durations_agree_with_the_system_clock() {
    for clock in ["auto", "system"] {
        let lab = Lab::new();
        let bounds =
            lab.record(&format!("TICKSCOPE_CLOCK={clock} timed trees=100")).succeeded().numbers();
        let report = lab.report("trace.tick");
        let recorded = report["timed"]["total_ns"].as_u64().unwrap();
        assert!((bounds[0] - 5000..bounds[1] + 5000).contains(&recorded), "{recorded} {bounds:?}");
        assert_eq!(report["level"]["count"], 4000);
    }
}

#[test]
fn late_fields_reach_their_own_zone() {
    let lab = Lab::new();
    lab.record("guards").succeeded();
    let zones = lab.events("trace.json", "X");
    let fields =
        |name: &str| zones.iter().find(|zone| zone["name"] == name).unwrap()["args"].clone();
    assert_eq!(fields("read"), json!({"bytes": 64, "file": "a.txt"}));
    assert_eq!((fields("inside"), fields("check")), (json!({"own": 7}), json!({"files": 3})));
}

#[test]
fn text_survives_and_never_acts_on_a_terminal() {
    let lab = Lab::new();
    lab.record("strings").succeeded();
    let names: Vec<_> = lab.report("trace.tick").into_keys().collect();
    assert_eq!(names, ["", "C:\\", "long", "naïve 🦀", "say \"hi\"\n\u{0}\u{1b}[31m"]);
    let zones = lab.events("trace.json", "X");
    assert_eq!(
        zones[1]["args"],
        json!({"text": "ends in \\", "big": u64::MAX.to_string(), "nan": "NaN"})
    );
    assert_eq!(zones[2]["args"], json!({"shown": "o".repeat(700) + "end", "count": 1}));
    assert_eq!(zones[4]["args"]["text"], "é".repeat(32_768) + "…");
    let messages: Vec<_> =
        lab.events("trace.json", "i").iter().map(|event| event["name"].clone()).collect();
    assert_eq!(
        messages,
        ["i".repeat(600), "i".repeat(600), "o".repeat(700) + "end", String::new()]
    );
    let table = lab.collector("report trace.tick").succeeded().stdout;
    assert!(table.contains(r#"say "hi"\n\u{0}\u{1b}[31m"#), "{table}");
}

#[test]
fn deep_recursion_is_whole() {
    let lab = Lab::new();
    lab.record("descend=10000").succeeded();
    assert_eq!(lab.zones("trace.tick"), [10_000, 0, 0]);
}

#[test]
fn switched_off_it_is_idle_until_switched_on() {
    let lab = Lab::new();
    let steps = "TICKSCOPE=off labels unevaluated zones=5 status=Threads enable=true open zones=2 \
                 enable=false unevaluated zones=9 close status=Threads";
    assert_eq!(lab.record(steps).succeeded().numbers(), [1, 3]);
    assert_eq!(
        (lab.counts("trace.tick"), lab.zones("trace.tick")),
        ("open:1 work:2".into(), [3, 0, 0])
    );
    assert_eq!(lab.info("trace.tick")["process_list"][0]["name"], "my game");
    let style = json!({"unit": "bytes", "step": true, "fill": true, "color": 0xcc6600});
    assert_eq!(lab.read_json("trace.json")["tickscope"]["plots"]["mem"], style);
}

#[test]
fn the_builder_sets_what_the_environment_does_not() {
    let lab = Lab::new();
    let collector = lab.listen("--once");
    let by_name = collector.address.replace("127.0.0.1", "localhost");
    lab.program("", &format!("builder={by_name} zones=3 late-builder")).wait().succeeded();
    collector.process.wait().succeeded();
    assert_eq!(lab.counts("trace.tick"), "work:3");

    lab.record(&format!("builder={} zones=4", unused_address())).succeeded();
    assert_eq!(lab.counts("trace.tick"), "work:4");
}

#[test]
fn the_builder_spells_its_choices_as_the_variables_do() {
    let lab = Lab::new();
    let done = lab.record("builder-choices zones=10 status=SigCgt").succeeded();
    // A value that is spelled wrongly gets a warning.
    assert_eq!(done.stderr, "");
    assert_eq!(lab.info("trace.tick")["folded_zones"], 10);
    let caught = u64::from_str_radix(done.stdout.trim(), 16).unwrap();
    assert_eq!([6, 15].map(|signal| caught >> (signal - 1) & 1), [1, 0]);

    // Only recording on demand keeps this exit from waiting for a collector for ever.
    lab.program(&unused_address(), "builder-choices zones=10").wait().succeeded();
}

#[test]
fn flush_is_true_only_once_the_file_has_everything() {
    let (lab, address) = (Lab::new(), unused_address());
    let mut program = lab.program(&address, "zones=100 flush=50 hear flush=60000 hear");
    assert_eq!(program.line(), "false");
    let _collector = lab.listen_at(&address, "");
    program.tell();
    assert_eq!(program.line(), "true");
    assert_eq!(lab.zones("trace.tick"), [100, 0, 0]);
}

#[test]
fn programs_share_one_time_axis() {
    let lab = Lab::new();
    let collector = lab.listen("--once -o trace.json");
    let mut outer = lab.program(&collector.address, "open flush=60000 hear close");
    outer.line();
    let inner: Vec<_> = (0..8).map(|_| lab.program(&collector.address, "zones=10")).collect();
    inner.into_iter().for_each(|program| drop(program.wait().succeeded()));
    outer.wait().succeeded();
    collector.process.wait().succeeded().mentioned("81 zones on 9 threads of 9 processes");
    let mut zones = lab.events("trace.json", "X");
    let time = |zone: &serde_json::Value, key: &str| zone[key].as_f64().unwrap();
    zones.sort_by(|a, b| time(a, "ts").total_cmp(&time(b, "ts")));
    assert_eq!(zones[0]["name"], "open");
    assert!(time(&zones[80], "ts") < time(&zones[0], "ts") + time(&zones[0], "dur"));
}

#[test]
fn each_capture_takes_the_next_free_name_and_a_signal_saves() {
    let lab = Lab::new();
    std::fs::write(lab.path("trace.json.gz"), "precious").unwrap();
    let collector = lab.listen("");
    lab.program(&collector.address, "zones=1").wait().succeeded();
    wait_until("the first capture is saved", || lab.path("trace-2.json.gz").exists());
    let mut second = lab.program(&collector.address, "open zones=2 flush=60000 hear");
    second.line();
    collector.process.stop(Signal::INT).succeeded().mentioned("saved trace-3.json.gz");
    assert_eq!(
        lab.files("."),
        ["trace-2.json.gz", "trace-2.tick", "trace-3.json.gz", "trace-3.tick", "trace.json.gz"]
    );
    assert_eq!(std::fs::read(lab.path("trace.json.gz")).unwrap(), b"precious");
    assert_eq!((lab.zones("trace-2.tick"), lab.zones("trace-3.tick")), ([1, 0, 0], [3, 0, 1]));
}

#[test]
fn run_records_children_that_outlive_the_command() {
    let (lab, program) = (Lab::new(), built("program"));
    let script = format!(
        "{program} zones=1; mkfifo up; {program} zones=2 say sleep=300 zones=4 > up & read _ < up; rm up; exit 7"
    );
    let mut command = lab.command(crate::support::COLLECTOR, "run -o all.tick -- sh -c");
    assert_eq!(crate::support::Running::start(command.arg(script)).wait().status, 7);
    assert_eq!(
        (lab.counts("all.tick"), lab.files(".")),
        ("work:7".into(), vec!["all.tick".to_owned()])
    );
}

#[test]
fn a_capture_can_be_stored_in_another_codec() {
    let lab = Lab::new();
    lab.collector(&format!(
        "run --compression zstd:5 -o z.tick -- {} zones=50000",
        built("program")
    ))
    .succeeded();
    assert_eq!(
        (&lab.info("z.tick")["compression"], lab.zones("z.tick")),
        (&json!("zstd"), [50_000, 0, 0])
    );
}

#[test]
fn functions_of_one_name_are_told_apart() {
    let lab = Lab::new();
    lab.record("same-names").succeeded();
    for file in ["trace.tick", "trace.json"] {
        assert_eq!(lab.counts(file), "alone:1 audio::update:1 physics::update:2 shared:2");
    }
}

#[test]
fn a_function_that_returns_a_future_is_timed_as_that_future() {
    let lab = Lab::new();
    lab.record("returned-futures").succeeded();
    assert_eq!(lab.counts("trace.tick"), "aliased:2 handed_on:2 opaque:2");
    let spans = lab.events("trace.json", "b").into_iter().map(|span| span["name"].clone());
    assert_eq!(spans.collect::<Vec<_>>(), ["opaque", "aliased", "handed_on"]);
}

/// `timeout` signals its command, and then its whole process group.
#[test]
fn a_signal_that_arrives_twice_at_once_still_saves() {
    for signal in [Signal::TERM, Signal::INT] {
        let lab = Lab::new();
        let collector = lab.listen("");
        let mut program = lab.program(&collector.address, "zones=50000 flush=60000 hear");
        program.line();
        collector.process.signal(signal);
        // Without a pause the kernel would merge the two.
        std::thread::sleep(std::time::Duration::from_millis(2));
        collector.process.stop(signal).succeeded().mentioned("saved trace.json.gz");
    }
}
