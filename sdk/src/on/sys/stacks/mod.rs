//! Walks the calling thread's stack by the tables that panics use, and lists the loaded code.

#[cfg(target_arch = "x86_64")]
mod frame_rule;
#[cfg(target_arch = "x86_64")]
mod quick_walk;

use std::ffi::{CStr, c_int, c_void};
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;

use tickscope_wire::meta::Module;

pub(crate) const CAN_WALK_STACKS: bool = true;

/// The unwinder finds code without the loader's lock, as it does from glibc 2.35 on.
static IS_LOCK_FREE: AtomicBool = AtomicBool::new(false);

/// Reads a variable without std's lock, which an allocating thread may hold.
pub(crate) fn with_variable<T>(name: &CStr, read: impl FnOnce(&str) -> Option<T>) -> Option<T> {
    // SAFETY: the name ends in a zero.
    let value = unsafe { libc::getenv(name.as_ptr()) };
    // SAFETY: the C library's text stays until someone changes the variable, which is itself unsafe.
    read((!value.is_null()).then(|| unsafe { CStr::from_ptr(value) })?.to_str().ok()?)
}

/// Fills `room` with return addresses, the innermost first. Returns how many there are.
pub(crate) fn walk_stack(room: &mut [usize]) -> usize {
    // A thread that held the loader's lock during the `fork` never releases it in the child.
    if super::forked_at().is_some() && !IS_LOCK_FREE.load(Relaxed) {
        return 0;
    }
    #[cfg(target_arch = "x86_64")]
    return quick_walk::walk(room);
    #[cfg(not(target_arch = "x86_64"))]
    walk_with_unwinder(room)
}

#[cfg(any(test, not(target_arch = "x86_64")))]
fn walk_with_unwinder(room: &mut [usize]) -> usize {
    /// What a step of a walk answers, as `_Unwind_Reason_Code`.
    const GO_ON: c_int = 0;
    const STOP: c_int = 5;
    unsafe extern "C" {
        fn _Unwind_Backtrace(
            step: unsafe extern "C" fn(*mut c_void, *mut c_void) -> c_int,
            data: *mut c_void,
        ) -> c_int;
        fn _Unwind_GetIP(frame: *mut c_void) -> usize;
    }
    type Room<'a> = std::slice::IterMut<'a, usize>;
    unsafe extern "C" fn step(frame: *mut c_void, room: *mut c_void) -> c_int {
        // SAFETY: the unwinder passes a frame of its own, and the pointer from below.
        let (address, room) = unsafe { (_Unwind_GetIP(frame), &mut *room.cast::<Room<'_>>()) };
        let slot = if address == 0 { None } else { room.next() };
        slot.map_or(STOP, |slot| {
            *slot = address;
            GO_ON
        })
    }
    let (len, mut rest) = (room.len(), room.iter_mut());
    // SAFETY: `step` gets `rest` only during the call.
    unsafe { _Unwind_Backtrace(step, (&raw mut rest).cast()) };
    len - rest.len()
}

/// All loaded code, or none if nothing was loaded since the last call with this `loads`.
pub(crate) fn modules_if_changed(loads: &mut u64) -> Vec<Module> {
    type Search<'a> = (&'a mut u64, Vec<Module>);
    unsafe extern "C" fn visit(
        object: *mut libc::dl_phdr_info,
        _: usize,
        data: *mut c_void,
    ) -> c_int {
        // SAFETY: the loader passes a valid description, and the pointer from below.
        let (object, (loads, modules)) = unsafe { (&*object, &mut *data.cast::<Search<'_>>()) };
        if modules.is_empty() && std::mem::replace(*loads, object.dlpi_adds) == object.dlpi_adds {
            return 1;
        }
        // SAFETY: the object stays loaded during this call.
        modules.push(unsafe { describe(object) });
        0
    }
    if *loads == 0 {
        IS_LOCK_FREE.store(glibc_version() >= Some((2, 35)), Relaxed);
    }
    let mut search: Search<'_> = (loads, Vec::new());
    // SAFETY: `visit` gets `search` only during the call.
    unsafe { libc::dl_iterate_phdr(Some(visit), (&raw mut search).cast()) };
    #[cfg(target_arch = "x86_64")]
    search.1.iter().for_each(|module| quick_walk::note_module(module.start..module.end));
    search.1
}

#[cfg(target_env = "gnu")]
fn glibc_version() -> Option<(u32, u32)> {
    // SAFETY: it returns a constant text.
    let version = unsafe { CStr::from_ptr(libc::gnu_get_libc_version()) };
    let mut numbers = version.to_str().ok()?.split('.').map(|number| number.parse().ok());
    numbers.next()?.zip(numbers.next()?)
}

#[cfg(not(target_env = "gnu"))]
fn glibc_version() -> Option<(u32, u32)> {
    None
}

/// The path is as the loader has it: empty for the executable, and perhaps relative.
///
/// # Safety
///
/// `object` is the loader's description of something that is loaded.
unsafe fn describe(object: &libc::dl_phdr_info) -> Module {
    // SAFETY: the caller's promise.
    let segments =
        unsafe { std::slice::from_raw_parts(object.dlpi_phdr, object.dlpi_phnum.into()) };
    // SAFETY: as above.
    let name = (!object.dlpi_name.is_null()).then(|| unsafe { CStr::from_ptr(object.dlpi_name) });
    let bias = object.dlpi_addr;
    let ranges = |kind: u32| {
        segments.iter().filter(move |segment| segment.p_type == kind).map(move |segment| {
            let start = bias.wrapping_add(segment.p_vaddr);
            start..start.saturating_add(segment.p_memsz)
        })
    };
    let mut notes = ranges(libc::PT_NOTE).filter(|note| {
        ranges(libc::PT_LOAD).any(|loaded| loaded.start <= note.start && note.end <= loaded.end)
    });
    let id = notes.find_map(|note| {
        let len = (note.end - note.start) as usize;
        // SAFETY: it lies within a segment that is loaded.
        build_id(unsafe { std::slice::from_raw_parts(note.start as *const u8, len) })
    });
    Module {
        path: name.unwrap_or_default().to_string_lossy().into_owned(),
        build_id: id.unwrap_or_default().iter().map(|byte| format!("{byte:02x}")).collect(),
        start: ranges(libc::PT_LOAD).map(|range| range.start).min().unwrap_or(0),
        end: ranges(libc::PT_LOAD).map(|range| range.end).max().unwrap_or(0),
        bias,
    }
}

/// A note is the lengths of its name and value, its type, and then those two, each padded to 4 bytes.
fn build_id(mut notes: &[u8]) -> Option<&[u8]> {
    const BUILD_ID: usize = 3;
    loop {
        let mut number =
            || Some(u32::from_ne_bytes(notes.split_off(..4)?.try_into().ok()?) as usize);
        let (name_len, value_len, kind) = (number()?, number()?, number()?);
        let name = notes.split_off(..name_len.next_multiple_of(4))?;
        let value = notes.split_off(..value_len.next_multiple_of(4))?;
        if kind == BUILD_ID && name == b"GNU\0" {
            return value.get(..value_len);
        }
    }
}
