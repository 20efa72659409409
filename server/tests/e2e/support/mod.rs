//! A scratch folder, and the processes that a test starts in it.

pub mod packets;
mod process;
pub mod raw_client;

use std::collections::BTreeMap;
use std::io::Write;
use std::net::TcpListener;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::sync::LazyLock;
use std::time::{Duration, Instant};

pub use process::{Done, Running};
use serde_json::Value;

pub const COLLECTOR: &str = env!("CARGO_BIN_EXE_collector");
const PERFETTO: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/tests/perfetto/perfetto-sql");

/// The folder of the test programs and the examples. `program-off` is built without the feature.
static PROGRAMS: LazyLock<PathBuf> = LazyLock::new(|| {
    let target = Path::new(env!("CARGO_TARGET_TMPDIR")).join("programs");
    let build = |arguments: [&str; 2]| {
        let mut cargo = Command::new(env!("CARGO"));
        cargo.args(["build", "-q", "-p", "tickscope-test-programs", "-p", "tickscope-examples"]);
        assert!(cargo.args(arguments).env("CARGO_TARGET_DIR", &target).status().unwrap().success());
    };
    let folder = target.join("debug");
    build(["--bin", "program"]);
    std::fs::rename(folder.join("program"), folder.join("program-off")).unwrap();
    build(["--features", "tracing-enabled"]);
    folder
});

pub fn built(name: &str) -> String {
    PROGRAMS.join(name).display().to_string()
}

pub fn shared(path: &str) -> PathBuf {
    let shared = std::env::var_os("TICKSCOPE_SHARED").expect("TICKSCOPE_SHARED is set");
    Path::new(&shared).join(path)
}

/// A loopback address at which nobody listens. Each has a host of its own, so that no other test
/// can be given its port meanwhile.
pub fn unused_address() -> String {
    static NEXT: std::sync::atomic::AtomicU8 = std::sync::atomic::AtomicU8::new(2);
    let host = NEXT.fetch_add(1, std::sync::atomic::Ordering::Relaxed);
    let network = std::process::id() % 200 + 1;
    TcpListener::bind(format!("127.0.{network}.{host}:0"))
        .unwrap()
        .local_addr()
        .unwrap()
        .to_string()
}

/// Says that the running test is skipped. It writes to stderr itself, since the harness hides `eprintln!`.
pub fn say_skipped(reason: &str) {
    let test = std::thread::current().name().unwrap_or_default().to_owned();
    std::io::stderr().write_all(format!("SKIPPED {test}: {reason}\n").as_bytes()).unwrap();
}

/// Whether the kernel forbids sampling. A test that samples returns if it does.
pub fn cannot_sample() -> bool {
    static REFUSAL: LazyLock<Option<String>> = LazyLock::new(|| {
        let done = Lab::new().collector("run --sample -o t.tick -- true");
        // Any other error, such as an invalid argument, is a fault of ours.
        let is_forbidden = |line: &&str| {
            ["1", "13", "38"].iter().any(|errno| line.contains(&format!("(os error {errno})")))
        };
        done.stderr.lines().find(is_forbidden).map(str::to_owned)
    });
    REFUSAL.as_deref().inspect(|reason| say_skipped(reason)).is_some()
}

pub fn wait_until(what: &str, mut is_so: impl FnMut() -> bool) {
    let began = Instant::now();
    while !is_so() {
        assert!(began.elapsed() < Duration::from_secs(90), "gave up waiting until {what}");
        std::thread::sleep(Duration::from_millis(5));
    }
}

pub struct Lab(tempfile::TempDir);

/// A collector that is listening.
pub struct Listening {
    pub process: Running,
    pub address: String,
}

impl Lab {
    pub fn new() -> Lab {
        Lab(tempfile::tempdir().unwrap())
    }

    /// A folder that holds `program` under another name. That is a hard link, because a debug build is
    /// large, and a file that was just written cannot be run while any other test's child has it open.
    pub fn with_program(program: &str, name: &str) -> Lab {
        let lab = Lab(tempfile::tempdir_in(env!("CARGO_TARGET_TMPDIR")).unwrap());
        std::fs::hard_link(program, lab.path(name)).unwrap();
        lab
    }

    /// Puts another program in a file's place, as an update does.
    pub fn replace_program(&self, name: &str, program: &str) {
        std::fs::remove_file(self.path(name)).unwrap();
        std::fs::hard_link(program, self.path(name)).unwrap();
    }

