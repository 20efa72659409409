use std::io::{BufRead, BufReader, Read, Write};
use std::os::unix::process::{CommandExt, ExitStatusExt};
use std::process::{Child, Command, Stdio};
use std::sync::mpsc::{self, Receiver};
use std::sync::{Arc, Once};
use std::thread::{self, JoinHandle};
use std::time::Duration;

use rustix::process::{Pid, Signal};

/// A child process, which is killed if the test ends first.
pub struct Running {
    child: Child,
    lines: Receiver<String>,
    stderr: Option<JoinHandle<String>>,
}

#[derive(Debug)]
pub struct Done {
    /// The exit status, or minus the signal.
    pub status: i32,
    pub stdout: String,
    pub stderr: String,
}

/// A test run in the background ignores these signals, and its children would inherit that. A handler is not
/// inherited, so this installs one that does what the default does.
fn stop_ignoring_signals() {
    static ONCE: Once = Once::new();
    ONCE.call_once(|| {
        for signal in [Signal::INT, Signal::QUIT, Signal::HUP] {
            let always = Arc::new(true.into());
            signal_hook::flag::register_conditional_default(signal.as_raw(), always).unwrap();
        }
    });
}

impl Running {
    pub fn start(command: &mut Command) -> Running {
        stop_ignoring_signals();
        command.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::piped());
        let mut child = command.process_group(0).spawn().unwrap();
        let (stdout, mut stderr) = (child.stdout.take().unwrap(), child.stderr.take().unwrap());
        let (sender, lines) = mpsc::channel();
        thread::spawn(move || {
            BufReader::new(stdout).lines().try_for_each(|line| sender.send(line.unwrap()))
        });
        let stderr = thread::spawn(move || {
            let mut text = String::new();
            stderr.read_to_string(&mut text).unwrap();
            text
        });
        Running { child, lines, stderr: Some(stderr) }
    }

    /// The next line that it prints.
    pub fn line(&mut self) -> String {
        self.line_within(Duration::from_secs(90)).expect("a line on stdout")
    }

    pub fn line_within(&mut self, patience: Duration) -> Option<String> {
        self.lines.recv_timeout(patience).ok()
    }

    /// Lets it pass a `hear` step.
    pub fn tell(&mut self) {
        self.write(b"\n");
    }

    pub fn write(&mut self, bytes: &[u8]) {
        self.child.stdin.as_mut().unwrap().write_all(bytes).unwrap();
    }

    pub fn id(&self) -> u32 {
        self.child.id()
    }

    pub fn signal(&self, signal: Signal) {
        rustix::process::kill_process(Pid::from_child(&self.child), signal).unwrap();
    }

    pub fn is_running(&mut self) -> bool {
        self.child.try_wait().unwrap().is_none()
    }

    pub fn stop(mut self, signal: Signal) -> Done {
        self.signal(signal);
        super::wait_until("a process has stopped", || !self.is_running());
        self.wait()
    }

    pub fn wait(mut self) -> Done {
        drop(self.child.stdin.take());
        super::wait_until("a process has ended", || !self.is_running());
        let status = self.child.wait().unwrap();
        Done {
            status: status.code().unwrap_or_else(|| -status.signal().unwrap()),
            stdout: self.lines.iter().map(|line| line + "\n").collect(),
            stderr: self.stderr.take().unwrap().join().unwrap(),
        }
    }
}

impl Drop for Running {
    fn drop(&mut self) {
        if self.is_running() {
            let _ = rustix::process::kill_process_group(Pid::from_child(&self.child), Signal::KILL);
            let _ = self.child.wait();
        }
    }
}

impl Done {
    #[track_caller]
    pub fn succeeded(self) -> Done {
        assert_eq!(self.status, 0, "{self:#?}");
        self
    }

    /// It ended with this status, and one line on stderr that holds `text`.
    #[track_caller]
    pub fn said(&self, status: i32, text: &str) {
        let is_right =
            self.status == status && self.stderr.lines().count() == 1 && self.stderr.contains(text);
        assert!(is_right, "expected status {status} and one line with {text:?}: {self:#?}");
    }

    #[track_caller]
    pub fn mentioned(&self, text: &str) {
        assert!(self.stderr.contains(text), "expected {text:?}: {self:#?}");
    }

    pub fn numbers(&self) -> Vec<u64> {
        self.stdout.split_whitespace().map(|word| word.parse().unwrap()).collect()
    }
}
