//! `why` follows a wait to a culprit that has no zone, and `report --waits` tells where threads waited.

use std::os::unix::fs::PermissionsExt;

use rustix::process::Signal;
use serde_json::{Value, json};
use tickscope_wire::extra::{self, Entry};
use tickscope_wire::meta::{self, Definition, Program, Site};
use tickscope_wire::wait::WAKER;
use tickscope_wire::{Batch, ChunkKind, Event, Kind};

use crate::support::raw_client::RawClient;
use crate::support::{COLLECTOR, Lab, Running, built, cannot_sample, say_skipped, wait_until};

/// Whether this user may not see who wakes whom. A test that needs that returns if so.
pub fn cannot_see_wakes() -> bool {
    let is_limited =
        || Lab::new().collector("run --sample -o t.tick -- true").stderr.contains("as root");
    let cannot = cannot_sample() || is_limited();
    if cannot {
        say_skipped("it needs the right to see who wakes whom");
    }
    cannot
}

fn record(kind: &str) -> Lab {
    let lab = Lab::new();
    lab.trace(&format!("--sample -- {} {kind}", built("waits"))).succeeded();
    lab
}

/// Records into `trace.tick` as a user with no rights.
pub fn record_as_a_user(lab: &Lab, program: &str, arguments: &str) -> String {
    let command = format!("run --sample -o trace.tick -- ./program {arguments}");
    lab.tool("cp", &format!("{program} program"));
    if !rustix::process::geteuid().is_root() {
        return lab.collector(&command).succeeded().stderr;
    }
    lab.tool("cp", &format!("{COLLECTOR} collector"));
    std::fs::set_permissions(lab.path(""), PermissionsExt::from_mode(0o777)).unwrap();
    let user = "--reuid 4242 --regid 4242 --clear-groups";
    Running::start(&mut lab.command("setpriv", &format!("{user} ./collector {command}")))
        .wait()
        .succeeded()
        .stderr
}

/// The largest of some causes, apart from what other tests' programs have taken of the processors.
fn main_cause(causes: &Value) -> &Value {
    let mut all = causes.as_array().into_iter().flatten();
    all.find(|cause| cause["kind"] != "preempted").unwrap_or(&Value::Null)
}

/// The main causes behind each other, each as its kind, name and thread. The last must have the planted size.
fn chain(answer: &Value) -> String {
    let causes = std::iter::successors(Some(main_cause(&answer["causes"])), |it| {
        Some(main_cause(&it["behind"]))
    });
    let causes = Vec::from_iter(causes.take_while(|cause| !cause.is_null()));
    let size = causes.last().unwrap()["excess_ns"].as_f64().unwrap();
    let excess = answer["subject"]["duration_ns"].as_f64().unwrap();
    // A wait is as long as the culprit takes, which a busy host stretches.
    let most = if causes.last().unwrap()["kind"] == "function" { 375e6 } else { excess };
    assert!((225e6..=most).contains(&size), "{answer:#}");
    assert!(
        answer["causes"].as_array().unwrap().iter().all(|cause| cause["elsewhere"] == false),
        "{answer:#}"
    );
    let words = |cause: &&Value| {
        ["kind", "name", "thread"].map(|key| cause[key].as_str().unwrap()).join(" ")
    };
    Vec::from_iter(causes.iter().map(words)).join(" < ")
}

const CULPRIT: &str = "function waits::rebuild_prices refresher";

#[test]
fn each_kind_of_wait_is_followed_to_its_culprit() {
    if cannot_see_wakes() {
        return;
    }
    for (kind, expected) in [
        ("mutex", format!("lock request main < {CULPRIT}")),
        ("channel", format!("lock request main < {CULPRIT}")),
        ("condvar", format!("lock request main < {CULPRIT}")),
        ("join", format!("lock request main < {CULPRIT}")),
        ("queue", format!("lock request main < {CULPRIT}")),
        ("pipe", format!("waiting request main < {CULPRIT}")),
        ("sleeper", "lock request main < waiting waits::fetch_prices refresher".into()),
        ("two-threads", format!("lock request main < lock waits::read_price middle < {CULPRIT}")),
        ("sleep", "waiting request main".into()),
    ] {
        assert_eq!(chain(&record(kind).json("why trace.tick request --json")), expected, "{kind}");
    }
}