    pub fn path(&self, name: &str) -> PathBuf {
        self.0.path().join(name)
    }

    /// The names in a folder, hidden ones too.
    pub fn files(&self, folder: &str) -> Vec<String> {
        let entries = std::fs::read_dir(self.path(folder)).unwrap();
        let mut names: Vec<_> =
            entries.map(|entry| entry.unwrap().file_name().into_string().unwrap()).collect();
        names.sort();
        names
    }

    /// `arguments` is split at spaces. Words that begin with `TICKSCOPE` set variables.
    pub fn command(&self, program: &str, arguments: &str) -> Command {
        let mut command = Command::new(program);
        command.current_dir(self.0.path()).env("TMPDIR", self.0.path()).env("RUST_BACKTRACE", "0");
        command.env("XDG_CACHE_HOME", Path::new(env!("CARGO_TARGET_TMPDIR")).join("cache"));
        for (variable, _) in std::env::vars().filter(|(name, _)| name.starts_with("TICKSCOPE")) {
            command.env_remove(variable);
        }
        for word in arguments.split_whitespace() {
            match word.split_once('=').filter(|_| word.starts_with("TICKSCOPE")) {
                Some((variable, value)) => command.env(variable, value),
                None => command.arg(word),
            };
        }
        command
    }

    pub fn collector(&self, arguments: &str) -> Done {
        Running::start(&mut self.command(COLLECTOR, arguments)).wait()
    }

    /// Starts the test program. Exit is patient by default, since the machine may be busy.
    pub fn program(&self, address: &str, steps: &str) -> Running {
        let arguments = format!("TICKSCOPE_ADDR={address} TICKSCOPE_EXIT_WAIT=60s {steps}");
        Running::start(&mut self.command(&built("program"), &arguments))
    }

    pub fn listen_at(&self, address: &str, arguments: &str) -> Listening {
        Listening::start(&mut self.command(COLLECTOR, &format!("--listen {address} {arguments}")))
    }

    pub fn listen(&self, arguments: &str) -> Listening {
        self.listen_at("127.0.0.1:0", arguments)
    }

    /// Records the steps under `--listen`, into `trace.tick` and `trace.json`.
    pub fn record(&self, steps: &str) -> Done {
        let collector = self.listen("--once --force -o trace.json");
        let done = self.program(&collector.address, steps).wait();
        collector.process.wait().succeeded();
        done
    }

    /// Records the steps under `run`, into `trace.tick`.
    pub fn run(&self, steps: &str) -> Done {
        self.collector(&format!("run --force -o trace.tick -- {} {steps}", built("program")))
    }

    /// Records any command under `run`, into `trace.tick` and `trace.json`.
    pub fn trace(&self, command: &str) -> Done {
        self.collector(&format!("run --force -o trace.json {command}"))
    }

    /// Runs a tool of the system, which must succeed.
    pub fn tool(&self, program: &str, arguments: &str) -> String {
        let output = self.command(program, arguments).output().unwrap();
        assert!(
            output.status.success(),
            "{program} {arguments}: {}",
            String::from_utf8_lossy(&output.stderr)
        );
        String::from_utf8(output.stdout).unwrap()
    }

    /// Builds a C++ example with CMake, and returns its path.
    pub fn build_example(&self, name: &str, option: &str) -> String {
        let (root, target) = (env!("CARGO_MANIFEST_DIR"), env!("CARGO_TARGET_TMPDIR"));
        let options = format!(
            "-DCMAKE_BUILD_TYPE=Release -DTICKSCOPE_ENABLE={option} -DTICKSCOPE_TARGET_DIR={target}/c"
        );
        self.tool("cmake", &format!("-S {root}/../examples/{name} -B {option} {options}"));
        self.tool("cmake", &format!("--build {option}"));
        format!("./{option}/{name}")
    }

    pub fn json(&self, arguments: &str) -> Value {
        serde_json::from_str(&self.collector(arguments).succeeded().stdout).unwrap()
    }

    pub fn info(&self, file: &str) -> Value {
        self.json(&format!("info {file} --json"))
    }

    /// Zones kept, dropped and unfinished.
    pub fn zones(&self, file: &str) -> [u64; 3] {
        let info = self.info(file);
        ["zones", "dropped_zones", "unfinished_zones"].map(|key| info[key].as_u64().unwrap())
    }

