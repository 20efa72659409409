//! Follows one thread on and off the processors, and makes events of that.

use tickscope_wire::extra::{Entry, Value};
use tickscope_wire::wait::{Reason, WAKER, WAKER_PROCESS};
use tickscope_wire::{Batch, Event, Flags, Kind, Nanos, gap};

use super::symbols::{Dictionary, Named};

/// A woken thread that gets a processor within this time has no wait of its own for that.
const PROMPT: Nanos = 100_000;

/// The events and the names of one process that are not sent yet.
#[derive(Default)]
pub(super) struct Output {
    pub batch: Batch,
    pub dictionary: Dictionary,
}

/// The thread that has ended a wait, by the ids that it knows itself by. The process is given if it is another.
#[derive(Clone, Copy)]
pub(super) struct Waker {
    pub tid: u32,
    pub pid: Option<u32>,
}

#[derive(Clone, Copy)]
struct Wait {
    since: Nanos,
    reason: Reason,
    stack: u32,
    /// When the thread was made ready, and by whom.
    woken: Option<(Nanos, Option<Waker>)>,
    /// Whether a chunk has it as open, with its present reason.
    is_told: bool,
    was_ever_told: bool,
}

#[derive(Clone, Copy, Default)]
enum State {
    /// The thread was there before the sampler, and has not been seen yet.
    #[default]
    Unseen,
    /// Records were lost from this time on.
    Unknown(Nanos),
    Running {
        since: Nanos,
        cpu: u32,
    },
    Waiting(Wait),
    Ended,
}

#[derive(Default)]
pub(super) struct Thread {
    tid: u32,
    pub name: String,
    /// The id that the thread knows itself by, if that is another.
    pub inner_id: Option<u32>,
    state: State,
    /// The stack that came just before a switch, and the reason that it tells.
    pub leaving: Option<(Named, Reason)>,
    /// Since when the kernel has taken no samples of the thread, and for how long in all before that.
    throttled_since: Option<Nanos>,
    throttled: Nanos,
    /// Where the kernel may not be sampled: the running time that no sample stands for, up to `counted_until`.
    unsampled: Nanos,
    counted_until: Nanos,
}

/// How samples are taken.
#[derive(Clone, Copy)]
pub(super) struct Sampling {
    /// The running time from one sample to the next.
    pub period: Nanos,
    pub has_kernel: bool,
}

impl Wait {
    fn new(since: Nanos, reason: Reason, stack: u32) -> Wait {
        Wait { since, reason, stack, woken: None, is_told: false, was_ever_told: false }
    }
}

impl Thread {
    pub(super) fn new(tid: u32, name: String) -> Thread {
        Thread { tid, name, ..Thread::default() }
    }

    pub(super) fn has_ended(&self) -> bool {
        matches!(self.state, State::Ended)
    }

    pub(super) fn is_waiting(&self) -> bool {
        matches!(self.state, State::Waiting(_))
    }

    pub(super) fn own_id(&self) -> u32 {
        self.inner_id.unwrap_or(self.tid)
    }

    fn event(&self, kind: Kind, start: Nanos, end: Nanos) -> Event {
        Event { kind, start, duration: (end - start).max(0), thread: self.tid, ..Event::default() }
    }

    /// The thread has just been made, and is ready to run.
    pub(super) fn begin(&mut self, time: Nanos) {
        self.state = State::Waiting(Wait::new(time, Reason::Preempted, 0));
    }

    /// The thread is seen on a processor.
    pub(super) fn run(&mut self, time: Nanos, cpu: u32, sampling: Sampling, out: &mut Output) {
        match self.state {
            State::Ended => {}
            State::Running { cpu: known, .. } if known == cpu => {}
            _ => {
                self.change(State::Running { since: time, cpu }, time, sampling, out);
                self.counted_until = time;
            }
        }
    }

    pub(super) fn sample(
        &mut self,
        time: Nanos,
        named: Named,
        sampling: Sampling,
        out: &mut Output,
    ) {
        self.unsampled -= sampling.period;
        self.count_hidden_kernel(time, sampling, out);
        self.push_sample(time, named, out);
    }

    fn push_sample(&self, time: Nanos, Named { stack, site }: Named, out: &mut Output) {
        out.batch
            .push(Event { site, value: stack.into(), ..self.event(Kind::Sample, time, time) }, &[]);
    }

    /// Adds a sample for each period of running time that has none, since the kernel hides those of its own code.
    fn count_hidden_kernel(&mut self, now: Nanos, sampling: Sampling, out: &mut Output) {
        let since = std::mem::replace(&mut self.counted_until, now);
        if sampling.has_kernel
            || self.throttled_since.is_some()
            || !matches!(self.state, State::Running { .. })
        {
            return;
        }
        self.unsampled += (now - since).max(0);
        // Less than that may be a sample that is about to come.
        while self.unsampled >= sampling.period * 3 / 2 {
            self.unsampled -= sampling.period;
            self.push_sample(
                (now - self.unsampled).max(since),
                out.dictionary.hidden_kernel(),
                out,
            );
        }
    }

    /// The thread leaves its processor. While the sampler `is_blind`, it may come back unseen.
    pub(super) fn leave(
        &mut self,
        time: Nanos,
        is_preempted: bool,
        is_blind: bool,
        sampling: Sampling,
        out: &mut Output,
    ) {
        let (named, reason) = self.leaving.take().unwrap_or((Named::default(), Reason::Other));
        let wait =
            Wait::new(time, if is_preempted { Reason::Preempted } else { reason }, named.stack);
        if !matches!(self.state, State::Ended | State::Waiting(_)) {
            self.change(
                if is_blind { State::Unknown(time) } else { State::Waiting(wait) },
                time,
                sampling,
                out,
            );
        }
    }

