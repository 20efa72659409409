//! A scratch folder, and the processes that a test starts in it.

use std::io::{BufRead, BufReader, Read, Write};
use std::path::{Path, PathBuf};
use std::process::{Child, ChildStdout, Command, Stdio};
use std::time::{Duration, Instant};

use serde_json::Value;

pub const PROGRAM: &str = "portable-program";

/// The words that start one of our binaries: its path, after the emulator if the system needs one.
fn launcher(name: &str) -> Vec<String> {
    let path = std::env::current_exe().unwrap().parent().unwrap().with_file_name(name);
    let path = path.with_extension(std::env::consts::EXE_EXTENSION);
    assert!(path.exists(), "{} must be built first", path.display());
    std::env::var("PORTABLE_TEST_EMULATOR")
        .into_iter()
        .chain([path.display().to_string()])
        .collect()
}

pub fn wait_until(what: &str, mut is_so: impl FnMut() -> bool) {
    let began = Instant::now();
    while !is_so() {
        assert!(began.elapsed() < Duration::from_secs(90), "gave up waiting until {what}");
        std::thread::sleep(Duration::from_millis(10));
    }
}

pub struct Lab(tempfile::TempDir);

impl Lab {
    pub fn new() -> Lab {
        Lab(tempfile::tempdir().unwrap())
    }

    pub fn path(&self, name: &str) -> PathBuf {
        self.0.path().join(name)
    }

    /// The names in a folder, in order.
    pub fn files(&self, folder: impl AsRef<Path>) -> Vec<String> {
        let entries = std::fs::read_dir(self.0.path().join(folder)).unwrap();
        let mut names: Vec<_> =
            entries.map(|entry| entry.unwrap().file_name().into_string().unwrap()).collect();
        names.sort();
        names
    }

    /// Starts one of our binaries, in a console or a process group of its own. `arguments` is split at
    /// spaces. Words that begin with `TICKSCOPE` set variables, and [`PROGRAM`] stands for its path.
    pub fn start(&self, name: &str, arguments: &str) -> Running {
        let words = launcher(name);
        let mut command = Command::new(&words[0]);
        command.args(&words[1..]).current_dir(self.0.path()).env("RUST_BACKTRACE", "0");
        command.envs(
            ["TMPDIR", "TMP", "XDG_CACHE_HOME", "LOCALAPPDATA"]
                .map(|variable| (variable, self.0.path())),
        );
        for (variable, _) in std::env::vars().filter(|(name, _)| name.starts_with("TICKSCOPE")) {
            command.env_remove(variable);
        }
        for word in arguments.split_whitespace() {
            match word.split_once('=').filter(|_| word.starts_with("TICKSCOPE")) {
                Some((variable, value)) => command.env(variable, value),
                None if word == PROGRAM => command.args(launcher(PROGRAM)),
                None => command.arg(word),
            };
        }
        #[cfg(unix)]
        std::os::unix::process::CommandExt::process_group(&mut command, 0);
        #[cfg(windows)]
        std::os::windows::process::CommandExt::creation_flags(
            &mut command,
            windows_sys::Win32::System::Threading::CREATE_NO_WINDOW,
        );
        let mut child = command
            .stdin(Stdio::piped())
            .stdout(Stdio::piped())
            .stderr(Stdio::piped())
            .spawn()
            .unwrap();
        Running { stdout: BufReader::new(child.stdout.take().unwrap()), child }
    }

    /// Runs the collector, which must succeed, and returns what it printed on stdout.
    #[track_caller]
    pub fn collector(&self, arguments: &str) -> String {
        self.start("collector", arguments).succeed().stdout
    }

    /// Starts a collector on a free port, and returns it with its address.
    pub fn listen(&self, arguments: &str) -> (Running, String) {
        let mut collector = self.start("collector", &format!("--listen 127.0.0.1:0 {arguments}"));
        let address = collector.line_after("listening on ");
        (collector, address)
    }

    /// Starts the program. Its exit is patient, since the machine may be busy.
    pub fn program(&self, address: &str, steps: &str) -> Running {
        self.start(PROGRAM, &format!("TICKSCOPE_ADDR={address} TICKSCOPE_EXIT_WAIT=60s {steps}"))
    }

