//! Files that appear under their names only once they are whole.

use std::collections::BTreeSet;
use std::fs::{self, File};
use std::io::ErrorKind;
use std::path::{Path, PathBuf};
use std::sync::{Mutex, MutexGuard, PoisonError};

use anyhow::{Context, Result, anyhow, ensure};
use tempfile::{NamedTempFile, TempPath};

/// The hidden files behind every [`Output`] and [`Finished`], and each [`Folder`] made for them.
static PARTIAL: Mutex<BTreeSet<PathBuf>> = Mutex::new(BTreeSet::new());

fn partial_files() -> MutexGuard<'static, BTreeSet<PathBuf>> {
    PARTIAL.lock().unwrap_or_else(PoisonError::into_inner)
}

/// Removes every output that is not whole yet, and ends the process. This is for a signal, which
/// runs no destructors.
pub fn abandon_all_and_exit(status: i32) -> ! {
    let partial = partial_files();
    partial
        .iter()
        .rev()
        .for_each(|path| drop(fs::remove_file(path).or_else(|_| fs::remove_dir(path))));
    std::process::exit(status)
}

/// A file being written. Dropping it leaves nothing behind.
pub struct Output {
    file: File,
    hidden: Finished,
}

/// A closed file that waits for its name. Dropping it leaves nothing behind.
pub struct Finished {
    hidden: Option<TempPath>,
    path: PathBuf,
    replace: bool,
}

impl Output {
    /// Checks that `path` can be written, and unless `replace` is set, that it is free.
    pub fn create(path: &Path, replace: bool) -> Result<Output> {
        ensure!(!path.is_dir(), "cannot write {}: it is a folder", path.display());
        if !replace && path.symlink_metadata().is_ok() {
            return Err(exists(path));
        }
        let folder = path.parent().filter(|folder| !folder.as_os_str().is_empty());
        let mut partial = partial_files();
        let create =
            |hidden: &Path| File::options().read(true).write(true).create_new(true).open(hidden);
        let (file, hidden) = tempfile::Builder::new()
            .prefix(".tickscope-")
            .suffix(".partial")
            .make_in(folder.unwrap_or(Path::new(".")), create)
            .map(NamedTempFile::into_parts)
            .with_context(|| format!("cannot write {}", path.display()))?;
        partial.insert(hidden.to_path_buf());
        // A trace that its owner made private stays so when it is replaced.
        #[cfg(unix)]
        if let Ok(old) = path.metadata() {
            use std::os::unix::fs::PermissionsExt;
            let _ =
                file.set_permissions(fs::Permissions::from_mode(old.permissions().mode() & 0o777));
        }
        Ok(Output {
            file,
            hidden: Finished { hidden: Some(hidden), path: path.to_owned(), replace },
        })
    }

    /// The file to write to.
    pub fn file(&self) -> &File {
        &self.file
    }

    /// The name that the file will get.
    pub fn path(&self) -> &Path {
        &self.hidden.path
    }

    /// Closes the file.
    pub fn close(self) -> Finished {
        self.hidden
    }
}

impl Finished {
    /// The name that the file will get.
    pub fn path(&self) -> &Path {
        &self.path
    }

    /// Gives the file its name, and returns its length.
    pub fn publish(mut self) -> Result<u64> {
        let mut hidden = self.hidden.take().context("published twice")?;
        let mut partial = partial_files();
        partial.remove(&*hidden);
        let len = hidden.metadata()?.len();
        let renamed = if self.replace {
            // Unlike `persist`, this can replace a file that is open on Windows.
            fs::rename(&hidden, &self.path).map(|()| hidden.disable_cleanup(true))
        } else {
            hidden.persist_noclobber(&self.path).map_err(|failure| failure.error)
        };
        renamed.map(|()| len).map_err(|error| match error.kind() {
            ErrorKind::AlreadyExists => exists(&self.path),
            _ => anyhow!("cannot write {}: {error}", self.path.display()),
        })
    }
}

impl Drop for Finished {
    fn drop(&mut self) {
        if let Some(hidden) = self.hidden.take() {
            partial_files().remove(&*hidden);
        }
    }
}

/// A folder for outputs. What had to be made for it is removed again if it stays empty.
pub struct Folder(Vec<PathBuf>);

impl Folder {
    /// Makes the folder, unless it is there.
    pub fn create(path: &Path) -> Result<Folder> {
        let path = std::path::absolute(path)?;
        let made = Folder(
            path.ancestors().take_while(|folder| !folder.exists()).map(Path::to_owned).collect(),
        );
        partial_files().extend(made.0.iter().cloned());
        fs::create_dir_all(&path)
            .with_context(|| format!("cannot make the folder {}", path.display()))?;
        Ok(made)
    }
}

impl Drop for Folder {
    fn drop(&mut self) {
        for folder in &self.0 {
            let _ = fs::remove_dir(folder);
            partial_files().remove(folder);
        }
    }
}

fn exists(path: &Path) -> anyhow::Error {
    anyhow!("{} exists; pass --force to replace it", path.display())
}

/// The environment variable that names the system's folder for temporary files.
pub const TEMPORARY_FOLDER_VARIABLE: &str = if cfg!(windows) { "TMP" } else { "TMPDIR" };

/// A file for intermediate results, which has no name and so cannot be left behind.
pub fn scratch_file() -> Result<File> {
    let folder = std::env::temp_dir();
    tempfile::tempfile_in(&folder).with_context(|| {
        format!(
            "cannot make a scratch file in {}; set {TEMPORARY_FOLDER_VARIABLE}",
            folder.display()
        )
    })
}
