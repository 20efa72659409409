//! Why a part of a program's life was kept, and how much is kept. A collector and a program that
//! writes its own files follow the same rules.

use std::fmt;

use bincode::{Decode, Encode};

use crate::{Nanos, format_duration};

const SECOND: Nanos = 1_000_000_000;
const HOUR: Nanos = 3600 * SECOND;

/// The time that is kept before a trigger, unless the user says otherwise.
pub const KEEP_BEFORE: Nanos = 2 * SECOND;
/// The time that is kept after a trigger, unless the user says otherwise.
pub const KEEP_AFTER: Nanos = SECOND;
/// The most incidents in an hour, unless the user says otherwise.
pub const INCIDENTS_AN_HOUR: u32 = 20;
/// Later triggers make an incident longer by at most this.
pub const MAX_GROWTH: Nanos = 10 * SECOND;
/// An incident describes this many of its triggers, and counts the rest.
pub const MAX_LISTED: usize = 32;
/// The bytes of a trigger's text that its description keeps.
const MAX_TEXT: usize = 256;

/// What set a trigger off.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Encode, Decode)]
pub enum TriggerKind {
    /// A zone, a span or a frame took longer than its limit.
    Slow,
    /// A zone or a span was still open past its limit.
    Hang,
    /// The program called `trigger!`.
    Call,
    /// The program crashed, or was gone without a word.
    Crash,
}

impl TriggerKind {
    /// Each kind with its name in JSON.
    pub const NAMES: [(TriggerKind, &str); 4] = [
        (Self::Slow, "slow"),
        (Self::Hang, "hang"),
        (Self::Call, "trigger"),
        (Self::Crash, "crash"),
    ];

    /// The kind's name in JSON.
    pub fn name(self) -> &'static str {
        Self::NAMES[self as usize].1
    }
}

/// One reason to keep the time around a moment.
#[derive(Clone, Debug, PartialEq, Eq, Encode, Decode)]
pub struct Trigger {
    /// What set the trigger off.
    pub kind: TriggerKind,
    /// The name of what was slow, the text of `trigger!`, or how the program ended if that is known.
    pub text: String,
    /// When the slow call began, or the moment of any other trigger.
    pub start: Nanos,
    /// How long the slow call took, or had been open.
    pub duration: Nanos,
    /// The limit that the slow call passed.
    pub limit: Nanos,
}

impl Trigger {
    /// A trigger that has no length.
    pub fn at(start: Nanos, kind: TriggerKind, text: &str) -> Trigger {
        let text = text[..text.floor_char_boundary(MAX_TEXT)].to_owned();
        Trigger { kind, text, start, duration: 0, limit: 0 }
    }

    /// When the slow call ended, or was last seen open.
    pub fn end(&self) -> Nanos {
        self.start.saturating_add(self.duration)
    }
}

impl fmt::Display for Trigger {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let [duration, limit] = [self.duration, self.limit].map(format_duration);
        match (self.kind, &*self.text) {
            (TriggerKind::Slow, name) => write!(f, "`{name}` took {duration}, over {limit}"),
            (TriggerKind::Hang, name) => {
                write!(f, "`{name}` was still open after {duration}, over {limit}")
            }
            (TriggerKind::Call, text) => write!(f, "the program said: {text}"),
            (TriggerKind::Crash, "") => f.write_str("the program was killed, or its link was cut"),
            (TriggerKind::Crash, ending) => write!(f, "the program crashed: {ending}"),
        }
    }
}

/// The triggers of one process in one file, or some more of them.
#[derive(Clone, Debug, Default, PartialEq, Eq, Encode, Decode)]
pub struct Incident {
    /// The triggers that are described.
    pub triggers: Vec<Trigger>,
    /// The number of further triggers that lie in the file.
    pub unlisted: u64,
    /// The number of triggers since the last file that got no file, because there were too many
    /// incidents.
    pub skipped: u64,
}

impl Incident {
    /// Adds more triggers of the same process.
    pub fn add(&mut self, more: Incident) {
        /// A folder of incidents is read as one trace, which lists the triggers of many files.
        const MAX_IN_A_TRACE: usize = 128 * MAX_LISTED;
        self.unlisted = self.unlisted.saturating_add(more.unlisted);
        self.skipped = self.skipped.saturating_add(more.skipped);
        for trigger in more.triggers {
            if self.triggers.len() == MAX_IN_A_TRACE {
                self.unlisted = self.unlisted.saturating_add(1);
            } else if !self.triggers.contains(&trigger) {
                self.triggers.push(trigger);
            }
        }
    }
}

/// Allows an hour's incidents at once, and after those, further ones at an even pace.
#[derive(Clone, Copy)]
pub struct RateLimit {
    /// The part of an hour that one incident uses up.
    share: Nanos,
    /// When the incidents so far no longer count.
    clear_at: Nanos,
}

impl RateLimit {
    /// A limit of which nothing is used.
    pub fn new(incidents_an_hour: u32) -> RateLimit {
        RateLimit { share: HOUR / Nanos::from(incidents_an_hour.max(1)), clear_at: Nanos::MIN }
    }

    /// Counts an incident at `now`, unless it is one too many.
    pub fn allows(&mut self, now: Nanos) -> bool {
        let clear_at = self.clear_at.max(now) + self.share;
        let is_allowed = clear_at - now <= HOUR;
        if is_allowed {
            self.clear_at = clear_at;
        }
        is_allowed
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_slow_call_is_described_in_the_units_of_a_report() {
        let slow = Trigger::at(0, TriggerKind::Slow, "frame");
        let slow = Trigger { duration: 98_940_000, limit: 50_000_000, ..slow };
        assert_eq!(slow.to_string(), "`frame` took 98.9 ms, over 50.0 ms");
    }

    #[test]
    fn a_storm_gets_an_hours_incidents_and_then_an_even_pace() {
        let mut limit = RateLimit::new(4);
        let minutes: Vec<_> = (0..60).filter(|minute| limit.allows(minute * 60 * SECOND)).collect();
        assert_eq!(minutes, [0, 1, 2, 3, 15, 30, 45]);
    }
}
