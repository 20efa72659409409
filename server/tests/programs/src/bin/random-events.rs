//! Records a random mix of every kind of event, by a seed: `random-events SEED`.

use std::pin::Pin;
use std::task::{Context, Waker};
use std::time::{Duration, Instant};

use tickscope::sync::{Access, LockTracker};
use tickscope::{FutureExt, Pool, Track, TrackZone, zone_site};

static POOL: Pool = Pool::new("pool");

struct Player {
    state: u64,
    futures: Vec<Pin<Box<dyn Future<Output = ()>>>>,
    flows: Vec<tickscope::Flow>,
    addresses: Vec<u64>,
    lock: LockTracker,
}

impl Player {
    fn below(&mut self, limit: u64) -> u64 {
        self.state = self.state.wrapping_mul(6_364_136_223_846_793_005).wrapping_add(1);
        (self.state >> 33) % limit
    }

    fn play(&mut self, steps: u64) {
        for _ in 0..steps {
            self.step(steps / 4);
        }
    }

    fn step(&mut self, inner: u64) {
        match self.below(15) {
            0 => {
                tickscope::zone!("zone", number = self.below(5), text = "é");
                self.play(inner);
            }
            1 => {
                let _zone = tickscope::open_zone_fmt!("named {}", self.below(3));
                self.play(inner);
            }
            2 => tickscope::frame!(),
            3 => tickscope::plot!("level", self.below(3)),
            4 => tickscope::message!("said {}", self.below(2)),
            5 => {
                let mut future = Box::pin(std::future::pending().in_zone(zone_site!("future")));
                let _ = future.as_mut().poll(&mut Context::from_waker(Waker::noop()));
                self.futures.push(future);
            }
            6 => drop(self.futures.pop()),
            7 => self.flows.push(tickscope::flow!("flow")),
            8 => {
                tickscope::zone!("arrival");
                self.flows.pop().into_iter().for_each(tickscope::Flow::arrive);
            }
            9 => {
                self.addresses.push(self.state >> 20);
                POOL.alloc((self.state >> 20) as _, 100);
            }
            10 => self.addresses.pop().into_iter().for_each(|address| POOL.free(address as _)),
            11 => drop(self.lock.waiting(Access::Shared)),
            12 => drop((self.lock.holding(Access::Exclusive), std::thread::yield_now())),
            _ => std::thread::sleep(Duration::from_micros(self.below(900))),
        }
    }
}

fn main() {
    let seed: u64 = std::env::args().nth(1).unwrap().parse().unwrap();
    let play = move |thread: u64| {
        let (state, lock) = (seed * 31 + thread, LockTracker::named("lock"));
        let mut player = Player {
            state,
            futures: Default::default(),
            flows: Default::default(),
            addresses: Default::default(),
            lock,
        };
        player.play(80);
        std::mem::forget(player.futures);
    };
    let other = std::thread::spawn(move || play(1));
    let mut track = Track::new("device", 1.0);
    track.calibrate(0, Instant::now());
    play(0);
    track.record(&mut [TrackZone::new(zone_site!("kernel"), 10, 500 + seed * 999_983 % 9_000_000)]);
    other.join().unwrap();
}
