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
use windows_sys::Win32::Foundation::{self, FILETIME};
use windows_sys::Win32::System::Diagnostics::Debug;
use windows_sys::Win32::System::{
    Console, LibraryLoader, Memory, Performance, ProcessStatus, Threading,
};

use super::{Task, call_hook, run_task};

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

/// Tells how much memory the process has in use.
pub struct ResidentMemory;

impl ResidentMemory {
    pub fn open() -> Option<ResidentMemory> {
        Some(ResidentMemory)
    }

    pub fn bytes(&self) -> Option<u64> {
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

/// A file or a socket of the worker. Programs here do not close handles that they did not open.
pub struct Descriptor<T>(T);

impl<T> Descriptor<T> {
    pub fn new(opened: T) -> io::Result<Descriptor<T>> {
        Ok(Descriptor(opened))
    }

    pub fn get(&self) -> io::Result<&T> {
        Ok(&self.0)
    }

    /// Sockets are not inherited here.
    pub fn close_in_children(&self) {}
}

pub fn leave_shared_descriptors() {}

/// The kernel has no such files here.
pub struct KernelFile;

impl KernelFile {
    pub fn open(_: &Path) -> io::Result<KernelFile> {
        Err(io::ErrorKind::Unsupported.into())
    }

    pub fn read(&self) -> Option<String> {
        None
    }
}

/// A return from `main` ends every thread here.
pub struct ProgramThreads;

impl ProgramThreads {
    pub fn open() -> Option<ProgramThreads> {
        None
    }

    pub fn have_all_ended(&self, _: usize) -> bool {
        false
    }
}

pub fn is_newly_sandboxed() -> bool {
    false
}

pub fn prepare_for_sandbox() {}

pub fn check_room_for(_: u64) -> io::Result<()> {
    Ok(())
}

pub fn forked_at() -> Option<Nanos> {
    None
}

/// No thread has a tiny stack here.
pub fn on_large_stack<T>(work: impl FnOnce() -> T) -> io::Result<T> {
    Ok(work())
}

/// Runs `work` on a thread of the program, which then finds its last error as it left it.
pub fn unnoticed<T>(work: impl FnOnce() -> T) -> T {
    // SAFETY: always safe.
    let error = unsafe { Foundation::GetLastError() };
    let result = work();
    // SAFETY: always safe.
    unsafe { Foundation::SetLastError(error) };
    result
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

    pub fn leave_to_parent(&self) {}
}

pub struct JoinHandle(OwnedHandle);

impl JoinHandle {
    pub fn join(self) {
        // SAFETY: the handle is a thread's, and is open.
        unsafe { Threading::WaitForSingleObject(self.0.as_raw_handle(), Threading::INFINITE) };
    }
}

/// `std::thread::spawn` allocates on the new thread, which would be recorded as the program's.
pub fn spawn<T: Task>(task: Box<T>) -> io::Result<JoinHandle> {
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

fn on_signal(cause: Option<Cause>) {
    call_hook(|hooks| (hooks.signal)(cause));
}

/// Handles Ctrl-C and its kin. Handlers here form a list, so ours is in nobody's way.
pub fn install_request_handlers() {
    /// Runs on a thread of its own, and passes the event on.
    extern "system" fn on_console_event(_: u32) -> i32 {
        on_signal(Some(Cause::CONSOLE_EVENT));
        0
    }
    // SAFETY: the handler stays loaded.
    unsafe { Console::SetConsoleCtrlHandler(Some(on_console_event), 1) };
}

pub fn remove_request_handlers() {}

pub fn install_fault_handlers() {
    static PREVIOUS: OnceCell<Debug::LPTOP_LEVEL_EXCEPTION_FILTER> = OnceCell::new();

    extern "system" fn on_exception(exception: *const Debug::EXCEPTION_POINTERS) -> i32 {
        let mut verdict = Debug::EXCEPTION_CONTINUE_SEARCH;
        if let Some(Some(previous)) = PREVIOUS.get() {
            // The program's own filter may mend the fault, or may never return.
            on_signal(None);
            // SAFETY: it gets what the system would have given it.
            verdict = unsafe { previous(exception) };
        }
        if verdict != Debug::EXCEPTION_CONTINUE_EXECUTION {
            on_signal(Some(Cause::EXCEPTION));
        }
        verdict
    }
    // SAFETY: the handler stays loaded.
    let _ = PREVIOUS.set(unsafe { Debug::SetUnhandledExceptionFilter(Some(on_exception)) });
}

static THREAD_KEY: AtomicU32 = AtomicU32::new(Threading::FLS_OUT_OF_INDEXES);

/// Arranges to hear of the ends of threads, and of the return from `main`.
pub fn install_process_hooks() {
    extern "system" fn at_thread_exit(_: *const c_void) {
        call_hook(|hooks| (hooks.thread_exit)());
    }
    extern "C" fn at_exit() {
        call_hook(|hooks| (hooks.exit)(None));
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

/// Has the hook `thread_exit` called when this thread ends.
pub fn call_at_thread_exit() {
    // SAFETY: a key that is not valid is refused, and the value is never read.
    unsafe { Threading::FlsSetValue(THREAD_KEY.load(SeqCst), dangling()) };
}

pub fn remove_thread_hook() {}

pub fn host_name() -> String {
    std::env::var("COMPUTERNAME").unwrap_or_default()
}
