//! The connection of one client, and its handshake. Nothing that the client sends is trusted.

use std::net::SocketAddr;
use std::time::Duration;

use tickscope_wire::chunk::{HEADER_LEN, MAX_SENT_PAYLOAD};
use tickscope_wire::meta::{self, Hello, MAX_HANDSHAKE, Reply};
use tickscope_wire::proof::{Challenges, Prover};
use tickscope_wire::{ChunkKind, Error, Header, preamble};
use tokio::io::{AsyncBufReadExt, AsyncRead, AsyncReadExt, AsyncWrite, AsyncWriteExt, BufReader};
use tokio::net::TcpStream;
use tokio::time::timeout;
use tokio_rustls::TlsAcceptor;

const HANDSHAKE_TIME: Duration = Duration::from_secs(5);
/// The first revision whose programs prove that they know the token.
const PROOFS_SINCE: u32 = 3;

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

pub(super) fn refuse<T>(reason: impl Into<String>) -> Result<T, Disconnect> {
    Err(Disconnect::Refused(reason.into()))
}

/// A plain link, or an encrypted one.
pub(super) trait Link: AsyncRead + AsyncWrite + Unpin + Send {}

impl<T: AsyncRead + AsyncWrite + Unpin + Send> Link for T {}

pub(super) type Socket = BufReader<Box<dyn Link>>;

pub(super) struct Connection {
    pub socket: Socket,
    pub peer: SocketAddr,
    /// Our own end.
    pub local: Option<SocketAddr>,
    has_sent_preamble: bool,
}

impl Connection {
    pub(super) fn new(socket: TcpStream, peer: SocketAddr) -> Connection {
        let _ = socket.set_nodelay(true);
        Connection {
            local: socket.local_addr().ok(),
            socket: BufReader::new(Box::new(socket)),
            peer,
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
            let (stream, hello) = self.read_hello().await?;
            if let Some(token) = token {
                self.exchange_proofs(token, &hello).await?;
            }
            Ok((stream, hello))
        };
        let too_late = |_| refuse(format!("no handshake within {} s", HANDSHAKE_TIME.as_secs()));
        timeout(HANDSHAKE_TIME, handshake).await.unwrap_or_else(too_late)
    }

    /// The program goes first, so that a stranger who connects gets nothing to test guesses against.
    async fn exchange_proofs(&mut self, token: &str, hello: &Hello) -> Result<(), Disconnect> {
        if hello.challenge.is_empty() {
            return refuse("this collector needs TICKSCOPE_TOKEN");
        }
        if hello.revision < PROOFS_SINCE {
            return refuse("it sends its token in the clear; build it with a newer tickscope");
        }
        let mut random = [0; 16];
        getrandom::fill(&mut random).or_else(|error| refuse(error.to_string()))?;
        let own = format!("{:032x}", u128::from_le_bytes(random));
        let challenges = Challenges { program: &hello.challenge, collector: &own };
        reply(&mut self.socket, &Reply::Challenge(own.clone())).await?;
        let (header, bytes) = read_chunk(&mut self.socket, MAX_HANDSHAKE).await?;
        header.verify(&bytes[HEADER_LEN..])?;
        match meta::decode(&bytes[HEADER_LEN..])? {
            Reply::Proof(proof) if challenges.accepts(Prover::Program, token, &proof) => {
                reply(&mut self.socket, &Reply::Proof(challenges.proof(Prover::Collector, token)))
                    .await
            }
            _ => refuse("wrong TICKSCOPE_TOKEN"),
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
        let encrypted = tls
            .accept(self.take_socket())
            .await
            .or_else(|error| refuse(format!("TLS failed: {error}")))?;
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
        let (header, bytes) = read_chunk(&mut self.socket, MAX_HANDSHAKE).await?;
        header.verify(&bytes[HEADER_LEN..])?;
        Ok((header.stream, Hello::parse(&header, &bytes[HEADER_LEN..])?))
    }

    /// Takes the socket away, and leaves one that is closed.
    pub(super) fn take_socket(&mut self) -> Socket {
        std::mem::replace(&mut self.socket, BufReader::new(Box::new(tokio::io::empty())))
    }

    /// Gives the reason, and a moment to read it: closing on unread data would reset the
    /// connection and lose it.
    pub(super) async fn turn_away(mut self, reason: String) {
        let farewell = async {
            if !self.has_sent_preamble {
                self.socket.write_all(&preamble::bytes()).await?;
            }
            reply(&mut self.socket, &Reply::Refused(reason)).await?;
            self.socket.shutdown().await?;
            let mut rest = (&mut self.socket).take(MAX_SENT_PAYLOAD.into());
            Ok::<_, Disconnect>(tokio::io::copy(&mut rest, &mut tokio::io::sink()).await?)
        };
        let _ = timeout(Duration::from_secs(1), farewell).await;
    }
}

/// Reads a whole chunk, whose payload is not checked yet.
pub(super) async fn read_chunk(
    socket: &mut (impl AsyncRead + Unpin),
    max_payload: u32,
) -> Result<(Header, Vec<u8>), Disconnect> {
    /// Beyond this, memory follows the bytes that arrive, not the length that was declared.
    const MAX_RESERVED: usize = 1 << 18;
    let mut head = [0; HEADER_LEN];
    socket.read_exact(&mut head).await?;
    let header = Header::parse(&head, max_payload)?;
    let len = header.stored_len as usize;
    let mut bytes = Vec::with_capacity(HEADER_LEN + len.min(MAX_RESERVED));
    bytes.extend(head);
    let mut payload = socket.take(len as u64);
    while payload.limit() > 0 {
        if payload.read_buf(&mut bytes).await? == 0 {
            return Err(Disconnect::Gone);
        }
    }
    Ok((header, bytes))
}

pub(super) async fn reply(
    socket: &mut (impl AsyncWrite + Unpin),
    reply: &Reply,
) -> Result<(), Disconnect> {
    socket.write_all(&meta::chunk(ChunkKind::REPLY, 0, reply)).await?;
    Ok(socket.flush().await?)
}
