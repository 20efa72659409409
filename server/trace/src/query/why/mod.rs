//! Why one frame, zone or span took longer than its typical peers.
//!
//! `peers` finds them all. `profile` splits the time of each into shares, by `threads` and by `spans`.
//! `causes` compares the shares, with the help of `folded`, `functions` and `fields`. `incident`
//! chooses the subject of a trace that was kept for a trigger.

mod causes;
mod fields;
mod folded;
mod functions;
mod incident;
mod intervals;
mod peers;
mod profile;
mod share;
mod spans;
mod threads;

use anyhow::Result;
pub use causes::{Cause, Occupant};
pub use fields::Difference;
pub use incident::{explain_trigger, main_trigger};
use serde::Serialize;
pub use share::CauseKind;

use self::peers::{Choice, Found};
use self::profile::Profiler;
use super::{Question, Subject};
use crate::{Event, Flags, Nanos, Trace};

/// The call that is explained.
#[derive(Serialize)]
#[allow(missing_docs)]
pub struct Explained {
    pub name: String,
    /// `frame`, `zone` or `async`.
    pub kind: &'static str,
    /// The call's start, counted from the start of the trace.
    pub start_ns: Nanos,
    pub duration_ns: Nanos,
    /// The median of all calls of that name.
    pub typical_ns: Nanos,
    pub thread: String,
    pub unfinished: bool,
    /// How many calls have that name. `peers` is the number of typical ones that it was compared
    /// with.
    pub calls: u64,
    pub peers: usize,
    /// How many zones within the call were folded.
    pub folded_zones: u64,
}

/// The answer.
#[derive(Serialize)]
pub struct Explanation {
    /// What is explained.
    pub subject: Explained,
    /// Where the call's excess went, the largest cause first. Negligible causes are left out.
    pub causes: Vec<Cause>,
    /// The fields in which the call, or the zone of its first cause, differs from its peers.
    pub fields: Vec<Difference>,
}

/// Explains the slowest selected call with this name, or with none the slowest frame. With `at`, it
/// explains the one that covers that time.
pub fn explain(
    trace: &Trace,
    question: &Question,
    name: Option<&str>,
    at: Option<Nanos>,
) -> Result<Explanation> {
    compare(trace, peers::find(trace, question, name, at.map_or(Choice::Slowest, Choice::At))?)
}

/// Explains this zone or span, whichever others of its name overlap it.
pub fn explain_call(
    trace: &Trace,
    question: &Question,
    name: &str,
    call: Event,
) -> Result<Explanation> {
    compare(trace, peers::find(trace, question, Some(name), Choice::Exactly(call))?)
}

fn compare(trace: &Trace, found: Found) -> Result<Explanation> {
    let (subject, extra) = (found.calls.events[0], found.calls.extra(&found.calls.events[0]));
    let mut profiler = Profiler::new(trace, found.subject, &found.name);
    let profiles = found.calls.events.iter().map(|call| profiler.profile(call));
    let mut profiles = profiles.collect::<Result<Vec<_>>>()?;
    if let [own, peers @ ..] = &mut profiles[..] {
        peers.iter_mut().for_each(|peer| folded::reconcile(peer, own, &profiler.paths));
    }
    let own_folded =
        folded::folded_shares(&profiles[0], &profiler.paths).filter(|(key, _)| !key.is_elsewhere);
    let folded_zones = own_folded.map(|(key, _)| profiles[0].shares[&key].calls).sum();
    let (mut causes, first) =
        causes::rank(&mut profiler, &profiles, subject.duration - found.typical)?;
    for cause in causes.iter_mut().filter(|cause| cause.name == crate::catalog::FOLDED_ZONES) {
        cause.mostly = folded::main_names(trace, &subject, &cause.thread)?;
    }

    let mut fields =
        fields::differences(None, found.calls.iter().map(|(call, extra)| (*call, extra)));
    // The subject's own zone has the fields that were just compared.
    let is_new =
        |key: &share::Key| found.subject == Subject::Frames || profiler.paths.depth(key.path) > 1;
    if let Some(key) = first.filter(|key| is_new(key) && profiles[0].longest_call(key).is_some()) {
        let calls = profiles.iter().filter_map(|profile| profile.longest_call(&key));
        let more = fields::differences(Some(profiler.paths.last_name(key.path)), calls);
        let known: Vec<_> = fields.iter().map(|field| field.key.clone()).collect();
        fields.extend(more.into_iter().filter(|field| !known.contains(&field.key)));
    }
    let subject = Explained {
        name: trace.catalog().name(&subject, extra).to_owned(),
        kind: found.subject.noun(),
        start_ns: subject.start - trace.totals().start,
        duration_ns: subject.duration,
        typical_ns: found.typical,
        thread: trace.catalog().thread_label(subject.thread),
        unfinished: found.subject != Subject::Frames && subject.flags.any(Flags::UNFINISHED),
        calls: found.count,
        peers: profiles.len() - 1,
        folded_zones,
    };
    Ok(Explanation { subject, causes, fields })
}
