//! Compares the shares of the slow call with those of its peers.

use std::cmp::Reverse;

use anyhow::Result;
use serde::Serialize;
use tickscope_wire::wait::Reason;

use super::folded::folded_shares;
use super::profile::{Profile, Profiler};
use super::share::{CauseKind, Key, Share};
use super::{behind, functions};
use crate::{Catalog, Event, Nanos};

/// A cause is left out if it is less than the whole excess over this, and one behind a wait if it is less than
/// that wait's excess over the second.
const NEGLIGIBLE: [Nanos; 2] = [50, 8];
/// This many causes are followed to what they waited for, which takes another look at the trace, and so many
/// behind each of those.
const FOLLOWED: [usize; 2] = [5, 2];
/// The most waits behind each other that are told, and the most looks for one cause.
const MAX_DEPTH: usize = 5;
const MAX_LOOKS: usize = 200;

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
    /// Why the sampler saw the thread off the processor.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub reason: Option<&'static str>,
    /// The program's own function in which it waited longest.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub function: Option<String>,
    /// The whole stack of that wait, or the commonest of a sampled function, the outermost first.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub stack: Vec<String>,
    /// The program's own functions that have led to the function, the outermost first.
    #[serde(skip)]
    pub callers: Vec<String>,
    /// The causes on the threads or in the task that this one waited for, the largest first.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub behind: Vec<Cause>,
    /// The cause's longest zone, wait, or suspension of an await.
    #[serde(skip)]
    pub longest: Option<Event>,
    /// Whether the sampler has followed the cause's thread.
    #[serde(skip)]
    pub is_sampled: bool,
    /// The device that the cause ran on.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub device: Option<String>,
}

impl Cause {
    /// The largest of some causes. Sharing a processor stretches any work, so that is the main cause only where no
    /// other has a twentieth as much.
    pub fn main_of(causes: &[Cause]) -> Option<&Cause> {
        let first = causes.first()?;
        let is_main =
            |it: &&Cause| it.kind != CauseKind::Preempted && 20 * it.excess_ns >= first.excess_ns;
        causes.iter().find(is_main).or(Some(first))
    }

    /// The main cause behind this one, if those behind it have half of its time.
    pub fn main_behind(&self) -> Option<&Cause> {
        let behind: Nanos = self.behind.iter().map(|it| it.excess_ns).sum();
        Cause::main_of(&self.behind).filter(|_| 2 * behind >= self.excess_ns)
    }

    /// The last of the causes that are each the main one behind the one before.
    pub fn root(&self) -> &Cause {
        self.main_behind().map_or(self, Cause::root)
    }

    /// Whether two causes are waits at one place.
    fn is_like(&self, other: &Cause) -> bool {
        let place = |cause: &Cause| cause.function.clone().unwrap_or_else(|| cause.name.clone());
        (self.kind, self.reason, place(self)) == (other.kind, other.reason, place(other))
    }
}

