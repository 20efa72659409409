//! Splits the time of the threads, the task or the devices that some waits were for.

use std::collections::BTreeMap;

use anyhow::Result;

use super::intervals::Intervals;
use super::profile::{Profile, Profiler};
use super::share::{Awaited, CauseKind, Key, Share, Wait};
use crate::model::open_spans;
use crate::query::blocks;
use crate::query::launches::{Launches, Step};
use crate::{Event, Kind, Nanos, Trace, Window};

type Times = BTreeMap<u32, Intervals>;

/// What the other side did during the waits of a share.
pub(super) fn profile(profiler: &mut Profiler<'_>, share: &Share) -> Result<Profile> {
    let (trace, mut times) = (profiler.trace, Times::new());
    let longest = share.waits.iter().max_by_key(|wait| wait.to - wait.from);
    if let Some(&Wait { from, to, awaited: Awaited::Span(id, thread) }) = longest {
        return profile_task(profiler, (id, thread), Window::new(from, to));
    }
    if let Some(&Wait { awaited: Awaited::Devices(thread), .. }) = longest {
        return profile_devices(profiler, thread, &share.waits);
    }
    for &Wait { from, to, awaited } in &share.waits {
        if let Awaited::Thread(thread) = awaited {
            times.entry(thread).or_default().add(from, to);
        }
    }
    let mut waits = share.waits.clone();
    waits.retain(|wait| matches!(wait.awaited, Awaited::Holder(_) | Awaited::Processor(..)));
    waits.sort_by_key(|wait| wait.from);
    match waits.first().map(|wait| wait.awaited) {
        Some(Awaited::Holder(_)) => add_holders(trace, &waits, &mut times)?,
        Some(_) => add_rivals(trace, &waits, &mut times)?,
        None => {}
    }
    profiler.profile_threads(times)
}

/// The work that a thread's devices did during some waits, each piece below the zones that launched it.
fn profile_devices(profiler: &mut Profiler<'_>, thread: u32, waits: &[Wait]) -> Result<Profile> {
    let (Profiler { trace, paths, .. }, mut profile) = (profiler, Profile::default());
    let (devices, mut times) = (trace.devices(), Intervals::default());
    waits.iter().for_each(|wait| times.add(wait.from, wait.to));
    let Some((&(from, _), &(_, to))) =
        times.tidy().first().copied().as_ref().zip(times.tidy().last())
    else {
        return Ok(profile);
    };
    let (mut launches, mut events) = Launches::of(trace, Window::new(from, to))?;
    while let Some((event, extra)) = events.next_event()? {
        let step =
            launches.take(&event, |parent| paths.extended(parent.unwrap_or(0), &event, extra));
        if let Step::Work(launcher) = step
            && devices.team(event.thread) == devices.team(thread)
            && let time @ 1.. =
                times.within(event.start, event.end()).map(|(from, to)| to - from).sum()
        {
            let key =
                Key::own(CauseKind::Zone, paths.extended(launcher.unwrap_or(0), &event, extra));
            let share = profile
                .shares
                .entry(key)
                .or_insert_with(|| Share { thread: event.thread, ..Share::default() });
            (share.time, share.calls) = (share.time + time, share.calls + 1);
            share.offer(&event, extra);
        }
    }
    Ok(profile)
}

/// The span with this id in the process of this thread, which has caused a wake at the end of `window`.
fn profile_task(
    profiler: &mut Profiler<'_>,
    (id, thread): (u64, u32),
    window: Window,
) -> Result<Profile> {
    let (trace, catalog) = (profiler.trace, profiler.trace.catalog());
    let mut spans = trace.events(window).only_kinds(&[Kind::Span]);
    while let Some((span, extra)) = spans.next_event()? {
        if open_spans::span_of(&span, extra) == Some(id)
            && catalog.process_number(span.thread) == catalog.process_number(thread)
        {
            return profiler.profile_span(&span, extra, window);
        }
    }
    Ok(Profile::default())
}

/// Calls `visit` with each event of a kind and each of the waits that it overlaps, and with the time that they share.
fn each_overlap(
    trace: &Trace,
    kind: Kind,
    waits: &[Wait],
    mut visit: impl FnMut(&Event, &Wait, (Nanos, Nanos)),
) -> Result<()> {
    let end = waits.iter().map(|wait| wait.to).max().unwrap_or(0);
    let mut events = trace.events(Window::new(waits[0].from, end)).only_kinds(&[kind]);
    while let Some((event, _)) = events.next_event()? {
        let later = waits[waits.partition_point(|wait| wait.to <= event.start)..].iter();
        for wait in later.take_while(|wait| wait.from < event.end()) {
            visit(&event, wait, (wait.from.max(event.start), wait.to.min(event.end())));
        }
    }
    Ok(())
}

/// Adds the times in which other threads held the locks. Of several readers, the first counts.
fn add_holders(trace: &Trace, waits: &[Wait], times: &mut Times) -> Result<()> {
    let (process, mut counted) =
        (|event: &Event| trace.catalog().process_number(event.thread), Nanos::MIN);
    each_overlap(trace, Kind::LockHold, waits, |hold, wait, (from, to)| {
        if let Awaited::Holder(wait) = &wait.awaited
            && blocks(hold, wait)
            && hold.thread != wait.thread
            && process(hold) == process(wait)
        {
            times.entry(hold.thread).or_default().add(from.max(counted), to);
            counted = counted.max(to);
        }
    })
}

/// Adds the times in which other sampled threads had the processor that a ready thread got next.
fn add_rivals(trace: &Trace, waits: &[Wait], times: &mut Times) -> Result<()> {
    let ends = waits.iter().filter_map(|wait| match wait.awaited {
        Awaited::Processor(thread, end) => Some(((thread, end), None)),
        _ => None,
    });
    let mut processors: BTreeMap<(u32, Nanos), Option<u64>> = ends.collect();
    let last = processors.keys().map(|&(_, end)| end).max().unwrap_or(0);
    let mut runs = trace.events(Window::new(waits[0].from, last + 1)).only_kinds(&[Kind::Running]);
    while let Some((run, _)) = runs.next_event()? {
        processors.entry((run.thread, run.start)).and_modify(|next| *next = Some(run.value));
    }
    let host = |thread: u32| &trace.catalog().process_of(thread).host;
    each_overlap(trace, Kind::Running, waits, |run, wait, (from, to)| {
        if let Awaited::Processor(thread, end) = wait.awaited
            && processors[&(thread, end)] == Some(run.value)
            && host(run.thread) == host(thread)
        {
            times.entry(run.thread).or_default().add(from, to);
        }
    })
}
