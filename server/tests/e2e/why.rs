//! `collector why` finds causes that were planted.

use serde_json::{Value, json};

use crate::support::{Lab, built, cannot_sample, shared};

fn record(options: &str, cause: &str) -> Lab {
    let lab = Lab::new();
    lab.trace(&format!("{options} -- {} {cause}", built("hitch"))).succeeded();
    lab
}

/// The cause among the first `places`, which must have about the size that was planted.
fn planted(answer: &Value, places: usize, kind: &str, name: &str) -> Value {
    let causes = answer["causes"].as_array().unwrap();
    assert!(causes.is_sorted_by_key(|cause| -cause["excess_ns"].as_i64().unwrap()));
    // Other tests may take a busy thread's processor, and `why` is right to say so.
    let own = causes.iter().filter(|cause| cause["kind"] != "preempted");
    let cause =
        own.clone().take(places).find(|cause| cause["kind"] == kind && cause["name"] == name);
    let cause = cause.unwrap_or_else(|| panic!("{answer:#}"));
    // 300 ms were planted, and a busy host may stretch them.
    let [slow, typical] = ["duration_ns", "typical_ns"].map(|key| answer["subject"][key].as_f64());
    let sizes = 225e6..1.25 * (slow.unwrap() - typical.unwrap());
    assert!(sizes.contains(&cause["excess_ns"].as_f64().unwrap()), "{answer:#}");
    let unrelated = own.filter(|cause| cause["name"] == "mix audio");
    assert!(
        unrelated.map(|cause| cause["excess_ns"].as_f64().unwrap()).sum::<f64>() < 30e6,
        "{answer:#}"
    );
    cause.clone()
}

#[test]
fn a_longer_call_and_the_field_that_tells_it_apart() {
    let lab = record("", "zone");
    let answer = lab.json("why trace.tick --json");
    assert_eq!(planted(&answer, 1, "zone", "physics")["path"], json!(["update", "physics"]));
    let [field] = &answer["fields"].as_array().unwrap()[..] else { panic!("{answer:#}") };
    assert_eq!(
        [&field["zone"], &field["key"], &field["value"]],
        [&json!("physics"), &json!("bodies"), &json!(9000)]
    );
    assert_eq!(answer, lab.json("why trace.json --json"));

    for arguments in ["update", "--frame-zone update", "physics --where id>3"] {
        planted(&lab.json(&format!("why trace.tick {arguments} --json")), 1, "zone", "physics");
    }
    let start = answer["subject"]["start_ns"].as_u64().unwrap();
    let at =
        |time: u64| lab.json(&format!("why trace.tick --json --at {time}ns"))["subject"].clone();
    let before = at(start - 1);
    assert_eq!(at(start + 1), answer["subject"]);
    assert_eq!(
        before["start_ns"].as_u64().unwrap() + before["duration_ns"].as_u64().unwrap(),
        start
    );

    let text = lab.collector("why trace.tick").succeeded().stdout;
    assert!(
        text.contains("ms  in update > physics itself\n") && text.contains("has bodies = 9000"),
        "{text}"
    );
    let next = text.lines().find_map(|line| line.strip_prefix("Its calls:    collector ")).unwrap();
    assert!(lab.collector(next).succeeded().stdout.contains("physics"));
}

#[test]
fn more_calls_and_a_rare_zone() {
    for (cause, name, calls) in [("calls", "path", [32, 2]), ("rare", "save", [1, 0])] {
        let cause = planted(&record("", cause).json("why trace.tick --json"), 1, "zone", name);
        assert_eq!([&cause["calls"], &cause["typical_calls"]], calls);
    }
}

#[test]
fn a_lock_and_its_holder() {
    let cause = planted(&record("", "lock").json("why trace.tick --json"), 2, "lock", "assets");
    assert_eq!(cause["path"], json!(["update", "load"]));
    let holder = &cause["behind"][0];
    assert_eq!((&holder["thread"], &holder["path"]), (&json!("worker"), &json!(["reload"])));
}

#[test]
fn work_on_another_thread() {
    let cause = planted(&record("", "worker").json("why trace.tick --json"), 2, "zone", "animate");
    assert_eq!((&cause["thread"], &cause["elsewhere"]), (&json!("worker"), &json!(true)));
}

#[test]
#[cfg(target_os = "linux")]
fn a_sampled_function_and_time_off_the_processor() {
    if cannot_sample() {
        return;
    }
    let answer = record("--sample", "function").json("why trace.tick --json");
    assert_eq!(planted(&answer, 1, "function", "hitch::rebuild_index")["path"], json!(["update"]));
    planted(&record("--sample", "waiting").json("why trace.tick --json"), 1, "waiting", "physics");
}

#[test]
fn an_await_the_scheduler_and_a_spawned_childs_work() {
    let why = |cause| record("", cause).json("why trace.json request --json");
    assert_eq!(planted(&why("await"), 1, "await", "query")["path"], json!(["request", "query"]));
    assert_eq!(
        planted(&why("scheduler"), 1, "scheduler", "request")["behind"][0]["path"],
        json!(["compress"])
    );
    assert_eq!(
        planted(&why("poll"), 1, "zone", "template")["path"],
        json!(["request", "render", "template"])
    );
}

