//! Code that is written for Tracy. Tracy's own headers are only compiled against: its client never runs.

use std::path::Path;
use std::sync::LazyLock;

use serde_json::{Value, json};

use crate::c_api::{CORE, SDK, SOURCES, STRICT, fields, names, rows};
use crate::support::Lab;

/// The folder of Tracy's sources in this release of `tracy-client-sys`, which the benchmarks depend on.
fn tracy(version: &str) -> String {
    let arguments = format!(
        "metadata --locked --format-version 1 --filter-platform host-tuple --features peers \
         --manifest-path {}/../benches/Cargo.toml",
        env!("CARGO_MANIFEST_DIR")
    );
    let metadata: Value =
        serde_json::from_str(&Lab::new().tool(env!("CARGO"), &arguments)).unwrap();
    let mut packages = metadata["packages"].as_array().unwrap().iter();
    let package = packages.find(|it| it["name"] == "tracy-client-sys" && it["version"] == version);
    let manifest = Path::new(package.unwrap()["manifest_path"].as_str().unwrap());
    manifest.with_file_name("tracy").display().to_string()
}

static TRACY_0_13: LazyLock<String> = LazyLock::new(|| tracy("0.28.0"));
pub static NEWEST_TRACY: LazyLock<String> = LazyLock::new(|| tracy("0.31.0"));

/// The folder in which wgpu-native is installed.
pub fn wgpu_native() -> String {
    std::env::var("WGPU_NATIVE").unwrap()
}

/// Builds a test program as `program`, with Tracy's one source file.
pub fn build(lab: &Lab, source: &str, options: &str) {
    let sources = format!("{SOURCES}/{source} {SDK}/public/TracyClient.cpp");
    let headers = format!("-std=c++17 -O2 -g -Wall -Wextra -Werror -DTRACY_ENABLE -I{SDK}/public");
    lab.tool("c++", &format!("{headers} {sources} {} {options} -pthread -o program", *CORE));
}

#[test]
fn the_example_gives_its_zones_lock_waits_and_leaks() {
    let lab = Lab::new();
    let (off, on) = (lab.build_example("inference", "OFF"), lab.build_example("inference", "ON"));
    assert!(!lab.tool("nm", &off).contains("tickscope"));
    assert_eq!(lab.trace(&format!("-- {on} 10")).succeeded().stdout, lab.tool(&off, "10"));

    assert_eq!(
        rows(&lab, "--tree", &["depth", "name", "count"]),
        "0 infer 10; 0 load weights 1; 0 start 2; 1 decoder 10; 1 encoder 10; 1 norm 10; \
         2 Dense::forward 10; 2 Dense::forward 10; 2 Normalize::forward 10"
    );
    assert_eq!(
        rows(&lab, "--memory", &["name", "allocations", "leaks", "leaked_bytes"]),
        "Dense::forward 20 0 0; Normalize::forward 10 10 10240; infer 10 0 0"
    );
    assert_eq!(rows(&lab, "--locks", &["name", "holds"]), "std::mutex best_lock_ 10; weights 13");
    let weights = &lab.json("report trace.tick --locks --json --name weights")[0];
    assert_eq!(weights["waits"], 2);
    let blockers = weights["blockers"].as_array().unwrap();
    assert!(blockers[0].to_string().contains("loader"), "{weights}");
    // Each wait is nearly all of its worker's zone `start`.
    let starts = lab.report("trace.tick")["start"]["total_ns"].as_u64().unwrap();
    assert!((starts / 2..=starts).contains(&weights["wait_ns"].as_u64().unwrap()), "{weights}");
}

#[test]
fn every_name_records_what_the_manual_says() {
    let lab = Lab::new();
    let headers = format!("{STRICT} -I{SDK}/include -I{SDK}/public");
    let build = |defines: &str, core: &str| {
        lab.tool("cc", &format!("-std=c99 {headers} {defines} -c {SOURCES}/every_tracy_name.c"));
        lab.tool(
            "cc",
            &format!("-std=c99 {headers} {defines} -c {SDK}/public/client/tracy_functions.c"),
        );
        let sources =
            format!("{SOURCES}/every_tracy_name.cpp every_tracy_name.o tracy_functions.o -pthread");
        lab.tool("c++", &format!("-std=c++14 {headers} {defines} {sources} {core} -o program"));
    };
    build("", "");
    assert_eq!(lab.tool("./program", ""), "0 0\n");
    build("-DTRACY_ENABLE -DTRACY_FIBERS", &CORE);
    assert_eq!(lab.trace("TICKSCOPE_MACHINE=off -- ./program").succeeded().stdout, "2 1\n");

    assert_eq!(
        lab.counts("trace.tick"),
        "Audio::update:1 c_variant:7 conv:1 conv layer:1 fiber:2 in C:1 late:1 memory:1 outer:1 \
         physics::update:1 relu:1 relu layer:1 renamed:1 variant:15 within 1:1"
    );
    assert_eq!(lab.counts("trace.json"), lab.counts("trace.tick"));
    assert_eq!(lab.zones("trace.tick")[1..], [0, 0]);
    assert_eq!(
        fields(&lab, "relu layer"),
        json!({"text": "first", "value": 7, "text2": "second of 2", "value2": 8, "color": "#0000ff"})
    );
    assert_eq!(
        fields(&lab, "renamed"),
        json!({"text": "x".repeat(1020) + "…", "value": u64::MAX.to_string(), "color": "#000001"})
    );
    assert_eq!(fields(&lab, "late"), json!({"value": 1}));
    assert_eq!(fields(&lab, "in C"), json!({"text": "text", "value": 3, "color": "#000001"}));

    assert_eq!(
        rows(&lab, "--locks", &["name", "holds", "waits"]),
        "C lock 1 2; own lock 2 1; plain 2 0; renamed lock 2 0; std::recursive_mutex recursive 1 0"
    );
    let memory = ["name", "allocated_bytes", "leaked_bytes"];
    assert_eq!(rows(&lab, "--memory --name ^(memory|in.C)$", &memory), "in C 24 16; memory 18 6");
    assert!(!lab.collector("report trace.tick --memory").succeeded().stdout.contains(" free "));

    assert_eq!(lab.span_paths("trace.tick"), "fiber:1 mixing:1");
    let mut moments = names(&lab, "i");
    moments.sort();
    assert_eq!(moments, ["all", "audio", "frame", "frame", "from C", "info", "literal", "sized"]);
    let plots = names(&lab, "C").into_iter().filter(|name| !name.contains(' '));
    assert_eq!(plots.collect::<Vec<_>>(), ["power", "left", "right"]);
    let styles = &lab.read_json("trace.json")["tickscope"]["plots"];
    assert_eq!([&styles["left"]["unit"], &styles["power"]["unit"]], ["bytes", "watts"]);
    let info = lab.info("trace.tick");
    assert_eq!(
        [&info["process_list"][0]["name"], &info["thread_list"][0]["name"]],
        ["every name", "last"]
    );
}

