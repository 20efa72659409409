//! Why one frame, zone or span took longer than its typical peers.
//!
//! `peers` finds them all. `profile` splits the time of each into shares, by `threads`, `spans` and `executors`.
//! `causes` compares the shares, with the help of `folded`, `functions` and `fields`, and does so again for what
//! `behind` finds on the other side of a wait. `incident` chooses the subject of a trace that was kept for a trigger,
//! `groups` explains many, and `ranks` compares the ranks of a distributed job.

mod behind;
mod causes;
mod executors;
mod fields;
mod folded;
mod functions;
mod groups;
mod incident;
mod intervals;
mod peers;
mod profile;
mod ranks;
mod share;
mod spans;
mod threads;
mod wakers;

use anyhow::Result;
pub use causes::Cause;
pub use fields::Difference;
pub use groups::{Group, Groups, explain_all};
pub use incident::{explain_trigger, main_trigger};
pub use ranks::Straggler;
use serde::Serialize;
pub use share::CauseKind;
use tickscope_wire::wait::Reason;

use self::peers::{Among, Choice, Found};
use self::profile::{Profile, Profiler};
use self::share::Key;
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
    /// The call itself. For a frame it is the event that began it, with the frame's duration.
    #[serde(skip)]
    pub event: Event,
    /// The call's own fields.
    pub fields: serde_json::Map<String, serde_json::Value>,
}

/// The answer.
#[derive(Serialize)]
pub struct Explanation {
    /// What is explained.
    pub subject: Explained,
    /// Where the call's excess went, the largest cause first. Negligible causes are left out.
    pub causes: Vec<Cause>,
    /// What threads did that have no zone, during a wait whose end is not known. That need not be its cause.
    pub meanwhile: Vec<Cause>,
    /// The fields in which the call, or the zone of its first cause, differs from its peers.
    pub fields: Vec<Difference>,
    /// The rank that the others have waited for during the call.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub straggler: Option<Straggler>,
}

/// Explains the slowest selected call with this name, or with none the slowest frame. With `at`, it
/// explains the one that covers that time.
pub fn explain(
    trace: &Trace,
    question: &Question,
    name: Option<&str>,
    at: Option<Nanos>,
) -> Result<Explanation> {
    let choice = at.map_or(Choice::Slowest, Choice::At);
    compare(trace, peers::find(trace, question, Among::Named(name), choice)?)
}

/// Does what [`explain`] does for the frames with this name in this process, whatever else has that name.
pub fn explain_frame(
    trace: &Trace,
    question: &Question,
    (process, name): (u32, &str),
    at: Option<Nanos>,
) -> Result<Explanation> {
    let choice = at.map_or(Choice::Slowest, Choice::At);
    compare(trace, peers::find(trace, question, Among::Series(process, name), choice)?)
}

/// Explains this zone or span, whichever others of its name overlap it.
pub fn explain_call(
    trace: &Trace,
    question: &Question,
    name: &str,
    call: Event,
) -> Result<Explanation> {
    let found = peers::find(trace, question, Among::Named(Some(name)), Choice::Exactly(call))?;
    let is_selected = question
        .selection
        .matcher(trace)
        .matches(&call, found.calls.extra(&found.calls.events[0]))?;
    anyhow::ensure!(is_selected, peers::NOT_SELECTED);
    compare(trace, found)
}

fn compare(trace: &Trace, found: Found) -> Result<Explanation> {
    let call = &found.calls.events[0];
    Comparison::new(trace, &found)?.explain(call, found.calls.extra(call))
}

/// The peers, which any number of calls can be compared with.
struct Comparison<'a> {
    found: &'a Found,
    profiler: Profiler<'a>,
    peers: Vec<Profile>,
}

