//! The link heals, and files are kept whatever happens to the collector or its disk.

use std::io::{Read, copy};
use std::net::{Shutdown, TcpListener, TcpStream};
use std::sync::Arc;
use std::sync::atomic::{AtomicU32, Ordering};
use std::thread;

use rustix::process::Signal;

use crate::support::{COLLECTOR, Lab, Listening, Running, built};

/// Forwards to `target`, and cuts each connection after a seeded number of bytes in one direction.
/// Returns its address and the count of its connections.
pub fn cutting_proxy(target: String, mut seed: u64) -> (String, Arc<AtomicU32>) {
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    let (address, connections) =
        (listener.local_addr().unwrap().to_string(), Arc::new(AtomicU32::new(0)));
    let counter = connections.clone();
    thread::spawn(move || {
        for client in listener.incoming().flatten().take(2000) {
            let Ok(server) = TcpStream::connect(&target) else { return };
            counter.fetch_add(1, Ordering::Relaxed);
            seed = seed
                .wrapping_mul(6_364_136_223_846_793_005)
                .wrapping_add(1_442_695_040_888_963_407);
            let (up, down) = match seed >> 62 {
                0 => ((seed >> 20) % 400, u64::MAX),
                1 => (u64::MAX, (seed >> 20) % 400),
                _ => ((seed >> 20) % 100_000, u64::MAX),
            };
            let ends = [&client, &server, &server, &client].map(|end| end.try_clone().unwrap());
            let [a, b, c, d] = ends;
            for (from, mut to, bytes) in [(a, b, up), (c, d, down)] {
                thread::spawn(move || {
                    let _ = copy(&mut (&from).take(bytes), &mut to);
                    let _ = (from.shutdown(Shutdown::Both), to.shutdown(Shutdown::Both));
                });
            }
        }
    });
    (address, connections)
}

#[test]
fn a_link_cut_at_random_bytes_loses_and_doubles_nothing() {
    for seed in 1..=3 {
        let lab = Lab::new();
        let collector = lab.listen("--once -o trace.tick");
        let (proxy, connections) = cutting_proxy(collector.address.clone(), seed);
        lab.program(&proxy, "open zones=200000 basics trees=5000 close last").wait().succeeded();
        collector.process.wait().succeeded();
        let wanted = "basics:1 last:1 level:200000 open:1 physics:3 solve:3 work:200000";
        assert_eq!(
            (lab.counts("trace.tick"), lab.zones("trace.tick")),
            (wanted.into(), [400_009, 0, 0])
        );
        assert!(connections.load(Ordering::Relaxed) > 3);
    }
}

#[test]
fn after_a_killed_collector_a_new_one_gets_the_rest() {
    let (lab, address) = (Lab::new(), crate::support::unused_address());
    let first = lab.listen_at(&address, "-o first.tick");
    let mut program = lab.program(&address, "open zones=50000 flush=60000 hear zones=30000 close");
    assert_eq!(program.line(), "true");
    first.process.stop(Signal::KILL);
    program.tell();
    let second = lab.listen_at(&address, "--once -o second.tick");
    program.wait().succeeded();
    second.process.wait().succeeded();

    lab.collector("info first.tick").mentioned("cut off");
    assert_eq!(
        (lab.zones("first.tick"), lab.zones("second.tick")),
        ([50_001, 0, 1], [30_001, 0, 0])
    );
    assert_eq!(lab.counts("second.tick"), "open:1 work:30000");
    lab.collector("convert first.tick first.json").succeeded();
    for inputs in ["first.tick second.tick", "second.tick first.tick", "first.json second.tick"] {
        lab.collector(&format!("merge {inputs} -o all.tick --force")).succeeded();
        assert_eq!(lab.zones("all.tick"), [80_001, 0, 0], "{inputs}");
        let [whole, second] = ["all.tick", "second.tick"].map(|file| lab.report(file));
        assert_eq!(whole["open"]["total_ns"], second["open"]["total_ns"]);
    }
}

/// The collector, unable to make any file longer than 200 blocks.
fn limited(lab: &Lab, arguments: &str) -> std::process::Command {
    let mut command = lab.command("sh", "-c");
    command.arg(format!("ulimit -f 200; exec {COLLECTOR} {arguments}"));
    command
}

#[test]
fn a_full_disk_is_named_and_keeps_what_was_written() {
    let lab = Lab::new();
    let collector = Listening::start(&mut limited(&lab, "--listen 127.0.0.1:0"));
    let steps = "TICKSCOPE_EXIT_WAIT=100ms zones=1000 flush=60000 zones=1000000";
    lab.program(&collector.address, steps).wait().succeeded();
    let done = collector.process.wait();
    assert_eq!(done.status, 1);
    done.mentioned("cannot write trace.tick: File too large");
    assert_eq!(lab.files("."), ["trace.tick"]);
    assert!((1000..1_000_000).contains(&lab.zones("trace.tick")[0]));
}

#[test]
fn a_failed_export_leaves_nothing() {
    let lab = Lab::new();
    lab.run("zones=100000").succeeded();
    Running::start(&mut limited(&lab, "convert trace.tick out.json"))
        .wait()
        .said(1, "cannot write out.json");
    assert_eq!(lab.files("."), ["trace.tick"]);
}

