//! Handlers that deliver the tail of the trace, and then let the signal do what it would have.

use std::ffi::{c_int, c_void};
use std::ptr::{null, null_mut};
use std::sync::atomic::Ordering::SeqCst;
use std::sync::atomic::{AtomicBool, AtomicU32};

use libc::{SIG_DFL, SIG_IGN, sigaction, siginfo_t};
use once_cell::sync::OnceCell;
use tickscope_wire::Cause;

use super::{keeping_errno, signal_stack};
use crate::on::sys::call_hook;

#[derive(Clone, Copy, PartialEq)]
enum Class {
    /// A request to end. If the program handles it, the program decides, and we stay out.
    Request,
    /// A fault, from which the program's handler may recover, as a virtual machine's does.
    Fault,
    /// Fatal even if a handler returns.
    Abort,
}

const SIGNALS: [(c_int, &str, Class); 10] = [
    (libc::SIGINT, "SIGINT", Class::Request),
    (libc::SIGTERM, "SIGTERM", Class::Request),
    (libc::SIGHUP, "SIGHUP", Class::Request),
    (libc::SIGQUIT, "SIGQUIT", Class::Request),
    (libc::SIGSEGV, "SIGSEGV", Class::Fault),
    (libc::SIGBUS, "SIGBUS", Class::Fault),
    (libc::SIGILL, "SIGILL", Class::Fault),
    (libc::SIGFPE, "SIGFPE", Class::Fault),
    (libc::SIGTRAP, "SIGTRAP", Class::Fault),
    (libc::SIGABRT, "SIGABRT", Class::Abort),
];

/// Our handlers block these two and not SIGWINCH, which marks them for another copy of the SDK.
const SIGNATURE: [c_int; 2] = [libc::SIGURG, libc::SIGTTOU];

/// The bytes of signal stack that a delivery needs, and that a second signal needs with it.
const ROOM_TO_DELIVER: usize = 2 << 10;
const ROOM_TO_NEST: usize = 16 << 10;

static PREVIOUS: [OnceCell<sigaction>; SIGNALS.len()] = [const { OnceCell::new() }; _];

type Handler = extern "C" fn(c_int, *mut siginfo_t, *mut c_void);

fn cause_of(number: c_int) -> Option<Cause> {
    Cause::signal_named(SIGNALS.iter().find(|signal| signal.0 == number)?.1)
}

/// Runs `work` where no signal handler can interrupt it.
pub(crate) fn without_signals<T>(work: impl FnOnce() -> T) -> T {
    let (mut all, mut before) = (blank().sa_mask, blank().sa_mask);
    // SAFETY: both sets are valid for the calls.
    unsafe {
        libc::sigfillset(&mut all);
        libc::pthread_sigmask(libc::SIG_SETMASK, &all, &mut before);
    }
    let result = work();
    // SAFETY: as above.
    unsafe { libc::pthread_sigmask(libc::SIG_SETMASK, &before, null_mut()) };
    result
}

fn blank() -> sigaction {
    // SAFETY: all zeros is the default action with an empty mask.
    unsafe { std::mem::zeroed() }
}

fn installed(number: c_int) -> sigaction {
    let mut action = blank();
    // SAFETY: only asks, into a valid place.
    unsafe { sigaction(number, null(), &mut action) };
    action
}

/// Returns the action that it replaced.
fn install(number: c_int, action: &sigaction) -> sigaction {
    let mut replaced = blank();
    // SAFETY: `action` is ours or one that was installed before, and `replaced` is a valid place.
    unsafe { sigaction(number, action, &mut replaced) };
    replaced
}

/// Whether `action` ends in the default action: it is that, or a tickscope handler.
fn is_default_or_tickscope(action: &sigaction) -> bool {
    // SAFETY: the set is valid.
    let blocks = |number| unsafe { libc::sigismember(&action.sa_mask, number) == 1 };
    action.sa_sigaction == SIG_DFL || SIGNATURE.into_iter().all(blocks) && !blocks(libc::SIGWINCH)
}

/// Handles the signals of a crash.
pub(crate) fn install_fault_handlers() {
    install_handlers(|class| class != Class::Request);
}

/// Handles those requests to end that the program leaves to their default action.
pub(crate) fn install_request_handlers() {
    // The kernel ignores them for the first process of a container, unless that has a handler.
    install_handlers(|class| class == Class::Request && std::process::id() != 1);
}

pub(crate) fn remove_request_handlers() {
    for (&(number, _, class), previous) in SIGNALS.iter().zip(&PREVIOUS) {
        if let Some(previous) = previous.get().filter(|_| class == Class::Request) {
            replace_own(number, previous);
        }
    }
}

