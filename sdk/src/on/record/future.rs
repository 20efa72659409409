use std::pin::Pin;
use std::task::{Context, Poll};

use tickscope_wire::Kind;

use super::site::Site;
use super::span::Begun;
use super::zone::Zone;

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

#[doc(hidden)]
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
                *this.lifetime = Begun::now(Kind::LIFETIME, site).map(Lifetime);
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

struct Lifetime(Begun);

impl Drop for Lifetime {
    fn drop(&mut self) {
        self.0.end(Kind::LIFETIME);
    }
}