#[test]
fn rotated_parts_open_alone_and_add_up() {
    for rotation in ["--rotate-size 50kB", "--rotate-every 100ms"] {
        let lab = Lab::new();
        let steps = "zones=100000 sleep=400 zones=100000 sleep=400 zones=100000";
        lab.collector(&format!("run {rotation} -o t.tick -- {} {steps}", built("program")))
            .succeeded();
        let (parts, mut total) = (lab.files("."), 0);
        for part in &parts {
            let [kept, dropped, _] = lab.zones(part);
            assert!(dropped == 0 && lab.report(part).keys().all(|name| name == "work"));
            total += kept;
        }
        // A zone that is open at a cut is in both parts: unfinished in one, whole in the next.
        let unfinished: u64 = parts.iter().map(|part| lab.zones(part)[2]).sum();
        assert!(parts.len() >= 3 && total - unfinished == 300_000, "{parts:?} {total}");
    }
}

#[test]
fn the_cap_keeps_the_newest_parts_and_nobody_elses_files() {
    let lab = Lab::new();
    std::fs::write(lab.path("t-2.tick"), "precious").unwrap();
    let options = "--rotate-size 60kB --max-total 400kB -o t.tick TICKSCOPE_ON_FULL=wait";
    lab.collector(&format!("run {options} -- {} zones=2000000 last", built("program"))).succeeded();
    let mut parts = lab.files(".");
    parts.sort_by_key(|name| (name.len(), name.clone()));
    let total: u64 = parts.iter().map(|part| lab.path(part).metadata().unwrap().len()).sum();
    assert!(total <= 400_000 && parts[0] == "t-2.tick" && parts.len() > 2, "{total} {parts:?}");
    assert!(parts[1..].iter().any(|part| lab.report(part).contains_key("last")));
}

#[test]
fn the_total_counts_what_earlier_collectors_have_left_under_the_name() {
    let lab = Lab::new();
    let others = ["t-notes.tick", "u-2.tick"];
    others.iter().for_each(|name| lab.write(name, "not ours"));
    let line = format!(
        "run --max-total 400kB -o t.tick -- {} TICKSCOPE_ON_FULL=wait requests=15000",
        built("program")
    );
    let mut newest = 0;
    for _ in 0..5 {
        lab.collector(&line).succeeded();
        let files = lab.files("");
        let bytes: u64 = files.iter().map(|name| lab.path(name).metadata().unwrap().len()).sum();
        let number = |name: &String| name.strip_prefix("t-")?.strip_suffix(".tick")?.parse().ok();
        let highest: u64 = files.iter().filter_map(number).max().unwrap_or(1);
        assert!(bytes <= 400_000 && highest > newest, "{bytes} bytes in {files:?}");
        newest = highest;
    }
    assert!(!lab.path("t.tick").exists() && others.iter().all(|name| lab.path(name).exists()));
}

#[test]
fn a_file_that_was_deleted_under_the_collector_is_not_called_saved() {
    let lab = Lab::new();
    let collector = lab.listen("--once -o t.tick");
    let mut program = lab.program(&collector.address, "zones=5 flush=60000 hear");
    assert_eq!(program.line(), "true");
    std::fs::remove_file(lab.path("t.tick")).unwrap();
    program.wait().succeeded();
    let said = collector.process.wait().succeeded().stderr;
    assert!(said.contains("t.tick was deleted or moved") && !said.contains("saved"), "{said}");
}

#[test]
fn every_part_has_a_zone_that_is_stuck_also_once_its_beginning_is_deleted() {
    let lab = Lab::new();
    let steps = format!("open {} hear", "requests=3000 flush=60000 ".repeat(20));
    let collector = lab.listen("--once --max-total 300kB -o t.tick");
    let mut program = lab.program(&collector.address, &steps);
    (0..20).for_each(|_| assert_eq!(program.line(), "true"));
    program.stop(Signal::KILL);
    collector.process.wait().succeeded();
    let parts = lab.files("");
    assert!(parts.len() > 1 && !lab.path("t.tick").exists(), "{parts:?}");
    for file in parts.iter().map(String::as_str).chain(["."]) {
        let open = &lab.report(file)["open"];
        assert_eq!([&open["count"], &open["unfinished"]], [1, 1], "{file}");
    }
}

#[test]
fn a_collector_that_was_suspended_reads_what_has_reached_its_socket() {
    let lab = Lab::new();
    let collector = lab.listen("--once -o t.tick");
    let steps = format!(
        "TICKSCOPE_EXIT_WAIT=500ms last flush=60000 hear {}",
        "zones=100 flush=20 ".repeat(10)
    );
    let mut program = lab.program(&collector.address, &steps);
    assert_eq!(program.line(), "true");
    collector.process.signal(Signal::STOP);
    program.wait().succeeded();
    collector.process.signal(Signal::CONT);
    collector.process.wait().succeeded();
    assert_eq!(lab.counts("t.tick"), "last:1 work:1000");
    assert_eq!(lab.info("t.tick")["process_list"][0]["ending"], "exit with status 0");
}
