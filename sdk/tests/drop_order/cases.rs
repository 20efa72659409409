#![allow(unused_variables, dead_code, clippy::manual_async_fn, clippy::toplevel_ref_arg)]

use std::cell::RefCell;
use std::future::{Future, pending, ready};
use std::pin::Pin;
use std::task::{Context, Waker};

#[allow(unused_imports)]
use super::*;

thread_local!(static DROPPED: RefCell<String> = const { RefCell::new(String::new()) });

struct Loud(char);

impl Drop for Loud {
    fn drop(&mut self) {
        DROPPED.with_borrow_mut(|dropped| dropped.push(self.0));
    }
}

struct Pair(Loud, Loud);

macro_rules! functions {
    ($module:ident $(#[$attribute:meta])?) => {
        mod $module {
            use super::*;

            pub struct Owner(pub Loud, pub Loud);

            $(#[$attribute])?
            impl Owner {
                pub async fn used_backwards(a: Loud, b: Loud, unused: Loud) -> u8 {
                    let local = Loud('l');
                    std::hint::black_box((&b, &a));
                    Loud('t').0 as u8
                }

                pub async fn patterns(_: Loud, Pair(_, b): Pair, _c: Loud, ref d: Loud) {
                    pending().await
                }

                pub async fn partly_moved(self, a: Loud, b: Loud) {
                    if a.0 == '?' {
                        drop((self.1, a));
                    }
                }

                #[expect(unused_mut)]
                pub async fn under_other_attributes(a: Loud, mut b: Loud) {
                    std::hint::black_box((&a, &b));
                }

                pub fn opaque(a: Loud, b: Loud, kept: Loud) -> impl Future<Output = ()> {
                    std::hint::black_box((&a, &b));
                    async move { drop(kept) }
                }

                pub fn boxed(a: Loud, kept: Loud) -> Pin<Box<dyn Future<Output = ()>>> {
                    if a.0 == '?' {
                        return Box::pin(ready(()));
                    }
                    let future = Box::pin(async move { drop(kept) });
                    match a.0 {
                        '!' => unreachable!(),
                        _ => future,
                    }
                }
            }

            pub fn orders(polls: usize) -> [String; 6] {
                let (a, b, c) = (|| Loud('a'), || Loud('b'), || Loud('c'));
                [
                    order(Owner::used_backwards(a(), b(), c()), polls),
                    order(Owner::patterns(a(), Pair(Loud('x'), b()), c(), Loud('d')), polls),
                    order(Owner(Loud('x'), Loud('y')).partly_moved(a(), b()), polls),
                    order(Owner::under_other_attributes(a(), b()), polls),
                    order(Owner::opaque(a(), b(), c()), polls),
                    order(Owner::boxed(a(), b()), polls),
                ]
            }
        }
    };
}

functions!(plain);
functions!(instrumented #[prof::instrument_zone(crate = prof)]);

fn order(future: impl Future, polls: usize) -> String {
    let mut future = Box::pin(future);
    (0..polls).for_each(|_| _ = future.as_mut().poll(&mut Context::from_waker(Waker::noop())));
    drop(future);
    DROPPED.take()
}

#[test]
fn polled_or_not() {
    prof::set_enabled(false);
    assert_eq!(plain::orders(1)[1], "dcbxa");
    for polls in [0, 1] {
        assert_eq!(instrumented::orders(polls), plain::orders(polls));
    }
}
