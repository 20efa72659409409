//! The connection of one client. Nothing that the client sends is trusted.

use std::cell::RefCell;
use std::net::SocketAddr;
use std::time::Duration;

use tickscope_wire::chunk::{CODEC_LZ4, CODEC_NONE, HEADER_LEN, MAX_SENT_PAYLOAD};
use tickscope_wire::meta::{self, Hello, MAX_HANDSHAKE, Reply};
use tickscope_wire::{ChunkKind, Error, Header, columns, preamble};
use tokio::io::{AsyncBufReadExt, AsyncRead, AsyncReadExt, AsyncWrite, AsyncWriteExt, BufReader};
use tokio::net::TcpStream;
use tokio::time::timeout;
use tokio_rustls::TlsAcceptor;

use super::recorder::{Recorder, Ticket};

pub(super) const MAX_PROGRAMS: usize = 2048;
const MAX_DEFINITION_BYTES: u64 = 64 << 20;
const HANDSHAKE_TIME: Duration = Duration::from_secs(5);
/// A running program sends something every second. This leaves time for a stop in a debugger.
const MAX_SILENCE: Duration = Duration::from_secs(600);

/// Why a connection ends.
pub(super) enum Disconnect {
    /// It broke or was closed, and the program may come back.
    Gone,
    /// We will not have it, and tell it so.
    Refused(String),
}

impl From<std::io::Error> for Disconnect {
    fn from(_: std::io::Error) -> Disconnect {
        Disconnect::Gone
    }
}

impl From<Error> for Disconnect {
    fn from(error: Error) -> Disconnect {
        Disconnect::Refused(error.to_string())
    }
}

fn refuse<T>(reason: impl Into<String>) -> Result<T, Disconnect> {
    Err(Disconnect::Refused(reason.into()))
}

/// A plain link, or an encrypted one.
trait Link: AsyncRead + AsyncWrite + Unpin {}

impl<T: AsyncRead + AsyncWrite + Unpin> Link for T {}

pub(super) struct Connection {
    socket: BufReader<Box<dyn Link>>,
    pub peer: SocketAddr,
    /// Our own end.
    pub local: Option<SocketAddr>,
    payload: Vec<u8>,
    has_sent_preamble: bool,
}

impl Connection {
    pub(super) fn new(socket: TcpStream, peer: SocketAddr) -> Connection {
        let _ = socket.set_nodelay(true);
        Connection {
            local: socket.local_addr().ok(),
            socket: BufReader::new(Box::new(socket)),
            peer,
            payload: Vec::new(),
            has_sent_preamble: false,
        }
    }

    /// Hears who is calling, and checks the token.
    pub(super) async fn greet(
        &mut self,
        token: Option<&str>,
        tls: Option<&TlsAcceptor>,
    ) -> Result<(u64, Hello), Disconnect> {
        let handshake = async {
            self.secure(tls).await?;
            self.read_hello().await
        };
        let Ok(greeting) = timeout(HANDSHAKE_TIME, handshake).await else {
            return refuse(format!("no handshake within {} s", HANDSHAKE_TIME.as_secs()));
        };
        let (stream, hello) = greeting?;
        match token {
            Some(_) if hello.token.is_empty() => refuse("this collector needs TICKSCOPE_TOKEN"),
            Some(token)
                if !constant_time_eq::constant_time_eq(
                    token.as_bytes(),
                    hello.token.as_bytes(),
                ) =>
            {
                refuse("wrong TICKSCOPE_TOKEN")
            }
            _ => Ok((stream, hello)),
        }
    }

    /// Begins the encryption. Both sides must want it, or neither.
    async fn secure(&mut self, tls: Option<&TlsAcceptor>) -> Result<(), Disconnect> {
        const TLS_HANDSHAKE: u8 = 22;
        let first = *self.socket.fill_buf().await?.first().ok_or(Disconnect::Gone)?;
        let tls = match (tls, first == TLS_HANDSHAKE) {
            (None, false) => return Ok(()),
            (None, true) => return refuse("it speaks TLS, which needs --tls-cert and --tls-key"),
            (Some(_), false) => {
                return refuse("this collector needs TICKSCOPE_ADDR=tls://HOST:PORT");
            }
            (Some(tls), true) => tls,
        };
        let plain =
            std::mem::replace(&mut self.socket, BufReader::new(Box::new(tokio::io::empty())));
        let encrypted =
            tls.accept(plain).await.or_else(|error| refuse(format!("TLS failed: {error}")))?;
        self.socket = BufReader::new(Box::new(encrypted));
        Ok(())
    }

