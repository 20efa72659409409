//! The header, from C and from C++, on and off.

use std::sync::LazyLock;

use serde_json::{Value, json};

use crate::support::Lab;

pub const SDK: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/../sdk/c");
pub const SOURCES: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/tests/programs/src");
pub const STRICT: &str = "-Wall -Wextra -Wpedantic -Wshadow -Wconversion -Werror";
pub const TARGET_DIR: &str = concat!("-DTICKSCOPE_TARGET_DIR=", env!("CARGO_TARGET_TMPDIR"), "/c");

/// The compiler's arguments that switch recording on, and link the core that CMake has built.
pub static CORE: LazyLock<String> = LazyLock::new(|| {
    let lab = Lab::new();
    lab.tool("cmake", &format!("-S {SDK} -B . -DTICKSCOPE_ENABLE=ON {TARGET_DIR}"));
    lab.tool("cmake", "--build .");
    let folder = env!("CARGO_TARGET_TMPDIR");
    format!("-DTICKSCOPE_ENABLE -x none {folder}/c/release/libtickscope_c.a -lm")
});

/// The fields of the first zone of this name in `trace.json`.
pub fn fields(lab: &Lab, name: &str) -> Value {
    let zones = lab.events("trace.json", "X");
    zones.iter().find(|zone| zone["name"] == name).expect(name)["args"].clone()
}

/// Some keys of each row of a report on `trace.tick`, in the order of the alphabet.
pub fn rows(lab: &Lab, options: &str, keys: &[&str]) -> String {
    let table = lab.columns(&format!("report trace.tick --json {options}"), keys);
    let mut rows: Vec<_> = table.split("; ").collect();
    rows.sort();
    rows.join("; ")
}

/// The names of the events of `trace.json` that have this phase.
pub fn names(lab: &Lab, phase: &str) -> Vec<String> {
    let events = lab.events("trace.json", phase);
    events.iter().map(|event| event["name"].as_str().unwrap().to_owned()).collect()
}

#[test]
fn the_example_builds_both_ways_and_records_its_layers() {
    let lab = Lab::new();
    let (off, on) =
        (lab.build_example("convolution", "OFF"), lab.build_example("convolution", "ON"));
    assert!(!lab.tool("nm", &off).contains("tickscope"));
    assert_eq!(lab.trace(&format!("-- {on} 3")).succeeded().stdout, lab.tool(&off, "3"));
    let tree = lab.columns("report trace.json --tree --json", &["depth", "name", "count"]);
    let mut rows: Vec<_> = tree.split("; ").collect();
    rows.sort();
    assert_eq!(rows, ["0 classify 3", "1 conv1 3", "1 conv2 3", "1 dense 3", "1 pool 3"]);
    let memory = lab.columns(
        "report trace.json --memory --json --name conv1",
        &["allocated_bytes", "leaked_bytes"],
    );
    assert_eq!(memory, format!("{} 0", 3 * 8 * 68 * 68 * 4));

    let (source, core) = (format!("{STRICT} -I{SDK}/include {SOURCES}/every_macro.c"), &*CORE);
    let host = format!("-I{SDK}/include {SOURCES}/ends_main_first.c");
    lab.tool("cc", &format!("{host} {core} -pthread -o host"));
    assert_eq!(lab.trace("-- ./host").succeeded().stdout, "buffered\n");

    for (compiler, language) in [("cc", "-std=c99"), ("c++", "-std=c++11 -Wold-style-cast -x c++")]
    {
        lab.tool(compiler, &format!("{language} {source} -o off"));
        assert_eq!(lab.tool(&lab.path("off").display().to_string(), ""), "0\n");
        lab.tool(compiler, &format!("{language} {source} {core} -o on"));
        assert_eq!(lab.trace("-- ./on").succeeded().stdout, "1\n");
        assert_eq!(
            lab.columns("report trace.tick --tree --json", &["name"]),
            "outer; scoped; coloured; scoped; coloured"
        );
        assert_eq!(
            lab.columns(
                "report trace.tick --memory --json",
                &["name", "allocated_bytes", "leaked_bytes"]
            ),
            "outer 72 24"
        );
        let names: Vec<_> =
            lab.events("trace.json", "i").iter().map(|event| event["name"].clone()).collect();
        assert_eq!(names, ["text \u{fffd}", "", "frame", "audio"]);
        assert_eq!(lab.read_json("trace.json")["tickscope"]["plots"]["level"]["unit"], "bytes");
        assert_eq!(lab.info("trace.tick")["thread_list"][0]["name"], "c-main");
    }
}