pub(super) fn median<T: Ord + Copy + Default>(values: impl Iterator<Item = T>) -> T {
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
/// peers'. Each cause comes with its key.
pub(super) fn rank(
    profiler: &mut Profiler<'_>,
    profiles: &[Profile],
    excess: Nanos,
) -> Result<Vec<(Cause, Key)>> {
    let duration = profiles[0].duration;
    let late_by = if excess > 0 { excess.max(duration / 50) } else { duration };
    let mut causes = compare(profiler, profiles, excess, late_by / NEGLIGIBLE[0]);
    for (cause, key) in causes.iter_mut().filter(|(_, key)| !key.is_elsewhere).take(FOLLOWED[0]) {
        follow(profiler, profiles, (cause, key), 1, &mut { MAX_LOOKS })?;
    }
    Ok(causes)
}

fn compare(
    profiler: &Profiler<'_>,
    profiles: &[Profile],
    excess: Nanos,
    least: Nanos,
) -> Vec<(Cause, Key)> {
    let (own, peers, least) = (&profiles[0], &profiles[1..], least.max(1));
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
    causes
}

/// Finds what lies behind a wait, by comparing what the other side did during it with what it did during the
/// peers' waits.
fn follow(
    profiler: &mut Profiler<'_>,
    profiles: &[Profile],
    (cause, key): (&mut Cause, &Key),
    depth: usize,
    looks: &mut usize,
) -> Result<()> {
    let share = &profiles[0].shares[key];
    if share.waits.is_empty() || depth > MAX_DEPTH || *looks == 0 {
        return Ok(());
    }
    *looks -= 1;
    let mut others = vec![behind::profile(profiler, share)?];
    // A busy machine stretches the wait, which must not make the other side's work look small.
    let preempted = others[0].shares.iter().filter(|(key, _)| key.kind == CauseKind::Preempted);
    let unstretched = cause.excess_ns - preempted.map(|(_, share)| share.time).sum::<Nanos>();
    let least = (unstretched / NEGLIGIBLE[1]).max(cause.excess_ns / NEGLIGIBLE[0]);
    if share.time - cause.excess_ns >= least / 2 {
        for peer in &profiles[1..] {
            let profile = peer.shares.get(key).map(|share| behind::profile(profiler, share));
            others.push(profile.transpose()?.unwrap_or_default());
        }
    }
    let mut causes = compare(profiler, &others, cause.excess_ns, least);
    // A thread that the sampler tells nothing of was not there yet, or not any more.
    causes.retain(|(it, _)| it.kind != CauseKind::Unknown);
    for (place, (mut other, key)) in causes.into_iter().enumerate() {
        (other.excess_ns, other.elsewhere) = (other.excess_ns.min(cause.excess_ns), true);
        // Those who wait in one queue wake each other in turn, and all have waited for the first.
        let is_in_the_queue = other.is_like(cause);
        if place < FOLLOWED[1] {
            follow(
                profiler,
                &others,
                (&mut other, &key),
                depth + usize::from(!is_in_the_queue),
                looks,
            )?;
        }
        match is_in_the_queue && !other.behind.is_empty() {
            true => cause.behind.append(&mut other.behind),
            false => cause.behind.push(other),
        }
    }
    cause.behind.sort_by_key(|it| Reverse(it.excess_ns));
    Ok(())
}

/// The stack at which a share has waited longest, beyond what its peers did.
fn stack_in_excess(key: &Key, own: &Share, peers: &[Profile]) -> Option<u64> {
    let usual = |stack: &u64| {
        median(peers.iter().map(|peer| {
            peer.shares.get(key).and_then(|it| it.samples.get(stack)).map_or(0, |&it| it)
        }))
    };
    let stacks = own.samples.iter().filter(|_| key.reason.is_some());
    stacks
        .max_by_key(|&(stack, time)| (time.saturating_sub(usual(stack)), *stack))
        .map(|(&stack, _)| stack)
}

/// The names of a stack, and of the program's own functions there that lie outside of `function`.
fn spell(catalog: &Catalog, stack: u64, function: &str) -> [Vec<String>; 2] {
    let own = catalog.own_frames(stack).map(|site| &*catalog.sites[site as usize].name);
    let mut callers =
        Vec::from_iter(own.skip_while(|name| *name != function).filter(|name| *name != function));
    callers.reverse();
    [catalog.spelled_stack(stack), callers]
        .map(|names| names.into_iter().map(String::from).collect())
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
    let stack = stack_in_excess(key, share, peers);
    let function = stack.and_then(|stack| trace.catalog().own_function(stack));
    let name = match function {
        _ if key.lock != 0 => paths.names.name(key.lock as usize),
        Some(function) if key.path == 0 => function,
        _ => paths.last_name(key.path),
    };
    let [stack, callers] = spell(trace.catalog(), stack.unwrap_or(0), function.unwrap_or_default());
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
        reason: key.reason.map(Reason::name),
        function: function.map(String::from),
        stack,
        callers,
        behind: Vec::new(),
        is_sampled: trace.totals().threads[share.thread as usize].is_scheduled,
        device: trace.devices().name(trace.devices().of_thread(share.thread)).map(String::from),
        longest: (share.longest.as_ref().map(|(event, _)| *event))
            .or_else(|| profiles[0].longest_call(key).map(|(zone, _)| zone)),
    };
    // More calls say more than the functions that they ran.
    let has_more_calls = !peers.is_empty() && 2 * whole.calls > 3 * whole.typical_calls;
    if key.kind != CauseKind::Zone || share.samples.is_empty() || has_more_calls {
        return vec![whole];
    }
    let usual: Vec<_> =
        peers.iter().filter_map(|peer| Some(&peer.shares.get(key)?.samples)).collect();
    let mut causes = Vec::new();
    for (function, excess_ns) in
        functions::in_excess(trace.catalog(), &share.samples, &usual, times, key.path != 0)
    {
        let is_the_zone =
            function.strip_suffix(name).is_some_and(|it| it.is_empty() || it.ends_with("::"));
        if !is_the_zone {
            let (catalog, name) = (trace.catalog(), function.to_owned());
            let has_it = |stack| {
                catalog.stack_frames(stack).any(|site| catalog.sites[site as usize].name == name)
            };
            let stacks = share.samples.iter().filter(|(stack, _)| has_it(**stack));
            let stack =
                stacks.max_by_key(|&(stack, count)| (count, stack)).map_or(0, |(&stack, _)| stack);
            let [stack, callers] = spell(catalog, stack, function);
            causes.push(Cause {
                kind: CauseKind::Function,
                name,
                excess_ns,
                stack,
                callers,
                ..whole.clone()
            });
            whole.excess_ns -= excess_ns;
        }
    }
    causes.push(whole);
    causes
}
