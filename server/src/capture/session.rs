//! Records a greeted program until it leaves.
//!
//! A turn reads one chunk, checks and prepares it, and appends it once the turn before is over. While
//! the program is quiet, one task takes all turns. Once it is busy, each of the [`Receivers`] takes every
//! so many, and only the reading and the appending are not done side by side.

use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::{Arc, OnceLock};
use std::time::{Duration, Instant};

use tickscope_wire::chunk::{CODEC_LZ4, CODEC_NONE, HEADER_LEN, MAX_SENT_PAYLOAD};
use tickscope_wire::meta::{Hello, Reply};
use tickscope_wire::{ChunkKind, Error, Header, columns};
use tokio::io::{ReadHalf, WriteHalf};
use tokio::sync::{Mutex, oneshot};
use tokio::task::JoinSet;
use tokio::time::timeout;

use super::arrival::{Arrival, Preparation};
use super::connection::{Connection, Disconnect, Socket, read_chunk, refuse, reply};
use super::receivers::Receivers;
use super::recorder::{Recorder, SharedRecorder, Ticket};

const MAX_PROGRAMS: usize = 2048;
const MAX_DEFINITION_BYTES: u64 = 64 << 20;
/// A running program sends something every second. This leaves time for a stop in a debugger.
const MAX_SILENCE: Duration = Duration::from_secs(600);
/// A program is busy once it has sent so many bytes within this time.
const BUSY: (usize, Duration) = (1 << 20, Duration::from_millis(250));

struct Reading {
    socket: ReadHalf<Socket>,
    /// Tells when the last turn is over. It is closed if that has failed.
    last_turn: Option<oneshot::Receiver<()>>,
}

struct Session {
    stream: u64,
    ticket: Ticket,
    preparation: Preparation,
    recorder: SharedRecorder,
    /// Its lock is fair, which deals the turns out evenly.
    reading: Mutex<Reading>,
    writing: Mutex<WriteHalf<Socket>>,
    is_ending: AtomicBool,
    /// Why the first turn that failed did so.
    disconnect: OnceLock<Disconnect>,
}

/// Records a program, and returns why that has ended.
pub(super) async fn record(
    connection: &mut Connection,
    (stream, hello): (u64, Hello),
    recorder: &SharedRecorder,
    receivers: &Receivers,
) -> Disconnect {
    let (ticket, welcome, preparation) = {
        let mut recorder = recorder.lock();
        if let Some(failure) = recorder.failure() {
            return Disconnect::Refused(failure);
        }
        if recorder.is_recovered(stream) {
            return Disconnect::Gone;
        }
        if recorder.connected() >= MAX_PROGRAMS {
            return Disconnect::Refused(format!(
                "the limit of {MAX_PROGRAMS} programs at once is reached"
            ));
        }
        let (ticket, welcome) = recorder.join(stream, &hello.program);
        (ticket, welcome, recorder.preparation)
    };
    let (socket, mut writing) = tokio::io::split(connection.take_socket());
    let is_welcome =
        matches!(timeout(MAX_SILENCE, reply(&mut writing, &welcome)).await, Ok(Ok(())));
    let session = Arc::new(Session {
        stream,
        ticket,
        preparation,
        recorder: recorder.clone(),
        reading: Reading { socket, last_turn: None }.into(),
        writing: writing.into(),
        is_ending: false.into(),
        disconnect: OnceLock::new(),
    });
    if is_welcome && session.take_turns_while_quiet().await.is_some() {
        let mut tasks = JoinSet::new();
        for runtime in receivers.runtimes() {
            let session = session.clone();
            tasks.spawn_on(async move { session.take_turns().await }, runtime);
        }
        if tasks.join_next().await.is_none() {
            session.take_turns().await;
        }
        tasks.shutdown().await;
    }
    recorder.lock().leave(ticket, session.is_ending.load(Relaxed));
    let Some(Session { reading, writing, disconnect, .. }) = Arc::into_inner(session) else {
        return Disconnect::Gone;
    };
    connection.socket = reading.into_inner().socket.unsplit(writing.into_inner());
    disconnect.into_inner().unwrap_or(Disconnect::Gone)
}