#[test]
fn awaits_are_innocent_while_another_task_of_the_request_holds_the_executor() {
    let answer = record("", "own-task").json("why trace.tick request --json");
    assert_eq!(planted(&answer, 1, "zone", "write")["path"], json!(["request", "log", "write"]));
    let others = &answer["causes"].as_array().unwrap()[1..];
    assert!(others.iter().all(|it| it["excess_ns"].as_f64().unwrap() < 150e6), "{answer:#}");
}

#[test]
fn the_shops_slow_request_waited_for_a_blocked_executor() {
    let lab = Lab::new();
    lab.trace(&format!("-- {}", built("shop"))).succeeded();
    let cause = &lab.json("why trace.tick request --json")["causes"][0];
    // The log holds up both clients' requests, and either may be the slower: the one that spawned it, or the other.
    let is_own = cause["path"] == json!(["request", "handle", "write log", "compress"]);
    assert!(is_own || cause["behind"][0]["path"] == json!(["write log", "compress"]), "{cause:#}");
}

#[test]
fn the_largest_zone_is_not_the_cause_of_a_numbered_step() {
    let lab = Lab::new();
    let step = |number: u32| {
        let (start, copy) = (number * 2000, if number == 4 { 150 } else { 50 });
        [
            format!("Step#{number} 1 {start} {}", 1000 + copy),
            format!("matmul 1 {start} 1000"),
            format!("copy 1 {} {copy}", start + 1000),
        ]
    };
    lab.write_zones("t.json", (0..6).flat_map(step));
    for name in ["Step", "Step#4"] {
        let answer = lab.json(&format!("why t.json {name} --json"));
        let subject = ["name", "start_ns", "duration_ns", "typical_ns"]
            .map(|key| answer["subject"][key].clone());
        assert_eq!(json!(subject), json!(["Step#4", 8_000_000, 1_150_000, 1_050_000]));
        let [cause] = &answer["causes"].as_array().unwrap()[..] else { panic!("{answer:#}") };
        assert_eq!(
            (&cause["path"], &cause["excess_ns"]),
            (&json!(["Step", "copy"]), &json!(100_000))
        );
    }
    assert_eq!(lab.json("why t.json Step#1 --json")["causes"], json!([]));
}

#[test]
fn peers_are_found_among_very_many_calls_and_very_far_apart() {
    let lab = Lab::new();
    let call = |number: u32| {
        let (start, is_rare) = (number * 100, number.is_multiple_of(1000));
        let name = if is_rare { "rare" } else { "common" };
        let inner = if [20_000, 20_001].contains(&number) { 80 } else { 10 + number % 3 };
        [format!("{name} 1 {start} {}", inner + 5), format!("inner 1 {start} {inner}")]
    };
    lab.write_zones("t.json", (0..40_000).flat_map(call));
    for name in ["common", "rare"] {
        let answer = lab.json(&format!("why t.json {name} --json"));
        assert_eq!(answer["subject"]["peers"], 15);
        assert_eq!(
            (&answer["causes"][0]["name"], &answer["causes"][0]["excess_ns"]),
            (&json!("inner"), &json!(69_000))
        );
    }
}

#[test]
fn peers_are_found_in_a_burst_and_a_frame_beside_a_very_long_one() {
    let lab = Lab::new();
    let call = |it: u32| {
        format!("call {} 0 {}", it + 1, if it == 7 { 500_000 } else { 100_000 + it / 10 })
    };
    lab.write_zones("burst.json", (0..20_000).map(call));
    assert_eq!(lab.json("why burst.json call --json")["subject"]["peers"], 15);

    let start = |it: u32| it * 20 - it % 2 * 10 + if it > 0 { 1_000_000 } else { 0 };
    lab.write_zones("long.json", (0..20_000).map(|it| format!("tick 1 {} 1", start(it))));
    let answer = lab.json("why long.json --frame-zone tick --at 1200005us --json");
    assert_eq!(answer["subject"]["duration_ns"], 10_000);
}

#[test]
fn it_says_what_is_missing_and_what_to_do() {
    let lab = Lab::new();
    lab.write_zones(
        "t.json",
        ["load 1 0 50", "load 1 60 5", "tick 1 70 1", "tick 1 72 1", "tick 1 74 9"],
    );
    for (arguments, words) in [
        (
            "",
            "no frames; mark them with `frame!()`, give --frame-zone, or name a zone or an async span, such as `tick`",
        ),
        (
            "load",
            "too few peers: `load` has 1 other finished call, and a comparison needs 2; record for longer",
        ),
        ("lod", "is called `lod`; name another, such as `tick`"),
        ("tick --at 1us", "no selected `tick` covers that time"),
        ("--frame-zone none", "no selected zone `none` starts twice"),
    ] {
        let done = lab.collector(&format!("why t.json {arguments}"));
        assert!(done.status == 1 && done.stderr.contains(words), "{done:?}");
    }
    assert!(lab.collector("why t.json tick").succeeded().stderr.contains("2 peers are too few"));
}

#[test]
#[ignore = "needs other programs' traces in TICKSCOPE_SHARED"]
fn a_pytorch_step_is_a_zone() {
    let file = shared("traces/kineto-epoch-ns.json.gz");
    let answer = Lab::new().json(&format!("why {} ProfilerStep --json", file.display()));
    assert!(answer["subject"]["name"].as_str().unwrap().starts_with("ProfilerStep#"));
    assert_eq!((&answer["subject"]["calls"], &answer["subject"]["peers"]), (&json!(5), &json!(4)));
    assert!(answer["causes"][0]["excess_ns"].as_u64() > Some(0), "{answer:#}");
}
