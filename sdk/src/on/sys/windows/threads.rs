//! The SDK's threads, and what it asks of the program's.

use std::ffi::c_void;
use std::io;
use std::os::windows::io::{AsRawHandle, HandleOrNull, OwnedHandle};
use std::ptr::{null, null_mut};

use windows_sys::Win32::Foundation;
use windows_sys::Win32::System::SystemServices::DLL_THREAD_DETACH;
use windows_sys::Win32::System::Threading;

use crate::on::sys::{Task, call_hook, run_task};

/// Runs `work` on a thread of the program, which then finds its last error as it left it.
pub(crate) fn keeping_errno<T>(work: impl FnOnce() -> T) -> T {
    // SAFETY: always safe.
    let error = unsafe { Foundation::GetLastError() };
    let result = work();
    // SAFETY: always safe.
    unsafe { Foundation::SetLastError(error) };
    result
}

pub(crate) struct JoinHandle(OwnedHandle);

impl JoinHandle {
    pub(crate) fn join(self) {
        // SAFETY: the handle is a thread's, and is open.
        unsafe { Threading::WaitForSingleObject(self.0.as_raw_handle(), Threading::INFINITE) };
    }
}

/// Starts a thread. One from `std::thread::spawn` would allocate before it runs `task`, and that would be
/// recorded as the program's doing.
pub(crate) fn spawn<T: Task>(task: Box<T>) -> io::Result<JoinHandle> {
    extern "system" fn run<T: Task>(task: *mut c_void) -> u32 {
        // SAFETY: `spawn` leaked this box for this thread alone.
        unsafe { run_task::<T>(task) };
        0
    }
    let task = Box::into_raw(task).cast();
    // SAFETY: `run` takes the box over, and the result is null or a handle that is ours.
    let thread = unsafe {
        HandleOrNull::from_raw_handle(Threading::CreateThread(
            null(),
            0,
            Some(run::<T>),
            task,
            0,
            null_mut(),
        ))
    };
    thread.try_into().map(JoinHandle).map_err(|_| io::Error::last_os_error())
}

pub(crate) fn thread_id() -> u32 {
    // SAFETY: always safe.
    unsafe { Threading::GetCurrentThreadId() }
}

/// Lends the calling thread's name: Rust's, or else its description. Asking Rust about a thread that has ended
/// may panic.
pub(crate) fn with_thread_name<T>(has_ended: bool, borrow: impl FnOnce(&str) -> T) -> T {
    if let Some(name) = (!has_ended).then(std::thread::current).as_ref().and_then(|it| it.name()) {
        return borrow(name);
    }
    let (mut text, mut bytes, mut len) = (null_mut(), [0; 256], 0);
    // SAFETY: on success, `text` ends in a zero and is ours to free.
    keeping_errno(|| unsafe {
        if Threading::GetThreadDescription(Threading::GetCurrentThread(), &mut text) >= 0 {
            let units = (0..).map(|at| *text.add(at)).take_while(|&unit| unit != 0);
            for letter in char::decode_utf16(units).flatten().take(bytes.len() / 4) {
                len += letter.encode_utf8(&mut bytes[len..]).len();
            }
            Foundation::LocalFree(text.cast());
        }
    });
    borrow(str::from_utf8(&bytes[..len]).unwrap_or_default())
}

/// The loader calls each function in the sections `.CRT$XL?`, in the order of their names, whenever a
/// thread starts or ends. A callback of fiber-local storage would not do: it also runs when a thread
/// deletes a fiber, and not at all when a thread ends in another fiber than it first recorded in.
///
/// Rust runs its thread-local destructors from `.CRT$XLB`. We come after them, except on the GNU target,
/// where they free the SDK's own thread-locals.
#[used]
#[cfg_attr(target_env = "gnu", unsafe(link_section = ".CRT$XLAT"))]
#[cfg_attr(not(target_env = "gnu"), unsafe(link_section = ".CRT$XLT"))]
static THREAD_CALLBACK: extern "system" fn(*mut c_void, u32, *mut c_void) = {
    extern "system" fn on_thread_event(_: *mut c_void, reason: u32, _: *mut c_void) {
        if reason == DLL_THREAD_DETACH {
            call_hook(|hooks| (hooks.thread_exit)(None));
        }
    }
    on_thread_event
};

/// Has the hook `thread_exit` called when this thread ends. On Windows it is called for every thread, and
/// this only makes the linker keep the callback and the table that lists it.
pub(crate) fn call_at_thread_exit(_: usize) {
    unsafe extern "C" {
        static _tls_used: u8;
    }
    std::hint::black_box((&raw const _tls_used, &THREAD_CALLBACK));
}
