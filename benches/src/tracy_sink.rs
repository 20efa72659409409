//! Stands in for Tracy's server, and discards what its client sends.

use std::io::{self, Write};
use std::net::TcpStream;
use std::time::Duration;

/// The version of the protocol that the pinned client speaks.
const PROTOCOL: u32 = 76;

/// Connects to a client that listens on loopback, or soon will, and reads from it on another thread.
pub fn connect(port: u16) -> io::Result<()> {
    let try_it = |_| {
        std::thread::sleep(Duration::from_millis(20));
        TcpStream::connect(("127.0.0.1", port)).ok()
    };
    let mut sink = (0..250).find_map(try_it).ok_or(io::ErrorKind::TimedOut)?;
    sink.write_all(&[&b"TracyPrf"[..], &PROTOCOL.to_le_bytes()].concat())?;
    std::thread::spawn(move || io::copy(&mut sink, &mut io::sink()));
    Ok(())
}
