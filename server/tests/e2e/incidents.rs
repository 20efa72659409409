//! Only the time around triggers is saved, by a collector or by the program itself.

use rustix::process::Signal;
use serde_json::Value;
use tickscope_wire::format_duration;

use crate::healing::cutting_proxy;
use crate::support::{COLLECTOR, Lab, Listening, Running, built, unused_address, wait_until};

const SHORT: &str = "--keep-before 300ms --keep-after 100ms -o t.tick";
/// Long enough that the incidents on its two sides do not touch.
const QUIET: &str = "updates=100";

fn keep(lab: &Lab, options: &str, steps: &str) -> crate::support::Done {
    lab.collector(&format!("run {options} -- {} {steps}", built("program")))
}

/// The triggers of a file, as `kind text; kind text`.
fn triggers(lab: &Lab, file: &str) -> String {
    let info = lab.info(file);
    let word = |value: &Value| value.as_str().unwrap().to_owned();
    let all = info["triggers"].as_array().unwrap().iter();
    all.map(|it| format!("{} {}", word(&it["kind"]), word(&it["text"])))
        .collect::<Vec<_>>()
        .join("; ")
}

fn has_trigger(lab: &Lab, file: &str) -> bool {
    lab.path(file).exists() && !triggers(lab, file).is_empty()
}

#[test]
fn each_kind_of_trigger_gets_a_file_with_its_cause_and_no_more() {
    let lab = Lab::new();
    let limits = "--keep-when update>350ms --keep-when request>350ms --keep-when typo>1s";
    let steps = ["open last", "hitch=400", "slow-request=400", "trigger=7", "abort"]
        .join(&format!(" {QUIET} "));
    keep(&lab, &format!("{limits} {SHORT}"), &steps).mentioned("names `typo`");
    assert_eq!(lab.files(""), ["t-2.tick", "t-3.tick", "t-4.tick", "t.tick"]);
    let found = ["t.tick", "t-2.tick", "t-3.tick", "t-4.tick"].map(|file| {
        let (report, zones) = (lab.report(file), lab.zones(file));
        assert!((5..80).contains(&report["update"]["count"].as_u64().unwrap()), "{report:?}");
        assert!(
            report.contains_key("open") && !report.contains_key("last") && zones[1] == 0,
            "{report:?}"
        );
        triggers(&lab, file)
    });
    assert_eq!(found, ["slow update", "slow request", "trigger queue 7 is full", "crash SIGABRT"]);

    lab.collector("convert t.tick t.json").succeeded();
    lab.collector("filter t.json -o part.tick --thread main").succeeded();
    let took = lab.info("t.tick")["triggers"][0]["duration_ns"].as_i64().unwrap();
    assert!(took > 350_000_000, "{took}");
    let reason = format!("kept because `update` took {}, over 350 ms", format_duration(took));
    for file in ["t.tick", "t.json", "part.tick"] {
        lab.collector(&format!("why {file}")).mentioned(&reason);
        let answer = lab.json(&format!("why {file} --json"));
        assert_eq!([&answer["subject"]["name"], &answer["causes"][0]["name"]], ["update", "save"]);
    }
    assert_eq!(lab.json("why t-3.tick --json")["subject"]["name"], "frame");
    assert_eq!(
        lab.columns("dump t-3.tick --json --where level=trigger", &["name"]),
        "queue 7 is full"
    );
}

#[test]
fn frames_and_names_made_at_run_time_trigger_and_close_ones_share_a_file() {
    let lab = Lab::new();
    let mut command = lab.command(COLLECTOR, &format!("run {SHORT} --keep-when frame>350ms"));
    command.args(["--keep-when", "level 7 > 350ms", "--", &built("program")]);
    command.args("slow-level=400 updates=5 hitch=400 updates=5 trigger=1 updates=5".split(' '));
    Running::start(&mut command).wait().succeeded();
    assert_eq!(lab.files(""), ["t.tick"]);
    assert_eq!(triggers(&lab, "t.tick"), "slow level 7; slow frame; trigger queue 1 is full");
    assert_eq!(lab.counts("t.tick"), "level 7:1 physics:16 save:1 update:16");
}

