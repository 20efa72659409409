//! Sampling programs that run already, and programs as they are deployed.

use rustix::process::Signal;
use tickscope_wire::meta::{self, Program};

use crate::sampling::{PROGRAM, share};
use crate::support::raw_client::RawClient;
use crate::support::{COLLECTOR, Lab, Running, built, cannot_sample, say_skipped, wait_until};

fn start(lab: &Lab, program: &str, arguments: &str) -> Running {
    let mut program =
        Running::start(&mut lab.command(program, &format!("{arguments} 700 when-told")));
    assert_eq!(program.line(), "ready");
    program
}

fn work(program: &mut Running) {
    program.tell();
    assert_eq!(program.line(), "done");
}

fn attach(lab: &Lab, program: &Running, options: &str) -> Running {
    let line = format!("sample --pid {} -o t.tick {options}", program.id());
    let mut sampler = Running::start(&mut lab.command(COLLECTOR, &line));
    assert_eq!(sampler.line(), format!("sampling {}", program.id()));
    sampler
}

/// Each thread ran for 700 ms, three quarters of that in one function. That is 525 samples, however busy
/// the machine is, since the program goes by its threads' CPU time.
#[track_caller]
fn assert_split(lab: &Lab, selection: &str) {
    let rows =
        lab.json(&format!("report t.tick --samples --json --name ::three_quarters$ {selection}"));
    let [percent, samples] =
        ["total_percent", "total_samples"].map(|key| rows[0][key].as_f64().unwrap_or(0.0));
    assert!(
        (percent - 75.0).abs() < 5.0 && (420.0..630.0).contains(&samples),
        "{selection}: {rows}"
    );
}

#[test]
fn old_and_new_threads_are_sampled_and_the_program_goes_on() {
    if cannot_sample() {
        return;
    }
    let lab = Lab::with_program(&PROGRAM, "server");
    let mut program = start(&lab, &lab.path("server").display().to_string(), "TICKSCOPE=off");
    let sampler = attach(&lab, &program, "");
    // An update replaces the file, and the later samplers never see the old one.
    lab.replace_program("server", &built("program-off"));
    work(&mut program);
    sampler.stop(Signal::INT).succeeded().mentioned("collector report t.tick --samples");
    assert_split(&lab, "--thread server");
    assert_split(&lab, "--thread worker");
    lab.collector("report t.tick").mentioned("--samples shows");

    attach(&lab, &program, "--for 500ms").wait().succeeded().mentioned("t-2.tick --waits");
    let wait = &lab.json("report t-2.tick --waits --json")[0];
    assert!(
        wait["reason"] == "io" && wait["stack"].to_string().contains("hidden_work::main"),
        "{wait}"
    );
    attach(&lab, &program, "--force").stop(Signal::KILL);
    std::fs::remove_file(lab.path("t-2.tick")).unwrap();
    let sampler = attach(&lab, &program, "");
    work(&mut program);
    program.wait().succeeded();
    sampler.wait().succeeded();
    std::fs::rename(lab.path("t-2.tick"), lab.path("t.tick")).unwrap();
    assert_split(&lab, "--thread worker");
    lab.collector("sample --pid 2000000000").said(1, "there is no such process");
}

/// How many of the kernel's sampling events a collector has open.
fn perf_events(collector: &Running) -> usize {
    let descriptors = std::fs::read_dir(format!("/proc/{}/fd", collector.id())).unwrap();
    let targets = descriptors.flatten().flat_map(|descriptor| descriptor.path().read_link());
    targets.filter(|target| target.ends_with("anon_inode:[perf_event]")).count()
}

fn has_thread(process: &Running, name: &str) -> bool {
    let threads = std::fs::read_dir(format!("/proc/{}/task", process.id())).unwrap();
    let mut names =
        threads.flatten().flat_map(|it| std::fs::read_to_string(it.path().join("comm")));
    names.any(|it| it.trim_end() == name)
}

