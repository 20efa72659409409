//! Finds the file that a process has mapped. In a container its path means another file or none, and
//! after an update it means the new build.

use std::ffi::OsStr;
use std::fs::File;
use std::hash::{Hash, Hasher};
use std::io::Write;
use std::ops::Range;
use std::os::fd::AsRawFd;
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::{FileExt, MetadataExt};
use std::path::{Path, PathBuf};

use procfs::process::{MMapPath, Process};
use rustix::fs::MemfdFlags;

/// The code that the kernel maps into every process, as the kernel calls it.
pub(super) const VDSO: &[u8] = b"[vdso]";

/// A mapped file, as the kernel names it.
#[derive(Clone, PartialEq, Eq, Hash)]
pub(super) struct FileId {
    pub path: Vec<u8>,
    /// The major and the minor number of the file's device.
    pub device: (u32, u32),
    pub inode: u64,
}

pub(super) struct BinaryFile {
    /// The file's name, without its folder.
    pub name: String,
    /// The file, which is held open since an update may replace it at any time.
    file: Option<File>,
    /// The path and the inode that the file had, if it has a path here. Debug files are sought
    /// beside that path.
    place: Option<(PathBuf, u64)>,
}

impl BinaryFile {
    /// Finds the file that the process `pid` has mapped at these addresses.
    pub(super) fn find(id: &FileId, pid: u32, addresses: &Range<u64>) -> BinaryFile {
        let bytes = id.path.strip_suffix(b" (deleted)").unwrap_or(&id.path);
        let path = Path::new(OsStr::from_bytes(bytes));
        let name = path.file_name().unwrap_or_default().to_string_lossy().into_owned();
        let is_it = |path: &Path| has_inode(path, id.inode);
        if path.is_absolute() && is_it(path) {
            return BinaryFile {
                name,
                file: File::open(path).ok(),
                place: Some((path.into(), id.inode)),
            };
        }
        let within = PathBuf::from(OsStr::from_bytes(
            &[format!("/proc/{pid}/root").as_bytes(), bytes].concat(),
        ));
        let executable = PathBuf::from(format!("/proc/{pid}/exe"));
        let file = match bytes {
            VDSO => copy_of_vdso(),
            _ if is_it(&executable) => File::open(executable).ok(),
            // Some file systems show the kernel another inode than they show programs.
            _ if path.is_absolute() && bytes == id.path && within.is_file() => {
                File::open(within).ok()
            }
            _ if id.inode != 0 => open_nameless(id, pid, addresses),
            _ => None,
        };
        BinaryFile { name, file, place: None }
    }

    /// Whether this is memory with no file behind it, as for code that is made at run time.
    pub(super) fn is_anonymous(&self) -> bool {
        self.file.is_none() && (self.name == "anon" || self.name.starts_with("[anon"))
    }

    /// The path that the file had when it was mapped, if it had one here.
    pub(super) fn first_path(&self) -> Option<&Path> {
        self.place.as_ref().map(|(path, _)| &**path)
    }

    pub(super) fn is_found(&self) -> bool {
        self.file.is_some()
    }

    /// Where the collector can read the file now.
    pub(super) fn path(&self) -> Option<PathBuf> {
        match &self.place {
            Some((path, inode)) if has_inode(path, *inode) => Some(path.clone()),
            _ => Some(format!("/proc/self/fd/{}", self.file.as_ref()?.as_raw_fd()).into()),
        }
    }
}

/// Opens a file that was deleted or never had a name. Root gets it by its mapping, and others only while the process
/// has it open.
fn open_nameless(id: &FileId, pid: u32, Range { start, end }: &Range<u64>) -> Option<File> {
    let mapped = PathBuf::from(format!("/proc/{pid}/map_files/{start:x}-{end:x}"));
    let open = std::fs::read_dir(format!("/proc/{pid}/fd")).into_iter().flatten().flatten();
    let mut paths = [mapped].into_iter().chain(open.map(|descriptor| descriptor.path()));
    paths.find_map(|path| has_inode(&path, id.inode).then(|| File::open(path).ok())?)
}

fn has_inode(path: &Path, inode: u64) -> bool {
    // An overlay may add to the upper bits.
    path.metadata().is_ok_and(|file| file.is_file() && file.ino() as u32 == inode as u32)
}

/// A file with the bytes of the vdso, which has none of its own and is the same in all processes of
/// a machine.
fn copy_of_vdso() -> Option<File> {
    let own = Process::myself().ok()?;
    let (start, end) =
        own.maps().ok()?.into_iter().find(|map| map.pathname == MMapPath::Vdso)?.address;
    let mut bytes = vec![0; (end - start) as usize];
    own.mem().ok()?.read_exact_at(&mut bytes, start).ok()?;
    let mut copy = File::from(rustix::fs::memfd_create("vdso", MemfdFlags::CLOEXEC).ok()?);
    copy.write_all(&bytes).ok().map(|()| copy)
}

/// Each `BinaryFile` is made once and then shared, so it equals only itself.
impl PartialEq for BinaryFile {
    fn eq(&self, other: &BinaryFile) -> bool {
        std::ptr::eq(self, other)
    }
}

impl Eq for BinaryFile {}

impl Hash for BinaryFile {
    fn hash<H: Hasher>(&self, state: &mut H) {
        std::ptr::hash(self, state);
    }
}
