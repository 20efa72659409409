//! The shell in which the commands of one page run.

use std::os::unix::fs::symlink;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::sync::LazyLock;

use regex::Regex;

use super::page::ROOT;
use crate::c_api::CORE;
use crate::support::{COLLECTOR, Lab, Running, built, unused_address};

const TARGET: &str = env!("CARGO_TARGET_TMPDIR");
const DEFAULT_PORT: &str = "7186";
/// The shell prints this after each command, and then the command's status.
const END: &str = "the command has ended with ";

/// The examples. Only their own code is compiled again, and optimised, since an unoptimised frame
/// takes ten times too long. The binaries that other tests run stay as they are.
static EXAMPLES: LazyLock<Vec<PathBuf>> = LazyLock::new(|| {
    let sources = std::fs::read_dir(ROOT.join("examples/src/bin")).unwrap();
    let names: Vec<_> =
        sources.map(|it| it.unwrap().path().file_stem().unwrap().to_owned()).collect();
    let dependencies = Path::new(&built("program")).ancestors().nth(2).unwrap().to_owned();
    let target = Path::new(TARGET).join("manual");
    let mut cargo = Command::new(env!("CARGO"));
    cargo.args(["build", "-q", "-p", "tickscope-test-programs", "-p", "tickscope-examples"]);
    cargo.args(["--features", "tracing-enabled"]);
    cargo.args(["--config", "profile.dev.package.tickscope-examples.opt-level=2"]);
    cargo.args(names.iter().flat_map(|name| ["--bin".as_ref(), name.as_os_str()]));
    cargo.env("CARGO_TARGET_DIR", &target).env("CARGO_BUILD_BUILD_DIR", dependencies);
    assert!(cargo.status().unwrap().success());
    names.iter().map(|name| target.join("debug").join(name)).collect()
});

pub struct Shell {
    /// Dropping it kills what a page has left running, before the folder is removed.
    bash: Running,
    /// It stands in for the default address, for the collector and for the programs.
    address: String,
    _folder: Lab,
}

impl Shell {
    pub fn new() -> Shell {
        let (lab, address) = (Lab::new(), unused_address());
        for folder in ["examples", "sdk"] {
            symlink(ROOT.join(folder), lab.path(folder)).unwrap();
        }
        let release = lab.path("target/release");
        std::fs::create_dir_all(&release).unwrap();
        for program in EXAMPLES.iter().map(PathBuf::as_path).chain([Path::new(COLLECTOR)]) {
            symlink(program, release.join(program.file_name().unwrap())).unwrap();
        }

        std::fs::create_dir(lab.path("bin")).unwrap();
        symlink(COLLECTOR, lab.path("bin/collector")).unwrap();
        symlink(ROOT.join("server/tests/e2e/manual/cargo"), lab.path("bin/cargo")).unwrap();
        let mut command = lab.command("bash", &format!("TICKSCOPE_ADDR={address}"));
        let path = format!("{}:{}", lab.path("bin").display(), std::env::var("PATH").unwrap());
        command.env("PATH", path).env("REAL_CARGO", env!("CARGO")).env("CHECKOUT", &*ROOT);
        let mut bash = Running::start(&mut command);
        bash.write(b"exec 2>&1; set -o pipefail\n");
        Shell { bash, address, _folder: lab }
    }

    /// Returns the command's status, and all that it printed.
    pub fn run(&mut self, command: &str) -> (i32, String) {
        let command = self.adapted(command);
        assert!(!command.contains(DEFAULT_PORT), "`{command}` would use the default port");
        assert!(!command.contains(" ~"), "`{command}` would use the home folder");
        let mut printed = String::new();
        if let Some(greeting) = greeting_of_server(&command) {
            // Its line on stdout shows that it serves, and then it is stopped as by Ctrl-C.
            self.send(&format!("{command} & server=$!"));
            while !printed.contains(greeting) && !printed.contains("error:") {
                printed += &(self.bash.line() + "\n");
            }
            self.send(&format!("kill $server; wait $server; echo {END}$?"));
        } else {
            // A subshell ends at the first command of a loop that fails.
            let is_loop = command.starts_with("for ");
            let (open, close) = if is_loop { ("(set -e;", ")") } else { ("{", "}") };
            self.send(&format!("{open} {command}\n{close} </dev/null; echo {END}$?"));
        }
        loop {
            let line = self.bash.line();
            match line.split_once(END) {
                Some((rest, status)) => return (status.parse().unwrap(), printed + rest),
                None => printed += &(line + "\n"),
            }
        }
    }

    fn send(&mut self, line: &str) {
        self.bash.write(format!("{line}\n").as_bytes());
    }

    /// The command with an address of its own, no browser, and the C core that other tests build.
    fn adapted(&self, command: &str) -> String {
        let listen = Regex::new(r"--listen( [^- ]\S*)?").unwrap();
        let mut command =
            listen.replace_all(command, format!("--listen {}", self.address)).into_owned();
        if has_viewer(&command) {
            command += " --no-open";
        }
        if command.starts_with("cmake -S") {
            // Its first build may take longer than the wait for a line.
            LazyLock::force(&CORE);
            command +=
                &format!(" -DTICKSCOPE_CARGO=$REAL_CARGO -DTICKSCOPE_TARGET_DIR='{TARGET}/c'");
        }
        command
    }
}

fn has_viewer(command: &str) -> bool {
    command.contains("collector view ") || command.contains(" --view")
}

/// For a command that runs until Ctrl-C, a part of the line that it prints once it serves.
fn greeting_of_server(command: &str) -> Option<&'static str> {
    let ends_alone = command.contains("--once") || command.starts_with("timeout ");
    if has_viewer(command) {
        Some("http://")
    } else {
        (command.contains("--listen") && !ends_alone).then_some("listening on ")
    }
}
