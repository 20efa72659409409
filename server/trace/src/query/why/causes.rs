//! Compares the shares of the slow call with those of its peers.

use std::cmp::Reverse;

use anyhow::Result;
use serde::Serialize;

use super::folded::folded_shares;
use super::functions;
use super::profile::{Profile, Profiler};
use super::share::{CauseKind, Key, Share};
use crate::query::{Subject, blocks};
use crate::{Event, Kind, Nanos, Window};

/// A cause is left out if it is less than the whole excess over this.
const NEGLIGIBLE: Nanos = 50;
/// This many causes are told who kept them waiting, which takes another look at the trace.
const WITH_OCCUPANT: usize = 5;

/// Where some of the excess went.
#[derive(Clone, Serialize)]
#[allow(missing_docs)]
pub struct Cause {
    pub kind: CauseKind,
    /// The zone, function, lock or span.
    pub name: String,
    /// The spans and zones that the cause lies in, the outermost first.
    pub path: Vec<String>,
    pub excess_ns: Nanos,
    pub thread: String,
    /// Whether the cause is on another thread than the call that is explained.
    pub elsewhere: bool,
    /// The calls of the innermost zone of the path, here and in a typical peer.
    pub calls: u64,
    pub typical_calls: u64,
    /// Whether those are not known, because such zones were folded here or in the peers.
    pub folded: bool,
    /// If the cause is folded zones, the names that have most of their thread's folded time meanwhile.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub mostly: Vec<String>,
    /// Who held the lock, or what the executor's thread did meanwhile.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub behind: Option<Occupant>,
    /// The cause's longest zone, wait for a lock, or suspension of an await.
    #[serde(skip)]
    pub longest: Option<Event>,
}

/// A thread that kept another, or a task, waiting.
#[derive(Clone, Serialize)]
pub struct Occupant {
    /// The thread's name.
    pub thread: String,
    /// The zones that the thread was in for most of the wait.
    pub path: Vec<String>,
}

impl Occupant {
    fn at(profiler: &Profiler<'_>, thread: u32, path: u32) -> Occupant {
        Occupant {
            thread: profiler.trace.catalog().thread_label(thread),
            path: profiler.paths.spelled(path),
        }
    }
}

fn median<T: Ord + Copy + Default>(values: impl Iterator<Item = T>) -> T {
    let mut values: Vec<_> = values.collect();
    values.sort_unstable();
    values.get(values.len() / 2).copied().unwrap_or_default()
}

/// What a share would have been in a typical call.
fn typical_time(key: &Key, own: &Profile, peers: &[Profile]) -> Nanos {
    let time = |peer: &Profile| peer.shares.get(key).map_or(0, |share| share.time);
    let reaches_out = |peer: &&Profile| {
        [peer.shares.get(key), peer.zone_of(key)].into_iter().flatten().any(|it| it.reaches_out)
    };
    // Work that takes no notice of the calls' edges goes on all the time, and a longer call holds more.
    let is_steady = key.is_elsewhere
        && (key.path == 0 || 2 * peers.iter().filter(reaches_out).count() >= peers.len());
    let scaled = |peer: &Profile| {
        (time(peer) as f64 * own.duration as f64 / peer.duration.max(1) as f64) as Nanos
    };
    median(peers.iter().map(|peer| if is_steady { scaled(peer) } else { time(peer) }))
}

/// Ranks the causes of the excess. The first of `profiles` is the slow call's, and the rest are its
/// peers'. Returns the causes, and the key of the first.
pub(super) fn rank(
    profiler: &mut Profiler<'_>,
    profiles: &[Profile],
    excess: Nanos,
) -> Result<(Vec<Cause>, Option<Key>)> {
    let (own, peers) = (&profiles[0], &profiles[1..]);
    let late_by = if excess > 0 { excess.max(own.duration / 50) } else { own.duration };
    let least = (late_by / NEGLIGIBLE).max(1);
    let mut causes = Vec::new();
    for (key, share) in own.shares.iter().filter(|(_, share)| share.time >= least) {
        let typical = typical_time(key, own, peers);
        // Another thread cannot have delayed the call by more than it was late.
        let time = share.time.min(if key.is_elsewhere {
            typical.saturating_add(excess)
        } else {
            Nanos::MAX
        });
        if time - typical >= least {
            let of_share = causes_in(profiler, profiles, (key, share), [time, typical]);
            causes.extend(
                of_share.into_iter().filter(|it| it.excess_ns >= least).map(|it| (it, *key)),
            );
        }
    }
    causes.sort_by_key(|(cause, key)| (Reverse(cause.excess_ns), *key));
    for (cause, key) in causes.iter_mut().take(WITH_OCCUPANT) {
        cause.behind = match (cause.kind, &own.shares[key].longest) {
            (CauseKind::Lock, Some((wait, _))) => holder(profiler, wait)?,
            (CauseKind::Scheduler, Some((ready, _))) => Some(occupant(profiler, ready)?),
            (CauseKind::Await, Some((wait, _))) => blocker(profiler, wait, cause.excess_ns)?,
            _ => None,
        };
    }
    let first = causes.first().map(|(_, key)| *key);
    Ok((causes.into_iter().map(|(cause, _)| cause).collect(), first))
}

