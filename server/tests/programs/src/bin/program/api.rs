//! Uses of the public API whose results are known.

use std::error::Error;
use std::fmt::{self, Debug, Display};
use std::pin::{Pin, pin};
use std::task::{Context, Poll, Waker};
use std::thread::{self, sleep};
use std::time::{Duration, Instant};

use tickscope::*;

pub fn step(name: &str) -> bool {
    match name {
        "basics" => basics(),
        "names" => names(),
        "strings" => strings(),
        "guards" => guards(),
        "futures" => futures(),
        "returned-futures" => returned_futures(),
        "same-names" => same_names(),
        "threads" => threads(),
        "timed" => timed(),
        "labels" => labels(),
        "unevaluated" => unevaluated(),
        _ => return false,
    }
    true
}

fn labels() {
    set_process_name("my game");
    set_thread_name("the main thread");
    plot_config!("mem", unit = Bytes, step = true, fill = true, color = 0xcc6600);
}

#[instrument_zone]
fn basics() {
    for round in 0..3_u8 {
        zone!("physics");
        zone!("solve", bodies = 12, share = 0.5, warm = round > 0, solver = "jacobi");
        plot!("mem", 1024_u64 << round);
        message!("{round} contacts");
        frame!();
    }
    frame!("audio");
}

/// Prints how long the zone took by the system's clock: at least, and at most.
fn timed() {
    drop(open_zone!("warm-up"));
    let outside = Instant::now();
    let zone = open_zone!("timed");
    let inside = Instant::now();
    sleep(Duration::from_millis(350));
    let least = inside.elapsed();
    drop(zone);
    println!("{} {}", least.as_nanos(), outside.elapsed().as_nanos());
}

struct World;
struct Grid<T, const N: usize>([T; N]);

trait Draw {
    fn draw(&self);

    #[instrument_zone]
    fn outline(&self) {}
}

impl World {
    #[instrument_zone]
    fn step(&self) {}

    #[instrument_zone]
    fn create() {}
}

#[instrument_zone]
impl Draw for World {
    fn draw(&self) {}
}

#[instrument_zone(color = 0x112233)]
impl<T: Copy, const N: usize> Grid<T, N> {
    const fn size() -> usize {
        N
    }

    fn first(&self) -> T {
        self.0[0]
    }

    #[instrument_zone(name = "custom")]
    fn renamed(&self) {}

    #[instrument_zone(skip)]
    fn skipped(&self) {}
}

#[instrument_zone]
fn generic<T: Debug, const N: usize>(values: [T; N]) -> impl Debug {
    values
}

#[instrument_zone]
fn r#match() {}

fn names() {
    World::create();
    World.step();
    World.draw();
    World.outline();
    let grid = Grid([1_u8; 2]);
    assert_eq!((grid.first(), Grid(['a']).first(), Grid::<u8, 2>::size()), (1, 'a', 2));
    grid.renamed();
    grid.skipped();
    assert_eq!(format!("{:?}{:?}", generic([1]), generic(["a", "b"])), r#"[1]["a", "b"]"#);
    r#match();
}

/// Records a long message of its own while another is being formatted.
struct Chatty;

impl Display for Chatty {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&"o".repeat(700))?;
        message!("{}", "i".repeat(600));
        f.write_str("end")
    }
}

fn strings() {
    zone!("C:\\");
    zone!("say \"hi\"\n\u{0}\u{1b}[31m", text = "ends in \\", big = u64::MAX, nan = f64::NAN);
    zone!("naïve 🦀", shown = Chatty, count = 1);
    zone!("");
    zone!("long", text = "é".repeat(100_000));
    message!("{Chatty}");
    message!("");
    for value in [f64::NAN, f64::INFINITY, -f64::INFINITY, 1.2345678901234567e-5, 1e300, -0.5] {
        plot!("odd", value);
    }
    plot!("odd", u64::MAX);
    plot!("odd", -3_i8);
}

fn guards() {
    let read = open_zone!("read", bytes = 1);
    {
        zone!("inside", own = 7);
        zone_fields!(read, bytes = 64, file = String::from("a.txt"));
    }
    drop(read);
    drop(open_zone_fmt!("load {}", "cave"));

    let mut phase = open_zone!("parse");
    next_zone!(phase, "check", files = 3);
    drop(phase);

    let (early, late) = (open_zone!("early"), open_zone!("late"));
    drop(early);
    drop(open_zone!("between"));
    drop(late);

    fn recurse(is_inner: bool) {
        let zone = open_zone!("recursive");
        if is_inner { std::mem::forget(zone) } else { recurse(true) }
    }
    recurse(false);
    zone!("after");
    zone!("child");
}

