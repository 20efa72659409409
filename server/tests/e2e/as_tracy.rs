//! Code that is written for Tracy. Tracy's own headers are only compiled against: its client never runs.

use std::collections::BTreeSet;
use std::path::Path;
use std::sync::LazyLock;

use serde_json::{Value, json};

use crate::c_api::{CORE, SDK, SOURCES, STRICT, fields, names, rows};
use crate::support::Lab;

/// The folder of Tracy's sources, in the crate that the benchmarks depend on.
static TRACY: LazyLock<String> = LazyLock::new(|| {
    let arguments = format!(
        "metadata --locked --format-version 1 --filter-platform host-tuple --features peers \
         --manifest-path {}/../benches/Cargo.toml",
        env!("CARGO_MANIFEST_DIR")
    );
    let metadata: Value =
        serde_json::from_str(&Lab::new().tool(env!("CARGO"), &arguments)).unwrap();
    let packages = metadata["packages"].as_array().unwrap();
    let package = packages.iter().find(|package| package["name"] == "tracy-client-sys").unwrap();
    Path::new(package["manifest_path"].as_str().unwrap())
        .with_file_name("tracy")
        .display()
        .to_string()
});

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
    let headers = format!("{STRICT} -I{SDK}/include -I{SDK}/as-tracy");
    let build = |defines: &str, core: &str| {
        lab.tool("cc", &format!("-std=c99 {headers} {defines} -c {SOURCES}/every_tracy_name.c"));
        let sources = format!("{SOURCES}/every_tracy_name.cpp every_tracy_name.o -pthread");
        lab.tool("c++", &format!("-std=c++14 {headers} {defines} {sources} {core} -o program"));
    };
    build("", "");
    assert_eq!(lab.tool("./program", ""), "0 0\n");
    build("-DTRACY_ENABLE -DTRACY_FIBERS", &CORE);
    assert_eq!(lab.trace("TICKSCOPE_MACHINE=off -- ./program").succeeded().stdout, "2 1\n");

    assert_eq!(
        lab.counts("trace.tick"),
        "Audio::update:1 c_variant:7 conv:1 conv layer:1 in C:1 late:1 memory:1 outer:1 \
         physics::update:1 relu:1 relu layer:1 renamed:1 variant:15 within 1:1"
    );
    assert_eq!(lab.counts("trace.json"), lab.counts("trace.tick"));
    assert_eq!(lab.zones("trace.tick")[1..], [0, 0]);
    assert_eq!(
        fields(&lab, "relu layer"),
        json!({"text": "first", "value": 7, "text2": "second of 2", "value2": 8})
    );
    assert_eq!(
        fields(&lab, "renamed"),
        json!({"text": "x".repeat(1020) + "…", "value": u64::MAX.to_string()})
    );
    assert_eq!(fields(&lab, "late"), json!({"value": 1}));
    assert_eq!(fields(&lab, "in C"), json!({"text": "text", "value": 3}));

    assert_eq!(
        rows(&lab, "--locks", &["name", "holds", "waits"]),
        "C lock 1 2; own lock 2 1; plain 2 0; renamed lock 2 0; std::recursive_mutex recursive 1 0"
    );
    let memory = ["name", "allocated_bytes", "leaked_bytes"];
    assert_eq!(rows(&lab, "--memory --name ^(memory|in.C)$", &memory), "in C 24 16; memory 18 6");
    assert!(!lab.collector("report trace.tick --memory").succeeded().stdout.contains(" free "));

    assert_eq!(lab.span_paths("trace.tick"), "mixing:1");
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
    let options = format!("-fsyntax-only -DTRACY_ENABLE -DTRACY_FIBERS -I{}", *TRACY);
    lab.tool("cc", &format!("{options} {SOURCES}/every_tracy_name.c"));
    let sources =
        format!("{SOURCES}/every_tracy_name.cpp {root}/../examples/inference/inference.cpp");
    lab.tool("c++", &format!("-std=c++17 {options} {sources}"));
}

#[test]
fn we_have_all_of_tracys_macros_and_colours() {
    let lab = Lab::new();
    lab.write("both.cpp", "#include <tracy/Tracy.hpp>\n#include <tracy/TracyC.h>\n");
    let (ours, theirs) = (format!("-I{SDK}/include -I{SDK}/as-tracy"), format!("-I{}", *TRACY));
    let macros = |options: &str| -> BTreeSet<String> {
        let definitions = lab.tool("c++", &format!("-E -dM {options} both.cpp"));
        let names = definitions.lines().filter_map(|line| line.split([' ', '(']).nth(1));
        let kinds = ["Zone", "Tracy", "Frame", "Lock", "SharedLock"];
        names
            .filter(|name| kinds.iter().any(|kind| name.starts_with(kind)))
            .map(Into::into)
            .collect()
    };
    // With `TRACY_ENABLE`, Tracy also defines macros for its own use.
    let mut public = macros(&theirs);
    assert!(public.len() > 150);
    // This one is also a type, and has no use as a macro.
    public.remove("TracyCLockCtx");
    for defines in ["", "-DTRACY_ENABLE"] {
        let defined = macros(&format!("{ours} {defines}"));
        assert_eq!(public.difference(&defined).collect::<Vec<_>>(), [""; 0]);
    }

    let colours = |folder: &str| -> BTreeSet<String> {
        let header = std::fs::read_to_string(format!("{folder}/common/TracyColor.hpp")).unwrap();
        let entries = header.split([',', '{', '}']).filter(|entry| entry.contains("= 0x"));
        entries.map(|entry| entry.trim().to_owned()).collect()
    };
    assert!(colours(&TRACY).len() > 600);
    assert_eq!(colours(&format!("{SDK}/as-tracy")), colours(&TRACY));
}