impl<'a> Comparison<'a> {
    fn new(trace: &'a Trace, found: &'a Found) -> Result<Comparison<'a>> {
        let mut profiler = Profiler::new(trace, found)?;
        let peers =
            found.peers.events.iter().map(|call| profiler.profile(call)).collect::<Result<_>>()?;
        Ok(Comparison { found, profiler, peers })
    }

    fn explain(&mut self, call: &Event, extra: &[u8]) -> Result<Explanation> {
        let Comparison { found, profiler, peers } = self;
        let (trace, own, mut profiles) = (profiler.trace, profiler.profile(call)?, peers.clone());
        for peer in &mut profiles {
            folded::reconcile(peer, &own, &profiler.paths);
        }
        let own_folded =
            folded::folded_shares(&own, &profiler.paths).filter(|(key, _)| !key.is_elsewhere);
        let folded_zones = own_folded.map(|(key, _)| own.shares[&key].calls).sum();
        profiles.insert(0, own);
        let excess = call.duration - found.typical;
        let mut causes = causes::rank(profiler, &profiles, excess)?;
        let meanwhile = take_bystanders(&mut causes, excess);
        let fields = self.differences((call, extra), &profiles, causes.first().map(|(_, key)| key));
        let mut causes = Vec::from_iter(causes.into_iter().map(|(cause, _)| cause));
        for cause in causes.iter_mut().filter(|cause| cause.name == crate::catalog::FOLDED_ZONES) {
            cause.mostly = folded::main_names(trace, call, &cause.thread)?;
        }
        let subject = Explained {
            name: trace.catalog().name(call, extra).to_owned(),
            kind: self.found.subject.noun(),
            start_ns: call.start - trace.totals().start,
            duration_ns: call.duration,
            typical_ns: self.found.typical,
            thread: trace.catalog().thread_label(call.thread),
            unfinished: self.found.subject != Subject::Frames && call.flags.any(Flags::UNFINISHED),
            calls: self.found.count,
            peers: self.peers.len(),
            folded_zones,
            event: *call,
            fields: fields::of(call, extra),
        };
        let straggler = ranks::straggler(trace, call, &subject.name)?;
        Ok(Explanation { subject, causes, meanwhile, fields, straggler })
    }

    /// The unusual fields of a call, and of the zone of its `first` cause.
    fn differences(
        &self,
        call: (&Event, &[u8]),
        profiles: &[Profile],
        first: Option<&Key>,
    ) -> Vec<Difference> {
        let (calls, paths) =
            ([call].into_iter().chain(self.found.peers.iter()), &self.profiler.paths);
        let mut fields = fields::differences(None, calls.map(|(call, extra)| (*call, extra)));
        // The subject's own zone has the fields that were just compared.
        let is_new = |key: &Key| self.found.subject == Subject::Frames || paths.depth(key.path) > 1;
        if let Some(key) =
            first.filter(|key| is_new(key) && profiles[0].longest_call(key).is_some())
        {
            let calls = profiles.iter().filter_map(|profile| profile.longest_call(key));
            let more = fields::differences(Some(paths.last_name(key.path)), calls);
            let known: Vec<_> = fields.iter().map(|field| field.key.clone()).collect();
            fields.extend(more.into_iter().filter(|field| !known.contains(&field.key)));
        }
        fields
    }
}

/// Takes out the causes on other threads that only fall into the same time. Returns those that have no zone, if the
/// call may have waited for them.
fn take_bystanders(causes: &mut Vec<(Cause, Key)>, excess: Nanos) -> Vec<Cause> {
    let time_of = |is_counted: fn(&Cause, &Key) -> bool| {
        let own = causes.iter().filter(|(cause, key)| !key.is_elsewhere && is_counted(cause, key));
        own.map(|(cause, _)| cause.excess_ns).sum::<Nanos>()
    };
    let is_settled = |cause: &Cause, key: &Key| {
        cause.main_behind().is_some()
            || matches!(key.reason, Some(Reason::Sleep | Reason::Preempted))
    };
    let is_open = |cause: &Cause, key: &Key| {
        cause.main_behind().is_none()
            && (key.kind == CauseKind::Await
                || matches!(key.reason, Some(Reason::Lock | Reason::Other)))
    };
    let (is_settled, is_open) =
        (4 * time_of(is_settled) >= 3 * excess.max(1), 4 * time_of(is_open) >= excess);
    let is_unmarked = |(cause, key): &(Cause, Key)| key.path == 0 && cause.is_sampled;
    let taken =
        causes.extract_if(.., |cause| cause.1.is_elsewhere && (is_settled || is_unmarked(cause)));
    taken.filter(|_| is_open && !is_settled).map(|(cause, _)| cause).collect()
}