/// One cause, or for a zone that was sampled, its functions and the rest.
fn causes_in(
    profiler: &Profiler<'_>,
    profiles: &[Profile],
    (key, share): (&Key, &Share),
    times: [Nanos; 2],
) -> Vec<Cause> {
    let (Profiler { trace, paths, .. }, peers) = (profiler, &profiles[1..]);
    let calls = |profile: &Profile| profile.zone_of(key).map_or(0, |zone| zone.calls);
    let has_folded_around = |peer: &&Profile| {
        folded_shares(peer, paths).any(|(folded, outer)| {
            peer.shares[&folded].calls > 0
                && folded.is_elsewhere == key.is_elsewhere
                && paths.is_below(key.path, outer)
        })
    };
    let name = match key.kind {
        CauseKind::Lock => paths.names.name(key.lock as usize),
        _ => paths.last_name(key.path),
    };
    let mut whole = Cause {
        kind: key.kind,
        name: name.into(),
        path: paths.spelled(key.path),
        excess_ns: times[0] - times[1],
        thread: trace.catalog().thread_label(share.thread),
        elsewhere: key.is_elsewhere,
        calls: calls(&profiles[0]),
        typical_calls: median(peers.iter().map(calls)),
        folded: paths.around_folded(key.path).is_some()
            || peers.is_empty()
            || 2 * peers.iter().filter(has_folded_around).count() >= peers.len(),
        mostly: Vec::new(),
        behind: None,
        longest: (share.longest.as_ref().map(|(event, _)| *event))
            .or_else(|| profiles[0].longest_call(key).map(|(zone, _)| zone)),
    };
    // More calls say more than the functions that they ran.
    if share.samples.is_empty() || 2 * whole.calls > 3 * whole.typical_calls {
        return vec![whole];
    }
    let usual: Vec<_> =
        peers.iter().filter_map(|peer| Some(&peer.shares.get(key)?.samples)).collect();
    let mut causes = Vec::new();
    for (function, excess_ns) in
        functions::in_excess(trace.catalog(), &share.samples, &usual, times)
    {
        let is_the_zone =
            function.strip_suffix(name).is_some_and(|it| it.is_empty() || it.ends_with("::"));
        if !is_the_zone {
            causes.push(Cause {
                kind: CauseKind::Function,
                name: function.into(),
                excess_ns,
                ..whole.clone()
            });
            whole.excess_ns -= excess_ns;
        }
    }
    causes.push(whole);
    causes
}

/// The thread that held a lock for most of a wait.
fn holder(profiler: &mut Profiler<'_>, wait: &Event) -> Result<Option<Occupant>> {
    let (trace, window) = (profiler.trace, Window::new(wait.start, wait.end()));
    let process = |event: &Event| trace.catalog().process_number(event.thread);
    let (mut holds, mut longest) =
        (trace.events(window).only_kinds(&[Kind::LockHold]), None::<Event>);
    while let Some((hold, _)) = holds.next_event()? {
        let hold = window.clip(hold);
        if blocks(&hold, wait)
            && hold.thread != wait.thread
            && process(&hold) == process(wait)
            && longest.is_none_or(|longest| hold.duration > longest.duration)
        {
            longest = Some(hold);
        }
    }
    longest.map(|hold| occupant(profiler, &hold)).transpose()
}

/// What the thread of `wait` did for most of its time.
fn occupant(profiler: &mut Profiler<'_>, wait: &Event) -> Result<Occupant> {
    let shares = own_shares(profiler, wait)?;
    let largest = shares.iter().max_by_key(|(key, share)| (share.time, *key));
    Ok(Occupant::at(profiler, wait.thread, largest.map_or(0, |(key, _)| key.path)))
}

/// Finds a call that held the executor's thread for most of an await's excess, right until the
/// await was over. An executor whose thread is blocked may look at no timer or socket, and so wakes
/// nobody.
fn blocker(profiler: &mut Profiler<'_>, wait: &Event, excess: Nanos) -> Result<Option<Occupant>> {
    let is_in_the_way = |(call, _): &(Event, _)| {
        call.duration > excess / 2 && call.end().abs_diff(wait.end()) < excess as u64 / 10
    };
    let shares = own_shares(profiler, wait)?;
    let blocking =
        shares.iter().filter(|(_, share)| share.longest.as_ref().is_some_and(is_in_the_way));
    // A path has a higher number than those that it begins with.
    Ok(blocking
        .map(|(key, _)| key.path)
        .max()
        .map(|path| Occupant::at(profiler, wait.thread, path)))
}

fn own_shares(profiler: &mut Profiler<'_>, wait: &Event) -> Result<Vec<(Key, Share)>> {
    let shares = profiler.profile_as(Subject::Frames, wait)?.shares;
    Ok(shares.into_iter().filter(|(key, _)| !key.is_elsewhere).collect())
}
