//! Changes an entry of a loaded module's import address table, as the PE format lays it out.

use std::ffi::{CStr, c_void};
use std::sync::atomic::AtomicPtr;
use std::sync::atomic::Ordering::SeqCst;

use once_cell::sync::OnceCell;
use windows_sys::Win32::Foundation::HMODULE;
use windows_sys::Win32::System::Diagnostics::Debug::IMAGE_DIRECTORY_ENTRY_IMPORT;
#[cfg(target_pointer_width = "32")]
use windows_sys::Win32::System::Diagnostics::Debug::IMAGE_NT_HEADERS32 as Headers;
#[cfg(target_pointer_width = "64")]
use windows_sys::Win32::System::Diagnostics::Debug::IMAGE_NT_HEADERS64 as Headers;
use windows_sys::Win32::System::Memory;
use windows_sys::Win32::System::SystemServices::{IMAGE_DOS_HEADER, IMAGE_IMPORT_DESCRIPTOR};

/// Set in the lookup table's entry for a function that is imported by number, and so has no name.
const BY_NUMBER: usize = 1 << (usize::BITS - 1);
/// A function's name follows a hint of this many bytes.
const HINT_LEN: usize = 2;

/// Makes `module` call `replacement` in place of the function that it imports as `name`, which is first
/// put into `original`. It does nothing if there is no such import, or if the table may not be written.
///
/// # Safety
///
/// `F` is the type of a pointer to that function. `module` and `replacement` stay loaded.
pub(super) unsafe fn redirect<F>(
    module: HMODULE,
    name: &CStr,
    replacement: F,
    original: &OnceCell<F>,
) {
    // SAFETY: the caller's promise.
    let Some(entry) = (unsafe { find(module, name) }) else { return };
    let (place, len) = (entry.cast(), size_of::<usize>());
    let (mut page, mut protection) = (Memory::MEMORY_BASIC_INFORMATION::default(), 0);
    // SAFETY: `page` is valid for the call.
    unsafe { Memory::VirtualQuery(place, &mut page, size_of_val(&page)) };
    // A page that also holds code is left alone, since other threads may be running that.
    let is_data = [Memory::PAGE_READONLY, Memory::PAGE_READWRITE, Memory::PAGE_WRITECOPY]
        .contains(&page.Protect);
    // SAFETY: the entry holds an `F` before and after, and its page is writable for just that time.
    unsafe {
        if is_data
            && original.set(entry.cast::<F>().read()).is_ok()
            && Memory::VirtualProtect(place, len, Memory::PAGE_READWRITE, &mut protection) != 0
        {
            AtomicPtr::from_ptr(entry).store(std::mem::transmute_copy(&replacement), SeqCst);
            Memory::VirtualProtect(place, len, protection, &mut protection);
        }
    }
}

/// The entry from which `module` takes the address of the function that it imports as `name`.
///
/// # Safety
///
/// `module` is loaded.
unsafe fn find(module: HMODULE, name: &CStr) -> Option<*mut *mut c_void> {
    let at = |offset: usize| module.wrapping_byte_add(offset);
    // SAFETY: the loader has followed these same offsets, and each list ends with a zero.
    unsafe {
        let headers = at(module.cast::<IMAGE_DOS_HEADER>().read().e_lfanew as usize);
        let directories = headers.cast::<Headers>().read_unaligned().OptionalHeader.DataDirectory;
        let offset = directories[usize::from(IMAGE_DIRECTORY_ENTRY_IMPORT)].VirtualAddress as usize;
        let libraries = (offset != 0).then(|| at(offset).cast::<IMAGE_IMPORT_DESCRIPTOR>())?;
        let is_wanted = |lookup: usize| {
            lookup & BY_NUMBER == 0 && CStr::from_ptr(at(lookup + HINT_LEN).cast()) == name
        };
        let libraries = (0..).map(|number| libraries.add(number).read_unaligned());
        libraries.take_while(|library| library.Anonymous.OriginalFirstThunk != 0).find_map(
            |library| {
                let lookups = at(library.Anonymous.OriginalFirstThunk as usize).cast::<usize>();
                let lookups = (0..).map(|number| lookups.add(number).read_unaligned());
                let number = lookups.take_while(|&lookup| lookup != 0).position(is_wanted)?;
                let entry = at(library.FirstThunk as usize).cast::<*mut c_void>().add(number);
                entry.is_aligned().then_some(entry)
            },
        )
    }
}