#[test]
fn a_long_call_that_is_found_late_moves_the_start_of_the_file() {
    let lab = Lab::new();
    let steps = "last open updates=80 trigger=1 sleep=200 close";
    keep(&lab, &format!("{SHORT} --keep-when open>700ms"), steps).succeeded();
    assert_eq!(lab.files(""), ["t.tick"]);
    assert_eq!(lab.counts("t.tick"), "last:1 open:1 physics:80 update:80");
}

#[test]
fn a_hang_triggers_while_it_lasts_and_only_once() {
    for (step, name) in [("hang", "update"), ("hung-request", "request")] {
        let lab = Lab::new();
        let collector = lab.listen(&format!("--once {SHORT} --keep-when {name}>350ms"));
        let mut program = lab.program(&collector.address, &format!("{QUIET} {step} {QUIET}"));
        wait_until("the hang is on disk", || has_trigger(&lab, "t.tick"));
        program.tell();
        program.wait().succeeded();
        collector.process.wait().succeeded();
        assert_eq!(
            (lab.files(""), triggers(&lab, "t.tick")),
            (vec!["t.tick".into()], format!("hang {name}"))
        );
        if step == "hang" {
            assert_eq!(lab.json("why t.tick --json")["causes"][0]["name"], "deadlock");
        }
    }
}

#[test]
fn a_collector_that_comes_late_finds_a_hang_whose_beginning_is_lost() {
    let (lab, address) = (Lab::new(), unused_address());
    let settings = "TICKSCOPE_MEMORY=256KiB";
    let steps = format!("{settings} open {} say hear", "trees=100 sleep=20 ".repeat(30));
    let mut program = lab.program(&address, &steps);
    assert_eq!(program.line(), "ready");
    let _collector = lab.listen_at(&address, &format!("{SHORT} --keep-when open>100ms"));
    wait_until("the hang is on disk", || has_trigger(&lab, "t.tick"));
    assert_eq!(triggers(&lab, "t.tick"), "hang open");
}

#[test]
fn a_program_that_is_killed_after_a_long_silence_still_has_its_last_moments() {
    let lab = Lab::new();
    let collector = lab.listen(&format!("--once {SHORT}"));
    let mut program = lab.program(&collector.address, "updates=5 flush=60000 hear");
    assert_eq!(program.line(), "true");
    program.signal(Signal::STOP);
    std::thread::sleep(std::time::Duration::from_secs(6));
    program.stop(Signal::KILL);
    collector.process.wait().succeeded();
    assert_eq!(lab.counts("t.tick"), "physics:5 update:5");
}

#[test]
fn a_trigger_gets_through_an_overload_at_its_first_call() {
    let (lab, address) = (Lab::new(), unused_address());
    let mut program = lab.program(&address, "TICKSCOPE_MEMORY=256KiB trigger-in-overload say hear");
    assert_eq!(program.line(), "ready");
    let _collector = lab.listen_at(&address, SHORT);
    wait_until("the trigger is on disk", || has_trigger(&lab, "t.tick"));
    assert!(triggers(&lab, "t.tick").starts_with("trigger"));
}

#[test]
fn a_second_trigger_does_not_stretch_a_file_past_its_share() {
    let lab = Lab::new();
    let options =
        "TICKSCOPE_ON_FULL=wait --keep-before 1m --keep-after 0s --max-total 800kB -o t.tick";
    keep(&lab, options, "trigger=1 flush=60000 trees=20000 trigger=2").mentioned("ends early");
    let sizes = lab.files("").into_iter().map(|file| lab.path(&file).metadata().unwrap().len());
    assert!(sizes.max().unwrap() < 200_000);
}

