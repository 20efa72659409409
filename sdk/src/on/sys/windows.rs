//! Memory, threads and process hooks on Windows.

use std::ffi::{c_int, c_void};
use std::fs::File;
use std::io::{self, Write};
use std::mem::ManuallyDrop;
use std::os::windows::io::{AsRawHandle, FromRawHandle, HandleOrNull, OwnedHandle};
use std::path::Path;
use std::ptr::{dangling, null, null_mut};
use std::sync::atomic::Ordering::SeqCst;
use std::sync::atomic::{AtomicBool, AtomicU32};

use once_cell::sync::OnceCell;
use tickscope_ring::Word;
use tickscope_wire::Cause;
use tickscope_wire::Nanos;
use windows_sys::Win32::Foundation::FILETIME;
use windows_sys::Win32::System::Diagnostics::Debug;
use windows_sys::Win32::System::{
    Console, LibraryLoader, Memory, Performance, ProcessStatus, Threading,
};

use crate::on::{ending, local};

pub const SEND_FLAGS: c_int = 0;

pub fn monotonic() -> Nanos {
    let (mut ticks, mut frequency) = (0, 1);
    // SAFETY: both places are valid for the calls.
    unsafe {
        Performance::QueryPerformanceCounter(&mut ticks);
        Performance::QueryPerformanceFrequency(&mut frequency);
    }
    (i128::from(ticks) * 1_000_000_000 / i128::from(frequency.max(1))) as Nanos
}

pub fn process_cpu() -> Option<Nanos> {
    let mut times = [FILETIME::default(); 4];
    let [created, exited, kernel, user] = &mut times;
    // SAFETY: all four places are valid for the call.
    let is_read = unsafe {
        Threading::GetProcessTimes(Threading::GetCurrentProcess(), created, exited, kernel, user)
    } != 0;
    let nanos = |time: &FILETIME| {
        (Nanos::from(time.dwHighDateTime) << 32 | Nanos::from(time.dwLowDateTime)) * 100
    };
    is_read.then(|| nanos(kernel) + nanos(user))
}

pub fn resident_bytes() -> Option<u64> {
    let mut counters = ProcessStatus::PROCESS_MEMORY_COUNTERS::default();
    let size = size_of_val(&counters) as u32;
    // SAFETY: `counters` is valid for the call, and has that size.
    let is_read = unsafe {
        ProcessStatus::K32GetProcessMemoryInfo(Threading::GetCurrentProcess(), &mut counters, size)
    } != 0;
    is_read.then_some(counters.WorkingSetSize as u64)
}

pub fn write_stderr(line: &str) {
    // SAFETY: the handle is only borrowed, and a write to one that is not valid just fails.
    let mut stderr = ManuallyDrop::new(unsafe {
        File::from_raw_handle(Console::GetStdHandle(Console::STD_ERROR_HANDLE))
    });
    let _ = stderr.write_all(line.as_bytes());
}

pub fn is_connecting(error: &io::Error) -> bool {
    error.kind() == io::ErrorKind::WouldBlock
}

/// There is no black box here.
pub fn create_private_folder(_: &Path) -> io::Result<()> {
    Err(io::ErrorKind::Unsupported.into())
}

pub fn create_private_file(_: &Path) -> io::Result<File> {
    Err(io::ErrorKind::Unsupported.into())
}

/// Zeroed words that take no memory until they are touched, and stay mapped for good.
pub struct Mapping(&'static [Word]);

impl Mapping {
    pub fn anonymous(words: usize) -> io::Result<Mapping> {
        let (bytes, kind) = (words * size_of::<Word>(), Memory::MEM_RESERVE | Memory::MEM_COMMIT);
        // SAFETY: asks for new memory, wherever the system likes.
        let start = unsafe { Memory::VirtualAlloc(null(), bytes, kind, Memory::PAGE_READWRITE) };
        if start.is_null() {
            return Err(io::Error::last_os_error());
        }
        // SAFETY: the pages are zeroed, aligned and never freed.
        Ok(Mapping(unsafe { std::slice::from_raw_parts(start.cast(), words) }))
    }

    pub fn of_file(_: &File, _: usize) -> io::Result<Mapping> {
        Err(io::ErrorKind::Unsupported.into())
    }

    pub fn words(&self) -> &'static [Word] {
        self.0
    }
}

pub struct JoinHandle(OwnedHandle);

impl JoinHandle {
    pub fn detach(&self) {}

    pub fn join(&self) {
        // SAFETY: the handle is a thread's, and is open.
        unsafe { Threading::WaitForSingleObject(self.0.as_raw_handle(), Threading::INFINITE) };
    }
}

