//! What a [`Kind::Gap`](crate::Kind::Gap) row says is missing. Its value counts the zones.

use crate::extra::{self, Entry, Value};

/// The field that counts the other events. A gap without it lacks all events of its process.
pub const OTHERS: &str = "dropped_others";
/// The field that says how many of those were plot samples, allocations and locks.
pub const SHED: &str = "shed";
/// The field that counts samples and context switches. Such a gap lacks nothing else.
pub const SAMPLES: &str = "lost_samples";

/// The extra bytes of a gap with these counts.
pub fn fields<'a>(counts: impl IntoIterator<Item = (&'a str, u64)>) -> Vec<u8> {
    counts
        .into_iter()
        .flat_map(|(key, count)| Entry::Field(key, Value::Unsigned(count)).to_vec())
        .collect()
}

/// Whether a gap with these extra bytes is a time in which the sampler did not see its thread.
pub fn is_of_the_sampler(extra: &[u8]) -> bool {
    extra::field(extra, SAMPLES).is_some()
}

/// What may have happened unseen in a gap.
#[derive(Clone, Copy, Default)]
pub struct Missing {
    /// Frame marks.
    pub marks: bool,
    /// Zones.
    pub zones: bool,
    /// Whether that holds for all threads of the process, and not only for the gap's own.
    pub on_all_threads: bool,
}

impl Missing {
    /// What the gap with this value and these extra bytes lacks.
    pub fn of(zones: u64, extra: &[u8]) -> Missing {
        let [others, shed, samples] = [OTHERS, SHED, SAMPLES].map(|key| extra::field(extra, key));
        match (others, zones) {
            _ if samples.is_some() || shed.is_some() => Missing::default(),
            (None, _) => Missing { marks: true, zones: true, on_all_threads: true },
            // Recording was off, and no mark fell into that time.
            (Some(Value::Unsigned(0)), 0) => {
                Missing { marks: false, zones: true, on_all_threads: true }
            }
            (Some(others), _) => Missing {
                marks: others != Value::Unsigned(0),
                zones: zones > 0,
                on_all_threads: false,
            },
        }
    }
}
