//! Requests, of which one waits 300 ms for a culprit that has no zone: `waits KIND`.
#![allow(unsafe_code, clippy::undocumented_unsafe_blocks)]

use std::hint::black_box;
use std::io::{Read, Write};
use std::sync::{Arc, Condvar, Mutex, mpsc};
use std::thread::{Builder, JoinHandle, sleep};
use std::time::Duration;

use tickscope::{FutureExt, zone, zone_site};

const ROUNDS: u32 = 24;
const SLOW_ROUND: u32 = 15;
const EXCESS: Duration = Duration::from_millis(300);
const USUAL: Duration = Duration::from_millis(3);

fn thread_cpu() -> Duration {
    let mut time = libc::timespec { tv_sec: 0, tv_nsec: 0 };
    unsafe { libc::clock_gettime(libc::CLOCK_THREAD_CPUTIME_ID, &mut time) };
    Duration::new(time.tv_sec as u64, time.tv_nsec as u32)
}

macro_rules! compute {
    ($time:expr) => {
        let end = thread_cpu() + $time;
        while thread_cpu() < end {
            (0..20_000_u64).for_each(|number| _ = black_box(number));
        }
    };
}

#[inline(never)]
fn rebuild_prices() {
    compute!(EXCESS);
}

#[inline(never)]
fn fetch_prices() {
    sleep(EXCESS);
}

/// Works during the stall, and has nothing to do with it.
#[inline(never)]
fn innocent() {
    for _ in 0..30 {
        compute!(USUAL);
        sleep(2 * USUAL);
    }
}

#[inline(never)]
fn usual_work() {
    compute!(USUAL);
}

fn spawn(name: &str, work: impl FnOnce() + Send + 'static) -> JoinHandle<()> {
    Builder::new().name(name.into()).spawn(work).unwrap()
}

/// Returns once another thread holds the mutex, as it does throughout `work`.
fn hold(mutex: &Arc<Mutex<()>>, work: fn()) {
    let (mutex, (has_it, held)) = (mutex.clone(), mpsc::channel());
    spawn("refresher", move || {
        let _held = mutex.lock();
        has_it.send(()).unwrap();
        work();
    });
    held.recv().unwrap();
}

#[inline(never)]
fn read_price(mutex: &Mutex<()>) {
    drop(mutex.lock());
}

fn keep_to_one_processor() {
    let mut set = unsafe { std::mem::zeroed() };
    unsafe {
        libc::CPU_SET(libc::sched_getcpu() as usize, &mut set);
        libc::sched_setaffinity(0, size_of_val(&set), &set);
    }
}

/// Makes the culprit ready, and returns how the request waits for it.
fn plant(kind: &str) -> Box<dyn FnOnce()> {
    let (mutex, (sender, receiver)) = (Arc::new(Mutex::new(())), mpsc::channel());
    match kind {
        "mutex" | "sleeper" | "queue" => {
            hold(&mutex, if kind == "sleeper" { fetch_prices } else { rebuild_prices });
            for mutex in std::iter::repeat_n(mutex.clone(), if kind == "queue" { 9 } else { 0 }) {
                spawn("other client", move || read_price(&mutex));
                sleep(USUAL / 3);
            }
            Box::new(move || read_price(&mutex))
        }
        "two-threads" => {
            hold(&mutex, rebuild_prices);
            spawn("middle", move || {
                read_price(&mutex);
                sender.send(()).unwrap()
            });
            Box::new(move || receiver.recv().unwrap())
        }
        "channel" => {
            spawn("refresher", move || {
                rebuild_prices();
                sender.send(()).unwrap()
            });
            Box::new(move || receiver.recv().unwrap())
        }
        "condvar" => {
            let shared = Arc::new((Mutex::new(false), Condvar::new()));
            let theirs = shared.clone();
            spawn("refresher", move || {
                rebuild_prices();
                *theirs.0.lock().unwrap() = true;
                theirs.1.notify_all();
            });
            Box::new(move || {
                drop(shared.1.wait_while(shared.0.lock().unwrap(), |is_done| !*is_done))
            })
        }
        "join" => Box::new(|| spawn("refresher", rebuild_prices).join().unwrap()),
        "pipe" => {
            let (mut reader, mut writer) = std::io::pipe().unwrap();
            spawn("refresher", move || {
                rebuild_prices();
                writer.write_all(b"!").unwrap();
            });
            Box::new(move || reader.read_exact(&mut [0]).unwrap())
        }
        "sleep" => Box::new(fetch_prices),
        // The request gives way to a thread on its own processor, but only while that computes. Where it may, that
        // thread outranks other programs.
        "rival" => {
            let ((ask, asked), (answer, answered)) = (mpsc::channel(), mpsc::channel());
            let request = unsafe { libc::gettid() };
            let schedule = move |policy| unsafe {
                libc::sched_setscheduler(request, policy, &std::mem::zeroed())
            };
            keep_to_one_processor();
            spawn("refresher", move || {
                unsafe { libc::nice(-20) };
                asked.recv().unwrap();
                schedule(libc::SCHED_IDLE);
                answer.send(()).unwrap();
                rebuild_prices();
                schedule(libc::SCHED_OTHER);
            });
            Box::new(move || {
                ask.send(()).unwrap();
                answered.recv().unwrap();
                usual_work()
            })
        }
        // The test starts a rival on this processor, which is no part of the trace.
        "stranger" => {
            unsafe { libc::sched_setscheduler(0, libc::SCHED_IDLE, &std::mem::zeroed()) };
            println!("ready");
            std::io::stdin().lines().next();
            Box::new(usual_work)
        }
        _ => panic!("unknown kind {kind}"),
    }
}

