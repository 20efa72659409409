//! Speaks the protocol by hand, rightly or wrongly.

use std::io::{Read, Write};
use std::net::TcpStream;
use std::time::Duration;

use tickscope_wire::meta::{self, Hello, Program, Reply};
use tickscope_wire::{Batch, ChunkKind, Header, columns, preamble};

pub struct RawClient {
    socket: TcpStream,
    pub stream: u64,
}

impl RawClient {
    pub fn connect(address: &str) -> RawClient {
        let mut socket = TcpStream::connect(address).unwrap();
        socket.set_read_timeout(Some(Duration::from_secs(60))).unwrap();
        let mut bytes = [0; preamble::LEN];
        socket.read_exact(&mut bytes).unwrap();
        assert_eq!(bytes, preamble::bytes());
        RawClient { stream: socket.local_addr().unwrap().port().into(), socket }
    }

    pub fn say_hello(&mut self, program: Program) -> Reply {
        let hello =
            meta::chunk(ChunkKind::HELLO, self.stream, &Hello { token: String::new(), program });
        self.send(&[&preamble::bytes(), &*hello].concat());
        self.reply()
    }

    pub fn greeted(address: &str, program: Program) -> RawClient {
        let mut client = RawClient::connect(address);
        assert!(matches!(client.say_hello(program), Reply::Welcome { .. }));
        client
    }

    pub fn send(&mut self, bytes: &[u8]) {
        self.socket.write_all(bytes).unwrap();
    }

    pub fn header(&self, kind: ChunkKind, sequence: u64) -> Header {
        Header { sequence, ..Header::new(kind, self.stream) }
    }

    pub fn send_events(&mut self, sequence: u64, batch: &Batch) {
        let payload = columns::encode(batch);
        self.send(&self.header(ChunkKind::EVENTS, sequence).seal_lz4(&payload));
        assert_eq!(self.reply(), Reply::Written(sequence + 1));
    }

    pub fn say_goodbye(mut self) {
        self.send(&self.header(ChunkKind::END, 0).seal_plain(&[]));
    }

    pub fn reply(&mut self) -> Reply {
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