#[test]
fn an_exit_is_no_incident_and_a_kill_is_one() {
    let lab = Lab::new();
    for ending in ["", "exit", "sigterm"] {
        keep(&lab, SHORT, &format!("last {ending}")).mentioned("there was no trigger");
    }
    assert!(lab.files("").is_empty());
    let collector = lab.listen(&format!("--once {SHORT}"));
    lab.program(&collector.address, "open updates=5 flush=60000 sigkill").wait();
    collector.process.wait().succeeded().mentioned("a kill, `_exit` or `exec`");
    assert_eq!(lab.counts("t.tick"), "open:1 physics:5 update:5");
}

#[test]
fn a_storm_is_limited_and_counted_and_hides_no_crash() {
    let lab = Lab::new();
    let steps =
        "storm=1000 sleep=200 trigger=1 sleep=200 trigger=2 sleep=200 trigger=3 sleep=200 segv";
    let done =
        keep(&lab, "--keep-before 50ms --keep-after 50ms --max-incidents 2 -o t.tick", steps);
    done.mentioned("past the limit of 2 incidents an hour");
    assert_eq!(lab.files(""), ["t-2.tick", "t-3.tick", "t.tick"]);
    let [storm, crash] = ["t.tick", "t-3.tick"].map(|file| lab.info(file));
    assert_eq!(
        (storm["triggers"].as_array().unwrap().len(), &storm["further_triggers"]),
        (32, &968.into())
    );
    assert_eq!(
        (triggers(&lab, "t-3.tick"), &crash["skipped_triggers"]),
        ("crash SIGSEGV".into(), &2.into())
    );
}

#[test]
fn the_total_and_the_memory_hold() {
    let steps = "trees=2000 flush=60000 trigger=1 trees=2000 flush=60000 sleep=150 ".repeat(14);
    let margins = "TICKSCOPE_ON_FULL=wait --keep-before 100ms --keep-after 10ms -o t.tick";
    let lab = Lab::new();
    keep(&lab, &format!("{margins} --max-total 1MB"), &steps)
        .succeeded()
        .mentioned("raise --max-total");
    let files = lab.files("");
    let total: u64 = files.iter().map(|file| lab.path(file).metadata().unwrap().len()).sum();
    assert!(
        total <= 1_000_000 && files.len() > 2 && !files.contains(&"t.tick".into()),
        "{total} {files:?}"
    );
    assert!(files.iter().all(|file| has_trigger(&lab, file)));

    let lab = Lab::new();
    let options = "TICKSCOPE_ON_FULL=wait --keep-before 1m --keep-memory 200kB -o t.tick";
    keep(&lab, options, "trees=20000 trigger=1").succeeded().mentioned("raise --keep-memory");
    assert!((10_000..400_000).contains(&lab.zones("t.tick")[0]));
}

#[test]
fn a_link_that_is_cut_within_an_incident_loses_nothing() {
    let lab = Lab::new();
    let collector = lab.listen("--once --keep-before 1m --keep-after 1m -o t.tick");
    let (proxy, connections) = cutting_proxy(collector.address.clone(), 1);
    lab.program(&proxy, "open trigger=1 zones=200000 close").wait().succeeded();
    collector.process.wait().succeeded();
    assert_eq!(lab.counts("t.tick"), "open:1 work:200000");
    assert!(connections.load(std::sync::atomic::Ordering::Relaxed) > 1);
}

#[test]
fn what_a_killed_collector_had_saved_opens_and_tells_why() {
    let lab = Lab::new();
    let collector = lab.listen("--keep-when update>350ms --keep-after 1m -o t.tick");
    let mut program = lab.program(&collector.address, "updates=20 hitch=400 flush=60000 hear");
    assert_eq!(program.line(), "true");
    collector.process.stop(Signal::KILL);
    lab.collector("info t.tick").mentioned("cut off");
    assert_eq!(lab.json("why t.tick --json")["causes"][0]["name"], "save");
}

