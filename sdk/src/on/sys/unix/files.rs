//! The files of the black box.

use std::fs::{self, DirBuilder, File, OpenOptions};
use std::io;
use std::os::unix::fs::{DirBuilderExt, OpenOptionsExt};
use std::path::Path;

pub(crate) fn create_private_folder(path: &Path) -> io::Result<()> {
    DirBuilder::new().recursive(true).mode(0o700).create(path)
}

pub(crate) fn create_private_file(path: &Path) -> io::Result<File> {
    OpenOptions::new().read(true).write(true).create_new(true).mode(0o600).open(path)
}

/// Opens a file for writing at its end.
pub(crate) fn open_at_end(path: &Path) -> io::Result<File> {
    File::options().append(true).open(path)
}

/// Empties a file from [`open_at_end`], which is then written from its start.
pub(crate) fn empty_file(file: &File) -> io::Result<()> {
    file.set_len(0)
}

/// Removes a file that this process has mapped. The mapping stays valid.
pub(crate) fn remove_mapped_file(path: &Path) -> io::Result<()> {
    fs::remove_file(path)
}
