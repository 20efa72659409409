//! One non-blocking connection: the handshake, then chunks out and acknowledgements in.

use std::io::{self, ErrorKind, Read, Write};
use std::net::SocketAddr;
use std::sync::Arc;
use std::time::{Duration, Instant};

use socket2::Socket;
use tickscope_wire::chunk::HEADER_LEN;
use tickscope_wire::meta::{self, Hello, MAX_HANDSHAKE, Program, Reply};
use tickscope_wire::{ChunkKind, Header, preamble};

use super::backlog::{Backlog, Progress};
use super::tls::{Session, Trust};
use super::vetting::Vetting;
use crate::on::state::runtime::Chunk;
use crate::on::sys::{self, Descriptor};

/// A socket whose writes raise no SIGPIPE.
struct QuietSocket<'a>(&'a Socket);

impl Read for QuietSocket<'_> {
    fn read(&mut self, room: &mut [u8]) -> io::Result<usize> {
        self.0.read(room)
    }
}

impl Write for QuietSocket<'_> {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        self.0.send_with_flags(bytes, sys::SEND_FLAGS)
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}

pub(super) struct Connection {
    socket: Descriptor<Socket>,
    encryption: Option<Session>,
    vetting: Vetting,
    is_established: bool,
    /// The chunk being sent, and how much of it is out.
    sending: Option<(Chunk, usize)>,
    /// `None` until the collector's welcome.
    progress: Option<Progress>,
    /// The sequence number that follows the last end marker sent.
    ended_at: Option<u64>,
    received: Vec<u8>,
    has_preamble: bool,
    /// Since when the collector has owed an answer, without any sign of life.
    waiting_since: Option<Instant>,
}

/// An error of this kind means that the other side will not have us, or we it, and says why.
fn refusal(reason: impl ToString) -> io::Error {
    io::Error::new(ErrorKind::PermissionDenied, reason.to_string())
}

impl Connection {
    /// Begins to connect, and queues the handshake. [`Connection::exchange`] does the rest.
    pub(super) fn dial(
        address: SocketAddr,
        trust: Option<&Trust>,
        token: &'static str,
        backlog: &Backlog,
    ) -> io::Result<Connection> {
        let program = Program { delivered: backlog.written(), ..backlog.identity.program.clone() };
        let vetting = Vetting::new(token, address);
        let hello =
            Hello { challenge: vetting.challenge.clone(), revision: meta::REVISION, program };
        let hello = meta::chunk(ChunkKind::HELLO, backlog.identity.stream, &hello);
        let connection = Connection {
            socket: Descriptor::new(sys::open_socket(address)?)?,
            encryption: trust.map(Trust::session).transpose()?,
            vetting,
            is_established: false,
            sending: Some((Arc::new([&preamble::bytes(), &*hello].concat()), 0)),
            progress: None,
            ended_at: None,
            received: Vec::new(),
            has_preamble: false,
            waiting_since: Some(Instant::now()),
        };
        connection.socket.close_in_children(sys::SignOfLife::Socket);
        let socket = connection.socket.get()?;
        socket.set_nonblocking(true)?;
        socket.set_tcp_nodelay(true)?;
        match socket.connect(&address.into()) {
            Err(error) if !sys::is_connecting(&error) => Err(error),
            _ => Ok(connection),
        }
    }

    pub(super) fn is_established(&self) -> bool {
        self.is_established
    }

    /// The other end, if that is on this machine.
    pub(super) fn local_peer(&self) -> Option<SocketAddr> {
        let (local, peer) = self.ends().ok()?;
        (peer.ip().to_canonical().is_loopback() || peer.ip() == local.ip()).then_some(peer)
    }

    fn ends(&self) -> io::Result<(SocketAddr, SocketAddr)> {
        let socket = self.socket.get()?;
        let ends = socket.local_addr()?.as_socket().zip(socket.peer_addr()?.as_socket());
        Ok(ends.ok_or(ErrorKind::AddrNotAvailable)?)
    }

    pub(super) fn is_welcome(&self) -> bool {
        self.progress.is_some()
    }

    /// For how long the collector has owed an answer, if it owes one.
    pub(super) fn waiting_for(&self) -> Option<Duration> {
        self.waiting_since.map(|since| since.elapsed())
    }

    /// Reads and writes as much as the socket takes without waiting.
    pub(super) fn exchange(
        &mut self,
        backlog: &mut Backlog,
        end_after: Option<u64>,
    ) -> io::Result<()> {
        if !self.is_established {
            let socket = self.socket.get()?;
            if !sys::has_connected(socket)? {
                return Ok(());
            }
            // Dialling a free local port for long enough ends in a socket connected to itself.
            if socket.peer_addr()? == socket.local_addr()? {
                return Err(ErrorKind::ConnectionRefused.into());
            }
            self.is_established = true;
        }
        self.receive(backlog)?;
        self.transmit(backlog, end_after)?;
        let is_settled =
            self.progress.as_ref().is_some_and(|sent| sent.events <= backlog.written().sequence);
        if is_settled && self.sending.is_none() {
            self.waiting_since = None;
        }
        Ok(())
    }