#[test]
fn a_full_disk_costs_the_rest_of_one_incident() {
    let lab = Lab::new();
    let line = format!(
        "ulimit -f 100; exec {COLLECTOR} --listen 127.0.0.1:0 --once --keep-before 0s --keep-after 1m -o t.tick"
    );
    let collector = Listening::start(lab.command("bash", "-c").arg(line));
    let steps = "TICKSCOPE_ON_FULL=wait last trigger=1 flush=60000 trees=5000 flush=60000 sleep=300 flush=60000 trigger=2";
    lab.program(&collector.address, steps).wait().succeeded();
    let done = collector.process.wait();
    done.mentioned("cannot write t.tick");
    done.mentioned("1 incident could not be saved in full");
    assert_eq!((done.status, &lab.report("t.tick")["last"]["count"]), (1, &1.into()));
    assert_eq!(
        ["t.tick", "t-2.tick"].map(|file| triggers(&lab, file)),
        ["trigger queue 1 is full", "trigger queue 2 is full"]
    );
}

#[test]
fn wrong_options_are_refused() {
    let lab = Lab::new();
    for (options, complaint) in [
        ("--keep-when frame", "NAME>TIME"),
        ("--keep-when frame>fast", "a time with its unit"),
        ("--keep-after 1s --rotate-every 1m", "cannot be used with"),
        ("--max-incidents 3", "--keep-when"),
    ] {
        let done = lab.collector(&format!("run {options} -- true"));
        assert_eq!(done.status, 2);
        done.mentioned(complaint);
    }
}

#[test]
fn with_no_collector_a_program_saves_its_incidents_itself() {
    let lab = Lab::new();
    let settings = "TICKSCOPE_FILE=t.tick TICKSCOPE_KEEP_BEFORE=300ms TICKSCOPE_KEEP_AFTER=100ms";
    let steps = format!("open last {QUIET} hitch=600 trigger=1 sleep=200 trigger=2 {QUIET} abort");
    assert_eq!(lab.program("unused:1", &format!("{settings} {steps}")).wait().stderr, "");
    assert_eq!(lab.files(""), ["t-2.tick", "t.tick"]);
    assert_eq!(triggers(&lab, "t.tick"), "trigger queue 1 is full; trigger queue 2 is full");
    assert_eq!(triggers(&lab, "t-2.tick"), "crash SIGABRT");
    for file in ["t.tick", "t-2.tick"] {
        let report = lab.report(file);
        assert!(report.contains_key("open") && !report.contains_key("last"), "{report:?}");
        assert_eq!((lab.zones(file)[1], &lab.info(file)["warnings"]), (0, &serde_json::json!([])));
    }
    assert_eq!(lab.json("why t.tick --json")["causes"][0]["name"], "save");

    // With no margins, the file has everything.
    lab.program("unused:1", "TICKSCOPE_FILE=all.tick last sleep=300 trigger=1").wait().succeeded();
    assert_eq!(
        (lab.counts("all.tick"), &lab.info("all.tick")["messages"]),
        ("last:1".into(), &1.into())
    );
}

#[test]
fn perfetto_reads_an_incident() {
    let lab = Lab::new();
    keep(&lab, "--keep-before 300ms -o t.json.gz", &format!("open {QUIET} trigger=1")).succeeded();
    let query = "select name from slice where name in ('open', 'queue 1 is full') order by ts";
    assert_eq!(lab.perfetto("t.json.gz", [query]), [["open", "queue 1 is full"]]);
}

#[test]
fn a_program_deletes_its_oldest_incidents_past_the_total() {
    let variables = "TICKSCOPE_FILE=t.tick TICKSCOPE_KEEP_BEFORE=1ms TICKSCOPE_KEEP_AFTER=1ms TICKSCOPE_MAX_TOTAL=1kB";
    for settings in [variables, "builder-incidents=t.tick"] {
        let lab = Lab::new();
        lab.write("t.tick", "of an earlier run");
        let steps = "zones=1000 trigger=1 sleep=400 ".repeat(4);
        lab.program("unused:1", &format!("{settings} {steps}")).wait().succeeded();
        assert_eq!(lab.files(""), ["t-5.tick", "t.tick"]);
    }
}