    pub(super) fn wake(&mut self, time: Nanos, waker: Option<Waker>) {
        if let State::Waiting(wait) = &mut self.state
            && wait.reason != Reason::Preempted
        {
            wait.woken.get_or_insert((time, waker));
        }
    }

    /// The thread was seen blocked, and was thought to be so `since` that time.
    pub(super) fn find_blocked(
        &mut self,
        since: Nanos,
        reason: Reason,
        stack: u32,
        sampling: Sampling,
        out: &mut Output,
    ) {
        match &mut self.state {
            State::Waiting(wait) if wait.since <= since && wait.stack == 0 => {
                *wait = Wait { reason, stack, is_told: false, ..*wait }
            }
            &mut State::Unknown(lost) if lost > since => {}
            State::Unseen | State::Unknown(_) => {
                self.change(State::Waiting(Wait::new(since, reason, stack)), since, sampling, out)
            }
            _ => {}
        }
    }

    /// Nothing more is heard of a processor for a while. Any thread that is not on another may run there.
    pub(super) fn lose(
        &mut self,
        time: Nanos,
        blind_cpu: u32,
        sampling: Sampling,
        out: &mut Output,
    ) {
        match self.state {
            State::Running { cpu, .. } if cpu != blind_cpu => {}
            State::Running { .. } | State::Waiting(_) => {
                self.change(State::Unknown(time), time, sampling, out)
            }
            _ => {}
        }
    }

    pub(super) fn end(&mut self, time: Nanos, sampling: Sampling, out: &mut Output) {
        self.change(State::Ended, time, sampling, out);
    }

    pub(super) fn throttle(&mut self, time: Nanos, is_on: bool) {
        if is_on {
            self.throttled_since.get_or_insert(time);
        } else if let Some(since) = self.throttled_since.take() {
            (self.throttled, self.counted_until) = (self.throttled + (time - since).max(0), time);
        }
    }

    /// Adds the events of the state that ends.
    fn change(&mut self, new: State, time: Nanos, sampling: Sampling, out: &mut Output) {
        self.count_hidden_kernel(time, sampling, out);
        self.throttle(time, false);
        match std::mem::replace(&mut self.state, new) {
            State::Running { since, cpu } => self.push_run(since, time, cpu, out),
            State::Unknown(since) => {
                push_gap(&mut out.batch, self.event(Kind::Gap, since, time), 0)
            }
            State::Waiting(wait) => {
                let flags = if matches!(new, State::Running { .. }) {
                    Flags::default()
                } else {
                    Flags::UNFINISHED
                };
                let late = wait.woken.map(|(woken, _)| woken).filter(|woken| time - woken > PROMPT);
                self.push_wait(
                    &wait,
                    late.unwrap_or(time),
                    if late.is_some() { Flags::default() } else { flags },
                    out,
                );
                if let Some(woken) = late {
                    self.push_wait(
                        &Wait::new(woken, Reason::Preempted, wait.stack),
                        time,
                        flags,
                        out,
                    );
                }
            }
            State::Unseen | State::Ended => {}
        }
    }

    fn push_run(&self, since: Nanos, until: Nanos, cpu: u32, out: &mut Output) {
        let site = out.dictionary.plain_site("", format!("CPU {cpu}"));
        out.batch.push(
            Event { site, value: cpu.into(), ..self.event(Kind::Running, since, until) },
            &[],
        );
    }

    fn push_wait(&self, wait: &Wait, until: Nanos, flags: Flags, out: &mut Output) {
        let site = out.dictionary.plain_site("", wait.reason.name());
        let flags = if wait.was_ever_told { flags | Flags::CARRIED } else { flags };
        let waker = wait.woken.and_then(|(_, waker)| waker);
        let ids = waker.map_or([None; 2], |Waker { tid, pid }| {
            [Some((WAKER, tid)), pid.map(|pid| (WAKER_PROCESS, pid))]
        });
        let fields = ids
            .into_iter()
            .flatten()
            .flat_map(|(key, id)| Entry::Field(key, Value::Unsigned(id.into())).to_vec());
        let row = Event {
            site,
            flags,
            value: wait.stack.into(),
            ..self.event(Kind::Wait, wait.since, until)
        };
        out.batch.push(row, &fields.collect::<Vec<_>>());
    }

    /// Tells of what goes on at `now`, so that it shows in a live view and in an incident.
    pub(super) fn tell(&mut self, now: Nanos, sampling: Sampling, out: &mut Output) {
        match self.state {
            State::Running { since, cpu } => {
                self.count_hidden_kernel(now, sampling, out);
                self.push_run(since, now, cpu, out);
                self.state = State::Running { since: now, cpu };
            }
            State::Waiting(wait) if !wait.is_told => {
                self.push_wait(&Wait { woken: None, ..wait }, wait.since, Flags::OPEN, out);
                self.state = State::Waiting(Wait { is_told: true, was_ever_told: true, ..wait });
            }
            _ => {}
        }
        if self.throttled >= sampling.period {
            push_gap(
                &mut out.batch,
                self.event(Kind::Gap, now, now),
                (self.throttled / sampling.period) as u64,
            );
            self.throttled %= sampling.period;
        }
    }
}

pub(super) fn push_gap(batch: &mut Batch, row: Event, lost_samples: u64) {
    let fields = gap::fields([(gap::OTHERS, 0), (gap::SAMPLES, lost_samples)]);
    batch.push(Event { kind: Kind::Gap, ..row }, &fields);
}
