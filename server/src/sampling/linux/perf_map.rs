//! The names that a runtime gives its code in `/tmp/perf-PID.map`.

use std::collections::BTreeMap;
use std::fs::File;
use std::io::{BufRead, BufReader, Read};
use std::os::unix::fs::MetadataExt;

use rustix::fs::{Mode, OFlags};

use super::namespaces::inner_id;

/// The most of a map that is read.
const MAX_BYTES: u64 = 256 << 20;

#[derive(Default)]
pub(super) struct PerfMap {
    pid: u32,
    /// The file stays open, since the runtime goes on writing it.
    file: Option<BufReader<std::io::Take<File>>>,
    /// A line whose end is not written yet.
    line: Vec<u8>,
    /// The end and the name of each function, by its start.
    functions: BTreeMap<u64, (u64, String)>,
    /// Whether the file may have more than what is read.
    pub may_have_grown: bool,
}

impl PerfMap {
    pub(super) fn of(pid: u32) -> PerfMap {
        PerfMap { pid, may_have_grown: true, ..PerfMap::default() }
    }

    pub(super) fn name(&mut self, address: u64) -> Option<&str> {
        if std::mem::take(&mut self.may_have_grown) {
            self.read_on();
        }
        let (_, (end, name)) = self.functions.range(..=address).next_back()?;
        (address < *end).then_some(name)
    }

    fn read_on(&mut self) {
        self.file =
            self.file.take().or_else(|| Some(BufReader::new(open(self.pid)?.take(MAX_BYTES))));
        let Some(file) = &mut self.file else { return };
        while file.read_until(b'\n', &mut self.line).is_ok() && self.line.ends_with(b"\n") {
            if let Some((start, end, name)) = parse(&String::from_utf8_lossy(&self.line)) {
                // New code takes the place of old.
                self.functions.extract_if(start..end, |_, _| true).for_each(drop);
                self.functions.insert(start, (end, name.to_owned()));
            }
            self.line.clear();
        }
    }
}

/// Opens the map of a process. Anybody can put a link or a pipe there, or a file for another's process.
fn open(pid: u32) -> Option<File> {
    let owner = std::fs::metadata(format!("/proc/{pid}")).map(|process| process.uid());
    let path = match inner_id(pid)
        .filter(|_| std::fs::exists(format!("/proc/{pid}/root/")).unwrap_or(false))
    {
        Some(inner) => format!("/proc/{pid}/root/tmp/perf-{inner}.map"),
        None => format!("/tmp/perf-{pid}.map"),
    };
    let flags = OFlags::RDONLY | OFlags::NOFOLLOW | OFlags::NONBLOCK | OFlags::CLOEXEC;
    let file = File::from(rustix::fs::open(path, flags, Mode::empty()).ok()?);
    let owners = [owner.ok(), Some(rustix::process::getuid().as_raw())];
    file.metadata().is_ok_and(|it| it.is_file() && owners.contains(&Some(it.uid()))).then_some(file)
}

/// A line has a start and a length in hexadecimal, and then a name.
fn parse(line: &str) -> Option<(u64, u64, &str)> {
    let mut parts = line.trim().splitn(3, ' ');
    let mut number = || u64::from_str_radix(parts.next()?.trim_start_matches("0x"), 16).ok();
    let (start, len) = (number()?, number()?);
    Some((start, start.checked_add(len)?, parts.next()?))
}