#[test]
fn the_same_programs_compile_against_tracy() {
    let (lab, root) = (Lab::new(), env!("CARGO_MANIFEST_DIR"));
    let options = format!("-fsyntax-only -DTRACY_ENABLE -DTRACY_FIBERS -I{}", *TRACY_0_13);
    lab.tool("cc", &format!("{options} {SOURCES}/every_tracy_name.c"));
    let sources =
        format!("{SOURCES}/every_tracy_name.cpp {root}/../examples/inference/inference.cpp");
    lab.tool("c++", &format!("-std=c++17 {options} {sources}"));
}

#[test]
fn lambdas_overloads_offsets_colours_stacks_sections_and_lua_are_right() {
    let lab = Lab::new();
    build(
        &lab,
        "tracy_answers.cpp",
        &lab.tool("pkg-config", "--cflags --libs lua5.4").replace('\n', " "),
    );
    assert_eq!(lab.trace("-- ./program").succeeded().stdout, "answers\n");
    assert_eq!(
        lab.counts("trace.tick"),
        "Lua:1 draw(const char*):2 draw(int):1 first:1 inner:1 lambda (tracy_answers.cpp:14):1 \
         lambda (tracy_answers.cpp:15):2 outer:1 script:1 second:1 stacked:1 sum:2 think:2 upload:1"
    );
    assert_eq!(
        rows(&lab, "--memory --name upload", &["allocations", "leaks", "leaked_bytes"]),
        "2 1 4000"
    );
    let memory = lab.collector("report trace.tick --memory").succeeded().stdout;
    let faults = Vec::from_iter(memory.lines().filter(|line| line.contains(" from ")));
    assert_eq!(faults.len(), 1, "{memory}");
    assert!(
        faults[0].contains("in zone second, with no free since the one in zone first"),
        "{memory}"
    );
    assert_eq!(
        rows(&lab, "--async --category levels", &["name", "count", "unfinished"]),
        "level 1 1 0"
    );
    assert_eq!(
        rows(&lab, "--tree --thread binding", &["depth", "name", "total_ns"]),
        "0 binding 30000; 1 outer 30000; 2 inner 10000"
    );
    assert_eq!(fields(&lab, "script"), json!({"text": "hello"}));

    let events = lab.json("dump trace.tick --count 999 --json");
    for (name, color) in [
        ("stacked", json!("#00ff80")),
        ("low memory", json!("#ff0000")),
        ("stacked pool", Value::Null),
    ] {
        let event = events.as_array().unwrap().iter().find(|it| it["name"] == name).unwrap();
        assert_eq!(event["args"]["color"], color);
        assert!(event["callers"][0].as_str().unwrap().contains("with_stacks"), "{event}");
        assert_eq!(event["args"]["level"] == "warn", name == "low memory");
    }
}

#[test]
fn zones_nest_by_fiber_and_have_their_known_times() {
    let lab = Lab::new();
    build(&lab, "fibers.cpp", "-DTRACY_FIBERS");
    let measured = lab.trace("-- ./program").succeeded().stdout;
    assert_eq!(lab.zones("trace.tick"), [100 + 500 + 500 + 600 + 4, 0, 0]);
    let tree = rows(&lab, "--tree --thread ^fiber", &["depth", "name", "count"]);
    assert_eq!(tree, "0 job 100; 1 step 500; 2 work 500");
    assert_eq!(rows(&lab, "--tree --where value=7", &["name", "count"]), "job 1; step 5; work 5");
    let report = lab.report("trace.tick");
    let nanos = |name: &str, key: &str| report[name][key].as_f64().unwrap();
    for (name, own) in ["job", "step", "work"].into_iter().zip(measured.split_whitespace()) {
        let ratio = nanos(name, "total_ns") / own.parse::<f64>().unwrap();
        assert!((0.999..1.1).contains(&ratio), "{name}: {ratio}");
    }
    // Four of a hundred run at a time.
    assert!(
        (nanos("work", "total_ns")..nanos("job", "total_ns") / 10.0)
            .contains(&nanos("job", "running_ns"))
    );
    let lives = lab.columns("report trace.tick --async --json", &["count", "polls"]);
    assert_eq!(lives, ["1 6"; 100].join("; "));
    assert_eq!(rows(&lab, "--locks", &["name", "holds", "unfinished_holds"]), "fiber lock 100 0");
}
