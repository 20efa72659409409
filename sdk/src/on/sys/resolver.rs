//! Resolves a host name on a thread that runs none of our code. The system's resolver may take any time, and may
//! need the loader's lock, so a library that is being unloaded cannot wait for it.

use std::ffi::{CStr, CString, c_char, c_int, c_void};
use std::io;
use std::net::{SocketAddr, SocketAddrV6};
use std::ptr::{null, null_mut};
use std::sync::atomic::AtomicPtr;
use std::sync::atomic::Ordering::SeqCst;
use std::time::Duration;

const LOOK_INTERVAL: Duration = Duration::from_millis(1);

/// The arguments of `getaddrinfo`, and then that function. The thread clears the last as it leaves our code.
#[repr(C)]
struct Call(
    *const c_char,
    *const c_char,
    *const libc::addrinfo,
    *mut *mut libc::addrinfo,
    AtomicPtr<c_void>,
);

/// Jumps to the function of a [`Call`], which so returns straight to the C library.
// SAFETY: it leaves the stack alone, and uses only registers that a call may change.
#[unsafe(naked)]
extern "C" fn jump(_: *mut c_void) -> *mut c_void {
    #[cfg(target_arch = "x86_64")]
    std::arch::naked_asm!(
        "mov rax, rdi",
        "mov rdi, [rax]",
        "mov rsi, [rax + 8]",
        "mov rdx, [rax + 16]",
        "mov rcx, [rax + 24]",
        "mov r8, [rax + 32]",
        "mov qword ptr [rax + 32], 0",
        "jmp r8",
    );
    #[cfg(target_arch = "aarch64")]
    std::arch::naked_asm!(
        "add x9, x0, 32",
        "ldp x2, x3, [x0, 16]",
        "ldp x0, x1, [x0]",
        "ldr x16, [x9]",
        "stlr xzr, [x9]",
        "br x16",
    );
}

/// The addresses of `HOST:PORT`. Once `is_wanted` is false, the lookup is left to itself.
pub(crate) fn resolve(address: &str, is_wanted: impl Fn() -> bool) -> io::Result<Vec<SocketAddr>> {
    let (host, port) = address.rsplit_once(':').ok_or(io::ErrorKind::InvalidInput)?;
    let port = port.parse().map_err(io::Error::other)?;
    // SAFETY: all zeros are valid hints.
    let hints = libc::addrinfo { ai_socktype: libc::SOCK_STREAM, ..unsafe { std::mem::zeroed() } };
    let mut data = Box::new((CString::new(host)?, hints, null_mut()));
    let function = AtomicPtr::new(libc::getaddrinfo as *mut c_void);
    let call =
        Box::new(Call(data.0.as_ptr(), null(), &raw const data.1, &raw mut data.2, function));
    let (mut thread, mut code) = (0 as libc::pthread_t, null_mut());
    // SAFETY: the call and its data outlive the thread, which inherits our blocked signals.
    match unsafe {
        libc::pthread_create(&mut thread, null(), jump, (&raw const *call).cast_mut().cast())
    } {
        0 => {}
        error => return Err(io::Error::from_raw_os_error(error)),
    }
    // SAFETY: the thread is joined or detached once.
    while unsafe { libc::pthread_tryjoin_np(thread, &mut code) } != 0 {
        let is_left = call.4.load(SeqCst).is_null() && !is_wanted();
        std::thread::sleep(LOOK_INTERVAL);
        if is_left {
            // SAFETY: as above.
            unsafe { libc::pthread_detach(thread) };
            std::mem::forget((call, data));
            return Err(io::ErrorKind::Interrupted.into());
        }
    }
    match code.addr() as c_int {
        // SAFETY: the list is the resolver's answer.
        0 => Ok(unsafe { take_addresses(data.2, port) }),
        // SAFETY: it returns a constant text for any code.
        code => Err(io::Error::other(
            unsafe { CStr::from_ptr(libc::gai_strerror(code)) }.to_string_lossy(),
        )),
    }
}

/// # Safety
///
/// `list` has come from `getaddrinfo`, and is not used again.
unsafe fn take_addresses(list: *mut libc::addrinfo, port: u16) -> Vec<SocketAddr> {
    // SAFETY: each entry is valid, and has an address of its family.
    unsafe {
        let entries = std::iter::successors(list.as_ref(), |entry| entry.ai_next.as_ref());
        let addresses = Vec::from_iter(entries.filter_map(|entry| match entry.ai_family {
            libc::AF_INET => {
                let address = entry.ai_addr.cast::<libc::sockaddr_in>().read_unaligned();
                Some((address.sin_addr.s_addr.to_ne_bytes(), port).into())
            }
            libc::AF_INET6 => {
                let address = entry.ai_addr.cast::<libc::sockaddr_in6>().read_unaligned();
                Some(
                    SocketAddrV6::new(
                        address.sin6_addr.s6_addr.into(),
                        port,
                        0,
                        address.sin6_scope_id,
                    )
                    .into(),
                )
            }
            _ => None,
        }));
        libc::freeaddrinfo(list);
        addresses
    }
}
