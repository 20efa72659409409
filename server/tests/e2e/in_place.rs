//! A folder is one trace, as users leave it, and whatever becomes of the cache.

use std::fs;

use serde_json::{Value, json};

use crate::import_cases::{with_json, zone};
use crate::support::{COLLECTOR, Done, Lab, Running, say_skipped};

#[test]
fn a_folder_counts_a_copy_once_and_leaves_out_what_is_no_trace() {
    let lab = Lab::new();
    std::fs::create_dir(lab.path("run")).unwrap();
    for (name, length) in [("host.trace.json", 90), ("perfetto_trace.json", 90), ("other.json", 91)]
    {
        let calls =
            (0..10).map(|call| zone("train", 100 * call, if call == 3 { length } else { 90 }));
        lab.write(
            &format!("run/{name}"),
            json!({"traceEvents": Value::from_iter(calls.chain([json!({})]))}).to_string(),
        );
    }
    lab.write("run/package.json", r#"{"name": "site"}"#);
    for _ in 0..2 {
        lab.collector("report run")
            .succeeded()
            .mentioned("a file is left out: cannot import run/package.json");
        assert_eq!(lab.counts("run"), "train:20");
    }
}

#[test]
fn many_files_need_few_descriptors() {
    let lab = with_json(
        [zone("main", 0, 3000)].into_iter().chain((0..300).map(|call| zone("work", 10 * call, 5))),
    );
    lab.collector("split t.json -o json --every 10us").succeeded();
    lab.collector("convert t.json t.tick").succeeded();
    lab.collector("split t.tick -o tick --every 10us").succeeded();
    for folder in ["json", "tick"] {
        assert_eq!(lab.files(folder).len(), 300);
        let line = format!(
            "ulimit -n 64; {COLLECTOR} merge {folder}/* -o {folder}.tick; {COLLECTOR} report {folder} --csv"
        );
        let done = Running::start(lab.command("sh", "-c").arg(line)).wait().succeeded();
        assert!(
            done.stdout.contains("\nmain,1,") && done.stdout.contains("\nwork,300,"),
            "{}",
            done.stdout
        );
        assert_eq!(lab.counts(&format!("{folder}.tick")), "main:1 work:300");
    }
}

/// A recording, and a folder of its parts.
fn with_parts() -> Lab {
    let lab = Lab::new();
    lab.run("TICKSCOPE_ON_FULL=wait open requests=30000").succeeded();
    let period = lab.info("trace.tick")["duration_ns"].as_u64().unwrap() / 7;
    lab.collector(&format!("split trace.tick -o parts --every {period}ns")).succeeded();
    lab
}

fn with_own_cache(lab: &Lab, arguments: &str) -> Done {
    Running::start(lab.command(COLLECTOR, arguments).env("XDG_CACHE_HOME", lab.path("cache")))
        .wait()
        .succeeded()
}

fn bytes_in(lab: &Lab, folder: &str) -> u64 {
    lab.files(folder).iter().map(|file| lab.path(folder).join(file).metadata().unwrap().len()).sum()
}

#[test]
fn parts_are_read_in_place_and_a_damaged_index_is_made_anew() {
    let lab = with_parts();
    let answers = |file: &str| {
        [
            "report {} --json",
            "report {} --json --group-by route --sum status",
            "report {} --json --plots",
            "dump {} --json --count 99999",
        ]
        .map(|command| with_own_cache(&lab, &command.replace("{}", file)))
        .map(|done| (done.stdout, done.stderr))
    };
    let expected = answers("trace.tick");
    assert!(answers("parts") == expected);
    assert!(bytes_in(&lab, "cache/tickscope") < bytes_in(&lab, "parts") / 4);

    for entry in
        lab.files("cache/tickscope").iter().map(|name| lab.path("cache/tickscope").join(name))
    {
        let mut bytes = fs::read(&entry).unwrap();
        bytes[200] ^= 1;
        fs::write(entry, bytes).unwrap();
    }
    assert!(answers("parts") == expected);
    lab.collector("convert parts whole.tick").succeeded();
    assert!(answers("whole.tick") == expected);

    // The zone around everything is in each part, and counts once whichever are left.
    lab.files("parts")
        .iter()
        .step_by(2)
        .for_each(|part| fs::remove_file(lab.path("parts").join(part)).unwrap());
    let left: String = lab.files("parts").iter().map(|part| format!(" parts/{part}")).collect();
    lab.collector(&format!("merge{left} -o left.tick")).succeeded();
    assert!(answers("parts") == answers("left.tick"));
}

#[test]
fn parts_in_which_nothing_starts_are_read_in_place_too() {
    let lab = Lab::new();
    // Lengths that do not compress well.
    let burst = |from: u64| {
        (0..20_000_u64)
            .map(move |call| format!("work 1 {} {}", from + 50 * call, 1 + call * call % 9973 % 47))
    };
    let long = ["main 1 0 6000000", "sleep 2 500000 3600000"].map(String::from);
    lab.write_zones("t.json", long.into_iter().chain(burst(0)).chain(burst(4_000_000)));
    lab.collector("convert t.json t.tick").succeeded();
    lab.collector("split t.tick -o parts --every 1s").succeeded();
    assert_eq!(lab.files("parts").len(), 6);
    for command in ["report {} --json", "dump {} --json --count 99999"] {
        let of = |file| with_own_cache(&lab, &command.replace("{}", file)).stdout;
        assert!(of("parts") == of("t.tick"));
    }
    assert!(bytes_in(&lab, "cache/tickscope") < bytes_in(&lab, "parts") / 2);
}

#[test]
fn a_full_cache_fails_no_query() {
    let lab = with_parts();
    lab.collector("split trace.tick -o one --every 1h").succeeded();
    lab.collector(&format!("convert one/{} one/more.json", lab.files("one")[0])).succeeded();
    fs::create_dir(lab.path("cache")).unwrap();
    for folder in ["parts", "one"] {
        let line = format!(
            "mount -t tmpfs -o size=4k none cache || exit 77; {COLLECTOR} report {folder} --json"
        );
        let mut command = lab.command("unshare", "-rm sh -c");
        let done =
            Running::start(command.arg(line).env("XDG_CACHE_HOME", lab.path("cache"))).wait();
        if done.status == 77 || done.stderr.starts_with("unshare") {
            return say_skipped("this user may not mount a small disk");
        }
        assert_eq!(done.succeeded().stdout, lab.collector("report trace.tick --json").stdout);
    }
}

#[test]
fn tick_files_are_cut_and_joined_with_no_scratch_folder() {
    let lab = Lab::new();
    lab.run("TICKSCOPE_ON_FULL=wait requests=100000").succeeded();
    for command in ["filter trace.tick -o a.tick", "merge trace.tick a.tick -o b.tick"] {
        Running::start(lab.command(COLLECTOR, command).env("TMPDIR", "missing")).wait().succeeded();
    }
    assert_eq!(lab.counts("b.tick"), lab.counts("trace.tick"));
}

#[test]
fn a_file_that_is_deleted_meanwhile_is_left_out() {
    // In a recording from a busy machine, the deleted part might have no events.
    let lab = Lab::new();
    lab.write_zones("t.json", (0..140_000).map(|call| format!("work 1 {} 5", 10 * call)));
    lab.collector("convert t.json t.tick").succeeded();
    lab.collector("split t.tick -o parts --every 200ms").succeeded();
    let mut dump = Running::start(lab.command("sh", "-c").arg(format!(
        "{COLLECTOR} dump parts --count 999999 | (head -c 1 >/dev/null; rm parts/{}; wc -l)",
        lab.files("parts")[5]
    )));
    let lines: u64 = dump.line().trim().parse().unwrap();
    dump.wait().succeeded().mentioned("was deleted meanwhile, and its events are left out");
    assert!((120_000..=120_001).contains(&lines), "{lines}");
}
