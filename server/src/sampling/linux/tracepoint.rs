//! Finds the tracepoint at which the kernel makes a thread ready to run.

use std::fs::File;
use std::os::fd::OwnedFd;
use std::os::unix::fs::MetadataExt;

use rustix::fs::{Mode, OFlags};
use rustix::mount::{self, FsMountFlags, FsOpenFlags, MountAttrFlags};

const FORMAT: &str = "events/sched/sched_waking/format";
/// The inode of the machine's own namespace of process ids, which a tracepoint's ids belong to.
const FIRST_NAMESPACE: u64 = 0xefff_fffc;

#[derive(Clone, Copy)]
pub(super) struct Waking {
    pub id: u64,
    /// Where the woken thread's id lies in its data.
    pub woken_at: usize,
}

impl Waking {
    /// `None` if this user may not see it, or its ids would mean other threads here.
    pub(super) fn find() -> Option<Waking> {
        std::fs::metadata("/proc/self/ns/pid").ok().filter(|it| it.ino() == FIRST_NAMESPACE)?;
        let mounted = File::open(format!("/sys/kernel/tracing/{FORMAT}")).ok();
        let format =
            std::io::read_to_string(mounted.or_else(|| Some(unmounted().ok()?.into()))?).ok()?;
        let id = format.split_once("ID: ")?.1.lines().next()?.parse().ok()?;
        let woken_at = format.split_once(" pid;\toffset:")?.1.split(';').next()?.parse().ok()?;
        Some(Waking { id, woken_at })
    }
}

/// Opens the format in a tracefs that is attached nowhere, and so leaves the machine as it was.
fn unmounted() -> rustix::io::Result<OwnedFd> {
    let context = mount::fsopen("tracefs", FsOpenFlags::FSOPEN_CLOEXEC)?;
    mount::fsconfig_create(&context)?;
    let root = mount::fsmount(&context, FsMountFlags::FSMOUNT_CLOEXEC, MountAttrFlags::empty())?;
    rustix::fs::openat(root, FORMAT, OFlags::RDONLY | OFlags::CLOEXEC, Mode::empty())
}
