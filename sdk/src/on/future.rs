use std::cell::Cell;
use std::pin::Pin;
use std::task::{Context, Poll};

use tickscope_ring::record::{Code, Record};
use tickscope_ring::{Priority, Ticks};
use tickscope_wire::Kind;

use super::local::{self, Loss};
use super::site::{Site, SiteId};
use super::{Zone, clock, events, gate};

pin_project_lite::pin_project! {
    /// A future that records its polls and its lifetime; without `tracing-enabled`, the future
    /// itself. Made by [`FutureExt::in_zone`](crate::FutureExt::in_zone).
    #[must_use = "futures do nothing unless polled"]
    pub struct InZone<F> {
        // First, so that the lifetime covers the work of dropping a cancelled future.
        #[pin]
        future: F,
        site: &'static Site,
        lifetime: Option<Lifetime>,
    }
}

#[inline]
pub fn in_zone<F>(future: F, site: &'static Site) -> InZone<F> {
    InZone { future, site, lifetime: None }
}

impl<F: Future> Future for InZone<F> {
    type Output = F::Output;

    #[inline]
    fn poll(self: Pin<&mut Self>, context: &mut Context<'_>) -> Poll<F::Output> {
        let this = self.project();
        let zone = this.site.__zone_id().map(|site| {
            if this.lifetime.is_none() {
                *this.lifetime = Lifetime::begin(site);
            }
            Zone::__open(site, &[])
        });
        let result = this.future.poll(context);
        drop(zone);
        if result.is_ready() {
            *this.lifetime = None;
        }
        result
    }
}

/// A span that may end on another thread. Its end repeats its start, so it stands alone.
struct Lifetime {
    site: SiteId,
    id: u64,
    started: Ticks,
}

impl Lifetime {
    fn begin(site: SiteId) -> Option<Lifetime> {
        thread_local!(static BEGUN: Cell<u32> = const { Cell::new(0) });
        let count = BEGUN.replace(BEGUN.get().wrapping_add(1));
        let id = u64::from(local::serial()?) << 32 | u64::from(count);
        let started = clock::now();
        events::instant(Kind::LIFETIME, site, id).then(|| Lifetime { site, id, started })
    }
}

impl Drop for Lifetime {
    fn drop(&mut self) {
        let began_before_fork = self.site.0 < gate::first_id();
        let code = Code::span(Kind::LIFETIME, self.site.0);
        let record = Record { code, numbers: &[self.id, self.started], blob: &[] };
        if !began_before_fork && local::write(record, Priority::End).is_none() {
            local::lose(Loss::Other);
        }
    }
}

#[doc(hidden)]
#[macro_export]
macro_rules! __async_body {
    ($site:expr, $output:ty, { $($statements:tt)* }) => {{
        let future = async move {
            // An `async` block has no declared type. This gives it the function's, so that `?` and
            // coercions in the body work as they did.
            #[allow(unreachable_code, clippy::all, clippy::pedantic)]
            if false {
                let output: $output = loop {};
                return output;
            }
            $($statements)*
        };
        $crate::FutureExt::in_zone(future, $site).await
    }};
}