/// `std::thread::spawn` allocates on the new thread, which would be recorded as the program's.
pub fn spawn(work: Box<dyn FnOnce() + Send>) -> io::Result<JoinHandle> {
    extern "system" fn run(work: *mut c_void) -> u32 {
        // SAFETY: `spawn` leaked this box for this thread alone.
        unsafe { super::run_as_worker(work) };
        0
    }
    let work = Box::into_raw(Box::new(work)).cast();
    // SAFETY: `run` takes the box over, and the result is null or a handle that is ours.
    let thread = unsafe {
        HandleOrNull::from_raw_handle(Threading::CreateThread(
            null(),
            0,
            Some(run),
            work,
            0,
            null_mut(),
        ))
    };
    thread.try_into().map(JoinHandle).map_err(|_| io::Error::last_os_error())
}

pub fn thread_id() -> u32 {
    // SAFETY: always safe.
    unsafe { Threading::GetCurrentThreadId() }
}

/// `current` may panic on a thread that is ending.
pub fn with_thread_name<T>(has_ended: bool, borrow: impl FnOnce(&str) -> T) -> T {
    borrow(
        (!has_ended)
            .then(std::thread::current)
            .as_ref()
            .and_then(|thread| thread.name())
            .unwrap_or_default(),
    )
}

/// A library is pinned, and so is as good as the executable.
pub fn is_in_executable() -> bool {
    true
}

/// No handler ever interrupts a thread here.
pub fn without_signals<T>(work: impl FnOnce() -> T) -> T {
    work()
}

pub fn install_signal_handlers() {
    static PREVIOUS: OnceCell<Debug::LPTOP_LEVEL_EXCEPTION_FILTER> = OnceCell::new();

    /// Runs on a thread of its own, and passes the event on.
    extern "system" fn on_console_event(_: u32) -> i32 {
        ending::on_signal(Some(Cause::CONSOLE_EVENT));
        0
    }
    extern "system" fn on_exception(exception: *const Debug::EXCEPTION_POINTERS) -> i32 {
        let mut verdict = Debug::EXCEPTION_CONTINUE_SEARCH;
        if let Some(Some(previous)) = PREVIOUS.get() {
            // The program's own filter may mend the fault, or may never return.
            ending::on_signal(None);
            // SAFETY: it gets what the system would have given it.
            verdict = unsafe { previous(exception) };
        }
        if verdict != Debug::EXCEPTION_CONTINUE_EXECUTION {
            ending::on_signal(Some(Cause::EXCEPTION));
        }
        verdict
    }
    // SAFETY: both handlers stay loaded.
    unsafe {
        Console::SetConsoleCtrlHandler(Some(on_console_event), 1);
        let _ = PREVIOUS.set(Debug::SetUnhandledExceptionFilter(Some(on_exception)));
    }
}

static THREAD_KEY: AtomicU32 = AtomicU32::new(Threading::FLS_OUT_OF_INDEXES);

/// Arranges to hear of the ends of threads, and of the return from `main`.
pub fn install_process_hooks() {
    extern "system" fn at_thread_exit(_: *const c_void) {
        local::detach();
    }
    extern "C" fn at_exit() {
        ending::on_exit(None);
    }
    unsafe extern "C" {
        fn atexit(handler: extern "C" fn()) -> c_int;
    }
    static INSTALLED: AtomicBool = AtomicBool::new(false);
    if INSTALLED.swap(true, SeqCst) {
        return;
    }
    let (mut module, flags) = (
        null_mut(),
        LibraryLoader::GET_MODULE_HANDLE_EX_FLAG_FROM_ADDRESS
            | LibraryLoader::GET_MODULE_HANDLE_EX_FLAG_PIN,
    );
    // SAFETY: the address lies in this module, which is pinned, so both handlers stay loaded.
    unsafe {
        LibraryLoader::GetModuleHandleExW(flags, (&raw const THREAD_KEY).cast(), &mut module);
        THREAD_KEY.store(Threading::FlsAlloc(Some(at_thread_exit)), SeqCst);
        // A library's exit handlers run when the worker is already gone.
        if module == LibraryLoader::GetModuleHandleW(null()) {
            atexit(at_exit);
        }
    }
}

/// Has `local::detach` called when this thread ends.
pub fn call_at_thread_exit() {
    // SAFETY: a key that is not valid is refused, and the value is never read.
    unsafe { Threading::FlsSetValue(THREAD_KEY.load(SeqCst), dangling()) };
}

pub fn remove_thread_hook() {}

/// Sockets are not inherited here.
pub fn close_in_children(_: Option<&socket2::Socket>) {}
