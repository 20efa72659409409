//! Stderr, and the files of the black box.

use std::fs::{self, File};
use std::io::{self, Seek, SeekFrom, Write};
use std::mem::ManuallyDrop;
use std::os::windows::fs::OpenOptionsExt;
use std::os::windows::io::FromRawHandle;
use std::path::Path;

use windows_sys::Win32::Storage::FileSystem::FILE_FLAG_DELETE_ON_CLOSE;
use windows_sys::Win32::System::Console;

pub(crate) fn write_stderr(line: &str) {
    // SAFETY: the handle is only borrowed, and a write to one that is not valid just fails.
    let mut stderr = ManuallyDrop::new(unsafe {
        File::from_raw_handle(Console::GetStdHandle(Console::STD_ERROR_HANDLE))
    });
    let _ = stderr.write_all(line.as_bytes());
}

/// The folder is as private as its parent, whose access list it inherits.
pub(crate) fn create_private_folder(path: &Path) -> io::Result<()> {
    fs::create_dir_all(path)
}

pub(crate) fn create_private_file(path: &Path) -> io::Result<File> {
    File::create_new(path)
}

/// Opens a file for writing at its end. A handle that may only append could not empty the file.
pub(crate) fn open_at_end(path: &Path) -> io::Result<File> {
    let mut file = File::options().write(true).open(path)?;
    file.seek(SeekFrom::End(0)).map(|_| file)
}

/// Empties a file from [`open_at_end`], which is then written from its start.
pub(crate) fn empty_file(mut file: &File) -> io::Result<()> {
    file.set_len(0)?;
    file.rewind()
}

/// Takes a file that this process has mapped out of its folder, and has it deleted when the process ends.
///
/// Windows refuses to delete a mapped file at once, but does rename it.
pub(crate) fn remove_mapped_file(path: &Path) -> io::Result<()> {
    let folder = path.parent().ok_or(io::ErrorKind::InvalidInput)?;
    let mut name = std::ffi::OsString::from(".");
    name.push(folder.file_name().ok_or(io::ErrorKind::InvalidInput)?);
    let beside_folder = folder.with_file_name(name);
    fs::rename(path, &beside_folder)?;
    File::options().read(true).custom_flags(FILE_FLAG_DELETE_ON_CLOSE).open(beside_folder).map(drop)
}
