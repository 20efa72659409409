//! `collector run --cuda`, with the real library and a stand-in for CUPTI.

use std::collections::BTreeMap;
use std::path::Path;
use std::sync::LazyLock;

use regex::Regex;
use serde_json::Value;

use crate::c_api::{CORE, SDK, TARGET_DIR};
use crate::support::{Done, Lab, shared};

const FILES: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/tests/cupti");
/// `.ci/test` installs NVIDIA's packages there.
const NVIDIA: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/../target/nvidia");

/// The folder in which CMake has installed the library.
static INSTALLED: LazyLock<String> = LazyLock::new(|| {
    let (lab, prefix) = (Lab::new(), concat!(env!("CARGO_TARGET_TMPDIR"), "/with-cuda"));
    let _ = std::fs::remove_dir_all(prefix);
    let options = "-DTICKSCOPE_ENABLE=ON -DTICKSCOPE_CUDA=ON -DCMAKE_INSTALL_LIBDIR=lib";
    lab.tool("cmake", &format!("-S {SDK} -B . {options} {TARGET_DIR}"));
    lab.tool("cmake", "--build .");
    lab.tool("cmake", &format!("--install . --prefix {prefix}"));
    format!("{prefix}/lib")
});

fn with_stand_in(options: &str) -> Lab {
    let lab = Lab::new();
    lab.tool(
        "c++",
        &format!("-shared -fPIC {FILES}/stand_in.cpp -Wl,-soname,libcupti.so.13 -o libcupti.so.13"),
    );
    lab.tool(
        "c++",
        &format!("-I{SDK}/include {FILES}/program.cpp libcupti.so.13 {options} -o program"),
    );
    lab
}

fn record(lab: &Lab, command: &str) -> Done {
    let mut collector = lab.command(
        crate::support::COLLECTOR,
        &format!("run --cuda --force -o trace.tick -- {command}"),
    );
    crate::support::Running::start(collector.env("LD_LIBRARY_PATH", format!("{}:.", *INSTALLED)))
        .wait()
        .succeeded()
}

fn replays(recording: &Path) {
    let lab = with_stand_in("");
    for part in ["buffers", "strings.tsv", "records.tsv"] {
        std::fs::copy(
            format!("{}.{part}.gz", recording.display()),
            lab.path(&format!("{part}.gz")),
        )
        .unwrap();
        lab.tool("gzip", &format!("-d {part}.gz"));
    }
    record(&lab, "./program replay 1");
    let rows = std::fs::read_to_string(lab.path("records.tsv")).unwrap();
    let rows = Vec::from_iter(rows.lines().skip(1).map(|row| Vec::from_iter(row.split('\t'))));
    let zero: i64 = rows.iter().map(|row| row[3].parse().unwrap()).min().unwrap();
    let events = lab.json("dump trace.tick --count 999999 --json");
    let of_kind =
        |kind: &'static str| events.as_array().unwrap().iter().filter(move |it| it["kind"] == kind);
    let first = of_kind("zone").map(|it| it["start_ns"].as_i64().unwrap()).min().unwrap();

    // Each kernel's name must stand for one mangled name, and have its function's.
    let (mut kernels, function) = (BTreeMap::new(), Regex::new(r"(\w+)[<(]").unwrap());
    let key =
        |category: &str, start: i64, correlation: &str| format!("{category} {start} {correlation}");
    let ours = BTreeMap::from_iter(of_kind("zone").map(|it| {
        let start = it["start_ns"].as_i64().unwrap() - first + zero;
        (key(it["category"].as_str().unwrap(), start, &it["args"]["correlation"].to_string()), it)
    }));
    assert_eq!(ours.len(), rows.len());
    for row in &rows {
        let [_, _, kind, start, end, device, stream, correlation, thread, bytes, graph, name] =
            row[..]
        else {
            panic!()
        };
        let on_device = format!("GPU {device} / stream {stream}");
        let (category, track, name) = match kind {
            "kernel" => ("kernel", on_device, name),
            "memcpy" => (
                "gpu_memcpy",
                on_device,
                BTreeMap::from([("1", "Memcpy HtoD"), ("2", "Memcpy DtoH"), ("8", "Memcpy DtoD")])
                    [name],
            ),
            "memset" => ("gpu_memset", on_device, "Memset"),
            "sync" => (
                "cuda_wait",
                "CUDA waits".into(),
                BTreeMap::from([
                    ("2", "Stream Wait Event"),
                    ("3", "Stream Sync"),
                    ("4", "Context Sync"),
                ])[name],
            ),
            _ => (
                &*format!("cuda_{kind}").leak(),
                format!("CUDA calls of thread {thread}"),
                name.split([':', '_']).nth(1).unwrap(),
            ),
        };
        let [start, end] = [start, end].map(|time| time.parse::<i64>().unwrap());
        let zone = ours[&key(category, start, correlation)];
        let number = |key: &str| zone["args"][key].as_u64().unwrap_or(0).to_string();
        assert_eq!((&zone["duration_ns"], &zone["thread"]), (&(end - start).into(), &track.into()));
        assert_eq!([number("bytes"), number("graph")], [bytes, graph]);
        let shown = zone["name"].as_str().unwrap();
        match kind {
            "kernel" if shown != name => {
                assert_eq!(*kernels.entry(shown).or_insert(name), name);
                assert!(name.contains(&function.captures(shown).unwrap()[1]), "{shown}");
            }
            "sync" if stream != u32::MAX.to_string() => {
                assert_eq!([&number("stream"), shown], [stream, name])
            }
            _ => assert_eq!(shown, name),
        }
    }
    assert!(kernels.len() > 1);
    let is_work = |row: &&Vec<&str>| ["kernel", "memcpy", "memset"].contains(&row[2]);
    assert_eq!(of_kind("flow").count(), rows.iter().filter(is_work).count());
    assert_eq!(lab.zones("trace.tick")[1..], [0, 0]);
    assert_eq!(lab.json("report trace.tick --gpu --json")["devices"][0]["name"], "GPU 0");
}