    /// Starts the program under `collector run`, which writes `trace.tick`.
    pub fn run(&self, steps: &str) -> Running {
        self.start("collector", &format!("run -o trace.tick -- {PROGRAM} {steps}"))
    }

    /// Presses Ctrl-C for a process and its children.
    pub fn interrupt(&self, process: &Running) {
        self.start(PROGRAM, &format!("interrupt={}", process.child.id())).succeed();
    }

    #[track_caller]
    pub fn json(&self, arguments: &str) -> Value {
        serde_json::from_str(&self.collector(arguments)).unwrap()
    }

    /// What `info` says of a trace: its zones kept, dropped and unfinished, and how its first process ended.
    #[track_caller]
    pub fn outcome(&self, file: &str) -> ([u64; 3], String) {
        let info = self.json(&format!("info {file} --json"));
        let zones =
            ["zones", "dropped_zones", "unfinished_zones"].map(|key| info[key].as_u64().unwrap());
        (zones, info["process_list"][0]["ending"].as_str().unwrap_or_default().to_owned())
    }

    /// Each zone's name with its count, as `a:1 b:2`.
    #[track_caller]
    pub fn counts(&self, file: &str) -> String {
        let rows = self.json(&format!("report {file} --json"));
        let count = |row: &Value| format!("{}:{}", row["name"].as_str().unwrap(), row["count"]);
        let mut counts: Vec<_> = rows.as_array().unwrap().iter().map(count).collect();
        counts.sort();
        counts.join(" ")
    }
}

/// A process, which is killed when this is dropped.
pub struct Running {
    child: Child,
    stdout: BufReader<ChildStdout>,
}

pub struct Done {
    /// On Unix, that of a process which a signal has ended is 128 plus the signal, as in a shell.
    pub status: u32,
    pub stdout: String,
    pub stderr: String,
}

impl Running {
    /// Reads the next line of stdout, and returns what follows `prefix` in it.
    #[track_caller]
    pub fn line_after(&mut self, prefix: &str) -> String {
        let mut line = String::new();
        self.stdout.read_line(&mut line).unwrap();
        line.trim_end()
            .strip_prefix(prefix)
            .unwrap_or_else(|| panic!("{line:?} is not {prefix:?}"))
            .to_owned()
    }

    pub fn send(&mut self, bytes: &[u8]) {
        self.child.stdin.as_mut().unwrap().write_all(bytes).unwrap();
    }

    pub fn close_stdin(&mut self) {
        self.child.stdin = None;
    }

    pub fn has_ended(&mut self) -> bool {
        self.child.try_wait().unwrap().is_some()
    }

    pub fn wait(mut self) -> Done {
        fn read_all(mut stream: impl Read) -> String {
            std::io::read_to_string(&mut stream).unwrap()
        }
        let Running { child, stdout } = &mut self;
        let stderr = child.stderr.take().unwrap();
        std::thread::scope(|scope| {
            let (stdout, stderr) =
                (scope.spawn(|| read_all(stdout)), scope.spawn(|| read_all(stderr)));
            let deadline = Instant::now() + Duration::from_secs(90);
            while child.try_wait().unwrap().is_none() && Instant::now() < deadline {
                std::thread::sleep(Duration::from_millis(10));
            }
            let _ = child.kill();
            let status = child.wait().unwrap();
            #[cfg(unix)]
            let code = std::os::unix::process::ExitStatusExt::signal(&status)
                .map(|signal| 128 + signal)
                .or(status.code());
            #[cfg(windows)]
            let code = status.code();
            Done {
                status: code.unwrap() as u32,
                stdout: stdout.join().unwrap(),
                stderr: stderr.join().unwrap(),
            }
        })
    }

    #[track_caller]
    pub fn succeed(self) -> Done {
        let done = self.wait();
        assert_eq!(done.status, 0, "{}", done.stderr);
        done
    }
}

impl Drop for Running {
    fn drop(&mut self) {
        let _ = (self.child.kill(), self.child.wait());
    }
}
