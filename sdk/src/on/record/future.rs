use std::pin::Pin;
use std::task::{Context, Poll};

use tickscope_ring::Ticks;
use tickscope_ring::record::Code;

use super::own_entries::OwnEntries;
use super::registration::SiteId;
use super::site::Site;
use super::span::{self, LAST_PARENT, POLLED, Span};
use super::wakes::Wakes;
use super::zone::Zone;

pin_project_lite::pin_project! {
    /// A future that records its polls and its span; without `tracing-enabled`, the future itself.
    /// Made by the methods of [`FutureExt`](crate::FutureExt).
    #[must_use = "futures do nothing unless polled"]
    pub struct InZone<F> {
        // This field is dropped first, so that the span covers the work of dropping a cancelled
        // future.
        #[pin]
        future: F,
        site: &'static Site,
        own_span: FutureSpan,
        wakes: Wakes,
    }
}

#[doc(hidden)]
#[inline]
pub fn in_zone<F>(future: F, site: &'static Site) -> InZone<F> {
    InZone { future, site, own_span: FutureSpan::new(Role::Future, None), wakes: Wakes::new() }
}

#[doc(hidden)]
#[inline]
pub(crate) fn in_task<F>(future: F, site: &'static Site) -> InZone<F> {
    InZone {
        future,
        site,
        own_span: FutureSpan::of_task(Role::Task, site.__event_id()),
        wakes: Wakes::new(),
    }
}

/// Wraps the future of a function with `#[instrument_zone(task)]`.
#[doc(hidden)]
#[inline]
pub fn in_own_task<F>(future: F, site: &'static Site) -> InZone<F> {
    InZone {
        future,
        site,
        own_span: FutureSpan::of_task(Role::TaskFunction, site.__event_id()),
        wakes: Wakes::new(),
    }
}

impl<F: Future> Future for InZone<F> {
    type Output = F::Output;

    #[inline]
    fn poll(self: Pin<&mut Self>, context: &mut Context<'_>) -> Poll<F::Output> {
        let this = self.project();
        // A wake is used up also by a poll that is not recorded.
        let woken = this.wakes.take();
        let polling = this
            .site
            .__zone_id()
            .map(|site| this.own_span.begin_poll(site, woken, || this.wakes.waker()));
        let is_task = polling.is_some() && this.own_span.role != Role::Future;
        let waker = is_task.then(|| this.wakes.relay_to(context.waker()));
        let mut own_context = waker.as_ref().map(Context::from_waker);
        let result = match &mut own_context {
            Some(own_context) => this.future.poll(own_context),
            None => this.future.poll(context),
        };
        drop(polling);
        match result {
            Poll::Ready(_) => this.own_span.end(),
            Poll::Pending => this.wakes.poll_has_ended(),
        }
        result
    }
}

#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Role {
    /// A plain future, whose parent is the span that first polls it. Its wakes are not recorded.
    Future,
    /// A task, whose parent is the span that made it.
    Task,
    /// The task of an instrumented function. Its parent is the span that first polls it or, if it
    /// was spawned, the span that made it.
    TaskFunction,
}

#[inline]
fn child_of_polled(site: SiteId) -> Option<Span> {
    LAST_PARENT.set(POLLED.get());
    Span::new(site, POLLED.get())
}

pub(crate) struct FutureSpan {
    role: Role,
    /// A task has its span from when it is made, since it may wait long for its first poll.
    pub span: Option<Span>,
    pub has_begun: bool,
}

/// One poll, which ends when this is dropped.
pub struct Polling {
    _zone: Zone,
    outer_span: u64,
}

impl Drop for Polling {
    #[inline]
    fn drop(&mut self) {
        POLLED.set(self.outer_span);
    }
}

impl FutureSpan {
    #[inline]
    pub fn new(role: Role, span: Option<Span>) -> FutureSpan {
        FutureSpan { role, span, has_begun: false }
    }

    pub fn of_task(role: Role, site: Option<SiteId>) -> FutureSpan {
        FutureSpan::new(role, site.and_then(child_of_polled))
    }

    /// `waker` gives the span that has `woken` this one, or zero.
    #[inline]
    pub fn begin_poll(
        &mut self,
        site: SiteId,
        woken: Option<Ticks>,
        waker: impl FnOnce() -> u64,
    ) -> Polling {
        let ready_since = if self.has_begun { woken } else { self.begin(site) };
        let Some(Span { id, .. }) = self.span else {
            return Polling { _zone: Zone::__open(site, &[]), outer_span: POLLED.get() };
        };
        let zone = Zone::open_poll(site, id, ready_since);
        if let Some(waker) = woken.map(|_| waker()).filter(|&it| it != 0 && it != id) {
            span::link(&zone, Code::WOKEN_BY, waker);
        }
        Polling { _zone: zone, outer_span: POLLED.replace(id) }
    }

    /// Records the span's beginning at its first poll. If it was spawned, returns since when it has
    /// waited.
    fn begin(&mut self, site: SiteId) -> Option<Ticks> {
        let poller = POLLED.get();
        let spawned = self.span.filter(|made| {
            let is_awaited = poller != 0 && (self.role != Role::Task || poller == made.parent);
            !is_awaited && made.is_of_this_process()
        });
        self.span = spawned.or_else(|| child_of_polled(site));
        self.span?.record_beginning(&OwnEntries::new());
        self.has_begun = true;
        spawned.map(|span| span.started)
    }

    fn end(&mut self) {
        if let Some(span) = self.span.take().filter(|_| std::mem::take(&mut self.has_begun)) {
            span.record_end(&OwnEntries::new());
        }
    }
}

impl Drop for FutureSpan {
    fn drop(&mut self) {
        self.end();
    }
}
