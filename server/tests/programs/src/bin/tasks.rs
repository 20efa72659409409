//! Futures that tickscope's own macros record: `tasks SCENARIO`.

use std::pin::{Pin, pin};
use std::sync::{Arc, Mutex};
use std::task::{Context, Poll, Wake, Waker};
use std::time::Duration;

use tickscope::{FutureExt, instrument_zone, zone_site};

fn work(milliseconds: u64) {
    std::thread::sleep(Duration::from_millis(milliseconds));
}

#[instrument_zone]
async fn query() {
    tokio::time::sleep(Duration::from_millis(5)).await;
}

#[instrument_zone(task)]
async fn audit() {
    tokio::time::sleep(Duration::from_millis(30)).await;
    query().await;
}

/// Its last child outlives it.
#[instrument_zone(task)]
async fn request() -> tokio::task::JoinHandle<()> {
    query().await;
    tokio::join!(query(), query());
    tokio::spawn(query().in_task(zone_site!("render"))).await.unwrap();
    tokio::spawn(audit())
}

/// An executor that owns a task only through its wakers.
struct Task(Mutex<Pin<Box<dyn Future<Output = ()> + Send>>>);

impl Wake for Task {
    fn wake(self: Arc<Self>) {
        let waker = Waker::from(self.clone());
        _ = self.0.lock().unwrap().as_mut().poll(&mut Context::from_waker(&waker));
    }
}

struct Loud;

impl Drop for Loud {
    fn drop(&mut self) {
        println!("dropped");
    }
}

struct Named(&'static str);

impl Wake for Named {
    fn wake(self: Arc<Self>) {
        println!("woke {}", self.0);
    }
}

/// Never ends, and hands out the waker of each poll.
fn parked(wakers: Arc<Mutex<Vec<Waker>>>, busy: u64) -> impl Future<Output = ()> + Send {
    std::future::poll_fn(move |context| {
        wakers.lock().unwrap().push(context.waker().clone());
        work(busy);
        Poll::Pending
    })
}

fn main() {
    let runtime = || tokio::runtime::Builder::new_multi_thread().enable_time().build().unwrap();
    let wakers = Arc::new(Mutex::new(Vec::new()));
    let next_waker = || wakers.lock().unwrap().remove(0);
    match &*std::env::args().nth(1).unwrap() {
        "tree" => runtime().block_on(async {
            for _ in 0..3 {
                tokio::spawn(request()).await.unwrap().await.unwrap();
            }
        }),
        // It waits for 300 ms, is ready for 200 ms, is busy for 100 ms, and never ends.
        "split" => {
            let inner = parked(wakers.clone(), 50).in_zone(zone_site!("inner"));
            let mut task = pin!(inner.in_task(zone_site!("task")));
            let mut context = Context::from_waker(Waker::noop());
            _ = task.as_mut().poll(&mut context);
            work(300);
            let waker = next_waker();
            std::thread::spawn(|| waker.wake()).join().unwrap();
            work(200);
            _ = task.as_mut().poll(&mut context);
            std::process::exit(0);
        }
        "wakers" => {
            let (loud, future) = (Loud, parked(wakers.clone(), 0));
            let future = async move { drop((loud, future.await)) }.in_task(zone_site!("owned"));
            Arc::new(Task(Mutex::new(Box::pin(future)))).wake();
            next_waker().wake();
            println!("abandoning");
            drop(next_waker());

            let mut moved = Box::pin(parked(wakers.clone(), 0).in_task(zone_site!("moved")));
            for name in ["first", "second"] {
                _ = moved.as_mut().poll(&mut Context::from_waker(&Arc::new(Named(name)).into()));
            }
            next_waker().wake();
            drop(moved);
            next_waker().wake();
        }
        "crowd" => runtime().block_on(async {
            const TASKS: usize = 100_000;
            let all_alive = Arc::new(tokio::sync::Barrier::new(TASKS));
            let task = |_| {
                let all_alive = all_alive.clone();
                async move { _ = all_alive.wait().await }.in_task(zone_site!("task"))
            };
            let crowd = async {
                (0..TASKS).map(task).collect::<tokio::task::JoinSet<_>>().join_all().await
            };
            crowd.in_zone(zone_site!("crowd")).await;
        }),
        other => panic!("no scenario {other}"),
    }
}