    async fn read_hello(&mut self) -> Result<(u64, Hello), Disconnect> {
        let mut bytes = [0; preamble::LEN];
        self.socket.read_exact(&mut bytes).await?;
        match preamble::check(&bytes) {
            Ok(preamble::VERSION) => {}
            Ok(theirs) | Err(Error::Version(theirs)) => {
                let ours = preamble::VERSION;
                let remedy = if theirs < ours { "; build it with a newer tickscope" } else { "" };
                return refuse(format!(
                    "it speaks version {theirs} of the protocol, and this collector version {ours}{remedy}"
                ));
            }
            Err(error) => return Err(error.into()),
        }
        self.socket.write_all(&bytes).await?;
        self.socket.flush().await?;
        self.has_sent_preamble = true;
        let header = self.read_chunk(MAX_HANDSHAKE).await?;
        Ok((header.stream, Hello::parse(&header, &self.payload)?))
    }

    async fn read_chunk(&mut self, max_payload: u32) -> Result<Header, Disconnect> {
        let mut bytes = [0; HEADER_LEN];
        self.socket.read_exact(&mut bytes).await?;
        let header = Header::parse(&bytes, max_payload)?;
        // Memory follows the bytes that arrive, not the length that was declared.
        self.payload.clear();
        self.payload.shrink_to(1 << 17);
        let len = header.stored_len.into();
        if (&mut self.socket).take(len).read_to_end(&mut self.payload).await? as u64 != len {
            return Err(Disconnect::Gone);
        }
        header.verify(&self.payload)?;
        Ok(header)
    }

    async fn reply(&mut self, reply: &Reply) -> Result<(), Disconnect> {
        self.socket.write_all(&meta::chunk(ChunkKind::REPLY, 0, reply)).await?;
        Ok(self.socket.flush().await?)
    }

    /// Records a greeted program until it leaves.
    pub(super) async fn record(
        &mut self,
        stream: u64,
        hello: Hello,
        recorder: &RefCell<Recorder>,
    ) -> Disconnect {
        if let Some(failure) = recorder.borrow().failure() {
            return Disconnect::Refused(failure);
        }
        if recorder.borrow().connected() >= MAX_PROGRAMS {
            return Disconnect::Refused(format!(
                "the limit of {MAX_PROGRAMS} programs at once is reached"
            ));
        }
        let (ticket, welcome) = recorder.borrow_mut().join(stream, &hello.program);
        let (mut reply, mut is_ending) = (Some(welcome), false);
        let disconnect = loop {
            let turn = async {
                if let Some(reply) = reply.take() {
                    self.reply(&reply).await?;
                }
                let header = self.read_chunk(MAX_SENT_PAYLOAD).await?;
                is_ending |= header.kind == ChunkKind::END;
                self.take(stream, ticket, &header, &mut recorder.borrow_mut())
            };
            match timeout(MAX_SILENCE, turn).await {
                Ok(Ok(next)) => reply = next,
                Ok(Err(disconnect)) => break disconnect,
                Err(_) => break Disconnect::Gone,
            }
        };
        recorder.borrow_mut().leave(ticket, is_ending);
        disconnect
    }

    fn take(
        &self,
        stream: u64,
        ticket: Ticket,
        header: &Header,
        recorder: &mut Recorder,
    ) -> Result<Option<Reply>, Disconnect> {
        if !recorder.is_current(ticket) {
            return Err(Disconnect::Gone);
        }
        if header.stream != stream || !matches!(header.codec, CODEC_NONE | CODEC_LZ4) {
            return refuse("malformed chunk header");
        }
        match header.kind {
            ChunkKind::END => return Ok(None),
            ChunkKind::EVENTS => {
                Error::check_limit(
                    "events in a chunk",
                    header.events.into(),
                    columns::MAX_EVENTS as u64,
                )?;
            }
            ChunkKind::DEFINITIONS => {
                let bytes = recorder.definition_bytes(ticket) + u64::from(header.raw_len);
                Error::check_limit("bytes of names", bytes, MAX_DEFINITION_BYTES)?;
            }
            ChunkKind(ChunkKind::FIRST_UNKNOWN_KIND..ChunkKind::FIRST_STORE_KIND) => {
                return Ok(None);
            }
            ChunkKind(other) => return refuse(format!("a chunk of kind {other} is not expected")),
        }
        // A program that waits for room must hear that there will be none.
        let next = recorder.append(header, &self.payload);
        let next =
            next.ok_or_else(|| recorder.failure().map_or(Disconnect::Gone, Disconnect::Refused))?;
        Ok((header.kind == ChunkKind::EVENTS).then_some(Reply::Written(next)))
    }

    /// Gives the reason, and a moment to read it: closing on unread data would reset the
    /// connection and lose it.
    pub(super) async fn turn_away(mut self, reason: String) {
        let farewell = async {
            if !self.has_sent_preamble {
                self.socket.write_all(&preamble::bytes()).await?;
            }
            self.reply(&Reply::Refused(reason)).await?;
            self.socket.shutdown().await?;
            let mut rest = (&mut self.socket).take(MAX_SENT_PAYLOAD.into());
            Ok::<_, Disconnect>(tokio::io::copy(&mut rest, &mut tokio::io::sink()).await?)
        };
        let _ = timeout(Duration::from_secs(1), farewell).await;
    }
}