/// Under `--listen --sample`, the samples must fall into the program's own zones and threads.
fn assert_listener_samples(wrapper: &str) {
    let lab = Lab::new();
    std::fs::create_dir(lab.path("inside")).unwrap();
    let collector = lab.listen("--once --sample -o t.tick");
    // The sampler opens its own events after the address is told, and then starts this thread.
    wait_until("the sampler runs", || has_thread(&collector.process, "unwinder"));
    let idle_events = perf_events(&collector.process);
    lab.write(
        "start.sh",
        format!("{wrapper} sh -c 'cp {} inside/app && exec inside/app 700 when-told'", *PROGRAM),
    );
    let mut program = start(&lab, "sh", &format!("TICKSCOPE_ADDR={} start.sh", collector.address));
    wait_until("it has connected", || lab.path("t.tick").exists());
    wait_until("it is sampled", || perf_events(&collector.process) > idle_events);
    work(&mut program);
    program.wait().succeeded();
    let done = collector.process.wait().succeeded();
    assert!(!done.stderr.contains("not sampling"), "{done:?}");
    assert_eq!(lab.info("t.tick")["processes"], 1);
    assert_split(&lab, "--zone split --thread worker");
    assert_split(&lab, "--zone split --thread main");
}

#[test]
fn a_listening_collector_samples_local_programs() {
    if cannot_sample() {
        return;
    }
    assert_listener_samples("");
}

#[test]
fn a_program_with_its_own_mounts_ids_and_clock_is_named_and_aligned() {
    if cannot_sample() {
        return;
    }
    let unshare = "unshare --user --map-root-user --mount --pid --fork --time --monotonic 5000";
    if !Lab::new().command("sh", "-c").arg(format!("{unshare} true")).status().unwrap().success() {
        return say_skipped("this kernel allows no user namespaces");
    }
    assert_listener_samples(&format!(
        r#"{unshare} sh -c 'mount -t tmpfs none inside && exec "$@"' -"#
    ));

    let lab = Lab::new();
    lab.trace(&format!("--sample -- {unshare} {} 700", *PROGRAM)).succeeded();
    assert!((share(&lab, "trace.tick", "split", "::three_quarters$") - 75.0).abs() < 5.0);
}

#[test]
fn a_client_that_claims_another_process_gets_it_no_samples() {
    if cannot_sample() {
        return;
    }
    let lab = Lab::new();
    let mut bystander = start(&lab, &PROGRAM, "TICKSCOPE=off");
    let collector = lab.listen("--once --sample -o t.tick");
    let claim = Program {
        pid: bystander.id(),
        boot_id: meta::system_identity("self"),
        ..Program::default()
    };
    let client = RawClient::greeted(&collector.address, claim);
    work(&mut bystander);
    client.say_goodbye();
    collector.process.wait().succeeded().mentioned("the kernel does not show");
    assert!(lab.files("").is_empty());
}

#[test]
fn names_survive_compressed_sections_and_a_stale_debug_link() {
    if cannot_sample() {
        return;
    }
    let lab = Lab::new();
    for format in ["zlib", "zstd"] {
        lab.tool("objcopy", &format!("--compress-debug-sections={format} {} {format}", *PROGRAM));
    }
    lab.tool("objcopy", &format!("--only-keep-debug {} stale.debug", *PROGRAM));
    lab.tool(
        "objcopy",
        &format!("--strip-debug --add-gnu-debuglink=stale.debug {} stale", *PROGRAM),
    );
    std::fs::copy("/bin/sh", lab.path("stale.debug")).unwrap();
    // Only debug information knows of the inlined function.
    for (program, function) in
        [("zlib", "churn$"), ("zstd", "churn$"), ("stale", "::three_quarters$")]
    {
        lab.trace(&format!("--sample -- ./{program} 200")).succeeded();
        assert!(share(&lab, "trace.tick", "split", function) > 60.0, "{program}");
    }
}

#[test]
fn time_in_the_vdso_has_a_name_and_its_callers() {
    if cannot_sample() {
        return;
    }
    let lab = Lab::new();
    lab.trace(&format!("TICKSCOPE=off --sample -- {} 300 clock", *PROGRAM)).succeeded();
    let names = lab.columns("report trace.tick --samples --json", &["name"]);
    assert!(
        names.split("; ").next().unwrap().contains("clock_gettime") && !names.contains("[vdso]"),
        "{names}"
    );
    let main = lab.json("report trace.tick --samples --json --name ^hidden_work::main$");
    assert!(main[0]["total_percent"].as_f64().unwrap() > 90.0, "{main}");
}
