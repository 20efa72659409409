//! A future that asks to be polled at a steady pace, and marks a frame at each poll.
//!
//! It must work on any executor, and so has no timer but a thread of its own. The worker would not do: an executor
//! is often woken through a descriptor, and the worker has none of the program's.

use std::pin::Pin;
use std::sync::{Arc, Condvar, Mutex, PoisonError};
use std::task::{Context, Poll, Waker};
use std::time::Duration;

use crate::on::record::events;
use crate::on::record::site::Site;
use crate::on::state::own_memory::as_own;
use crate::on::state::{gate, thread};
use crate::on::sys;

const PERIOD: Duration = Duration::from_millis(10);
/// How often the thread looks whether recording has been switched on.
const IDLE_PERIOD: Duration = Duration::from_millis(250);

#[derive(Default)]
struct Pulse {
    /// It is there from a poll until the next beat.
    waker: Option<Waker>,
    is_over: bool,
}

#[derive(Default)]
struct Shared {
    pulse: Mutex<Pulse>,
    has_ended: Condvar,
}

struct Timer(Arc<Shared>);

impl sys::Task for Timer {
    fn run(self: Box<Self>) {
        thread::ignore_for_good();
        let Shared { pulse, has_ended } = &*self.0;
        loop {
            let is_off = gate::level() == gate::SHUT;
            let pulse = pulse.lock().unwrap_or_else(PoisonError::into_inner);
            let period = if is_off { IDLE_PERIOD } else { PERIOD };
            let waited = has_ended.wait_timeout_while(pulse, period, |pulse| !pulse.is_over);
            let (mut pulse, _) = waited.unwrap_or_else(PoisonError::into_inner);
            if pulse.is_over {
                return;
            }
            let waker = pulse.waker.take();
            // An executor may poll within the wake.
            drop(pulse);
            if let Some(waker) = waker {
                waker.wake();
            }
        }
    }
}

pub(crate) fn heartbeat(site: &'static Site) -> impl Future<Output = ()> + Send {
    Heartbeat { site, timer: None }
}

struct Heartbeat {
    site: &'static Site,
    /// What the timer shares, and the process that it runs in.
    timer: Option<(Arc<Shared>, u32)>,
}

impl Heartbeat {
    fn timer(&self) -> Option<&Shared> {
        self.timer
            .as_ref()
            .filter(|(_, pid)| *pid == std::process::id())
            .map(|(shared, _)| &**shared)
    }
}

impl Future for Heartbeat {
    type Output = ();

    fn poll(mut self: Pin<&mut Self>, context: &mut Context<'_>) -> Poll<()> {
        if self.timer().is_none() {
            let shared = as_own(Arc::<Shared>::default);
            let timer = || sys::spawn(as_own(|| Box::new(Timer(shared.clone()))));
            // With no timer there is no mark, since a single one would look like a stall.
            if sys::is_newly_sandboxed() || timer().is_err() {
                as_own(|| drop(shared));
                return Poll::Pending;
            }
            self.timer = Some((shared, std::process::id()));
        }
        events::mark(self.site.__event_id());
        if let Some(mut pulse) = self.timer().and_then(|shared| shared.pulse.lock().ok()) {
            pulse.waker = Some(context.waker().clone());
        }
        Poll::Pending
    }
}

impl Drop for Heartbeat {
    fn drop(&mut self) {
        if let Some(Shared { pulse, has_ended }) = self.timer() {
            let last = pulse.lock().map(|mut pulse| {
                std::mem::replace(&mut *pulse, Pulse { waker: None, is_over: true })
            });
            has_ended.notify_one();
            drop(last);
        }
        as_own(|| self.timer = None);
    }
}
