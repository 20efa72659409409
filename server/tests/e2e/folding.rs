//! Short zones are folded when they cannot all be kept, or always, and every reader knows them.

use rustix::process::Signal;
use serde_json::Value;

use crate::support::{Lab, built};

const ALWAYS: &str = "TICKSCOPE_MIN_DURATION=100ms";

/// The counts of so many jobs, as `Lab::counts` has them.
fn counts_of(jobs: u64) -> String {
    format!("fetch:{jobs} job:{jobs} stall:{} step:{} work:{jobs}", jobs / 2000, 3 * jobs)
}

fn check_jobs(lab: &Lab, jobs: u64) {
    let (info, stalls) = (lab.info("trace.tick"), jobs / 2000);
    assert_eq!(lab.counts("trace.tick"), counts_of(jobs));
    assert_eq!(lab.zones("trace.tick"), [6 * jobs + stalls, 0, 0]);
    assert_eq!([&info["messages"], &info["frames"]], [stalls, stalls]);
    // Each stall is on the timeline, within its job.
    let kept = "report trace.tick --tree --min-duration 300us --name ^(job|work|stall)$ --json";
    assert!(lab.columns(kept, &["depth", "name", "count"]).contains(&format!("2 stall {stalls}")));
}

#[test]
fn many_threads_at_full_rate_keep_every_count_and_every_stall() {
    let lab = Lab::new();
    lab.run("job-threads=64 jobs=20000").succeeded();
    check_jobs(&lab, 64 * 20_000);
}

#[test]
fn so_do_threads_whose_collector_has_stopped() {
    let lab = Lab::new();
    let collector = lab.listen("--once -o trace.tick");
    let steps = "TICKSCOPE_MEMORY=16MiB jobs=2000 flush=60000 status=RssAnon hear \
                 job-threads=8 jobs=200000 status=RssAnon";
    let mut program = lab.program(&collector.address, steps);
    let [_, before] = [program.line(), program.line()];
    collector.process.signal(Signal::STOP);
    program.tell();
    let [before, after] = [before, program.line()].map(|line| line.parse::<u64>().unwrap());
    collector.process.signal(Signal::CONT);
    program.wait().succeeded();
    collector.process.wait().succeeded();
    check_jobs(&lab, 2000 + 8 * 200_000);
    assert!(lab.info("trace.tick")["folded_zones"].as_u64() > Some(1_000_000));
    assert!(after - before < 16 << 10, "{before} kB, and then {after} kB");
}

#[test]
fn a_program_that_is_quiet_again_has_two_threads_of_ours() {
    let lab = Lab::new();
    let collector = lab.listen("--once -o trace.tick");
    let mut program = lab.program(&collector.address, "job-threads=16 jobs=50000 flush=60000 hear");
    assert_eq!(program.line(), "true");
    let threads = || std::fs::read_dir(format!("/proc/{}/task", program.id())).unwrap().count();
    crate::support::wait_until("the further workers have ended", || threads() == 3);
}

#[test]
fn folded_zones_pass_through_every_format_and_every_cut() {
    let lab = Lab::new();
    lab.run(&format!("{ALWAYS} open flush=60000 jobs=4000 sleep=250 jobs=4000 trees=10 close"))
        .succeeded();
    let report = lab.report("trace.tick");
    assert_eq!([&report["step"]["count"], &report["step"]["folded"]], [24_000, 24_000]);
    let time = |name: &str, key: &str| report[name][key].as_i64().unwrap();
    assert_eq!(time("level", "total_ns"), time("level", "self_ns"), "a recursion counts once");
    let within = time("job", "total_ns") + time("level", "total_ns");
    assert_eq!(time("open", "self_ns"), time("open", "total_ns") - within);

    for file in ["t.json.gz", "t.pftrace"] {
        lab.collector(&format!("convert trace.tick {file}")).succeeded();
        let figures = |row: &Value| {
            ["count", "folded", "total_ns", "self_ns", "p50_ns", "max_ns"]
                .map(|key| row[key].clone())
        };
        assert!(lab.report(file).values().map(figures).eq(report.values().map(figures)), "{file}");
        let [places, calls] = lab.perfetto(
            file,
            [
                "select count(*) > 0, sum(int_value) from slice join args using (arg_set_id)
             where name = '(folded zones)' and key glob '*.zones'",
                "select sum(int_value) from slice join args using (arg_set_id)
             where name = 'step' and key glob '*.folded_calls'",
            ],
        );
        assert_eq!((&*places[0], &*calls[0]), ("1|48404", "24000"), "{file}");
    }
    lab.collector("split trace.tick -o parts --every 3ms").succeeded();
    assert_eq!(lab.report("parts"), report);
    lab.collector("filter trace.tick -o steps.tick --name ^step$").succeeded();
    assert_eq!(lab.counts("steps.tick"), "step:24000");
}

#[test]
fn an_answer_that_cannot_be_exact_says_how_much_was_folded() {
    let lab = Lab::new();
    lab.run(&format!("{ALWAYS} open flush=60000 sleep=150 jobs=2000 close")).succeeded();
    assert_eq!(lab.collector("report trace.tick").succeeded().stderr, "");
    let tree = "report trace.tick --tree --json";
    assert_eq!(lab.columns(tree, &["name", "count"]), "open 1; (folded zones) 12001");
    lab.collector(tree).said(0, "this covers 12,001 folded zones");
    lab.collector("report trace.tick --where held=true").said(0, "leaves out 12,001 folded zones");
    let groups = lab.columns("report trace.tick --group-by held --name job --json", &["group"]);
    assert_eq!(groups, "(folded)");
}

#[test]
fn why_and_diff_name_folded_zones() {
    let lab = Lab::new();
    for (file, depth) in [("shallow.tick", 1), ("deep.tick", 200)] {
        let steps = format!("TICKSCOPE_MIN_DURATION=20ms nested={depth}");
        lab.collector(&format!("run -o {file} -- {} {steps}", built("program"))).succeeded();
    }
    let failed = lab.collector("diff shallow.tick deep.tick --name request --fail-over 50");
    assert_eq!(failed.status, 1, "{failed:?}");

    lab.run("TICKSCOPE_MIN_DURATION=1s swollen-frame").succeeded();
    let cause = &lab.json("why trace.tick --json")["causes"][0];
    assert_eq!([&cause["name"], &cause["mostly"][0]], ["(folded zones)", "level"], "{cause}");
}

#[test]
fn a_kill_loses_no_folded_zone() {
    for settings in [ALWAYS, "TICKSCOPE_MEMORY=16MiB"] {
        let lab = Lab::new();
        lab.run(&format!("{settings} job-threads=8 jobs=50000 zones=5 open sigkill"));
        let others = counts_of(400_000).replace("work:400000", "work:400005");
        assert_eq!(lab.counts("trace.tick"), others.replace("stall", "open:1 stall"), "{settings}");
        assert_eq!(lab.zones("trace.tick")[1..], [0, 1]);
    }
}

#[test]
fn a_minimum_that_is_too_long_is_refused_and_nothing_is_folded() {
    let lab = Lab::new();
    lab.record("TICKSCOPE_MIN_DURATION=2s zones=10").said(0, "a duration of up to 1s");
    assert_eq!(lab.info("trace.tick")["folded_zones"], 0);
}
