//! All of this compiles and passes the linter without the macros, and so it must with them.
#![no_std]
#![forbid(unreachable_code, unused_mut, unused_braces, unused_variables, clippy::pedantic)]

use core::future::{Future, ready};

use prof::instrument_zone;

#[must_use]
#[instrument_zone(crate = prof)]
pub fn sum(values: &[u32]) -> u32 {
    const FACTOR: u32 = 3;
    prof::zone!("sum", len = values.len(), kind = "plain");
    prof::plot!("values", values.len());
    prof::message!("{} values", values.len());
    prof::trigger!("too many");
    prof::frame!();
    values.iter().sum::<u32>() * FACTOR
}

pub struct Parser<'a>(pub &'a str);

#[instrument_zone(crate = prof)]
impl Parser<'_> {
    /// Its future borrows what its type does not name.
    pub async fn skip(&mut self, mut count: usize, _unused: &u8, (extra, _): (usize, u8)) -> &str {
        count += ready(extra).await;
        self.0 = &self.0[count..];
        self.0
    }

    pub async fn returns_a_future(&self) -> core::future::Ready<u8> {
        ready(ready(1).await)
    }

    pub async fn cannot_return(&self) -> core::convert::Infallible {
        loop {
            ready(()).await;
        }
    }

    pub async fn never_returns(&self) -> u8 {
        loop {
            ready(()).await;
        }
    }

    pub async fn diverges(&self) -> ! {
        loop {
            ready(()).await;
        }
    }

    pub fn later(&self) -> impl Future<Output = usize> + Send + '_ {
        const MORE: usize = 1;
        async { ready(self.0.len()).await + MORE }
    }
}

pub trait Source {
    fn next(&self, key: &str) -> impl Future<Output = usize> + Send;
}

#[instrument_zone(crate = prof)]
impl Source for Parser<'_> {
    async fn next(&self, key: &str) -> usize {
        ready(key.len()).await
    }
}

macro_rules! chain {
    ($outer:ident $inner:ident $($rest:ident)*) => {
        #[instrument_zone(crate = prof)]
        async fn $outer() {
            $inner().await;
        }
        chain!($inner $($rest)*);
    };
    ($last:ident) => {
        async fn $last() {
            ready(()).await;
        }
    };
}

chain!(a0 a1 a2 a3 a4 a5 a6 a7 a8 a9 b0 b1 b2 b3 b4 b5 b6 b7 b8 b9 c0 c1 c2 c3 c4 c5);

pub fn deep_and_send() -> impl Future<Output = ()> + Send {
    a0()
}

#[cfg(target_family = "wasm")]
#[panic_handler]
fn halt(_: &core::panic::PanicInfo) -> ! {
    core::arch::wasm32::unreachable()
}
