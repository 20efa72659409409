//! Finds the wall clock of a trace from viztracer's command line, which leaves it out. Its times are
//! those of the monotonic clock.

use anyhow::Result;

use super::Input;
use crate::{Event, Kind, Nanos, Trace, Window};

/// Of more runs of PyTorch's profiler than this in one trace, the rest are not looked at.
const MAX_RUNS: usize = 1000;

/// The calls that began and ended one run of PyTorch's profiler. A full buffer loses the first.
struct Calls {
    enable: Option<Event>,
    disable: Event,
}

/// For each input, the Unix time at which its own time is zero, if that is stated or can be found.
pub(super) fn epochs(inputs: &[Input]) -> Result<Vec<Option<Nanos>>> {
    let traces = || inputs.iter().map(|input| &input.trace);
    let clocked: Vec<_> = traces().filter(|trace| trace.catalog().epoch.is_some()).collect();
    let epoch = |trace: &Trace| {
        let catalog = trace.catalog();
        let is_viztracers = catalog.attachments.iter().any(|it| it.key == "viztracer_metadata");
        match catalog.epoch {
            None if is_viztracers && !clocked.is_empty() => find_epoch(trace, &clocked),
            stated => Ok(stated),
        }
    };
    traces().map(epoch).collect()
}

/// The Unix time at which a viztracer trace's time is zero. This machine's clock gives that
/// exactly, if the trace was made here since the last boot. Whether it was shows in how the result
/// fits the other traces.
fn find_epoch(trace: &Trace, clocked: &[&Trace]) -> Result<Option<Nanos>> {
    let boot = boot_time();
    let Some((call, moment)) = shared_moment(trace, clocked)? else {
        let (own, overlaps) = (trace.totals(), |other: &Trace, start: Nanos, end: Nanos| {
            start <= on_wall(other, other.totals().end)
                && on_wall(other, other.totals().start) <= end
        });
        return Ok(boot.filter(|boot| {
            clocked.iter().any(|other| overlaps(other, boot + own.start, boot + own.end))
        }));
    };
    if boot.is_some_and(|boot| (boot + call.start..=boot + call.end()).contains(&moment)) {
        return Ok(boot);
    }
    let epoch = moment.checked_sub(call.start).filter(|it| (0..=Event::MAX_TIME).contains(it));
    Ok(epoch.inspect(|_| {
        trace.observer().warn(&format!(
            "it has no wall clock, and is aligned by a call of PyTorch's profiler, to within {} µs",
            call.duration / 1000 + 1
        ))
    }))
}

fn on_wall(trace: &Trace, time: Nanos) -> Nanos {
    trace.catalog().epoch.unwrap_or(0) + time
}

/// The Unix time at which the monotonic clock was zero.
#[cfg(unix)]
fn boot_time() -> Option<Nanos> {
    use std::time::{SystemTime, UNIX_EPOCH};

    use rustix::time::{ClockId, clock_gettime};

    let (wall, uptime) = (SystemTime::now(), clock_gettime(ClockId::Monotonic));
    let boot = wall.duration_since(UNIX_EPOCH).ok()?.checked_sub(uptime.try_into().ok()?)?;
    boot.as_nanos().try_into().ok().filter(|&boot| boot <= Event::MAX_TIME)
}

/// On Windows, a trace is aligned by a call of PyTorch's profiler alone.
#[cfg(windows)]
fn boot_time() -> Option<Nanos> {
    None
}

/// A call in `trace` that began or ended PyTorch's profile of the same process, and the Unix time at
/// which it did so. Of several runs of the profiler, that whose length fits best is the one.
fn shared_moment(trace: &Trace, clocked: &[&Trace]) -> Result<Option<(Event, Nanos)>> {
    let (runs, mut fits) = (profiler_calls(trace)?, Vec::new());
    for other in clocked {
        let is_profiled = |run: &&Calls| {
            let pid = &trace.catalog().process_of(run.disable.thread).pid;
            other.catalog().processes.iter().any(|process| process.pid == *pid)
        };
        let runs: Vec<_> = runs.iter().filter(is_profiled).collect();
        if runs.is_empty() {
            continue;
        }
        let Some(profile) =
            zones_named(other, |name| name.starts_with("PyTorch Profiler ("))?.pop()
        else {
            continue;
        };
        for Calls { enable, disable } in runs {
            let length = disable.start - enable.map_or(trace.totals().start, |call| call.start);
            let misfit = length.abs_diff(profile.duration);
            // A run that the profile is not of may be all that is left in the trace.
            fits.extend(match enable {
                Some(call) if misfit <= (call.duration + disable.duration).unsigned_abs() => {
                    Some(((false, misfit), *call, on_wall(other, profile.start)))
                }
                None if length <= profile.duration => {
                    Some(((true, misfit), *disable, on_wall(other, profile.end())))
                }
                _ => None,
            });
        }
    }
    Ok(fits.into_iter().min_by_key(|fit| fit.0).map(|(_, call, moment)| (call, moment)))
}

fn profiler_calls(trace: &Trace) -> Result<Vec<Calls>> {
    const ENABLE: &str = "._enable_profiler";
    let is_call = |name: &str| name.ends_with(ENABLE) || name.ends_with("._disable_profiler");
    let (mut runs, mut enabled) = (Vec::new(), Vec::<Event>::new());
    for call in zones_named(trace, is_call)? {
        let last = enabled.iter().position(|enable| enable.thread == call.thread);
        let enable = last.map(|last| enabled.swap_remove(last));
        if trace.catalog().name(&call, &[]).ends_with(ENABLE) {
            enabled.push(call);
        } else {
            runs.push(Calls { enable, disable: call });
        }
    }
    Ok(runs)
}

fn zones_named(trace: &Trace, is_wanted: impl Fn(&str) -> bool) -> Result<Vec<Event>> {
    let wanted: Vec<_> = trace.catalog().sites.iter().map(|site| is_wanted(&site.name)).collect();
    let mut found = Vec::new();
    if !wanted.contains(&true) {
        return Ok(found);
    }
    let mut zones = trace.events(Window::ALL).only_kinds(&[Kind::Zone]);
    while let Some((zone, _)) = zones.next_event()?.filter(|_| found.len() < 2 * MAX_RUNS) {
        found.extend(wanted[zone.site as usize].then_some(zone));
    }
    Ok(found)
}
