//! Tracy's names for GPUs, on devices that need no GPU.

use serde_json::Value;

use crate::as_tracy::{build, wgpu_native};
use crate::c_api::rows;
use crate::support::Lab;

/// For each name, the start and the end of its events.
fn times<const N: usize>(lab: &Lab, names: [&str; N]) -> [Vec<[i64; 2]>; N] {
    let events = lab.json("dump trace.tick --count 99999 --json");
    let ends = |event: &Value| {
        let [start, duration] = ["start_ns", "duration_ns"].map(|key| event[key].as_i64().unwrap());
        [start, start + duration]
    };
    let named = |name| events.as_array().unwrap().iter().filter(move |it| it["name"] == name);
    names.map(|name| named(name).map(ends).collect())
}

/// A command that runs `program` on lavapipe.
fn on_lavapipe(program: &str) -> String {
    let driver = format!("/usr/share/vulkan/icd.d/lvp_icd.{}.json", std::env::consts::ARCH);
    format!("-- env VK_ICD_FILENAMES={driver} {program}")
}

/// Checks that each zone `frame` of a device lies between the message `submitted` and the end of the zone `round`.
fn lie_between_submission_and_reading(lab: &Lab, rounds: usize) {
    let all = times(lab, ["submitted", "frame", "fill", "round"]);
    assert_eq!(all.each_ref().map(Vec::len), [rounds; 4]);
    let [submitted, frames, fills, read] = all;
    for at in 0..rounds {
        let order = [
            submitted[at][0],
            frames[at][0],
            fills[at][0],
            fills[at][1],
            frames[at][1],
            read[at][1],
        ];
        assert!(order.is_sorted() && fills[at][1] - fills[at][0] > 100_000, "{order:?}");
    }
    let tree = rows(lab, "--tree --thread queue.0 --name frame|fill", &["depth", "name", "count"]);
    assert_eq!(tree, "0 queue 0 0; 1 frame 5; 2 fill 5");
}

#[test]
fn vulkan_zones_lie_between_their_submission_and_their_reading() {
    for options in ["-lvulkan", "-lvulkan -DTRACY_VK_USE_SYMBOL_TABLE"] {
        let lab = Lab::new();
        build(&lab, "vulkan_zones.cpp", options);
        lab.trace(&on_lavapipe("./program")).succeeded();
        lie_between_submission_and_reading(&lab, 15);
        assert_eq!(
            rows(&lab, "--sort name", &["name", "count"]),
            ["fill 5; ".repeat(3), "frame 5; ".repeat(3)].concat() + "round 15; tiny 40000"
        );
        assert_eq!(lab.info("trace.tick")["dropped_zones"], 1);
    }
}

#[test]
fn opengl_zones_lie_between_their_submission_and_their_reading() {
    let lab = Lab::new();
    build(&lab, "opengl_zones.cpp", "-lEGL -lGL");
    lab.trace("-- env LIBGL_ALWAYS_SOFTWARE=1 ./program").succeeded();
    lie_between_submission_and_reading(&lab, 5);
}

/// Checks that each zone `fill` lies between the messages `submitted` and `finished`, and gives their durations.
fn fills_between_their_messages(lab: &Lab) -> Vec<i64> {
    let [submitted, fills, finished] = times(lab, ["submitted", "fill", "finished"]);
    assert_eq!([submitted.len(), fills.len(), finished.len()], [6; 3]);
    for at in 0..6 {
        let order = [submitted[at][0], fills[at][0], fills[at][1], finished[at][0]];
        assert!(order.is_sorted(), "{at}: {order:?}");
    }
    fills.iter().map(|[start, end]| end - start).collect()
}

#[test]
fn opencl_zones_have_the_times_of_their_commands() {
    let lab = Lab::new();
    build(&lab, "opencl_zones.cpp", "-lOpenCL");
    let settings =
        format!("OCL_ICD_VENDORS=pocl.icd POCL_CACHE_DIR={}", lab.path("cache").display());
    let run = lab.trace(&format!("-- env {settings} ./program")).succeeded();
    let by_driver = Vec::from_iter(run.stdout.lines().map(|it| it.parse::<i64>().unwrap()));
    let ours = fills_between_their_messages(&lab);
    assert_eq!(by_driver.len(), ours.len());
    // Times are kept in ticks of the host's clock.
    assert!(
        ours.iter().zip(&by_driver).all(|(a, b)| (a - b).abs() <= 10 + b / 1000),
        "{ours:?} {by_driver:?}"
    );
    assert_eq!(rows(&lab, "", &["name", "count"]), "fill 6; last 1; round 6; slow 1; tiny 40000");
    assert!(matches!(times(&lab, ["slow"])[0][..], [[start, _]] if start > 2_100_000_000));
    assert_eq!(lab.info("trace.tick")["dropped_zones"], 3);
}

#[test]
#[ignore = "needs wgpu-native, which .ci/gpu installs"]
fn webgpu_zones_have_the_times_of_their_passes() {
    let (lab, home) = (Lab::new(), wgpu_native());
    let library =
        format!("-isystem {home}/include -L{home}/lib -Wl,-rpath,{home}/lib -lwgpu_native");
    build(&lab, "webgpu_zones.cpp", &library);
    lab.trace(&on_lavapipe("./program")).succeeded();
    let fills = fills_between_their_messages(&lab);
    assert!(fills.iter().all(|&nanos| nanos > 100_000), "{fills:?}");
    assert_eq!(rows(&lab, "", &["name", "count"]), "fill 6; last 1; round 6; tiny 20000");
    assert_eq!(lab.info("trace.tick")["dropped_zones"], 3);

    lab.trace(&on_lavapipe("./program without-timestamps")).succeeded();
    assert_eq!(rows(&lab, "", &["name", "count"]), "round 6");
    assert_eq!(lab.info("trace.tick")["dropped_zones"], 6 + 1 + 20000 + 3);
}
