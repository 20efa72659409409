//! Daemons, which close and replace descriptors that they never opened.

use std::fs::File;
use std::io::{Read, Write};
use std::os::fd::{AsRawFd, FromRawFd};

use crate::{sandboxes, work};

pub fn run(name: &str) -> bool {
    match name {
        "closes-descriptors" => close_all_and_write(),
        "closes-descriptors-on-an-old-kernel" => {
            sandboxes::filter(
                &[libc::SYS_close_range],
                libc::SECCOMP_RET_ERRNO | libc::ENOSYS as u32,
            );
            close_all_and_write();
        }
        "replaces-descriptors" => replace_all(),
        "reuses-descriptors-in-a-loop" => {
            for round in 0..300 {
                work(1);
                close_from(3);
                let mut file = File::create(format!("own-{}.txt", round % 4)).unwrap();
                assert_eq!(file.as_raw_fd(), 3);
                file.write_all(b"mine").unwrap();
            }
        }
        "counts-descriptors" => {
            let count = || std::fs::read_dir("/proc/self/fd").unwrap().count();
            let before = count();
            work(20);
            println!("{} more", count() - before);
        }
        "reuses-stderr" => {
            work(1);
            unsafe { libc::close(2) };
            let mut file = File::create("own-data.txt").unwrap();
            write!(file, "descriptor {}", file.as_raw_fd()).unwrap();
            std::mem::forget(file);
        }
        "awaits-the-end-of-a-pipe" => {
            let (mut reader, writer) = std::io::pipe().unwrap();
            work(1);
            drop(writer);
            println!("{:?}", reader.read(&mut [0]).unwrap());
        }
        _ => return false,
    }
    true
}

fn close_from(first: i32) {
    (first..1024).for_each(|number| _ = unsafe { libc::close(number) });
}

fn close_all_and_write() {
    work(50);
    close_from(3);
    // So many that one of them gets any number that was ours.
    let files: Vec<_> = (0..250).map(|n| File::create(format!("own-{n}.txt")).unwrap()).collect();
    work(300);
    files.iter().for_each(|mut file| file.write_all(b"mine").unwrap());
}

/// Puts one file at every number, and reads it afterwards through each.
fn replace_all() {
    std::fs::write("own-input.txt", [b'x'; 1000]).unwrap();
    work(50);
    let input = File::options().read(true).write(true).open("own-input.txt").unwrap();
    let numbers = input.as_raw_fd() + 1..300;
    numbers.clone().for_each(|number| _ = unsafe { libc::dup2(input.as_raw_fd(), number) });
    work(300);
    numbers.for_each(|number| unsafe { File::from_raw_fd(number) }.read_exact(&mut [0]).unwrap());
    println!("{}", (&input).read_to_end(&mut Vec::new()).unwrap());
}
