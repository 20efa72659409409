//! Our own threads, and our behaviour on the program's.

use std::ffi::{CStr, c_int, c_void};
use std::io;
use std::mem::{ManuallyDrop, MaybeUninit};
use std::path::PathBuf;
use std::ptr::null_mut;

use super::{KernelFile, is_newly_sandboxed, stays_loaded, without_signals};
use crate::on::sys::{Task, run_task};

const THREAD_NAME: &CStr = c"tickscope";
/// Enough for our code in a debug build, with the program's allocator below it.
const STACK_BYTES: usize = 1 << 20;

/// A thread that is detached when this is dropped.
pub(crate) struct JoinHandle(usize);

impl JoinHandle {
    pub(crate) fn join(self) {
        // SAFETY: this is the thread's only handle, and is not dropped afterwards.
        unsafe { libc::pthread_join(ManuallyDrop::new(self).0 as libc::pthread_t, null_mut()) };
    }
}

impl Drop for JoinHandle {
    fn drop(&mut self) {
        // SAFETY: this is the thread's only handle, and `join` did not take it.
        unsafe { libc::pthread_detach(self.0 as libc::pthread_t) };
    }
}

/// Starts a thread with all signals blocked, so that the program's threads get them all.
///
/// `std::thread::spawn` would leave a destructor on the calling thread, and a library with one of
/// those pending cannot be unloaded.
pub(crate) fn spawn<T: Task>(task: Box<T>) -> io::Result<JoinHandle> {
    extern "C" fn run<T: Task>(task: *mut c_void) -> *mut c_void {
        #[cfg(target_os = "linux")]
        // SAFETY: the name is a C string that fits the kernel's 16 bytes, and all zeros is a valid
        // priority. A real-time one, inherited from the program's thread, would starve its others.
        unsafe {
            libc::prctl(libc::PR_SET_NAME, THREAD_NAME.as_ptr());
            if [libc::SCHED_FIFO, libc::SCHED_RR].contains(&libc::sched_getscheduler(0)) {
                libc::sched_setscheduler(0, libc::SCHED_OTHER, &std::mem::zeroed());
            }
        }
        // SAFETY: `spawn` leaked this box for this thread alone.
        unsafe { run_task::<T>(task) };
        null_mut()
    }
    let (task, mut thread) = (Box::into_raw(task).cast(), MaybeUninit::uninit());
    let (mut attributes, mut stack_bytes) = (MaybeUninit::uninit(), 0);
    // SAFETY: the attributes are initialised first, and `run` takes the box over.
    let create = || unsafe {
        let attributes = attributes.as_mut_ptr();
        libc::pthread_attr_init(attributes);
        libc::pthread_attr_getstacksize(attributes, &mut stack_bytes);
        libc::pthread_attr_setstacksize(attributes, stack_bytes.max(STACK_BYTES));
        let code = libc::pthread_create(thread.as_mut_ptr(), attributes, run::<T>, task);
        libc::pthread_attr_destroy(attributes);
        code
    };
    match without_signals(create) {
        // SAFETY: success means that it was written.
        0 => Ok(JoinHandle(unsafe { thread.assume_init() } as usize)),
        code => Err(io::Error::from_raw_os_error(code)),
    }
}

/// Runs `work`, which must not panic, on a stack of its own: the calling thread's may be tiny.
pub(crate) fn on_large_stack<T>(work: impl FnOnce() -> T) -> io::Result<T> {
    #[cfg(any(target_arch = "x86_64", target_arch = "aarch64"))]
    {
        let stack = corosensei::stack::DefaultStack::new(STACK_BYTES)?;
        // A handler of the program may expect to find its thread's stack.
        Ok(without_signals(|| corosensei::on_stack(stack, work)))
    }
    #[cfg(not(any(target_arch = "x86_64", target_arch = "aarch64")))]
    Ok(work())
}

