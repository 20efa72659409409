//! The stack that a signal handler runs on. Rust gives each thread 8 KiB, of which the kernel takes
//! 3.5 for each signal where there are AVX-512 registers to save. Running out of it is a SIGSEGV.

use std::ffi::c_void;

/// The bytes left on the signal stack, if this call runs on one.
pub(crate) fn room() -> Option<usize> {
    let mut stack = libc::stack_t { ss_sp: std::ptr::null_mut(), ss_flags: 0, ss_size: 0 };
    // SAFETY: only asks, into a valid place.
    unsafe { libc::sigaltstack(std::ptr::null(), &mut stack) };
    let left = (&raw const stack as usize).wrapping_sub(stack.ss_sp as usize);
    (stack.ss_flags & libc::SS_ONSTACK != 0).then_some(left)
}

/// Whether a fault was at the end of the thread's own stack.
///
/// # Safety
///
/// The arguments are those of a signal handler that is running.
#[cfg(all(target_os = "linux", any(target_arch = "x86_64", target_arch = "aarch64")))]
pub unsafe fn is_overflow(details: *const libc::siginfo_t, context: *const c_void) -> bool {
    const LARGEST_FRAME: usize = 64 << 10;
    // SAFETY: the caller's promise.
    let (details, context) = unsafe { (details.as_ref(), context.cast::<libc::ucontext_t>()) };
    let Some(details) = details.filter(|_| !context.is_null()) else { return false };
    // SAFETY: the caller's promise. The kernel's context is shorter than the C library's type, so
    // only the one register is read.
    unsafe {
        #[cfg(target_arch = "x86_64")]
        let top = (*context).uc_mcontext.gregs[libc::REG_RSP as usize];
        #[cfg(target_arch = "aarch64")]
        let top = (*context).uc_mcontext.sp;
        details.si_signo == libc::SIGSEGV
            && (details.si_addr() as usize).abs_diff(top as usize) < LARGEST_FRAME
    }
}

#[cfg(not(all(target_os = "linux", any(target_arch = "x86_64", target_arch = "aarch64"))))]
pub unsafe fn is_overflow(_: *const libc::siginfo_t, _: *const c_void) -> bool {
    false
}
