//! Mappings, and the memory in use.

use std::ffi::c_void;
use std::fs::File;
use std::io;
use std::os::windows::io::{AsRawHandle, HandleOrNull, OwnedHandle};
use std::ptr::null;

use tickscope_ring::Word;
use windows_sys::Win32::System::{Memory, ProcessStatus, Threading};

/// Tells how much memory the process has in use.
pub(crate) struct ResidentMemory;

impl ResidentMemory {
    pub(crate) fn open() -> Option<ResidentMemory> {
        Some(ResidentMemory)
    }

    pub(crate) fn bytes(&self) -> Option<u64> {
        let mut counters = ProcessStatus::PROCESS_MEMORY_COUNTERS::default();
        let size = size_of_val(&counters) as u32;
        // SAFETY: `counters` is valid for the call, and has that size.
        let is_read = unsafe {
            ProcessStatus::K32GetProcessMemoryInfo(
                Threading::GetCurrentProcess(),
                &mut counters,
                size,
            )
        } != 0;
        is_read.then_some(counters.WorkingSetSize as u64)
    }
}

/// Zeroed words that take no memory until they are touched, and stay mapped for good.
pub(crate) struct Mapping(&'static [Word]);

impl Mapping {
    pub(crate) fn anonymous(words: usize) -> io::Result<Mapping> {
        let (bytes, kind) = (words * size_of::<Word>(), Memory::MEM_RESERVE | Memory::MEM_COMMIT);
        // SAFETY: asks for new pages, wherever the system likes. They are zeroed, and never freed.
        unsafe {
            Mapping::at(Memory::VirtualAlloc(null(), bytes, kind, Memory::PAGE_READWRITE), words)
        }
    }

    /// Maps a new, empty file. The file stays open for good, and so does any lock on it.
    pub(crate) fn of_file(file: File, words: usize) -> io::Result<Mapping> {
        // This takes the room on the disk, so that a write to the mapping cannot fail for lack of it.
        file.set_len((words * size_of::<Word>()) as u64)?;
        // SAFETY: the file is open, and the result is null or a handle that is ours.
        let section = unsafe {
            HandleOrNull::from_raw_handle(Memory::CreateFileMappingW(
                file.as_raw_handle(),
                null(),
                Memory::PAGE_READWRITE,
                0,
                0,
                null(),
            ))
        };
        let section = OwnedHandle::try_from(section).map_err(|_| io::Error::last_os_error())?;
        // SAFETY: the view is of the whole file, which holds only zeros. It outlives the section's
        // handle, and is never unmapped.
        let mapping = unsafe {
            let view =
                Memory::MapViewOfFile(section.as_raw_handle(), Memory::FILE_MAP_WRITE, 0, 0, 0);
            Mapping::at(view.Value, words)?
        };
        std::mem::forget(file);
        Ok(mapping)
    }

    /// Takes the result of a call that maps pages.
    ///
    /// # Safety
    ///
    /// Unless `start` is null, it is the start of that many zeroed words, which stay mapped.
    unsafe fn at(start: *mut c_void, words: usize) -> io::Result<Mapping> {
        if start.is_null() {
            return Err(io::Error::last_os_error());
        }
        // SAFETY: the caller's promise.
        Ok(Mapping(unsafe { std::slice::from_raw_parts(start.cast(), words) }))
    }

    pub(crate) fn words(&self) -> &'static [Word] {
        self.0
    }

    /// Only the child of a `fork` calls this.
    pub(crate) fn leave_to_parent(&self) {}
}