    fn transmit(&mut self, backlog: &Backlog, end_after: Option<u64>) -> io::Result<()> {
        loop {
            if self.sending.is_none() {
                self.sending = self.next_chunk(backlog, end_after).map(|chunk| (chunk, 0));
            }
            let Some((chunk, sent)) = &mut self.sending else { return Ok(()) };
            self.waiting_since.get_or_insert_with(Instant::now);
            let mut stream = QuietSocket(self.socket.get()?);
            let written = match &mut self.encryption {
                Some(session) => session.write(&mut stream, &chunk[*sent..]),
                None => stream.write(&chunk[*sent..]),
            };
            match written {
                Ok(0) => return Ok(()),
                Ok(count) => *sent += count,
                Err(error) if error.kind() == ErrorKind::WouldBlock => return Ok(()),
                Err(error) => return Err(error),
            }
            self.waiting_since = Some(Instant::now());
            if *sent == chunk.len() {
                self.sending = None;
            }
        }
    }

    fn next_chunk(&mut self, backlog: &Backlog, end_after: Option<u64>) -> Option<Chunk> {
        let progress = self.progress.as_mut()?;
        // A collector may exit on the end marker, so the last acknowledgement must be here first.
        if end_after != self.ended_at
            && end_after.is_some_and(|sequence| sequence <= backlog.written().sequence)
        {
            self.ended_at = end_after;
            return Some(Arc::new(backlog.identity.end_chunk()));
        }
        progress.next(backlog)
    }

    fn receive(&mut self, backlog: &mut Backlog) -> io::Result<()> {
        let mut buffer = [0; 4096];
        // Bounded, so that a peer that floods us cannot keep the worker from the rings.
        for _ in 0..64 {
            let mut stream = QuietSocket(self.socket.get()?);
            let read = match &mut self.encryption {
                Some(session) => session.read(&mut stream, &mut buffer),
                None => stream.read(&mut buffer),
            };
            match read {
                Ok(0) => return Err(io::Error::other("it closed the connection")),
                Ok(count) => self.received.extend_from_slice(&buffer[..count]),
                Err(error) if error.kind() == ErrorKind::WouldBlock => break,
                Err(error) => return Err(error),
            }
            self.waiting_since = Some(Instant::now());
            while let Some(reply) = self.take_reply()? {
                match reply {
                    Reply::Challenge(challenge) if self.sending.is_none() => {
                        let proof = self.vetting.answer(challenge).map(Reply::Proof);
                        let chunk =
                            |proof| meta::chunk(ChunkKind::REPLY, backlog.identity.stream, &proof);
                        self.sending = proof.map(|proof| (Arc::new(chunk(proof)), 0));
                    }
                    Reply::Proof(proof) => self.vetting.take_proof(&proof),
                    Reply::Welcome { definitions, events, .. } if !self.is_welcome() => {
                        self.vet()?;
                        backlog.acknowledge(events);
                        self.progress =
                            Some(Progress { definitions, events: backlog.written().sequence });
                    }
                    Reply::Written(sequence) if self.is_welcome() => backlog.acknowledge(sequence),
                    Reply::Refused(reason) => return Err(refusal(reason)),
                    _ => return Err(io::Error::other("it has answered out of turn")),
                }
            }
        }
        Ok(())
    }

    fn vet(&mut self) -> io::Result<()> {
        let (local, peer) = self.ends()?;
        self.vetting.objection(local, peer).map_or(Ok(()), |reason| Err(refusal(reason)))
    }

    fn take_reply(&mut self) -> io::Result<Option<Reply>> {
        if !self.has_preamble {
            let Some(bytes) = self.received.first_chunk() else { return Ok(None) };
            match preamble::check(bytes) {
                Ok(preamble::VERSION) => {}
                Ok(theirs) | Err(tickscope_wire::Error::Version(theirs)) => {
                    return Err(refusal(format_args!(
                        "it speaks version {theirs} of the protocol, and this program version {}",
                        preamble::VERSION
                    )));
                }
                Err(_) => return Err(refusal("it is not a tickscope collector")),
            }
            self.received.drain(..preamble::LEN);
            self.has_preamble = true;
        }
        while let Some((header, rest)) = self.received.split_first_chunk() {
            let header = Header::parse(header, MAX_HANDSHAKE).map_err(io::Error::other)?;
            let Some(payload) = rest.get(..header.stored_len as usize) else { break };
            header.verify(payload).map_err(io::Error::other)?;
            // A newer collector may say what this build does not know.
            let reply = (header.kind == ChunkKind::REPLY).then(|| meta::decode_if_known(payload));
            self.received.drain(..HEADER_LEN + header.stored_len as usize);
            if let Some(reply) = reply.and_then(Result::transpose) {
                return reply.map(Some).map_err(io::Error::other);
            }
        }
        Ok(None)
    }
}