#[test]
fn every_record_of_three_streams_equals_its_row() {
    replays(&Path::new(FILES).join("cupti-streams"));
}

#[test]
#[ignore = "needs the shared traces"]
fn every_record_of_a_training_run_equals_its_row() {
    replays(&shared("cases/gpu/cupti-train"));
}

#[test]
fn kernels_lie_below_the_zones_that_launched_them() {
    let lab = with_stand_in(&format!("-DTICKSCOPE_ENABLE {}", *CORE));
    record(&lab, "./program steps");
    lab.collector("convert trace.tick trace.json.gz").succeeded();
    lab.collector("convert trace.tick trace.pftrace").succeeded();
    for file in ["trace.tick", "trace.json.gz", "trace.pftrace"] {
        let report = lab.json(&format!("report {file} --gpu --json"));
        let launched = report["zones"]
            .as_array()
            .unwrap()
            .iter()
            .map(|it| format!("{} {}", it["name"], it["device_ns"]));
        assert_eq!(
            Vec::from_iter(launched),
            [r#""step" 234000000"#, r#""forward" 222000000"#, r#""backward" 12000000"#],
            "{file}"
        );
        let cause = &lab.json(&format!("why {file} step --json"))["causes"][0];
        assert_eq!([&cause["kind"], &cause["name"]], ["gpu", "cudaDeviceSynchronize"]);
        assert_eq!(cause["behind"][0]["path"], Value::from(["step", "forward", "gemm(float*)"]));
        let selected = lab.columns(
            &format!("report {file} --where number=7 --category kernel --json"),
            &["name", "total_ns"],
        );
        assert_eq!(selected, "gemm(float*) 200000000; relu(float*) 1000000");
    }
    assert_eq!(lab.perfetto("trace.json.gz", ["select count(*) from flow"]), [["24"]]);
}

#[test]
fn lost_records_are_counted() {
    let lab = with_stand_in("");
    record(&lab, "./program drops");
    assert_eq!(lab.info("trace.tick")["dropped_zones"], 5);
}

#[test]
fn one_line_says_why_cuda_is_not_recorded() {
    let lab = with_stand_in("");
    let says = |command: &str, why: &str| {
        let done = record(&lab, command);
        let ours =
            Vec::from_iter(done.stderr.lines().filter(|line| line.starts_with("tickscope: ")));
        assert!(ours.len() == 1 && ours[0].contains(why), "{}", done.stderr);
    };
    says("env VERSION=140000 ./program steps", "CUPTI 140000 is unknown");
    says("env SUBSCRIBED=1 ./program steps", "another profiler has CUPTI");
    says("./program profiles", "another profiler has started");
    assert_eq!(lab.counts("trace.tick"), "before:1 cudaLaunchKernel:1");

    // The driver alone, which finds no CUPTI, and then NVIDIA's own, which finds no GPU.
    lab.tool("c++", &format!("-I{SDK}/include {FILES}/program.cpp {FILES}/stand_in.cpp -o alone"));
    std::fs::remove_file(lab.path("libcupti.so.13")).unwrap();
    if !Path::new("/dev/nvidiactl").exists() {
        says("env CUDA_HOME=. ./alone steps", "there is no libcupti");
        for folder in ["12/nvidia/cuda_cupti/lib", "13/nvidia/cu13/lib"] {
            says(
                &format!("env LD_LIBRARY_PATH={NVIDIA}/{folder} ./alone steps"),
                "CUPTI has failed",
            );
        }
    }
}

#[test]
fn nvtx_ranges_are_zones_and_spans() {
    let lab = Lab::new();
    lab.tool("c++", &format!("-I{NVIDIA}/13/nvidia/cu13/include {FILES}/nvtx.cpp -o program"));
    assert_eq!(record(&lab, "./program").stdout, "0 1 1 0 -1\n");
    let tree = lab
        .columns("report trace.tick --tree --thread trainer --json", &["depth", "name", "count"]);
    let mut rows = Vec::from_iter(tree.split("; "));
    rows.sort();
    assert_eq!(rows, ["0 step 1", "1 vorwärts 1", "2 load 2", "2 scoped 1"]);
    assert_eq!(
        lab.columns("report trace.tick --async --json", &["name", "unfinished"]),
        "prefetch 0"
    );
    assert!(
        lab.columns("dump trace.tick --json", &["kind", "name"]).contains("message checkpoint")
    );
}

/// The oldest release that we know, and the newest.
#[test]
fn our_layouts_are_those_of_nvidias_headers() {
    let (lab, source) =
        (Lab::new(), std::fs::read_to_string(format!("{SDK}/../cuda/src/records.rs")).unwrap());
    let constant = Regex::new(r"= \[?([\d, ]+)\]?; // (\w+)(?:: (.*))?").unwrap();
    let folders = [
        format!(
            "{NVIDIA}/12/nvidia/cuda_cupti/include -I{NVIDIA}/12/nvidia/cuda_runtime/include -I{NVIDIA}/12/nvidia/cuda_nvcc/include"
        ),
        format!("{NVIDIA}/13/nvidia/cu13/include"),
    ];
    for (folders, version) in folders.iter().zip(["== 23", "/ 100 == 1305"]) {
        let header = std::fs::read_to_string(format!(
            "{}/cupti_activity.h",
            folders.split(' ').next().unwrap()
        ))
        .unwrap();
        let mut checks = format!(
            "#include <cstddef>\n#include <cupti.h>\nstatic_assert(CUPTI_API_VERSION {version});\n"
        );
        for found in constant.captures_iter(&source) {
            let (numbers, name) = (&found[1], &found[2]);
            let Some(members) = found.get(3) else {
                checks += &format!("static_assert({name} == {numbers});\n");
                continue;
            };
            let newest = Regex::new(&format!(r"(?m)^\}} (CUpti_Activity{name}\d*);")).unwrap();
            let record = &newest.captures(&header).unwrap()[1];
            for (member, offset) in members.as_str().split(' ').zip(numbers.split(", ")) {
                checks += &format!("static_assert(offsetof({record}, {member}) == {offset});\n");
            }
        }
        assert_eq!(checks.matches("static_assert").count(), 48);
        lab.write("checks.cpp", checks);
        lab.tool("c++", &format!("-std=c++17 -fsyntax-only -I{folders} checks.cpp"));
    }
}
