//! Keeps a connection to the collector: dials, and after a failure dials again.

use std::io;
use std::net::SocketAddr;
use std::time::{Duration, Instant};

use super::backlog::Backlog;
use super::connection::Connection;
use super::tls::Trust;
use crate::on::state::control::POLL;
use crate::on::state::runtime::Runtime;
use crate::on::state::settings::Address;
use crate::on::sys;

const FIRST_RETRY: Duration = Duration::from_millis(5);
const LONGEST_RETRY: Duration = Duration::from_millis(500);
/// How long an ending program gives its first connection to come about.
const DIAL_PATIENCE: Duration = Duration::from_millis(250);
/// A connection that owes an answer for this long is taken to be dead.
const SILENCE: Duration = Duration::from_secs(20);
/// A collector whose connection has broken is expected back for this long.
const COMEBACK: Duration = Duration::from_secs(2);
/// A host's addresses are used again for this long. The system's resolver takes one of the program's
/// descriptors while it works, so it should run seldom.
const ADDRESSES_LAST: Duration = Duration::from_secs(10);

enum State {
    Resting(Instant),
    Resolving,
    Connected(Box<Connection>),
    /// The program has restricted its system calls, and dialling could kill it.
    Sandboxed,
}

pub(super) struct Link {
    address: &'static str,
    /// `None` for a link that is not encrypted.
    trust: Option<Trust>,
    runtime: &'static Runtime,
    state: State,
    /// Addresses of the host that this round has not tried yet.
    untried: Vec<SocketAddr>,
    /// The addresses that the last lookup found, and when they expire.
    found: (Vec<SocketAddr>, Instant),
    retry: Duration,
    round_began: Instant,
    /// The last ticket seen, and the last before the current round of tries began.
    ticket: u64,
    round_ticket: u64,
    failed_ticket: u64,
    /// Something has answered at the address, and has not refused us.
    was_reached: bool,
    /// The last error. A refusal stays here until a collector welcomes us.
    last_error: Option<io::Error>,
    /// Whether the refusal in `last_error` has been printed on stderr.
    has_told_refusal: bool,
    /// When a collector last had us.
    last_welcome: Option<Instant>,
    /// [`Link::take_local_peer`] has seen the current connection.
    has_told_peer: bool,
    pub end_after: Option<u64>,
}

impl Link {
    pub(super) fn new(address: &'static Address, runtime: &'static Runtime) -> io::Result<Link> {
        let (host, _) = address.host_and_port.rsplit_once(':').unwrap_or_default();
        let trust = || Trust::new(host, runtime.settings.authorities.as_deref());
        let now = Instant::now();
        Ok(Link {
            address: &address.host_and_port,
            trust: address.is_encrypted.then(trust).transpose()?,
            runtime,
            has_told_refusal: false,
            state: State::Resting(now),
            untried: Vec::new(),
            found: (Vec::new(), now),
            retry: FIRST_RETRY,
            round_began: now,
            ticket: 0,
            round_ticket: 0,
            failed_ticket: 0,
            was_reached: false,
            last_error: None,
            last_welcome: None,
            has_told_peer: false,
            end_after: None,
        })
    }

    /// Whether something at the address has taken the current connection.
    pub(super) fn is_established(&self) -> bool {
        matches!(&self.state, State::Connected(connection) if connection.is_established())
    }

    pub(super) fn is_welcome(&self) -> bool {
        matches!(&self.state, State::Connected(connection) if connection.is_welcome())
    }

    /// The address of a collector on this machine, once for each connection that it is not known to refuse.
    pub(super) fn take_local_peer(&mut self) -> Option<SocketAddr> {
        let State::Connected(connection) = &self.state else { return None };
        let is_news = connection.is_established()
            && !self.is_refused()
            && !std::mem::replace(&mut self.has_told_peer, true);
        is_news.then(|| connection.local_peer())?
    }

    pub(super) fn is_resolving(&self) -> bool {
        matches!(self.state, State::Resolving)
    }

    fn is_refused(&self) -> bool {
        self.last_error
            .as_ref()
            .is_some_and(|error| error.kind() == io::ErrorKind::PermissionDenied)
    }

    /// Whether a collector is there, or was a moment ago, and so is expected to take the backlog.
    pub(super) fn is_expected(&self) -> bool {
        let is_first_handshake = self.is_established() && self.last_welcome.is_none();
        let was_welcome = self.last_welcome.is_some_and(|last| last.elapsed() < COMEBACK);
        !self.is_hopeless() && (is_first_handshake || self.is_welcome() || was_welcome)
    }

    /// For how long the collector has owed an answer, or `None` if there is no connection.
    pub(super) fn silence(&self) -> Option<Duration> {
        let State::Connected(connection) = &self.state else { return None };
        connection.is_established().then(|| connection.waiting_for().unwrap_or_default())
    }

    /// Whether there is no reason to expect that the backlog will ever be taken.
    pub(super) fn is_hopeless(&self) -> bool {
        self.is_refused() || matches!(self.state, State::Sandboxed)
    }