/// Runs `work` on a thread of the program, which then finds `errno` as it left it, and is not
/// cancelled within our code.
pub(crate) fn keeping_errno<T>(work: impl FnOnce() -> T) -> T {
    #[cfg(target_os = "linux")]
    use libc::__errno_location as errno_location;
    #[cfg(not(target_os = "linux"))]
    use libc::__error as errno_location;
    const CANCEL_DISABLE: c_int = if cfg!(target_os = "linux") { 1 } else { 0 };
    unsafe extern "C" {
        fn pthread_setcancelstate(state: c_int, old: *mut c_int) -> c_int;
    }
    let mut state = 0;
    // SAFETY: the pointers are this thread's `errno`, and a valid place.
    let (errno, _) =
        unsafe { (*errno_location(), pthread_setcancelstate(CANCEL_DISABLE, &mut state)) };
    let result = work();
    // SAFETY: as above.
    unsafe {
        pthread_setcancelstate(state, &mut state);
        *errno_location() = errno;
    }
    result
}

/// Tells when the program has no thread left. Only Linux can.
pub(crate) struct ProgramThreads {
    folder: PathBuf,
    first_thread: KernelFile,
}

impl ProgramThreads {
    pub(crate) fn open() -> Option<ProgramThreads> {
        // In a namespace, `/proc` may know the process by another id than it does itself.
        let id = std::fs::read_link("/proc/self").ok()?;
        let folder = PathBuf::from("/proc/self/task");
        let first_thread = KernelFile::open(&folder.join(id).join("stat")).ok()?;
        Some(ProgramThreads { folder, first_thread })
    }

    /// `ours` is the number of threads that this copy of the SDK has.
    pub(crate) fn have_all_ended(&self, ours: usize) -> bool {
        // The first thread stays as a zombie, and is counted, until the process ends.
        let others = |status: String| {
            let mut fields = status.rsplit_once(") Z ")?.1.split(' ');
            fields.nth(16)?.parse::<usize>().ok()?.checked_sub(1)
        };
        let Some(others) = self.first_thread.read().and_then(others) else { return false };
        // Another copy of the SDK, in a library, has threads of the same name.
        let is_ours = |thread: io::Result<std::fs::DirEntry>| {
            let name = thread.and_then(|thread| std::fs::read(thread.path().join("comm")));
            name.is_ok_and(|name| name.trim_ascii_end() == THREAD_NAME.to_bytes())
        };
        others <= ours
            || !is_newly_sandboxed()
                && std::fs::read_dir(&self.folder).is_ok_and(|all| all.skip(1).all(is_ours))
    }
}

#[cfg(target_os = "linux")]
pub(crate) fn thread_id() -> u32 {
    // SAFETY: takes no arguments and cannot fail.
    unsafe { libc::syscall(libc::SYS_gettid) as u32 }
}

#[cfg(not(target_os = "linux"))]
pub(crate) fn thread_id() -> u32 {
    let mut id = 0;
    // SAFETY: thread 0 is the caller, and `id` is valid for the call.
    unsafe { libc::pthread_threadid_np(0, &mut id) };
    id as u32
}

/// Lends the calling thread's name, without allocating.
pub(crate) fn with_thread_name<T>(has_ended: bool, borrow: impl FnOnce(&str) -> T) -> T {
    /// Linux cuts names to this length.
    const CUT: usize = 15;
    #[cfg(target_vendor = "apple")]
    // SAFETY: takes no arguments and cannot fail.
    let is_main = unsafe { libc::pthread_main_np() } == 1;
    #[cfg(not(target_vendor = "apple"))]
    let is_main = thread_id() == std::process::id();
    if is_main {
        return borrow("main");
    }
    let mut buffer = [0_u8; 64];
    // SAFETY: the pointer and length are those of `buffer`.
    unsafe {
        libc::pthread_getname_np(libc::pthread_self(), buffer.as_mut_ptr().cast(), buffer.len())
    };
    let bytes = CStr::from_bytes_until_nul(&buffer).map_or(&[][..], CStr::to_bytes);
    // `current` is asked only for the rest of a cut name. In a library it would leave a destructor
    // behind that outlives the library's code, and on a thread that is ending it may panic.
    if bytes.len() == CUT
        && !has_ended
        && stays_loaded()
        && let Some(whole) = std::thread::current().name()
        && whole.as_bytes().starts_with(bytes)
    {
        return borrow(whole);
    }
    borrow(bytes.utf8_chunks().next().map_or("", |chunk| chunk.valid()))
}
