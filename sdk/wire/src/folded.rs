//! What stands in a trace for folded zones, which are counted and timed but have no rows of their own.
//!
//! A [`Kind::Folded`](crate::Kind::Folded) row tells where they were, and a
//! [`Kind::FoldedCalls`](crate::Kind::FoldedCalls) row what they were.

use crate::Nanos;
use crate::buckets::{bucket_of, middle_of};
use crate::extra::{Entry, Sink, Value};

/// The precision of the histogram of folded calls: eight [buckets](crate::buckets) to a doubling.
pub const BIN_BITS: u32 = 3;
/// No zone of this many nanoseconds is folded.
pub const LONGEST: u32 = 1_000_000_000;
/// The bins of the durations up to [`LONGEST`].
pub const BINS: usize = 224;
/// The field of a [`Kind::Folded`](crate::Kind::Folded) row that counts its zones, at all depths.
pub const ZONES_FIELD: &str = "zones";

const TIME_FIELDS: [&str; 5] = ["sum_ns", "total_ns", "self_ns", "min_ns", "max_ns"];
const OUTER_FIELD: &str = "outer_zones";
const READY_FIELD: &str = "ready_ns";
const HISTOGRAM_FIELD: &str = "histogram";

/// The folded zones of one name, within one stretch of a thread's time.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct FoldedCalls {
    /// The sum of their durations.
    pub sum: u64,
    /// The same without those that lie within a zone of their name, unless that is one of the `outer`.
    pub total: u64,
    /// So many zones, from the thread's outermost on, are open throughout the stretch and were not known
    /// by name. If one of them has this name, the calls add nothing to its total.
    pub outer: u16,
    /// The part of `sum` that was not spent in zones within them.
    pub self_time: u64,
    /// The shortest duration.
    pub min: u32,
    /// The longest duration.
    pub max: u32,
    /// If they are polls, the time for which their tasks had been ready.
    pub ready: Option<u64>,
    /// The number of durations in each bin, from that of `min` on.
    pub counts: Vec<u32>,
}

impl FoldedCalls {
    /// The number of the calls.
    pub fn count(&self) -> u64 {
        self.counts.iter().copied().map(u64::from).sum()
    }

    /// For each bin, a duration within a sixteenth of all that it holds, and its count.
    pub fn bins(&self) -> impl Iterator<Item = (Nanos, u32)> {
        let (min, max) = (Nanos::from(self.min), Nanos::from(self.max));
        let bins = bucket_of::<BIN_BITS>(min)..;
        let middles = bins.map(move |bin| middle_of::<BIN_BITS>(bin).min(max).max(min));
        middles.zip(self.counts.iter().copied())
    }

    /// Appends the fields of the row.
    pub fn write(&self, extra: &mut impl Sink) {
        let times = [self.sum, self.total, self.self_time, self.min.into(), self.max.into()];
        let ready = self.ready.map(|ready| (READY_FIELD, ready));
        let outer = (self.outer > 0).then_some((OUTER_FIELD, self.outer.into()));
        for (key, number) in TIME_FIELDS.into_iter().zip(times).chain(ready).chain(outer) {
            Entry::Field(key, Value::Unsigned(number)).write(extra);
        }
        let mut histogram = String::with_capacity(4 * self.counts.len());
        for &count in &self.counts {
            histogram.extend([" ", itoa::Buffer::new().format(count)]);
        }
        Entry::Field(HISTOGRAM_FIELD, Value::Text(histogram.trim_start())).write(extra);
    }

    /// Reads the fields of a row, of which `number` and `text` give the value by its key.
    pub fn read<T: AsRef<str>>(
        number: impl Fn(&str) -> Option<u64>,
        text: impl FnOnce(&str) -> Option<T>,
    ) -> Option<FoldedCalls> {
        let [sum, total, self_time, min, max] = TIME_FIELDS.map(&number);
        let histogram = text(HISTOGRAM_FIELD)?;
        let counts = histogram.as_ref().split(' ').take(BINS).map(|count| count.parse().ok());
        Some(FoldedCalls {
            sum: sum?,
            total: total?,
            outer: number(OUTER_FIELD).unwrap_or(0).try_into().ok()?,
            self_time: self_time?,
            min: min?.try_into().ok()?,
            max: max?.try_into().ok()?,
            ready: number(READY_FIELD),
            counts: counts.collect::<Option<_>>()?,
        })
    }

    /// The calls that the extra bytes of a row describe.
    pub fn of(extra: &[u8]) -> Option<FoldedCalls> {
        let field = |key: &str| crate::extra::field(extra, key);
        FoldedCalls::read(
            |key| if let Value::Unsigned(number) = field(key)? { Some(number) } else { None },
            |key| if let Value::Text(text) = field(key)? { Some(text) } else { None },
        )
    }
}
