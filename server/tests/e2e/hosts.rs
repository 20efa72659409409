//! A program does the same whether it records or not.

use std::collections::BTreeMap;

use crate::support::{Lab, Running, built, unused_address};

/// The host, its status or minus its signal, and what it prints.
const HOSTS: &[(&str, i32, &str)] = &[
    ("closes-descriptors", 0, ""),
    ("closes-descriptors-on-an-old-kernel", 0, ""),
    ("replaces-descriptors", 0, "704\n"),
    ("reuses-descriptors-in-a-loop", 0, ""),
    ("counts-descriptors", 0, "0 more\n"),
    ("reuses-stderr", 0, ""),
    ("awaits-the-end-of-a-pipe", 0, "0\n"),
    ("chained-fault", -4, ""),
    ("chained-abort", -6, ""),
    ("chained-request", -15, ""),
    ("chained-request-late", -15, ""),
    ("polite-handler", 0, ""),
    ("polite-handler-in-a-child", 0, ""),
    ("tokio-shutdown-late", 0, "Some(())\n"),
    ("takes-signals-by-waiting", 0, "15\n"),
    ("recovers-from-faults", -11, "recovered\n"),
    ("last-thread", 0, "the last thread\n"),
    ("last-thread-with-a-plugin", 0, "the last thread\n"),
    ("small-stack", 0, ""),
    ("reads-errno", 0, "Bad file descriptor (os error 9)\n"),
    ("sandbox", 0, ""),
    ("busy-sandbox", 0, ""),
    ("sandboxed-child", 0, ""),
    ("tight-address-space", 0, "true\n"),
    ("tight-file-size", 0, ""),
    ("prepares-to-exec", 0, "1 thread\n"),
    ("forks-with-a-locked-allocator", 0, ""),
    ("daemon", 0, ""),
    ("child-crashes", 0, "the child ended with signal 6\n"),
    ("child-crashes-in-the-allocator", 0, "the child ended with signal 6\n"),
    ("exec", 0, ""),
];

#[derive(Debug, PartialEq)]
struct Outcome {
    status: i32,
    stdout: String,
    /// Less our own lines.
    stderr: Vec<String>,
    files: BTreeMap<String, String>,
}

fn outcome(lab: &Lab, host: &str, settings: &str) -> Outcome {
    let done =
        Running::start(&mut lab.command(&built("host"), &format!("{settings} {host}"))).wait();
    let stderr = done.stderr.lines().filter(|line| !line.starts_with("tickscope: "));
    let files = lab.files(".").into_iter().filter(|name| name.starts_with("own-"));
    let read = |name: String| {
        let bytes = std::fs::read(lab.path(&name)).unwrap();
        (name, bytes.escape_ascii().to_string())
    };
    let (stderr, files) = (stderr.map(str::to_owned).collect(), files.map(read).collect());
    Outcome { status: done.status, stdout: done.stdout, stderr, files }
}

/// `settings` may start a collector, which is kept until the host has ended.
fn all_agree<Kept>(settings: impl Fn(&Lab) -> (String, Kept) + Sync) {
    std::thread::scope(|scope| {
        // They mostly sleep.
        for hosts in HOSTS.chunks(10) {
            let settings = &settings;
            scope.spawn(move || {
                for &(host, status, stdout) in hosts {
                    let (off, lab) = (outcome(&Lab::new(), host, "TICKSCOPE=off"), Lab::new());
                    assert_eq!((off.status, &*off.stdout), (status, stdout), "{host}: {off:?}");
                    let (settings, _kept) = settings(&lab);
                    assert_eq!(outcome(&lab, host, &settings), off, "{host}");
                }
            });
        }
    });
}

#[test]
fn with_a_collector() {
    all_agree(|lab| {
        let collector = lab.listen("-o trace.tick");
        (format!("TICKSCOPE_ADDR={}", collector.address), collector)
    });
}

#[test]
fn with_a_host_name_at_which_nobody_listens() {
    // The port is taken, and refuses every connection.
    let socket = tokio::net::TcpSocket::new_v4().unwrap();
    socket.bind(([127, 0, 0, 1], 0).into()).unwrap();
    let port = socket.local_addr().unwrap().port();
    all_agree(|_| (format!("TICKSCOPE_ADDR=localhost:{port}"), ()));
}

#[test]
fn with_a_file_and_a_black_box() {
    all_agree(|_| {
        ("TICKSCOPE_FILE=t.tick TICKSCOPE_BLACKBOX=boxes TICKSCOPE_MEMORY=2MiB".into(), ())
    });
}