fn install_handlers(is_wanted: impl Fn(Class) -> bool) {
    if !super::stays_loaded() {
        keep_library_loaded();
    }
    for (&(number, _, class), previous) in SIGNALS.iter().zip(&PREVIOUS) {
        let present = installed(number);
        let is_default = is_default_or_tickscope(&present);
        if !is_wanted(class)
            || [SIG_IGN, handle as Handler as usize].contains(&present.sa_sigaction)
            || class == Class::Request && !is_default
        {
            continue;
        }
        let mut action = blank();
        action.sa_sigaction = handle as Handler as usize;
        action.sa_flags = libc::SA_SIGINFO | libc::SA_RESTART | libc::SA_ONSTACK;
        if is_default {
            // The program is about to end of this signal, and a later one must not overtake it.
            // SAFETY: the set is valid.
            unsafe {
                libc::sigfillset(&mut action.sa_mask);
                libc::sigdelset(&mut action.sa_mask, libc::SIGWINCH);
            }
        } else {
            // The program's handler runs inside ours, and must find what it asked for.
            action.sa_mask = present.sa_mask;
            action.sa_flags = present.sa_flags | libc::SA_SIGINFO;
        }
        let _ = previous.set(present);
        let replaced = install(number, &action);
        // Another thread has installed a handler just now, which is to stay.
        if replaced.sa_sigaction != present.sa_sigaction {
            install(number, &replaced);
        }
    }
}

fn keep_library_loaded() {
    let mut library = std::mem::MaybeUninit::<libc::Dl_info>::uninit();
    // SAFETY: `library` is valid for the first call, and filled in if that succeeds.
    unsafe {
        if libc::dladdr(handle as Handler as *const c_void, library.as_mut_ptr()) != 0 {
            libc::dlopen(library.assume_init().dli_fname, libc::RTLD_LAZY | libc::RTLD_NOLOAD);
        }
    }
}

extern "C" fn handle(number: c_int, details: *mut siginfo_t, context: *mut c_void) {
    let Some((class, previous)) = class_and_previous(number) else { return };
    if !is_default_or_tickscope(previous) {
        return chain(number, class, previous, details, context);
    }
    if class == Class::Request && is_surviving_handler(&installed(number)) {
        return;
    }
    // Without us, a process that is ending would be gone before a later request came.
    static ENDING_PROCESS: AtomicU32 = AtomicU32::new(0);
    let pid = std::process::id();
    if ENDING_PROCESS.swap(pid, SeqCst) == pid && class == Class::Request {
        return;
    }
    deliver(cause_of(number));
    install(number, previous);
    // SAFETY: always safe. The signal is blocked until this handler returns.
    unsafe { libc::raise(number) };
}

/// Whether a handler that calls ours means the program to go on.
///
/// Most call the handler before them to get the default action. Those of `signal-hook`, and so of
/// tokio, call it unless it is the default, and their flags tell that they expect to return.
fn is_surviving_handler(action: &sigaction) -> bool {
    const FLAGS: c_int = libc::SA_SIGINFO | libc::SA_RESTART;
    !is_default_or_tickscope(action) && action.sa_flags & FLAGS == FLAGS
}

fn class_and_previous(number: c_int) -> Option<(Class, &'static sigaction)> {
    let index = SIGNALS.iter().position(|signal| signal.0 == number)?;
    Some((SIGNALS[index].2, PREVIOUS[index].get()?))
}

/// Delivers, and calls the handler that the program had installed.
#[inline(never)]
fn chain(
    number: c_int,
    class: Class,
    previous: &sigaction,
    details: *mut siginfo_t,
    context: *mut c_void,
) {
    static HAS_FAULTED: AtomicBool = AtomicBool::new(false);
    let fatal = cause_of(number);
    let is_cramped =
        class == Class::Fault && signal_stack::room().is_some_and(|room| room < ROOM_TO_NEST);
    // SAFETY: they are what the handler was given.
    if is_cramped && unsafe { signal_stack::is_overflow(details, context) } {
        deliver(Some(Cause::STACK_OVERFLOW));
    } else if class == Class::Abort {
        deliver(fatal);
    } else if !HAS_FAULTED.swap(true, SeqCst) {
        // The program's handler may never return. But it may also recover from thousands of faults,
        // so only the first one waits for the worker.
        deliver(None);
    }

    // A handler may abort, as Rust's does on a stack overflow, and ours would not fit below it.
    let for_abort = class_and_previous(libc::SIGABRT).filter(|_| is_cramped);
    let ours = for_abort.and_then(|(_, theirs)| replace_own(libc::SIGABRT, theirs));
    // SAFETY: the address is a handler, of the type that its flags declare.
    unsafe {
        if previous.sa_flags & libc::SA_SIGINFO != 0 {
            std::mem::transmute::<usize, Handler>(previous.sa_sigaction)(number, details, context);
        } else {
            std::mem::transmute::<usize, extern "C" fn(c_int)>(previous.sa_sigaction)(number);
        }
    }
    if let (Some(ours), Some((_, theirs))) = (&ours, for_abort)
        && installed(libc::SIGABRT).sa_sigaction == theirs.sa_sigaction
    {
        install(libc::SIGABRT, ours);
    }
    // Rust's own handler, for one, restores the default action and lets the fault happen again.
    if class != Class::Abort && installed(number).sa_sigaction == SIG_DFL {
        deliver(fatal);
    }
}

/// Installs `action` if the signal's handler is ours, and then returns that.
fn replace_own(number: c_int, action: &sigaction) -> Option<sigaction> {
    (installed(number).sa_sigaction == handle as Handler as usize).then(|| install(number, action))
}

/// Waits for the worker. Another signal meanwhile might not fit on the stack, so it waits too.
fn deliver(cause: Option<Cause>) {
    if signal_stack::room().is_none_or(|room| room >= ROOM_TO_DELIVER) {
        keeping_errno(|| without_signals(|| call_hook(|hooks| (hooks.signal)(cause))));
    }
}
