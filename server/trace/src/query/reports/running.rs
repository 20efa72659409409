use rustc_hash::FxHashMap;

use crate::{Event, Nanos};

/// Works out how long zones were on a processor. Zones and runs come in the order of their starts.
#[derive(Default)]
pub(super) struct Running(FxHashMap<u32, Thread>);

#[derive(Clone, Default)]
struct Thread {
    /// The end of the thread's last run on a processor.
    runs_until: Option<Nanos>,
    /// The end and the number of each zone that outlasts that run.
    open: Vec<(Nanos, usize)>,
    /// The latest end of the zones of each number.
    counted: FxHashMap<usize, Nanos>,
}

impl Running {
    /// Takes a zone that the caller knows by `number`. Returns its duration, and how much of that
    /// the runs so far cover. Returns `None` if it lies within another zone of that number, which
    /// has counted its time.
    pub(super) fn zone(&mut self, zone: &Event, number: usize) -> Option<(Nanos, Nanos)> {
        let Thread { runs_until, open, counted } = self.0.entry(zone.thread).or_default();
        let counted = counted.entry(number).or_insert(Nanos::MIN);
        if zone.end() <= *counted && zone.duration > 0 {
            return None;
        }
        *counted = zone.end().max(*counted);
        while open.pop_if(|(end, _)| *end <= zone.start).is_some() {}
        let until = runs_until.unwrap_or(zone.start).clamp(zone.start, zone.end());
        if until < zone.end() {
            open.push((zone.end(), number));
        }
        Some((zone.duration, until - zone.start))
    }

    /// Takes a run, and tells `credit` how much of it lies within each earlier zone.
    pub(super) fn run(&mut self, run: &Event, mut credit: impl FnMut(usize, Nanos)) {
        let Thread { runs_until, open, .. } = self.0.entry(run.thread).or_default();
        *runs_until = Some(run.end());
        open.retain(|&(end, number)| {
            credit(number, (end.min(run.end()) - run.start).max(0));
            end > run.end()
        });
    }
}
