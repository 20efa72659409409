//! Accepts connections, each into a task of its own, and sees when a capture is over.

use std::cell::RefCell;
use std::collections::{HashMap, VecDeque};
use std::net::SocketAddr;
use std::rc::Rc;
use std::sync::MutexGuard;
use std::time::{Duration, Instant};

use anyhow::{Context, Result};
use tickscope_trace::store::recover::Death;
use tickscope_wire::meta;
use tokio::net::{TcpListener, TcpSocket};
use tokio::sync::{Notify, oneshot};
use tokio::task::{JoinHandle, JoinSet};
use tokio_rustls::TlsAcceptor;

use super::black_boxes::BlackBoxes;
use super::connection::{Connection, Disconnect};
use super::receivers::Receivers;
use super::recorder::{Recorder, SharedRecorder};
use super::session;
use crate::sampling::{Client, Sampler, Scope};
use crate::signals::Interrupts;
use crate::terminal;

/// Past this many unfinished handshakes the oldest is dropped, so silent clients lock nobody out.
const MAX_HANDSHAKES: usize = 512;
const TICK: Duration = Duration::from_millis(100);
/// A refused program tries again and again. Each reason is shown this rarely.
const REPEAT_REFUSAL: Duration = Duration::from_secs(60);
const MAX_REASONS: usize = 32;
/// Every program that is connected sends something within this time.
const REFUSAL_TIME: Duration = Duration::from_secs(2);

/// When [`Server::serve`] returns, unless the file fails first.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Until {
    /// A capture has begun, and its last program has left.
    CaptureIsOver,
    /// Nobody is connected.
    NobodyIsLeft,
    Failure,
    /// The caller cancels it. After a failure it stays, and refuses whoever comes.
    Cancelled,
}

struct Shared {
    recorder: SharedRecorder,
    receivers: Receivers,
    token: Option<String>,
    tls: Option<TlsAcceptor>,
    /// The sampler, and the task that records its chunks.
    sampler: RefCell<Option<(Sampler, JoinHandle<()>)>>,
    someone_left: Notify,
    refusals: RefCell<HashMap<String, Instant>>,
}

/// The listener and its connections. It must run within a `LocalSet`.
pub(crate) struct Server {
    listener: TcpListener,
    pub boxes: BlackBoxes,
    shared: Rc<Shared>,
    tasks: JoinSet<()>,
    /// Dropping one ends its handshake.
    handshakes: VecDeque<oneshot::Sender<()>>,
}

impl Server {
    pub(crate) fn bind(
        address: SocketAddr,
        recorder: Recorder,
        tls: Option<TlsAcceptor>,
    ) -> Result<Server> {
        let listen = || {
            let socket =
                if address.is_ipv4() { TcpSocket::new_v4()? } else { TcpSocket::new_v6()? };
            // On Windows this option would let a second collector take the port of the first.
            socket.set_reuseaddr(cfg!(unix))?;
            socket.bind(address)?;
            socket.listen(4096)
        };
        let listener = listen().with_context(|| format!("cannot listen on {address}"))?;
        // A box would pass by the encryption that was asked for.
        let boxes = match tls {
            None => BlackBoxes::of_collector(listener.local_addr()?),
            Some(_) => BlackBoxes::default(),
        };
        let shared = Shared {
            recorder: SharedRecorder::new(recorder),
            receivers: Receivers::default(),
            tls,
            sampler: RefCell::default(),
            token: super::token(),
            someone_left: Notify::new(),
            refusals: RefCell::default(),
        };
        Ok(Server {
            listener,
            boxes,
            shared: Rc::new(shared),
            tasks: JoinSet::new(),
            handshakes: VecDeque::new(),
        })
    }

    /// Records samples too. Returns false, with a warning, where the system has none to give.
    pub(crate) fn start_sampling(&self, rate: u32, scope: Scope) -> bool {
        let started = Sampler::start(rate, scope).inspect_err(|error| {
            terminal::note(format_args!(
                "warning: not sampling, but still recording zones: {error:#}"
            ))
        });
        let Ok((sampler, mut chunks)) = started else { return false };
        let shared = self.shared.clone();
        let task = tokio::task::spawn_local(async move {
            while let Some((program, chunk)) = chunks.recv().await {
                shared.recorder.lock().append_own(&program, chunk);
            }
        });
        self.shared.sampler.replace(Some((sampler, task)));
        true
    }

    /// Leaves all sampled programs, and waits for their last samples.
    pub(crate) async fn stop_sampling(&self) -> Result<()> {
        let Some((sampler, task)) = self.shared.sampler.take() else { return Ok(()) };
        drop(sampler);
        Ok(task.await?)
    }

    pub(crate) fn address(&self) -> Result<SocketAddr> {
        Ok(self.listener.local_addr()?)
    }

