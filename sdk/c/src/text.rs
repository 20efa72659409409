//! Text as C passes it. Only a C caller can make these types, and it promises that the bytes are there.

use std::ffi::{CStr, OsStr, c_char};
use std::fmt::{self, Write};
use std::sync::atomic::AtomicU8;
use std::sync::atomic::Ordering::Relaxed;

use tickscope::__private::foreign::valid_prefix;

/// A pointer that is null, or to text that ends in a zero byte.
#[derive(Clone, Copy)]
#[repr(transparent)]
pub struct Text(*const c_char);

impl Text {
    pub const EMPTY: Text = Text(c"".as_ptr());

    pub fn is_null(self) -> bool {
        self.0.is_null()
    }

    pub fn bytes<'a>(self) -> &'a [u8] {
        // SAFETY: the C caller promises a zero byte, and no text is kept past its call.
        if self.is_null() { b"" } else { unsafe { CStr::from_ptr(self.0) }.to_bytes() }
    }

    /// The text as a name, which ends before its first byte that is not UTF-8.
    pub fn name<'a>(self) -> &'a str {
        valid_prefix(self.bytes())
    }
}

/// Text with its size. A size that no object can have means that it ends in a zero byte.
#[derive(Clone, Copy)]
#[repr(C)]
pub struct SizedText {
    start: Text,
    size: usize,
}

impl SizedText {
    /// The text's bytes, without the final zero byte that callers often count.
    pub fn bytes<'a>(self) -> &'a [u8] {
        if self.start.is_null() || self.size > isize::MAX as usize {
            return self.start.bytes();
        }
        // SAFETY: the caller has promised this many bytes, and no text is kept past its call.
        let bytes = unsafe { std::slice::from_raw_parts(self.start.0.cast(), self.size) };
        CStr::from_bytes_until_nul(bytes).map_or(bytes, CStr::to_bytes)
    }
}

/// A short text that any thread may set or read, with no lock. It always ends in a zero byte.
pub struct SharedText([AtomicU8; 64]);

impl SharedText {
    pub const fn empty() -> SharedText {
        SharedText([const { AtomicU8::new(0) }; _])
    }

    pub fn set(&self, text: &[u8]) {
        let bytes = text.iter().take(self.0.len() - 1).chain(std::iter::repeat(&0));
        self.0.iter().zip(bytes).for_each(|(room, &byte)| room.store(byte, Relaxed));
    }

    pub fn lend<T>(&self, borrow: impl FnOnce(&[u8]) -> T) -> T {
        let copy = self.0.each_ref().map(|byte| byte.load(Relaxed));
        borrow(CStr::from_bytes_until_nul(&copy).map_or(&[], CStr::to_bytes))
    }

    pub fn as_ptr(&self) -> *const c_char {
        self.0.as_ptr().cast()
    }
}

/// Shows bytes that are not UTF-8 as replacement characters. `from_utf8_lossy` would allocate.
pub struct Lossy<'a>(pub &'a [u8]);

impl fmt::Display for Lossy<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.0.utf8_chunks().try_for_each(|chunk| {
            f.write_str(chunk.valid())?;
            chunk.invalid().first().map_or(Ok(()), |_| f.write_char(char::REPLACEMENT_CHARACTER))
        })
    }
}

/// A path or a setting: any bytes on Unix, and UTF-8 elsewhere.
pub fn os_str(bytes: &[u8]) -> &OsStr {
    #[cfg(unix)]
    return std::os::unix::ffi::OsStrExt::from_bytes(bytes);
    #[cfg(not(unix))]
    return valid_prefix(bytes).as_ref();
}