impl Session {
    /// Returns `None` if the session is over, and otherwise once the program is busy.
    async fn take_turns_while_quiet(&self) -> Option<()> {
        let (mut bytes, mut since) = (0, Instant::now());
        while bytes < BUSY.0 {
            let len = self.take_turn().await?;
            if since.elapsed() > BUSY.1 {
                (bytes, since) = (0, Instant::now());
            }
            bytes += len;
        }
        Some(())
    }

    async fn take_turns(&self) {
        while self.take_turn().await.is_some() {}
    }

    /// Returns the length of the chunk, or `None` once the session is over.
    async fn take_turn(&self) -> Option<usize> {
        let (is_over, turn) = oneshot::channel();
        let (read, last_turn) = {
            let mut reading = self.reading.lock().await;
            let read =
                timeout(MAX_SILENCE, read_chunk(&mut reading.socket, MAX_SENT_PAYLOAD)).await;
            (read.unwrap_or(Err(Disconnect::Gone)), reading.last_turn.replace(turn))
        };
        let arrival = read.and_then(|(header, bytes)| self.prepare(header, bytes));
        if let Some(last_turn) = last_turn {
            last_turn.await.ok()?;
        }
        let finish = async {
            let Some(arrival) = arrival? else { return Ok(0) };
            let len = arrival.header.stored_len as usize;
            let written = self.append(arrival, &mut self.recorder.lock())?;
            if let Some(written) = written {
                // A program that has gone hears nothing, but what it has sent may still be unread.
                let _ = reply(&mut *self.writing.lock().await, &written).await;
            }
            Ok(len)
        };
        match timeout(MAX_SILENCE, finish).await.unwrap_or(Err(Disconnect::Gone)) {
            Ok(len) => is_over.send(()).ok().map(|()| len),
            Err(disconnect) => {
                let _ = self.disconnect.set(disconnect);
                None
            }
        }
    }

    /// Checks a chunk by itself. It is `None` if it is of a kind that a later version has added.
    fn prepare(&self, header: Header, bytes: Vec<u8>) -> Result<Option<Arrival>, Disconnect> {
        header.verify(&bytes[HEADER_LEN..])?;
        if header.stream != self.stream || !matches!(header.codec, CODEC_NONE | CODEC_LZ4) {
            return refuse("malformed chunk header");
        }
        let preparation = match header.kind {
            ChunkKind::END => Preparation::default(),
            ChunkKind::DEFINITIONS => self.preparation,
            ChunkKind::EVENTS => {
                let most = columns::MAX_EVENTS as u64;
                Error::check_limit("events in a chunk", header.events.into(), most)?;
                self.preparation
            }
            ChunkKind(ChunkKind::FIRST_UNKNOWN_KIND..ChunkKind::FIRST_STORE_KIND) => {
                return Ok(None);
            }
            ChunkKind(other) => return refuse(format!("a chunk of kind {other} is not expected")),
        };
        Ok(Some(preparation.apply(header, bytes)))
    }

    /// Records a chunk, and returns the answer to it.
    fn append(
        &self,
        arrival: Arrival,
        recorder: &mut Recorder,
    ) -> Result<Option<Reply>, Disconnect> {
        let Header { kind, raw_len, .. } = arrival.header;
        if !recorder.is_current(self.ticket) {
            return Err(Disconnect::Gone);
        }
        if kind == ChunkKind::END {
            self.is_ending.store(true, Relaxed);
            return Ok(None);
        }
        if kind == ChunkKind::DEFINITIONS {
            let bytes = recorder.definition_bytes(self.ticket) + u64::from(raw_len);
            Error::check_limit("bytes of names", bytes, MAX_DEFINITION_BYTES)?;
        }
        // A program that waits for room must hear that there will be none.
        let next = recorder.append(arrival);
        let next =
            next.ok_or_else(|| recorder.failure().map_or(Disconnect::Gone, Disconnect::Refused))?;
        Ok((kind == ChunkKind::EVENTS).then_some(Reply::Written(next)))
    }
}
