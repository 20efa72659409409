//! `report`, `dump`, `diff` and the formats that are only written.

use serde_json::json;

use crate::support::Lab;

fn planted() -> Lab {
    let lab = Lab::new();
    lab.write_zones(
        "t.json",
        [
            "frame 1 100 100",
            "solve 1 110 30",
            "add 1 115 5",
            "solve 1 150 40",
            "add 2 120 1",
            "add 2 130 2",
        ],
    );
    lab
}

#[test]
fn a_report_is_sorted_filtered_and_nested() {
    let lab = planted();
    let report = |options: &str| {
        lab.columns(
            &format!("report t.json --json {options}"),
            &["name", "count", "total_ns", "self_ns"],
        )
    };
    assert_eq!(report(""), "frame 1 100000 30000; solve 2 70000 65000; add 3 8000 8000");
    assert_eq!(report("--sort self --top 1"), "solve 2 70000 65000");
    assert_eq!(report("--thread 2"), "add 2 3000 3000");
    assert_eq!(
        report("--name ^[as] --min-duration 5us --sort name"),
        "add 1 5000 5000; solve 2 70000 65000"
    );
    assert_eq!(report("--from 60us --to 80us"), "frame 1 20000 0; solve 1 20000 20000");
    assert_eq!(
        report("--tree"),
        "frame 1 100000 30000; solve 2 70000 65000; add 1 5000 5000; add 2 3000 3000"
    );
    lab.collector("report t.json --from 2s --to 1s").said(2, "--from must be before --to");

    lab.collector("convert t.json t.folded").succeeded();
    let folded = std::fs::read_to_string(lab.path("t.folded")).unwrap();
    assert_eq!(folded, "frame 30000\nframe;solve 65000\nframe;solve;add 5000\nadd 3000\n");
}

#[test]
fn frames_and_plots_are_summed_up() {
    let lab = Lab::new();
    let frames = [0, 16, 32, 82, 98].map(
        |ts| json!({"ph": "i", "cat": "tickscope.frame", "name": "frame", "pid": 1, "ts": ts}),
    );
    let samples = [(1, 5), (2, -1), (3, 2)].map(|(ts, value)| json!({"ph": "C", "name": "mem", "pid": 1, "ts": ts, "args": {"value": value}}));
    lab.write("t.json", json!([&frames[..], &samples].concat()).to_string());
    assert_eq!(
        lab.columns(
            "report t.json --json --frames",
            &["count", "p50_ns", "max_ns", "slowest_at_ns"]
        ),
        "4 16000 50000 32000"
    );
    assert_eq!(
        lab.columns("report t.json --json --plots", &["name", "min", "max", "last"]),
        "mem -1.0 5.0 2.0"
    );
    assert_eq!(lab.json("report t.json --json"), json!([]));
}

#[test]
fn names_stay_text_in_a_spreadsheet_and_a_terminal() {
    let (lab, names) = (Lab::new(), [" @a", "+1", "-1", "=SUM(A1)", "a,\"b\"\nc", "esc\u{1b}[2J"]);
    lab.write(
        "t.json",
        json!(names.map(|name| json!({"ph": "X", "name": name, "ts": 0, "dur": 0}))).to_string(),
    );
    let text = lab.collector("report t.json --csv").succeeded().stdout;
    let cells: Vec<_> = csv::Reader::from_reader(text.as_bytes())
        .records()
        .map(|row| row.unwrap()[0].to_owned())
        .collect();
    assert_eq!(cells, ["' @a", "'+1", "'-1", "'=SUM(A1)", names[4], names[5]]);
    for command in ["report t.json", "report t.json --tree", "dump t.json", "diff t.json t.json"] {
        let text = lab.collector(command).succeeded().stdout;
        assert!(text.contains("esc\\u{1b}[2J") && !text.contains('\u{1b}'), "{text}");
    }
}

#[test]
fn dump_starts_at_an_index_or_a_time() {
    let lab = planted();
    let dump = |options: &str| {
        lab.columns(&format!("dump t.json --json {options}"), &["index", "name", "start_ns"])
    };
    assert_eq!(dump("--nth 2 --count 2"), "2 add 15000; 3 add 20000");
    assert_eq!(dump("--at 30us"), "4 add 30000; 5 solve 50000");
    assert_eq!(dump("--nth 6"), "");
    assert_eq!(lab.columns("info t.json --chunks --json", &["events", "end_ns"]), "6 100000");
}

#[test]
fn diff_fails_on_a_regression_and_not_on_noise() {
    let lab = Lab::new();
    let write = |file: &str, hot: fn(u32) -> u32, rare: u32| {
        let hot = (0..1000).map(|call| format!("hot 1 {} {}", call * 1000, hot(call) + call % 7));
        lab.write_zones(
            file,
            hot.chain((0..3).map(|call| format!("rare 2 {} {rare}", call * 1000))),
        );
    };
    write("before.json", |_| 100, 10);
    write("noisy.json", |_| 103, 90);
    write("slow.json", |_| 130, 10);
    write("spiky.json", |call| if call % 25 == 0 { 900 } else { 100 }, 10);
    let diff = |after: &str| lab.collector(&format!("diff before.json {after} --fail-over 10"));
    diff("noisy.json").succeeded();
    diff("slow.json").said(1, "of hot grew by");
    diff("spiky.json").said(1, "p99 of hot");
    lab.collector("diff slow.json before.json --fail-over 10").succeeded();
    lab.collector("diff before.json slow.json").succeeded();
}

#[test]
fn diff_fails_on_a_hang_and_on_rare_stalls_and_never_on_what_it_calls_noise() {
    let lab = Lab::new();
    // Each of three runs has so many steps, of which `length` gives the microseconds.
    let side = |name: &str, steps: u64, length: &dyn Fn(u64, u64) -> u64, last: &str| {
        for run in 0..3 {
            let step = |at| {
                format!(
                    r#"{{"ph":"X","name":"step","pid":1,"tid":1,"ts":{at}e6,"dur":{}}}"#,
                    length(run, at)
                )
            };
            lab.write(
                &format!("{name}{run}.json"),
                format!("[{}{last}]", Vec::from_iter((0..steps).map(step)).join(",")),
            );
        }
        format!("{name}0.json {name}1.json {name}2.json")
    };
    let before = side("before", 200, &|run, _| 1000 + run, "");
    let diff = |steps, length: &dyn Fn(u64, u64) -> u64, last| {
        let after = side("after", steps, length, last);
        lab.collector(&format!("diff --before {before} --after {after} --fail-over 10"))
    };
    let hang = r#",{"ph":"B","name":"step","pid":1,"tid":1,"ts":50e6},{"ph":"i","name":"killed","pid":1,"tid":2,"ts":110e6}"#;
    diff(50, &|run, _| 1000 + run, hang).said(1, "calls that never ended");
    diff(200, &|run, at| if at % 23 == 5 { 500_000 } else { 1000 + run }, "")
        .said(1, "the mean of step");
    // A run that is merely longer, one stall in each run, and a side whose runs differ widely.
    diff(400, &|run, _| 1000 + run, "").succeeded();
    let noisy: [&dyn Fn(u64, u64) -> u64; 2] =
        [&|_, at| if at == 7 { 90_000 } else { 1000 }, &|run, _| 1000 + 400 * run];
    for length in noisy {
        let table = diff(200, length, "").succeeded().stdout;
        assert_eq!(table.matches('~').count(), 4, "{table}");
    }
}
