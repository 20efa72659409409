//! Where a program was when it crashed.

use anyhow::{Context, Result};
use serde::Serialize;
use tickscope_wire::Level;

use super::Call;
use crate::{Event, Flags, Kind, Nanos, Trace, Window};

/// The thread that crashed says so at most this long before its program's last event.
const LAST_WORDS: Nanos = 5_000_000_000;

/// The last moment of a process.
#[derive(Serialize)]
pub struct Crash {
    /// The name of the thread that crashed, if that is known.
    thread: Option<String>,
    /// The innermost zone that was open on that thread. With no such thread, it is the one that began last of all.
    zone: Option<Call>,
}

/// `end` is the time of the last event of the process with this identity.
pub fn crash(trace: &Trace, identity: u32, end: Nanos) -> Result<Crash> {
    let (catalog, end) = (trace.catalog(), super::absolute(trace, end));
    let process = trace.identities().processes.iter().position(|&known| known == identity);
    let process = process.context("this trace has no such process")?;
    let cause = catalog.processes[process].ending.as_ref().map(|it| it.cause.to_string());
    let is_its = |event: &Event| catalog.process_number(event.thread) as usize == process;
    let has_panicked =
        catalog.processes[process].ending.as_ref().is_some_and(|it| !it.detail.is_empty());

    let mut last_words = None;
    let mut messages =
        trace.events(Window::new(end - LAST_WORDS, end + 1)).only_kinds(&[Kind::Message]);
    while let Some((message, extra)) = messages.next_event()? {
        let tells_of_it = match has_panicked {
            true => message.value == Level::Panic as u64,
            false => Some(catalog.name(&message, extra)) == cause.as_deref(),
        };
        if tells_of_it && is_its(&message) {
            last_words = Some(message);
        }
    }
    let from = last_words.map_or(end - LAST_WORDS, |message| message.start - 1_000_000);
    let (mut zones, mut zone) =
        (trace.events(Window::new(from, end + 1)).only_kinds(&[Kind::Zone]), None);
    while let Some((event, extra)) = zones.next_event()? {
        let is_on_it =
            last_words.is_none_or(|it| it.thread == event.thread && event.start <= it.start);
        if event.flags.any(Flags::UNFINISHED) && is_its(&event) && is_on_it {
            zone = Some(Call::of(trace, &event, extra));
        }
    }
    Ok(Crash { thread: last_words.map(|message| catalog.thread_label(message.thread)), zone })
}