    pub(super) fn send(&mut self, backlog: &mut Backlog, awaited: Option<u64>) {
        let now = Instant::now();
        if let Some(ticket) = awaited.filter(|&ticket| ticket > self.ticket) {
            (self.ticket, self.retry) = (ticket, FIRST_RETRY);
            if let State::Resting(until) = &mut self.state {
                *until = now;
            }
        }
        if let Err(error) = self.advance(backlog, now) {
            if error.kind() == io::ErrorKind::PermissionDenied || !self.is_refused() {
                self.last_error = Some(error);
            }
            self.was_reached &= !self.is_refused();
            self.tell_refusal();
            if self.untried.is_empty() {
                self.failed_ticket = self.round_ticket;
                // A try that began before the ticket does not count for it.
                let rest =
                    if self.ticket > self.round_ticket { Duration::ZERO } else { self.retry };
                self.state = State::Resting(now + rest);
                self.retry = (self.retry * 2).min(LONGEST_RETRY);
            } else {
                self.state = State::Resting(now);
            }
        }
    }

    /// Prints a refusal at once. A server that runs for months must not keep a wrong certificate or
    /// token to itself until it exits.
    fn tell_refusal(&mut self) {
        if let Some(error) = self.last_error.as_ref().filter(|_| self.is_refused())
            && !self.runtime.settings.quiet
            && !std::mem::replace(&mut self.has_told_refusal, true)
        {
            let scheme = if self.trust.is_some() { "tls://" } else { "" };
            self.runtime
                .helper_jobs
                .warn(format!("not sending to {scheme}{}: {error}", self.address));
        }
    }

    fn advance(&mut self, backlog: &mut Backlog, now: Instant) -> io::Result<()> {
        match self.state {
            State::Resting(until) if now < until => return Ok(()),
            State::Resting(_) | State::Resolving if sys::is_newly_sandboxed() => {
                (self.state, self.untried) = (State::Sandboxed, Vec::new());
            }
            State::Resting(_) if self.untried.is_empty() => {
                (self.round_began, self.round_ticket) = (now, self.ticket);
                match self.address.parse() {
                    Ok(address) => self.untried.push(address),
                    Err(_) if now < self.found.1 => self.untried.clone_from(&self.found.0),
                    Err(_) => {
                        self.runtime.helper_jobs.look_up(self.address);
                        self.state = State::Resolving;
                    }
                }
            }
            State::Resolving => {
                let Some(addresses) = self.runtime.helper_jobs.take_addresses() else {
                    return Ok(());
                };
                self.untried = addresses?.into_iter().rev().collect();
                if !self.untried.is_empty() {
                    self.found = (self.untried.clone(), now + ADDRESSES_LAST);
                }
                self.state = State::Resting(now + LONGEST_RETRY);
            }
            _ => {}
        }
        if !matches!(self.state, State::Connected(_))
            && let Some(address) = self.untried.pop()
        {
            let (trust, token) = (self.trust.as_ref(), &self.runtime.settings.token);
            self.state = State::Connected(Connection::dial(address, trust, token, backlog)?.into());
            self.has_told_peer = false;
        }
        let State::Connected(connection) = &mut self.state else { return Ok(()) };
        let exchanged = connection.exchange(backlog, self.end_after);
        self.was_reached |= connection.is_established();
        if connection.is_welcome() {
            (self.retry, self.last_error, self.has_told_refusal) = (FIRST_RETRY, None, false);
            self.untried.clear();
            self.last_welcome = Some(now);
        }
        exchanged?;
        match connection.waiting_for() {
            Some(silence) if silence > SILENCE => Err(io::ErrorKind::TimedOut.into()),
            _ => Ok(()),
        }
    }

    /// The last ticket for which it is clear that there is no collector, and never was.
    pub(super) fn unreachable_since(&self) -> Option<u64> {
        if let State::Sandboxed = self.state {
            return Some(self.ticket);
        }
        let is_stuck =
            !matches!(self.state, State::Resting(_)) && self.round_began.elapsed() > DIAL_PATIENCE;
        (!self.was_reached).then_some(if is_stuck { self.ticket } else { self.failed_ticket })
    }

    pub(super) fn next_look(&self, now: Instant) -> Option<Duration> {
        // The longer an answer has been awaited, the less often it is looked for.
        match &self.state {
            State::Resting(until) => Some(until.saturating_duration_since(now)),
            State::Resolving => Some(self.round_began.elapsed() / 4),
            State::Sandboxed => None,
            State::Connected(connection) => {
                connection.waiting_for().map(|silence| silence / 4 + POLL)
            }
        }
    }

    pub(super) fn trouble(&self) -> String {
        let address = self.address;
        match (&self.last_error, self.was_reached) {
            _ if self.has_told_refusal => String::new(),
            _ if matches!(self.state, State::Sandboxed) => format!(
                "the trace is not whole: the program restricted its system calls, so {address} was not dialled again"
            ),
            (Some(error), false) => {
                format!("the trace was not saved: no collector at {address}: {error}")
            }
            (None, false) => format!("the trace was not saved: no collector at {address} answered"),
            (_, true) => format!(
                "the trace lacks its end: the collector at {address} did not take it within TICKSCOPE_EXIT_WAIT"
            ),
        }
    }
}