#[test]
fn their_traces_are_whole_all_the_same() {
    let hosts = [
        ("closes-descriptors", 350),
        ("closes-descriptors-on-an-old-kernel", 350),
        ("chained-fault", 1),
        ("last-thread", 50),
        ("small-stack", 1),
        ("sandbox", 301),
        ("child-crashes", 3),
    ];
    for (host, zones) in hosts {
        let lab = Lab::new();
        let collector = lab.listen("--once -o trace.tick");
        outcome(
            &lab,
            host,
            &format!("TICKSCOPE_ADDR={} TICKSCOPE_EXIT_WAIT=60s", collector.address),
        );
        collector.process.wait().succeeded();
        assert_eq!(lab.counts("trace.tick"), format!("work:{zones}"), "{host}");
    }
}

#[test]
fn a_child_that_runs_no_fork_handlers_leaves_its_parents_rings_alone() {
    let lab = Lab::new();
    lab.trace(&format!("-- {} raw-forks", built("host"))).succeeded();
    assert_eq!(
        (lab.counts("trace.tick"), lab.zones("trace.tick")),
        ("work:20000".into(), [20_000, 0, 0])
    );
}

#[test]
fn an_exec_keeps_its_tail() {
    let lab = Lab::new();
    lab.trace(&format!("-- {} exec", built("host"))).succeeded();
    assert_eq!(lab.counts("trace.tick"), "work:100");

    let collector = lab.listen("--once -o cut.tick");
    outcome(&lab, "exec", &format!("TICKSCOPE_ADDR={}", collector.address));
    collector.process.wait().succeeded();
    assert_eq!(lab.counts("cut.tick"), "work:100");
    assert!(lab.collector("info cut.tick").stdout.contains("a kill, `_exit` or `exec`"));
}

#[test]
fn a_tight_limit_or_any_value_gives_one_line() {
    let (lab, address) = (Lab::new(), unused_address());
    let mut host =
        lab.command(&built("host"), &format!("TICKSCOPE_ADDR={address} tight-address-space"));
    Running::start(&mut host).wait().said(0, "not recording: it takes 208 MiB");

    let values =
        ["18446744073709551615s 1000ms", "1e400", "-1", "99999999999999999999EiB", "\u{1b}[2J\n"];
    let variables =
        ["", "_ADDR", "_FILE", "_MEMORY", "_ON_FULL", "_EXIT_WAIT", "_HANDLERS", "_CLOCK"];
    for (variable, value) in
        variables.iter().flat_map(|variable| values.map(|value| (variable, value)))
    {
        let mut program = lab.command(
            &built("program"),
            &format!("TICKSCOPE_ADDR={address} TICKSCOPE_QUIET=1 zones=1"),
        );
        let done = Running::start(program.env(format!("TICKSCOPE{variable}"), value)).wait();
        assert!(
            done.status == 0 && done.stderr.lines().count() <= 1,
            "{variable}={value}: {done:?}"
        );
    }
}

#[test]
fn the_fields_of_open_zones_stay_within_the_budget_and_in_the_trace() {
    let lab = Lab::new();
    let settings = "TICKSCOPE_MEMORY=4MiB TICKSCOPE_ON_FULL=wait";
    let done = lab.trace(&format!("{settings} -- {} fills-open-zones", built("host")));
    // Each of its 40 threads has a stack and a copy of the text.
    assert!(done.numbers()[0] < 4096 + 40 * 100 && !done.stderr.contains("warning"), "{done:?}");
    let zones = lab.events("trace.json", "X");
    let lengths = zones.iter().filter_map(|zone| zone["args"]["text"].as_str()).map(str::len);
    assert_eq!(lengths.collect::<Vec<_>>(), [60_000; 280]);
}

#[test]
#[cfg(target_arch = "x86_64")]
fn a_counter_that_the_kernel_has_rejected_is_not_read() {
    let lab = Lab::new();
    let folder = "sys/devices/system/clocksource/clocksource0";
    std::fs::create_dir_all(lab.path(folder)).unwrap();
    lab.write(&format!("{folder}/available_clocksource"), "hpet acpi_pm \n");
    let bounds = lab.record("TICKSCOPE_SYSFS=sys timed").succeeded().numbers();
    assert!(lab.collector("info trace.tick").stdout.contains("so the system's clock is read"));
    let nanos = lab.report("trace.tick")["timed"]["total_ns"].as_u64().unwrap();
    assert!((bounds[0] - 20_000..bounds[1] + 20_000).contains(&nanos), "{nanos} {bounds:?}");
}