    pub(crate) fn recorder(&self) -> MutexGuard<'_, Recorder> {
        self.shared.recorder.lock()
    }

    /// Accepts connections until `until` holds. It may be cancelled: connections go on in their tasks.
    pub(crate) async fn serve(&mut self, until: Until, status: Option<&indicatif::ProgressBar>) {
        loop {
            self.boxes.collect_ended(&mut self.shared.recorder.lock());
            self.recorder().tidy();
            let is_done = match until {
                Until::Cancelled => false,
                _ if self.recorder().has_failed() => true,
                Until::CaptureIsOver => {
                    self.recorder().end_the_dead(|stream| self.boxes.has(stream));
                    self.recorder().is_over() && self.boxes.is_empty()
                }
                Until::NobodyIsLeft => self.recorder().connected() == 0,
                Until::Failure => false,
            };
            if is_done {
                return;
            }
            if let Some(status) = status {
                status.set_message(terminal::plain(&self.recorder().status()).into_owned());
                status.tick();
            }
            while self.tasks.try_join_next().is_some() {}
            tokio::select! {
                accepted = self.listener.accept() => match accepted {
                    Ok((socket, peer)) => self.admit(Connection::new(socket, peer)),
                    // Out of descriptors, most likely. The clients wait in the queue.
                    Err(_) => tokio::time::sleep(TICK).await,
                },
                () = self.shared.someone_left.notified() => {}
                () = self.boxes.arrival() => {}
                () = tokio::time::sleep(TICK) => {}
            }
        }
    }

    fn admit(&mut self, connection: Connection) {
        self.handshakes.retain(|handshake| !handshake.is_closed());
        if self.handshakes.len() == MAX_HANDSHAKES {
            self.handshakes.pop_front();
        }
        let (handshake, crowded_out) = oneshot::channel();
        self.handshakes.push_back(handshake);
        self.tasks.spawn_local(attend(connection, crowded_out, self.shared.clone()));
    }

    /// Closes every connection, and reads the black boxes that are left. `death` is that of the spared process.
    pub(crate) async fn stop(mut self, death: Option<&Death>) -> Result<Recorder> {
        self.stop_sampling().await?;
        if self.recorder().has_failed() {
            let refuse_all = async { while self.tasks.join_next().await.is_some() {} };
            let _ = tokio::time::timeout(REFUSAL_TIME, refuse_all).await;
        }
        self.tasks.shutdown().await;
        let recorder = Rc::into_inner(self.shared).and_then(|shared| {
            drop(shared.receivers);
            shared.recorder.into_inner()
        });
        let mut recorder = recorder.context("a connection outlived the server")?;
        self.boxes.collect_rest(death, &mut recorder);
        Ok(recorder)
    }

    /// Saves what `recorder` has, unless another signal cuts that short. Returns whether anything
    /// was recorded.
    pub(crate) async fn save(recorder: Recorder, interrupts: &mut Interrupts) -> Result<bool> {
        tokio::select! {
            saved = tokio::task::spawn_blocking(|| recorder.finish()) => saved?,
            never = interrupts.abandon_on_next() => never,
        }
    }
}

/// Leaves the viewer up once the capture is saved.
pub(crate) async fn linger(interrupts: &mut Interrupts) {
    terminal::note("the viewer stays until Ctrl-C");
    interrupts.next().await;
}

async fn attend(
    mut connection: Connection,
    crowded_out: oneshot::Receiver<()>,
    shared: Rc<Shared>,
) {
    let greeted = tokio::select! {
        biased;
        greeted = connection.greet(shared.token.as_deref(), shared.tls.as_ref()) => greeted,
        _ = crowded_out => Err(Disconnect::Refused(format!("over {MAX_HANDSHAKES} handshakes at once"))),
    };
    let disconnect = match greeted {
        Ok((stream, hello)) => {
            let news = "is newer than this collector, which skips what it does not understand";
            if hello.revision > meta::REVISION && is_news(&mut shared.refusals.borrow_mut(), news) {
                terminal::note(format_args!("warning: {} {news}", hello.program.name));
            }
            if let Some(((sampler, _), local)) =
                shared.sampler.borrow().as_ref().zip(connection.local)
            {
                sampler.follow(Client {
                    program: hello.program.clone(),
                    peer: connection.peer,
                    local,
                });
            }
            session::record(&mut connection, (stream, hello), &shared.recorder, &shared.receivers)
                .await
        }
        Err(disconnect) => disconnect,
    };
    shared.someone_left.notify_one();
    if let Disconnect::Refused(reason) = disconnect {
        if !shared.recorder.lock().has_failed()
            && is_news(&mut shared.refusals.borrow_mut(), &reason)
        {
            terminal::note(format_args!("warning: refused {}: {reason}", connection.peer));
        }
        connection.turn_away(reason).await;
    }
}

fn is_news(shown: &mut HashMap<String, Instant>, reason: &str) -> bool {
    shown.retain(|_, when| when.elapsed() < REPEAT_REFUSAL);
    let is_new = shown.len() < MAX_REASONS && !shown.contains_key(reason);
    if is_new {
        shown.insert(reason.to_owned(), Instant::now());
    }
    is_new
}
