//! One thread empties the kernel's rings and unwinds, which is quick. Another names the functions,
//! which for a new binary is not, and makes the chunks.

mod attach;
mod binary;
mod blocked;
mod namespaces;
mod parse;
mod perf;
mod perf_map;
mod process;
mod reasons;
mod record;
mod stream;
mod symbols;
mod thread;
mod tracepoint;
mod unwind;

use std::sync::mpsc::{self, Receiver, SyncSender, TryRecvError};
use std::thread::Builder;

use anyhow::Result;
use tickscope_trace::Nanos;
use tokio::sync::mpsc::UnboundedSender;

use self::attach::Attachments;
use self::blocked::Blocked;
use self::namespaces::Namespaces;
use self::perf::{Rights, Rings};
use self::record::Record;
use self::stream::Streams;
use self::unwind::Unwinder;
use super::{Chunk, Client, Scope};
use crate::{system, terminal};

/// A record may reach its ring this long after its time.
const SETTLE: Nanos = 2_000_000;
const LONGEST_SLEEP: Nanos = 20_000_000;
/// The sleep where the stack of a wait is only known if its thread is found blocked.
const LOOK_INTERVAL: Nanos = 3_000_000;
/// The most batches that wait for their names. Past this the kernel loses records, and counts them.
const BACKLOG: usize = 4096;
/// The most warnings about clients that cannot be sampled, so that many strangers cannot flood the
/// terminal.
const MAX_WARNINGS: usize = 32;

pub(super) fn spawn(
    rate: u32,
    scope: Scope,
    clients: Receiver<Client>,
    chunks: UnboundedSender<Chunk>,
) -> Result<()> {
    let rings = Rings::open(rate, scope == Scope::Commands)?;
    let Rights { has_kernel, waking } = rings.rights;
    static TELL_RIGHTS: std::sync::Once = std::sync::Once::new();
    TELL_RIGHTS.call_once(|| match (has_kernel, waking) {
        (false, _) => terminal::note(
            "as root, sampling would also show the kernel's functions, where short waits lie, and who ends each wait",
        ),
        (true, None) => terminal::note("as root outside of a container, sampling would also show who ends each wait"),
        (true, Some(_)) => {}
    });
    let mut reader = Reader {
        scope,
        rings,
        attachments: Attachments::default(),
        waiting: Vec::new(),
        warnings: 0,
    };
    if let Scope::Process(pid) = scope {
        reader.waiting = reader.attachments.add(&reader.rings, pid)?;
    }
    let (sender, batches) = mpsc::sync_channel(BACKLOG);
    Builder::new().name("unwinder".into()).spawn(move || reader.run(&clients, &sender))?;
    Builder::new().name("symbols".into()).spawn(move || {
        let mut streams = Streams::new(rate, has_kernel, chunks);
        for (batch, until) in batches {
            for record in batch {
                streams.take(record);
            }
            streams.reach(until);
        }
        streams.finish();
    })?;
    Ok(())
}

struct Reader {
    scope: Scope,
    rings: Rings,
    attachments: Attachments,
    /// Records that others may yet come before.
    waiting: Vec<Record>,
    warnings: usize,
}

impl Reader {
    fn run(mut self, clients: &Receiver<Client>, batches: &SyncSender<(Vec<Record>, Nanos)>) {
        let (mut unwinder, mut namespaces) = (Unwinder::default(), Namespaces::new());
        let has_stacks = self.rings.rights.has_kernel;
        let mut blocked = Blocked::new(has_stacks);
        loop {
            let is_stopped = loop {
                match clients.try_recv() {
                    Ok(client) if self.scope == Scope::Attached => self.follow(&client, &unwinder),
                    Ok(_) => {}
                    Err(error) => break error == TryRecvError::Disconnected,
                }
            };
            let has_any = self.attachments.forget_ended();
            let is_last = is_stopped || matches!(self.scope, Scope::Process(_)) && !has_any;
            let until = system::monotonic_now() - if is_last { 0 } else { SETTLE };
            self.rings.drain(&mut self.waiting, namespaces.own_offset());
            // Each processor has a ring of its own, and a thread moves between them.
            self.waiting.sort_by_key(|record| record.time);
            let settled = self.waiting.partition_point(|record| record.time <= until);
            let mut batch = Vec::new();
            let settled = self.waiting.drain(..settled).filter(|record| blocked.take(record));
            for record in settled.filter_map(|record| unwinder.take(record)) {
                let inside = namespaces.look(&record);
                batch.extend([record].into_iter().chain(inside));
            }
            if batches.send((batch, until)).is_err() || is_last {
                return;
            }
            self.waiting.extend(blocked.look(until, &mut unwinder));
            self.rings.wait(if has_stacks { LONGEST_SLEEP } else { LOOK_INTERVAL });
        }
    }

    fn follow(&mut self, client: &Client, unwinder: &Unwinder) {
        let attached = attach::identify(client).and_then(|pid| match pid {
            // A known client has dialled again, or is the child of a process that is sampled.
            Some(pid) if !unwinder.knows(pid) => self.attachments.add(&self.rings, pid),
            _ => Ok(Vec::new()),
        });
        match attached {
            Ok(records) => self.waiting.extend(records),
            Err(error) if self.warnings < MAX_WARNINGS => {
                self.warnings += 1;
                let (name, pid) = (&client.program.name, client.program.pid);
                terminal::note(format_args!("warning: not sampling {name} ({pid}): {error:#}"));
            }
            Err(_) => {}
        }
    }
}