#[test]
fn c_records_all_that_rust_does() {
    for (compiler, language) in
        [("cc", "-std=gnu99"), ("c++", "-std=c++11 -Wold-style-cast -x c++")]
    {
        let lab = Lab::new();
        let source = format!("{language} {STRICT} -pthread -I{SDK}/include {SOURCES}/like_rust.c");
        lab.tool(compiler, &format!("{source} -o off"));
        assert!(!lab.tool("nm", "off").contains("tickscope"));
        assert_eq!(lab.tool("./off", ""), "0 1 1\n");

        lab.tool(compiler, &format!("-O2 {source} {} -o on", *CORE));
        let run = lab.trace("-- ./on").succeeded();
        assert_eq!(run.stdout, "1 1 0\n");
        run.mentioned("ignoring `nonsense`: a setting is TICKSCOPE_NAME=VALUE");
        run.mentioned("ignoring TICKSCOPE_CONFIGURE: call it once, before the first event");
        run.mentioned("no snapshot in absent/all.tick");

        let zones = "conv:1 dispatch:1 fields:1 inner:1 names:1 pass:1 pool 0:1 pool 1:1 relu:1 \
                     second:1 submit:1 third:1 work:1";
        for file in ["trace.tick", "all.tick", "last.tick"] {
            assert_eq!(lab.counts(file), zones, "{file}");
        }
        assert_eq!(
            fields(&lab, "fields"),
            json!({"int": -1, "uint": u64::MAX.to_string(), "float": 0.5, "bool": true, "text": "a\u{fffd}"})
        );
        // The machine's own plots were switched off in code.
        let plots = names(&lab, "C").into_iter().filter(|name| !name.contains("pool"));
        assert_eq!(plots.collect::<Vec<_>>(), ["conv", "relu"]);
        assert_eq!(rows(&lab, "--memory", &["name", "leaked_bytes"]), "pool 0 0; pool 1 8");
        assert_eq!(rows(&lab, "--locks", &["name", "holds", "waits"]), "paused 1 0; queue 1 1");
        assert_eq!(lab.span_paths("trace.tick"), "request:1");
        assert_eq!(lab.events("trace.json", "i")[0]["args"]["level"], "trigger");
        assert_eq!(lab.info("trace.tick")["process_list"][0]["name"], "like Rust");

        let [zones, starts, ends] = ["X", "s", "f"].map(|phase| lab.events("trace.json", phase));
        let named =
            |events: &[Value], name| events.iter().find(|it| it["name"] == name).unwrap().clone();
        assert_eq!((starts.len(), ends.len()), (2, 2));
        for (flow, from, to) in [("job", "submit", "work"), ("kernel", "dispatch", "pass")] {
            assert_eq!(named(&starts, flow)["tid"], named(&zones, from)["tid"]);
            assert_eq!(named(&ends, flow)["tid"], named(&zones, to)["tid"]);
        }
        assert_eq!(named(&ends, "kernel")["ts"], named(&zones, "pass")["ts"]);
        assert_eq!(named(&zones, "pass")["dur"], 500.0);
    }
}