#[test]
fn the_answer_is_one_sentence_and_survives_exports() {
    if cannot_see_wakes() {
        return;
    }
    let lab = record("mutex");
    let text = lab.collector("why trace.tick request").succeeded().stdout;
    assert!(
        text.contains("s for a lock, behind `waits::rebuild_prices` on the thread `refresher`.\n"),
        "{text}"
    );
    assert!(text.contains("Its fields: id = 15, route = \"/price\"\n"), "{text}");
    lab.collector("convert trace.tick trace.pftrace").succeeded();
    lab.collector("merge trace.json trace.pftrace trace.tick -o merged.tick").succeeded();
    let rows = lab.json("report trace.tick --waits --json");
    for file in ["trace.json", "trace.pftrace", "merged.tick"] {
        assert_eq!(lab.json(&format!("report {file} --waits --json")), rows, "{file}");
        let answer = lab.json(&format!("why {file} request --json"));
        assert_eq!(chain(&answer), format!("lock request main < {CULPRIT}"), "{file}");
    }
    let locked =
        lab.json("report trace.tick --waits --json --zone request --name ^lock$")[0].take();
    assert!(locked["stack"].to_string().contains(r#""waits::main","waits::requests""#), "{locked}");
    assert!(locked["count"] == 1 && locked["wait_ns"].as_u64() > Some(250_000_000), "{locked}");
    for file in ["trace.json", "trace.pftrace"] {
        assert_eq!(
            lab.perfetto(
                file,
                ["select count(*) > 0 from slice where name = 'lock' and dur > 250e6"]
            ),
            [["1"]]
        );
    }
}

#[test]
fn async_causes_that_nobody_marked() {
    if cannot_see_wakes() {
        return;
    }
    for (kind, expected) in [
        ("executor", "scheduler request main < function waits::rebuild_prices main".into()),
        (
            "executor-mutex",
            format!("scheduler request main < lock waits::read_price main < {CULPRIT}"),
        ),
        ("helper", format!("await request main < {CULPRIT}")),
        ("task", "await request main < await download main".into()),
        ("async-mutex", "await request main".into()),
    ] {
        let answer = record(kind).json("why trace.tick request --json");
        assert_eq!(chain(&answer), expected, "{kind}");
        assert_eq!(
            answer["advice"].to_string().contains("cannot see behind this await"),
            kind == "async-mutex"
        );
    }
}

#[test]
fn an_ordinary_user_gets_the_reason_and_the_place_and_no_culprit() {
    if cannot_sample() {
        return;
    }
    for (kind, reason, place) in [
        ("mutex", "lock", "waits::read_price"),
        ("condvar", "lock", "waits::plant"),
        ("pipe", "io", "waits::plant"),
        ("sleep", "sleep", "waits::fetch_prices"),
    ] {
        let lab = Lab::new();
        let is_limited =
            record_as_a_user(&lab, &built("waits"), kind).matches("as root").count() == 1;
        let answer = lab.json("why trace.tick request --json");
        let cause = main_cause(&answer["causes"]);
        assert!(
            cause["reason"] == reason && cause["function"].as_str().unwrap().starts_with(place),
            "{answer:#}"
        );
        assert!(cause["stack"].to_string().contains("waits::main"), "{answer:#}");
        let is_blamed = |cause: &Value| {
            cause["elsewhere"] == true || cause["kind"] != "preempted" && cause["behind"].is_array()
        };
        assert!(
            !is_limited || !answer["causes"].as_array().unwrap().iter().any(is_blamed),
            "{answer:#}"
        );
    }
}

#[test]
fn a_busy_machine_is_told_from_a_rival_in_the_program() {
    if cannot_sample() {
        return;
    }
    let answer = record("rival").json("why trace.tick request --json");
    let cause = &answer["causes"][0];
    assert!(
        cause["kind"] == "preempted"
            && main_cause(&cause["behind"])["name"] == "waits::rebuild_prices",
        "{answer:#}"
    );

    let lab = Lab::new();
    let status = std::fs::read_to_string("/proc/self/status").unwrap();
    let allowed = status.split_once("Cpus_allowed_list:").unwrap().1.trim_start();
    let processor = allowed.split(|letter: char| !letter.is_ascii_digit()).next().unwrap();
    let command =
        format!("run --sample -o t.tick -- taskset -c {processor} {} stranger", built("waits"));
    let mut run = Running::start(&mut lab.command(COLLECTOR, &command));
    run.line();
    let rival = Running::start(
        lab.command("taskset", &format!("-c {processor} {} 1000000 clock", built("hidden-work")))
            .env("TICKSCOPE", "off"),
    );
    let rivals_cpu = || {
        let statistics =
            std::fs::read_to_string(format!("/proc/{}/schedstat", rival.id())).unwrap();
        statistics.split(' ').next().unwrap().parse::<u64>().unwrap() / 1_000_000
    };
    wait_until("the rival computes", || rivals_cpu() > 50);
    run.tell();
    let before = rivals_cpu();
    wait_until("the rival has had the processor for a while", || rivals_cpu() > before + 400);
    drop(rival);
    run.wait().succeeded();
    let text = lab.collector("why t.tick request").succeeded().stdout;
    assert!(text.contains("The machine was busy") && !text.contains("behind"), "{text}");
}

#[test]
fn a_busy_machine_does_not_excuse_code_that_did_much_more() {
    for (work_ms, is_innocent) in [(0, true), (300, false)] {
        let mut events = Vec::new();
        for round in 0..20 {
            let start = round * 2000;
            let (preempted, work) = if round == 10 { (1400, work_ms) } else { (0, 0) };
            let mut lasting = |category: &str, name: &str, from: u64, to: u64| {
                events.extend([("b", from), ("e", to)].map(|(phase, ms)| {
                    json!({"ph": phase, "cat": category, "name": name, "id": from, "ts": ms * 1000, "pid": 1, "tid": 1})
                }));
            };
            let end = start + 10 + preempted + work;
            lasting("tickscope.running", "running", start, start + 5);
            lasting("tickscope.wait", "preempted", start + 5, start + 5 + preempted);
            lasting("tickscope.running", "running", start + 5 + preempted, end);
            for (name, from) in [("request", start), ("rebuild", end - work - 1)] {
                let [ts, dur] = [from * 1000, (end - from) * 1000];
                events.push(
                    json!({"ph": "X", "name": name, "ts": ts, "dur": dur, "pid": 1, "tid": 1}),
                );
            }
        }
        let lab = Lab::new();
        lab.write("t.json", json!(events).to_string());
        let text = lab.collector("why t.json request").succeeded().stdout;
        assert!(text.contains("+1.40 s  waiting for a processor"), "{text}");
        assert_eq!(text.contains("this code is innocent"), is_innocent, "{text}");
    }
}

#[test]
fn a_waker_is_the_thread_that_had_its_id_at_the_time() {
    const MS: i64 = 1_000_000;
    let lab = Lab::new();
    let collector = lab.listen("-o t.tick");
    let mut client =
        RawClient::greeted(&collector.address, Program { pid: 7, ..Program::default() });
    let names = ["request", "running", "lock", "earlier", "culprit", "later"];
    let site = |name: &str| names.iter().position(|it| *it == name).unwrap() as u32 + 1;
    let sites = names
        .map(|name| Definition::Site(site(name), Site { name: name.into(), ..Site::default() }));
    client.send(
        &client.header(ChunkKind::DEFINITIONS, 0).seal_plain(&meta::encode_items(sites.to_vec())),
    );
    let mut batch = Batch::default();
    for (thread, tid) in [(1, 7), (2, 9), (3, 9), (4, 9)] {
        batch.push(Event { kind: Kind::Thread, thread, value: tid, ..Event::default() }, &[]);
    }
    let mut add = |thread, kind, name: &str, from: i64, ms: i64, extra: &[u8]| {
        let (start, duration) = (from * MS, ms * MS);
        batch.push(
            Event { kind, thread, site: site(name), start, duration, ..Event::default() },
            extra,
        );
    };
    for start in (0..20).map(|round| round * 1000) {
        let waited = if start == 10_000 { 300 } else { 0 };
        add(1, Kind::Zone, "request", start, 10 + waited, &[]);
        add(1, Kind::Running, "running", start, 5, &[]);
        if waited > 0 {
            let waker = Entry::Field(WAKER, extra::Value::Unsigned(9)).to_vec();
            add(1, Kind::Wait, "lock", start + 5, waited, &waker);
        }
        add(1, Kind::Running, "running", start + 5 + waited, 5, &[]);
    }
    for (thread, name, start) in
        [(2, "earlier", 2000), (3, "culprit", 10_005), (4, "later", 15_000)]
    {
        add(thread, Kind::Zone, name, start, 300, &[]);
        add(thread, Kind::Running, "running", start, 300, &[]);
    }
    client.send_events(0, &batch);
    client.say_goodbye();
    collector.process.stop(Signal::TERM).succeeded();
    lab.collector("convert t.tick t.json").succeeded();
    for file in ["t.tick", "t.json"] {
        let answer = lab.json(&format!("why {file} request --json"));
        assert_eq!(answer["causes"][0]["behind"][0]["name"], "culprit", "{answer:#}");
    }
}

#[test]
fn a_heartbeat_keeps_a_stalled_executor() {
    if cannot_sample() {
        return;
    }
    let lab = Lab::new();
    let command = format!(
        "run --sample --keep-when executor>250ms -o stall.tick -- {} heartbeat",
        built("waits")
    );
    lab.collector(&command).succeeded();
    let answer = lab.json("why stall.tick --json");
    assert_eq!(answer["subject"]["name"], "executor");
    assert_eq!(chain(&answer), "function waits::rebuild_prices main");
}

#[test]
fn all_slow_calls_are_grouped_by_cause() {
    let lab = Lab::new();
    let call = |number: u32, thread: u32| {
        let save = if [20, 50, 80].contains(&number) { 900 } else { 10 };
        let (start, load) =
            (number * 2000, if (number, thread) == (60, 1) { 500 } else { 10 + number % 3 });
        [
            format!("call {thread} {start} {}", save + load),
            format!("save {thread} {start} {save}"),
            format!("load {thread} {} {load}", start + save),
        ]
    };
    lab.write_zones(
        "t.json",
        (0..100).flat_map(|number| (1..=8).flat_map(move |thread| call(number, thread))),
    );
    let groups = lab.json("why t.json call --all --json")["groups"].take();
    let summary = |group: &Value| {
        json!([
            group["calls"],
            group["stalls"],
            group["cause"]["name"],
            group["excess_ns"].as_u64().unwrap() / 100_000
        ])
    };
    assert_eq!(
        Value::from_iter(groups.as_array().unwrap().iter().map(summary)),
        json!([[24, 3, "save", 213], [1, 1, "load", 4]])
    );
    assert!(
        lab.collector("why t.json call --all")
            .stdout
            .contains("24 calls in 3 stalls with one cause")
    );
}

#[test]
fn zones_that_differ_only_by_a_number_are_peers() {
    let lab = Lab::new();
    let update = |number: u32| {
        let (start, layer) = (number * 30_000, if number == 60 { 9000 } else { 4000 });
        [
            format!("update 1 {start} {}", 16_000 + layer),
            format!("layer_1 1 {start} 4000"),
            format!("layer_2 1 {} {layer}", start + 4000),
            format!("draw#{number}:all 1 {} 12000", start + 4000 + layer),
        ]
    };
    lab.write_zones("t.json", (0..100).flat_map(update));
    let answer = lab.json("why t.json update --json");
    let [cause] = &answer["causes"].as_array().unwrap()[..] else { panic!("{answer:#}") };
    assert_eq!((&cause["name"], &cause["excess_ns"]), (&json!("layer_2"), &json!(5_000_000)));
}

#[test]
fn parallelism_tells_the_serial_part_of_each_zone() {
    let lab = Lab::new();
    let workers = (2..=4).map(|thread| format!("task {thread} 600 400"));
    let main =
        ["step 1 0 1000", "step 1 100 50", "prepare 1 0 600", "solve 1 600 400"].map(String::from);
    lab.write_zones("t.json", workers.chain(main));
    let keys = ["name", "total_ns", "busy_threads", "serial_ns"];
    assert_eq!(
        lab.columns("report t.json --parallelism --json", &keys),
        "step 1000000 2.2 600000; prepare 600000 1.0 600000; task 1200000 4.0 0; solve 400000 4.0 0"
    );
    if cannot_sample() {
        return;
    }
    // The request only waits, while the culprit works all the time and the bystander a part of it.
    let row = &record("mutex").json("report trace.tick --parallelism --json")[0];
    assert!(
        (1.0..2.1).contains(&row["busy_threads"].as_f64().unwrap())
            && row["serial_ns"].as_u64() > Some(0),
        "{row}"
    );
}
