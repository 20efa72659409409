use crate::{Event, Nanos};

/// Works out how long zones were on a processor. Zones and runs come in the order of their starts.
pub struct Running(Vec<Thread>);

#[derive(Clone, Default)]
struct Thread {
    /// The end of its last run.
    runs_until: Option<Nanos>,
    /// The end and the number of each zone that outlasts that.
    open: Vec<(Nanos, usize)>,
}

impl Running {
    pub fn new(threads: usize) -> Running {
        Running(vec![Thread::default(); threads])
    }

    /// Takes a zone that the caller knows by `number`. Returns how long it runs so far.
    pub fn zone(&mut self, zone: &Event, number: usize) -> Nanos {
        let Thread { runs_until, open } = &mut self.0[zone.thread as usize];
        while open.pop_if(|(end, _)| *end <= zone.start).is_some() {}
        let until = runs_until.unwrap_or(zone.start).clamp(zone.start, zone.end());
        if until < zone.end() {
            open.push((zone.end(), number));
        }
        until - zone.start
    }

    /// Takes a run, and tells `credit` how much of it lies within each earlier zone.
    pub fn run(&mut self, run: &Event, mut credit: impl FnMut(usize, Nanos)) {
        let Thread { runs_until, open } = &mut self.0[run.thread as usize];
        *runs_until = Some(run.end());
        open.retain(|&(end, number)| {
            credit(number, (end.min(run.end()) - run.start).max(0));
            end > run.end()
        });
    }
}