fn requests(kind: &str) {
    for round in 0..ROUNDS {
        let wait = (round == SLOW_ROUND).then(|| {
            if !["rival", "stranger"].contains(&kind) {
                spawn("bystander", innocent);
            }
            plant(kind)
        });
        zone!("request", id = round, route = "/price");
        usual_work();
        wait.into_iter().for_each(|wait| wait());
    }
}

async fn serve(kind: &'static str, is_slow: bool) {
    let (sessions, mutex) = (Arc::new(tokio::sync::Mutex::new(())), Arc::new(Mutex::new(())));
    let (held, theirs) = (sessions.clone().lock_owned().await, mutex.clone());
    let disturb = async move {
        match kind {
            _ if !is_slow => {}
            "executor" | "heartbeat" => {
                drop(held);
                tokio::time::sleep(USUAL / 3).await;
                rebuild_prices();
            }
            "executor-mutex" => {
                drop(held);
                hold(&theirs, rebuild_prices);
                tokio::time::sleep(USUAL / 3).await;
                read_price(&theirs);
            }
            "async-mutex" | "task" => {
                tokio::time::sleep(EXCESS).in_zone(zone_site!("download")).await
            }
            _ => {}
        }
    };
    let request = async move {
        drop(sessions.lock().await);
        if kind == "helper" && is_slow {
            let (sender, receiver) = tokio::sync::oneshot::channel();
            spawn("refresher", move || {
                rebuild_prices();
                sender.send(()).unwrap()
            });
            receiver.await.unwrap();
        }
        tokio::time::sleep(4 * USUAL).in_zone(zone_site!("db")).await;
    };
    let request = if kind == "task" {
        tokio::spawn(disturb.in_task(zone_site!("refresh")));
        tokio::spawn(request.in_task(zone_site!("request")))
    } else {
        tokio::spawn(disturb);
        tokio::spawn(request.in_zone(zone_site!("request")))
    };
    request.await.unwrap();
}

fn main() {
    let kind: &str = std::env::args().nth(1).unwrap().leak();
    if !["executor", "executor-mutex", "async-mutex", "task", "helper", "heartbeat"].contains(&kind)
    {
        return requests(kind);
    }
    let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build().unwrap();
    if kind == "heartbeat" {
        runtime.spawn(tickscope::heartbeat(zone_site!("executor")));
    }
    let stalls: u32 = std::env::args().nth(2).map_or(1, |stalls| stalls.parse().unwrap());
    for round in 0..ROUNDS * stalls {
        runtime.block_on(serve(kind, round % ROUNDS == SLOW_ROUND));
    }
}