    pub fn report(&self, file: &str) -> BTreeMap<String, Value> {
        let rows = self.json(&format!("report {file} --json"));
        let mut named = BTreeMap::new();
        for row in rows.as_array().unwrap() {
            let name = row["name"].as_str().unwrap().to_owned();
            // The host and each device have rows of their own.
            let key = if named.contains_key(&name) {
                format!("{name} on {}", row["device"])
            } else {
                name
            };
            named.insert(key, row.clone());
        }
        named
    }

    /// Each zone's name with its count, as `a:1 b:2`.
    pub fn counts(&self, file: &str) -> String {
        let counts =
            self.report(file).into_iter().map(|(name, row)| format!("{name}:{}", row["count"]));
        counts.collect::<Vec<_>>().join(" ")
    }

    /// Each path of async spans with its count, as `a:1 a/b:2`. `file` may be followed by a selection.
    pub fn span_paths(&self, file: &str) -> String {
        let (mut path, mut counts) = (Vec::new(), BTreeMap::new());
        for row in self.json(&format!("report {file} --async --tree --json")).as_array().unwrap() {
            path.truncate(row["depth"].as_u64().unwrap() as usize);
            path.push(row["name"].as_str().unwrap().to_owned());
            counts.insert(path.join("/"), row["count"].clone());
        }
        counts.iter().map(|(path, count)| format!("{path}:{count}")).collect::<Vec<_>>().join(" ")
    }

    pub fn write(&self, file: &str, bytes: impl AsRef<[u8]>) {
        std::fs::write(self.path(file), bytes).unwrap();
    }

    /// Writes zones as a JSON trace. Each is `name thread start duration`, in microseconds.
    pub fn write_zones(&self, file: &str, zones: impl IntoIterator<Item = impl AsRef<str>>) {
        let events = zones.into_iter().map(|zone| {
            let [name, tid, ts, dur] = *zone.as_ref().split(' ').collect::<Vec<_>>() else {
                panic!()
            };
            format!(r#"{{"ph":"X","name":"{name}","pid":1,"tid":{tid},"ts":{ts},"dur":{dur}}}"#)
        });
        self.write(file, format!("[{}]", events.collect::<Vec<_>>().join(",\n")));
    }

    /// Some keys of each object that a command prints, as `a b; c d`.
    pub fn columns(&self, arguments: &str, keys: &[&str]) -> String {
        let cell = |value: &Value| value.as_str().map_or(value.to_string(), str::to_owned);
        let row =
            |row: &Value| keys.iter().map(|key| cell(&row[key])).collect::<Vec<_>>().join(" ");
        self.json(arguments).as_array().unwrap().iter().map(row).collect::<Vec<_>>().join("; ")
    }

    pub fn read_json(&self, file: &str) -> Value {
        serde_json::from_slice(&std::fs::read(self.path(file)).unwrap()).unwrap()
    }

    /// The events of a JSON file that have this phase.
    pub fn events(&self, file: &str, phase: &str) -> Vec<Value> {
        let Value::Array(events) = self.read_json(file)["traceEvents"].take() else { panic!() };
        events.into_iter().filter(|event| event["ph"] == phase).collect()
    }

    /// Perfetto's answers, each as rows of cells joined by `|`. The import must be clean.
    pub fn perfetto<const N: usize>(&self, file: &str, queries: [&str; N]) -> [Vec<String>; N] {
        // Those that are left out tell how Chromium recorded a trace, and nothing of its import.
        let errors =
            "select count(*), group_concat(name) from stats where severity != 'info' and value > 0
             and name not glob 'config_*' and name not glob 'traced_*'";
        let mut command = Command::new(PERFETTO);
        command.arg("--no-header").arg(self.path(file)).arg(errors).args(queries);
        let output = Running::start(&mut command).wait().succeeded().stdout;
        let mut tables = output.split("\n\n");
        let errors = tables.next().unwrap();
        assert!(errors.starts_with("0\t"), "Perfetto's import errors: {errors}");
        queries.map(|_| tables.next().unwrap().lines().map(|row| row.replace('\t', "|")).collect())
    }
}

impl Listening {
    pub fn start(command: &mut Command) -> Listening {
        // Building may take longer than a collector's patience with anything.
        LazyLock::force(&PROGRAMS);
        let mut process = Running::start(command);
        let line = process.line();
        let address =
            line.strip_prefix("listening on ").unwrap_or_else(|| panic!("{line}")).to_owned();
        Listening { process, address }
    }
}
