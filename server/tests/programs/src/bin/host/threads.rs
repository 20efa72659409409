//! Programs that manage their threads as C programs do.

use std::ffi::{CString, c_void};
use std::ptr::null_mut;

use crate::work;

pub fn run(name: &str) -> bool {
    match name {
        "last-thread" => end_main_first(),
        "last-thread-with-a-plugin" => {
            let path = std::env::current_exe().unwrap().with_file_name("libplugin.so");
            let path = CString::new(path.to_str().unwrap()).unwrap();
            unsafe {
                let function = libc::dlsym(
                    libc::dlopen(path.as_ptr(), libc::RTLD_NOW),
                    c"plugin_work".as_ptr(),
                );
                std::mem::transmute::<*mut c_void, extern "C" fn(u32)>(function)(5);
            }
            end_main_first();
        }
        "small-stack" => unsafe {
            extern "C" fn first_event(_: *mut c_void) -> *mut c_void {
                tickscope::zone!("work", text = "a field");
                null_mut()
            }
            let (mut attributes, mut thread) = (std::mem::zeroed(), 0);
            libc::pthread_attr_init(&mut attributes);
            libc::pthread_attr_setstacksize(&mut attributes, libc::PTHREAD_STACK_MIN);
            assert_eq!(libc::pthread_create(&mut thread, &attributes, first_event, null_mut()), 0);
            libc::pthread_join(thread, null_mut());
        },
        "reads-errno" => {
            unsafe { libc::close(-1) };
            tickscope::zone!("work");
            println!("{}", std::io::Error::last_os_error());
        }
        "fills-open-zones" => fill_open_zones(),
        _ => return false,
    }
    true
}

fn end_main_first() {
    std::thread::spawn(|| {
        work(50);
        println!("the last thread");
    });
    unsafe { libc::syscall(libc::SYS_exit, 0) };
}

/// Holds 17 MB of fields open, and prints the kilobytes by which it has grown.
fn fill_open_zones() {
    let resident = || {
        let status = std::fs::read_to_string("/proc/self/status").unwrap();
        let line = status.lines().find(|line| line.starts_with("RssAnon")).unwrap();
        line.split_whitespace().nth(1).unwrap().parse::<u64>().unwrap()
    };
    let (text, before) = ("x".repeat(60_000), resident());
    for _ in 0..40 {
        let (text, (opened, all_open)) = (text.clone(), std::sync::mpsc::channel());
        std::thread::spawn(move || {
            let _open = [(); 7].map(|()| tickscope::open_zone!("open", text = text));
            opened.send(()).unwrap();
            loop {
                std::thread::park();
            }
        });
        all_open.recv().unwrap();
        assert!(tickscope::flush(std::time::Duration::from_secs(60)));
    }
    println!("{}", resident() - before);
    unsafe { libc::raise(libc::SIGKILL) };
}
