//! Reads and writes at an offset of a file, on any system.
//!
//! Threads may share a file through these calls. On Windows the calls also move the file's cursor,
//! so seek before you read or write the same file as a stream.

#[cfg(unix)]
pub(crate) use std::os::unix::fs::FileExt;

#[cfg(windows)]
pub(crate) use windows::FileExt;

#[cfg(windows)]
mod windows {
    use std::fs::File;
    use std::io::{Read, Result, Write};
    use std::os::windows::fs::FileExt as _;

    /// The two methods of Unix's `FileExt` that this crate uses.
    pub(crate) trait FileExt {
        fn read_exact_at(&self, buffer: &mut [u8], offset: u64) -> Result<()>;
        fn write_all_at(&self, bytes: &[u8], offset: u64) -> Result<()>;
    }

    impl FileExt for File {
        fn read_exact_at(&self, buffer: &mut [u8], offset: u64) -> Result<()> {
            Cursor { file: self, offset }.read_exact(buffer)
        }

        fn write_all_at(&self, bytes: &[u8], offset: u64) -> Result<()> {
            Cursor { file: self, offset }.write_all(bytes)
        }
    }

    /// A private position in a shared file, from which a short read or write goes on.
    struct Cursor<'a> {
        file: &'a File,
        offset: u64,
    }

    impl Read for Cursor<'_> {
        fn read(&mut self, buffer: &mut [u8]) -> Result<usize> {
            self.file.seek_read(buffer, self.offset).inspect(|&count| self.offset += count as u64)
        }
    }

    impl Write for Cursor<'_> {
        fn write(&mut self, bytes: &[u8]) -> Result<usize> {
            self.file.seek_write(bytes, self.offset).inspect(|&count| self.offset += count as u64)
        }

        fn flush(&mut self) -> Result<()> {
            Ok(())
        }
    }
}
