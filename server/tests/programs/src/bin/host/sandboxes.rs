//! Programs that restrict themselves.

use crate::work;

const OPENING: [i64; 4] =
    [libc::SYS_openat, libc::SYS_socket, libc::SYS_clone3, libc::SYS_unlinkat];

pub fn run(name: &str) -> bool {
    match name {
        "sandbox" => {
            work(1);
            filter(&OPENING, libc::SECCOMP_RET_KILL_PROCESS);
            work(300);
        }
        // Enough for a black box to go through its journals.
        "busy-sandbox" => {
            work(1);
            filter(&OPENING, libc::SECCOMP_RET_KILL_PROCESS);
            for round in 0..400_u64 {
                (0..1000).for_each(|n| {
                    drop(tickscope::open_zone!(
                        "busy",
                        n = (round + n).wrapping_mul(0x9e37_79b9_7f4a_7c15)
                    ))
                });
                work(1);
            }
        }
        "sandboxed-child" => crate::processes::in_child(|| {
            work(1);
            filter(&OPENING, libc::SECCOMP_RET_KILL_PROCESS);
            work(150);
            std::process::exit(0)
        }),
        "tight-address-space" => {
            let limit = libc::rlimit { rlim_cur: 200 << 20, rlim_max: 200 << 20 };
            unsafe { libc::setrlimit(libc::RLIMIT_AS, &limit) };
            work(20);
            println!("{}", Vec::<u8>::new().try_reserve_exact(150 << 20).is_ok());
        }
        "tight-file-size" => {
            let limit = libc::rlimit { rlim_cur: 100, rlim_max: 100 };
            unsafe { libc::setrlimit(libc::RLIMIT_FSIZE, &limit) };
            work(20);
        }
        _ => return false,
    }
    true
}

/// Gives these system calls that answer, on all threads.
pub fn filter(calls: &[i64], answer: u32) {
    let step = |code: u32, jf, k| libc::sock_filter { code: code as u16, jt: 0, jf, k };
    let mut steps = vec![step(libc::BPF_LD | libc::BPF_W | libc::BPF_ABS, 0, 0)];
    for &call in calls {
        steps.push(step(libc::BPF_JMP | libc::BPF_JEQ | libc::BPF_K, 1, call as u32));
        steps.push(step(libc::BPF_RET, 0, answer));
    }
    steps.push(step(libc::BPF_RET, 0, libc::SECCOMP_RET_ALLOW));
    let program = libc::sock_fprog { len: steps.len() as u16, filter: steps.as_mut_ptr() };
    let (mode, flags) = (libc::SECCOMP_SET_MODE_FILTER, libc::SECCOMP_FILTER_FLAG_TSYNC);
    unsafe {
        libc::prctl(libc::PR_SET_NO_NEW_PRIVS, 1_usize, 0_usize, 0_usize, 0_usize);
        assert_eq!(libc::syscall(libc::SYS_seccomp, mode, flags, &program), 0);
    }
}
