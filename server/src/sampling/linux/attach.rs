//! Samples processes that are running already.

use std::fs::File;
use std::net::SocketAddr;
use std::os::unix::ffi::OsStringExt;
use std::time::{Duration, Instant};

use anyhow::{Context, Result, bail};
use procfs::process::{FDTarget, MMPermissions, MMapPath, MemoryMap, Process};
use rustc_hash::FxHashSet;
use rustix::event::{PollFd, PollFlags, Timespec};
use rustix::io::Errno;
use tickscope_wire::meta;

use super::binary::{FileId, VDSO};
use super::namespaces::inner_id;
use super::perf::Rings;
use super::record::{Record, What};
use crate::sampling::Client;
use crate::system;

/// A thread that is not sampled yet may start another, so the threads are listed up to this many times.
const MAX_ROUNDS: usize = 8;
const LOOK_FOR_ENDED: Duration = Duration::from_millis(100);

/// The events on other processes' threads. Closing one leaves no trace in its thread.
#[derive(Default)]
pub(super) struct Attachments {
    events: Vec<File>,
    last_look: Option<Instant>,
}

impl Attachments {
    /// Samples all threads of a process. Returns records of what the process has done before.
    pub(super) fn add(&mut self, rings: &Rings, pid: u32) -> Result<Vec<Record>> {
        let time = system::monotonic_now();
        let leader = Process::new(pid as i32)
            .and_then(|it| it.status())
            .ok()
            .context("there is no such process")?;
        let (pid, process) = (leader.tgid as u32, Process::new(leader.tgid)?);
        let record = |tid, what| Record { time, pid, tid, cpu: 0, what };
        let (mut seen, mut events, mut records) = (FxHashSet::default(), Vec::new(), Vec::new());
        for _ in 0..MAX_ROUNDS {
            let threads: Vec<_> =
                process.tasks()?.flatten().filter(|it| seen.insert(it.tid)).collect();
            if threads.is_empty() {
                break;
            }
            for thread in threads {
                match rings.attach(thread.tid) {
                    Ok(new) => events.extend(new),
                    Err(error) => match Errno::from_io_error(&error) {
                        Some(Errno::SRCH) => continue,
                        Some(Errno::MFILE) => bail!(
                            "each thread takes up to two descriptors for each processor; raise `ulimit -n`"
                        ),
                        Some(Errno::ACCESS | Errno::PERM) => bail!(
                            "the kernel refuses: {error}; it must be a process of the same user that allows debuggers, or the collector needs CAP_PERFMON and CAP_SYS_PTRACE"
                        ),
                        _ => return Err(error.into()),
                    },
                }
                let name = thread.stat().map(|stat| stat.comm).unwrap_or_default();
                records.push(record(thread.tid as u32, What::Found { name }));
            }
        }
        let maps = process.maps().context("cannot read what it has mapped")?;
        records.extend(maps.into_iter().filter_map(code).map(|what| record(pid, what)));
        self.events.extend(events);
        Ok(records)
    }

    /// Closes the events whose threads have ended, with all that those started. Returns whether any is left.
    pub(super) fn forget_ended(&mut self) -> bool {
        if self.last_look.is_none_or(|last| last.elapsed() >= LOOK_FOR_ENDED) {
            self.last_look = Some(Instant::now());
            let mut polled: Vec<_> =
                self.events.iter().map(|it| PollFd::new(it, PollFlags::empty())).collect();
            let _ = rustix::event::poll(&mut polled, Some(&Timespec::default()));
            let have_ended: Vec<_> =
                polled.iter().map(|it| it.revents().contains(PollFlags::HUP)).collect();
            let mut have_ended = have_ended.into_iter();
            self.events.retain(|_| have_ended.next() != Some(true));
        }
        !self.events.is_empty()
    }
}

/// The record that the kernel would have made of a mapping, if that is code.
fn code(map: MemoryMap) -> Option<What> {
    let path = match map.pathname {
        _ if !map.perms.contains(MMPermissions::EXECUTE) => return None,
        MMapPath::Path(path) => path.into_os_string().into_vec(),
        MMapPath::Vdso => VDSO.to_vec(),
        _ => b"//anon".to_vec(),
    };
    let file = FileId { path, device: (map.dev.0 as u32, map.dev.1 as u32), inode: map.inode };
    let (start, end) = map.address;
    Some(What::Map { start, len: end - start, offset: map.offset, file })
}

/// The process that a client is, or `None` if it says that it is on another machine. A client can claim any
/// id, so the kernel must show that this process holds the other end of the connection.
pub(super) fn identify(client: &Client) -> Result<Option<u32>> {
    let boot = |system: &str| {
        system.split("time:").next().unwrap_or_default().split(' ').next().map(str::to_owned)
    };
    if boot(&client.program.boot_id) != boot(&meta::system_identity("self")) {
        return Ok(None);
    }
    // A client in a container has told the id that it has there.
    let claimed = client.program.pid;
    let others = procfs::process::all_processes()?.flatten().filter(|it| it.pid as u32 != claimed);
    let found = (Process::new(claimed as i32).into_iter().chain(others))
        .filter(|process| inner_id(process.pid as u32) == Some(claimed))
        .find(|process| holds_connection(process, client));
    let found = found
        .context("the kernel does not show that a process with that id holds the connection")?;
    Ok(Some(found.pid as u32))
}

fn holds_connection(process: &Process, client: &Client) -> bool {
    let plain = |address: SocketAddr| (address.ip().to_canonical(), address.port());
    let mut sockets = process.tcp().into_iter().chain(process.tcp6()).flatten();
    let ends = (plain(client.peer), plain(client.local));
    let Some(socket) =
        sockets.find(|it| (plain(it.local_address), plain(it.remote_address)) == ends)
    else {
        return false;
    };
    // The SDK's worker has a table of descriptors of its own.
    let mut threads: Vec<_> = process.tasks().into_iter().flatten().flatten().collect();
    threads.sort_by_cached_key(|thread| {
        !thread.stat().is_ok_and(|it| it.comm.starts_with("tickscope"))
    });
    let tables =
        threads.iter().filter_map(|thread| Process::new(thread.tid).and_then(|it| it.fd()).ok());
    tables
        .flatten()
        .flatten()
        .any(|it| matches!(it.target, FDTarget::Socket(inode) if inode == socket.inode))
}