#[test]
fn cpp_has_names_from_strings_fields_of_any_type_and_locks() {
    let lab = Lab::new();
    let source = format!("-std=c++14 {STRICT} -pthread -I{SDK}/include {SOURCES}/like_rust.cpp");
    lab.tool("c++", &format!("{source} -o off"));
    assert!(!lab.tool("nm", "off").contains("tickscope_"));
    lab.tool("c++", &format!("{source} {} -o on", *CORE));
    lab.trace("-- ./on").succeeded();
    assert_eq!(lab.counts("trace.tick"), "conv:1 dense:1 fields:1 left:1 relu:1 right:1");
    assert_eq!(
        fields(&lab, "fields"),
        json!({"int": -1, "uint": 1, "float": 0.5, "bool": true, "literal": "a", "string": "b"})
    );
    assert_eq!(rows(&lab, "--locks", &["name", "holds", "waits"]), "basic 1 1; timed 1 2");
}

#[test]
fn a_trigger_gets_through_an_overload_however_long_its_path() {
    let lab = Lab::new();
    let path = format!("-DPATH=\"{}main.c\"", "folder/".repeat(100));
    let source = format!("{STRICT} -pthread -I{SDK}/include {SOURCES}/triggers_in_overload.c");
    lab.tool("cc", &format!("{path} {source} {} -o on", *CORE));
    lab.collector("run TICKSCOPE_MEMORY=256KiB --keep-before 1s -o t.tick -- ./on").succeeded();
    assert_eq!(lab.info("t.tick")["triggers"][0]["kind"], "trigger");
}

#[test]
fn an_installed_copy_is_found_after_it_has_moved() {
    let lab = Lab::new();
    let options = "-DTICKSCOPE_ENABLE=ON -DTICKSCOPE_AS_TRACY=ON";
    lab.tool("cmake", &format!("-S {SDK} -B sdk {options} {TARGET_DIR}"));
    lab.tool("cmake", "--build sdk");
    lab.tool("cmake", "--install sdk --prefix installed");
    std::fs::rename(lab.path("installed"), lab.path("moved")).unwrap();
    lab.write("ours.c", "#include <tickscope.h>\nint main(void) { TICKSCOPE_ZONE(\"ours\"); }");
    lab.write(
        "theirs.c",
        "#include <tracy/TracyC.h>\nint main(void) { TracyCZone(z, 1) TracyCZoneEnd(z) }",
    );
    lab.write(
        "CMakeLists.txt",
        "cmake_minimum_required(VERSION 3.16)
         project(user LANGUAGES C)
         find_package(tickscope REQUIRED)
         find_package(Tracy CONFIG REQUIRED)
         add_executable(ours ours.c)
         target_link_libraries(ours PRIVATE tickscope::tickscope)
         add_executable(theirs theirs.c)
         target_link_libraries(theirs PRIVATE Tracy::TracyClient)",
    );
    lab.tool("cmake", &format!("-B user -DCMAKE_PREFIX_PATH={}", lab.path("moved").display()));
    lab.tool("cmake", "--build user");
    let link = std::fs::read_to_string(lab.path("user/CMakeFiles/ours.dir/link.txt")).unwrap();
    assert!(link.contains("/moved/lib"), "{link}");
    for (program, zones) in [("ours", "ours:1"), ("theirs", "main:1")] {
        lab.trace(&format!("-- user/{program}")).succeeded();
        assert_eq!(lab.counts("trace.tick"), zones);
    }
}

/// It only configures: a second build of the core would take minutes.
#[test]
fn cross_compiling_gives_cargo_the_target() {
    let lab = Lab::new();
    let configure = |processor: &str| {
        let system = format!("-DCMAKE_SYSTEM_NAME=Linux -DCMAKE_SYSTEM_PROCESSOR={processor}");
        let arguments = format!("-S {SDK} -B {processor} -DTICKSCOPE_ENABLE=ON {system}");
        lab.command("cmake", &arguments).output().unwrap()
    };
    assert!(configure("arm64").status.success());
    let rules = lab.tool("make", "-C arm64 --dry-run tickscope_core");
    assert!(rules.contains("--target aarch64-unknown-linux-gnu"), "{rules}");
    let refusal = String::from_utf8(configure("armv7").stderr).unwrap();
    assert!(refusal.contains("Set TICKSCOPE_RUST_TARGET"), "{refusal}");
}
