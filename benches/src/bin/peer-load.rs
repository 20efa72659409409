//! The same loads for other profilers, each with something consuming what it records.
//!
//! Usage: `peer-load PEER LOAD THREADS ROUNDS`

use std::time::Duration;

use tickscope_benches::meter::measure;
use tickscope_benches::trees::unrecorded;
use tickscope_benches::{jobs, loads, tracy_sink};

/// A peer's loads: `tree`, `service` and `empty`.
type Loads = [fn(u64); 3];

/// Peers that collect by frame or by trace get a new one after this many zones.
const BATCH: u64 = 1000;

/// Defines a peer's `tree`, `service` and `empty`, from its macros for a zone and a plot sample.
macro_rules! loads {
    ($zone:ident, $plot:ident) => {
        tickscope_benches::call_trees!($zone, $plot);

        fn empty(zones: u64) {
            for _ in 0..zones {
                $zone!("empty");
            }
        }
    };
}

macro_rules! no_plot {
    ($name:expr, $value:expr) => {
        std::hint::black_box($value);
    };
}

/// Tracy's zones take whole numbers and texts, and no keys.
trait TracyField: Copy {
    fn emit(self, zone: &tracy_client::Span);
}

macro_rules! tracy_numbers {
    ($($number:ty),*) => {$(
        impl TracyField for $number {
            fn emit(self, zone: &tracy_client::Span) {
                zone.emit_value(self as u64);
            }
        }
    )*};
}

tracy_numbers!(u64, i8, f32, bool);

impl TracyField for &str {
    fn emit(self, zone: &tracy_client::Span) {
        zone.emit_text(self);
    }
}

macro_rules! tracy_zone {
    ($name:expr $(, $key:ident = $value:expr)*) => {
        let _zone = tracy_client::span!($name);
        $($value.emit(&_zone);)*
    };
}

tickscope_benches::job_system!(tracy_zone);

fn tracy() -> Loads {
    use tracy_client::Client;
    // A port of our own, so that the sink cannot reach another program's Tracy.
    let port: u16 =
        std::env::var("TRACY_PORT").expect("TRACY_PORT is set").parse().expect("a port");
    Client::start();
    tracy_sink::connect(port).expect("Tracy listens");
    let is_connected = |_| {
        std::thread::sleep(Duration::from_millis(20));
        Client::is_connected()
    };
    assert!((0..250).any(is_connected), "Tracy did not take the sink");

    macro_rules! plot {
        ($name:expr, $value:expr) => {
            tracy_client::plot!($name, $value as f64);
        };
    }
    loads!(tracy_zone, plot);
    [tree, service, empty]
}

/// puffin has no plots, and its fields are one text.
fn puffin() -> Loads {
    macro_rules! zone {
        ($name:expr) => {
            puffin::profile_scope!($name);
        };
        ($name:expr $(, $key:ident = $value:expr)+) => {
            puffin::profile_scope!($name, [$($value.to_string()),+].join(" "));
        };
    }
    loads!(zone, no_plot);
    fn in_frames(zones: u64, load: fn(u64)) {
        for _ in 0..zones / BATCH {
            {
                puffin::profile_scope!("frame");
                load(BATCH - 1);
            }
            puffin::GlobalProfiler::lock().new_frame();
        }
    }
    puffin::set_scopes_on(true);
    [|n| in_frames(n, tree), |n| in_frames(n, service), |n| in_frames(n, empty)]
}

/// fastrace has no plots, and its fields are text.
fn fastrace() -> Loads {
    use fastrace::collector::{Config, Reporter, SpanRecord};
    use fastrace::prelude::{LocalSpan, Span, SpanContext};
    struct Discard;
    impl Reporter for Discard {
        fn report(&mut self, _: Vec<SpanRecord>) {}
    }
    macro_rules! zone {
        ($name:expr $(, $key:ident = $value:expr)*) => {
            let _zone = LocalSpan::enter_with_local_parent($name)
                $(.with_property(|| (stringify!($key), $value.to_string())))*;
        };
    }
    loads!(zone, no_plot);
    fn in_traces(zones: u64, load: fn(u64)) {
        for _ in 0..zones / BATCH {
            let root = Span::root("root", SpanContext::random());
            let _parent = root.set_local_parent();
            load(BATCH - 1);
        }
    }
    fastrace::set_reporter(Discard, Config::default());
    [|n| in_traces(n, tree), |n| in_traces(n, service), |n| in_traces(n, empty)]
}

fn tracing_chrome() -> Loads {
    let (layer, guard) = tracing_chrome::ChromeLayerBuilder::new()
        .writer(std::io::sink())
        .include_args(true)
        .build();
    // Its writer falls far behind; waiting for it would only lengthen the benchmark.
    std::mem::forget(guard);
    loads::install(layer);
    [loads::spans::tree, loads::spans::service, loads::spans::empty]
}

fn tracy_allocations(iterations: u64) {
    loads::allocations(&tracy_client::ProfiledAllocator::new(std::alloc::System, 0), iterations);
}

fn main() {
    let arguments: Vec<String> = std::env::args().collect();
    let number = |index: usize| arguments[index].parse::<u64>().expect("a number");
    let (peer, name, rounds) = (&*arguments[1], &*arguments[2], number(4));
    let measure = |load| measure(number(3) as usize, rounds, load, unrecorded::named(name));
    let [tree, service, empty] = match peer {
        "tracy-client" => tracy(),
        "puffin" => puffin(),
        "fastrace" => fastrace(),
        "tracing-chrome" => tracing_chrome(),
        other => panic!("there is no peer called {other}"),
    };
    match (peer, name) {
        (_, "tree") | ("tracing-chrome", "tree-of-spans") => measure(tree),
        (_, "service") => measure(service),
        (_, "empty") => measure(empty),
        (_, "busy-tree") => loads::busy_tree(rounds, tree),
        ("tracy-client", "jobs") => jobs::run(number(3), rounds, job_system),
        ("tracy-client", "alloc") => measure(tracy_allocations),
        ("tracy-client", "tree-of-spans") => {
            loads::install(tracing_tracy::TracyLayer::default());
            measure(loads::spans::tree);
        }
        ("tracy-client", "field-span") => {
            loads::install(tracing_tracy::TracyLayer::default());
            measure(loads::spans::with_field);
        }
        ("tracy-client", "pipeline") => {
            tickscope::set_enabled(false);
            loads::pipeline(rounds, |work| {
                let _zone = tracy_client::span!("tile");
                work();
            });
        }
        _ => panic!("{peer} has no load called {name}"),
    }
    tickscope_benches::system::exit_at_once();
}