struct YieldOnce(bool);

impl Future for YieldOnce {
    type Output = ();

    fn poll(mut self: Pin<&mut Self>, _: &mut Context<'_>) -> Poll<()> {
        if std::mem::replace(&mut self.0, true) { Poll::Ready(()) } else { Poll::Pending }
    }
}

#[instrument_zone(name = "fetch", color = 0x33aaff)]
async fn fetch(text: &str) -> Result<Box<dyn Debug + Send>, Box<dyn Error + Send + Sync>> {
    let number: u8 = {
        zone!("parse");
        text.parse()?
    };
    YieldOnce(false).await;
    if number == 0 {
        return Ok(Box::new("zero"));
    }
    Ok(Box::new(number))
}

impl World {
    #[instrument_zone]
    async fn load(&self) -> impl Debug {
        YieldOnce(false).await;
    }

    /// What `async-trait` makes of an `async fn`.
    #[instrument_zone]
    fn boxed(&self) -> Pin<Box<dyn Future<Output = ()> + Send>> {
        Box::pin(async move {
            YieldOnce(false).await;
        })
    }
}

fn poll<F: Future + ?Sized>(future: Pin<&mut F>) -> bool {
    future.poll(&mut Context::from_waker(Waker::noop())).is_ready()
}

fn futures() {
    let mut moved = pin!(fetch("7"));
    assert!(!poll(moved.as_mut()));
    thread::scope(|scope| {
        let other = thread::Builder::new().name("other".into());
        other.spawn_scoped(scope, || assert!(poll(moved))).unwrap();
    });

    let mut cancelled = Box::pin(World.load());
    assert!(!poll(cancelled.as_mut()));
    sleep(Duration::from_millis(150));
    drop(cancelled);

    let mut boxed = World.boxed();
    assert!(!poll(boxed.as_mut()) && poll(boxed.as_mut()));

    let mut leaked = Box::pin(YieldOnce(false).in_zone(zone_site!("leaked")));
    assert!(!poll(leaked.as_mut()));
    std::mem::forget(leaked);
    drop(fetch("never polled"));
}

fn threads() {
    let spawn = |name: &str, work: Box<dyn FnOnce() + Send>| {
        thread::Builder::new().name(name.into()).spawn(work).unwrap()
    };
    spawn("a-thread-with-a-long-name", Box::new(|| crate::zones(1000))).join().unwrap();
    let (parking, is_parking) = std::sync::mpsc::channel();
    let park = move || {
        crate::zones(10);
        zone!("parked");
        parking.send(()).unwrap();
        loop {
            thread::park();
        }
    };
    spawn("sleeper", Box::new(park));
    is_parking.recv().unwrap();
}

/// For when recording is off or not compiled in.
fn unevaluated() {
    fn never() -> u8 {
        panic!("an argument was evaluated")
    }
    zone!("SECRET zone", value = never());
    let mut zone = open_zone_fmt!("SECRET name {}", never());
    zone_fields!(zone, value = never());
    next_zone!(zone, "SECRET next", value = never());
    plot!("SECRET plot", never());
    message!("SECRET message {}", never());
    frame!("SECRET frame");
}

fn same_names() {
    mod physics {
        #[tickscope::instrument_zone]
        pub fn update() {}
    }
    mod audio {
        #[tickscope::instrument_zone]
        pub fn update() {}
    }
    #[instrument_zone]
    fn alone() {}
    [physics::update, physics::update, audio::update, alone].iter().for_each(|call| call());
    // Names that are written out are meant to be shared.
    zone!("shared");
    zone!("shared");
}

/// Each is polled twice.
fn returned_futures() {
    type Boxed = Pin<Box<dyn Future<Output = ()>>>;
    #[instrument_zone]
    fn opaque(is_early: bool) -> impl Future<Output = ()> {
        if is_early {
            return YieldOnce(false);
        }
        YieldOnce(true)
    }
    #[instrument_zone]
    fn aliased() -> Boxed {
        let future = YieldOnce(false);
        Box::pin(async move {
            future.await;
        })
    }
    #[instrument_zone]
    fn handed_on(future: Boxed) -> Pin<Box<dyn Future<Output = ()>>> {
        future
    }
    for mut future in [Box::pin(opaque(true)), aliased(), handed_on(Box::pin(YieldOnce(false)))] {
        while future.as_mut().poll(&mut Context::from_waker(Waker::noop())).is_pending() {}
    }
}
