//! Speaks the protocol by hand, rightly or wrongly.

use std::io::{Read, Write};
use std::net::TcpStream;
use std::time::Duration;

use tickscope_wire::meta::{self, Hello, Program, Reply};
use tickscope_wire::{Batch, ChunkKind, Header, columns, preamble};

pub struct RawClient {
    socket: TcpStream,
    pub stream: u64,
    has_preamble: bool,
}

impl RawClient {
    pub fn connect(address: &str) -> RawClient {
        let socket = TcpStream::connect(address).unwrap();
        socket.set_read_timeout(Some(Duration::from_secs(60))).unwrap();
        RawClient {
            stream: socket.local_addr().unwrap().port().into(),
            socket,
            has_preamble: false,
        }
    }

    pub fn say_hello(&mut self, revision: u32, program: Program) -> Reply {
        let hello = Hello { challenge: String::new(), revision, program };
        let hello = meta::chunk(ChunkKind::HELLO, self.stream, &hello);
        self.send(&[&preamble::bytes(), &*hello].concat());
        self.reply()
    }

    pub fn greeted(address: &str, program: Program) -> RawClient {
        let mut client = RawClient::connect(address);
        assert!(matches!(client.say_hello(meta::REVISION, program), Reply::Welcome { .. }));
        client
    }

    pub fn send(&mut self, bytes: &[u8]) {
        self.socket.write_all(bytes).unwrap();
    }

    pub fn header(&self, kind: ChunkKind, sequence: u64) -> Header {
        Header { sequence, ..Header::new(kind, self.stream) }
    }

    pub fn send_events(&mut self, sequence: u64, batch: &Batch) {
        self.send(&columns::encode(batch).seal_lz4(self.header(ChunkKind::EVENTS, sequence)));
        assert_eq!(self.reply(), Reply::Written(sequence + 1));
    }

    pub fn say_goodbye(mut self) {
        self.send(&self.header(ChunkKind::END, 0).seal_plain(&[]));
    }

    pub fn reply(&mut self) -> Reply {
        if !std::mem::replace(&mut self.has_preamble, true) {
            let mut bytes = [0; preamble::LEN];
            self.socket.read_exact(&mut bytes).unwrap();
            assert_eq!(bytes, preamble::bytes());
        }
        let mut header = [0; _];
        self.socket.read_exact(&mut header).unwrap();
        let mut payload = vec![0; Header::parse(&header, 1000).unwrap().stored_len as usize];
        self.socket.read_exact(&mut payload).unwrap();
        meta::decode(&payload).unwrap()
    }

    pub fn refusal(mut self) -> String {
        loop {
            if let Reply::Refused(reason) = self.reply() {
                return reason;
            }
        }
    }
}
