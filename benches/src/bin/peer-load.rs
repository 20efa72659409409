//! The same loads for other profilers, each with something consuming what it records.
//!
//! Usage: `peer-load PEER LOAD THREADS ROUNDS`

use std::io::Write;
use std::net::TcpStream;
use std::time::Duration;

use tickscope_benches::loads;
use tickscope_benches::meter::measure;

/// A peer's loads: `empty` and `mix`.
type Loads = [fn(u64); 2];

/// Peers that collect by frame or by trace get a new one after this many iterations.
const BATCH: u64 = 1000;

fn tracy() -> Loads {
    use tracy_client::{Client, plot, span};
    // A port of our own, so that the sink cannot reach another program's Tracy.
    let port: u16 =
        std::env::var("TRACY_PORT").expect("TRACY_PORT is set").parse().expect("a port");
    Client::start();
    let connect = |_| {
        std::thread::sleep(Duration::from_millis(20));
        TcpStream::connect(("127.0.0.1", port)).ok()
    };
    let mut sink = (0..250).find_map(connect).expect("Tracy listens");
    sink.write_all(&[&b"TracyPrf"[..], &76_u32.to_le_bytes()].concat()).expect("a handshake");
    std::thread::spawn(move || std::io::copy(&mut sink, &mut std::io::sink()));
    let is_connected = |_| {
        std::thread::sleep(Duration::from_millis(20));
        Client::is_connected()
    };
    assert!((0..250).any(is_connected), "Tracy did not take the sink");

    let mix = |iterations| {
        for index in 0..iterations {
            let outer = span!("outer");
            outer.emit_value(index);
            {
                let _middle = span!("middle");
                span!("inner").emit_value(index);
            }
            let _last = span!("last");
            plot!("level", (index % 100) as f64);
        }
    };
    [|iterations| (0..iterations).for_each(|_| drop(span!("empty"))), mix]
}

/// puffin has no plots, and its fields are text.
fn puffin() -> Loads {
    use puffin::{GlobalProfiler, profile_scope};
    fn in_frames(iterations: u64, body: impl Fn(u64)) {
        for _ in 0..iterations / BATCH {
            {
                profile_scope!("frame");
                (0..BATCH).for_each(&body);
            }
            GlobalProfiler::lock().new_frame();
        }
    }
    puffin::set_scopes_on(true);
    let empty = |iterations| {
        in_frames(iterations, |_| {
            profile_scope!("empty");
        });
    };
    let mix = |iterations| {
        in_frames(iterations, |index| {
            profile_scope!("outer", index.to_string());
            {
                profile_scope!("middle");
                profile_scope!("inner", index.to_string());
            }
            profile_scope!("last");
        });
    };
    [empty, mix]
}

/// fastrace has no plots, and its fields are text.
fn fastrace() -> Loads {
    use fastrace::collector::{Config, Reporter, SpanRecord};
    use fastrace::prelude::{LocalSpan, Span, SpanContext};
    struct Discard;
    impl Reporter for Discard {
        fn report(&mut self, _: Vec<SpanRecord>) {}
    }
    fn in_traces(iterations: u64, body: impl Fn(u64)) {
        for _ in 0..iterations / BATCH {
            let root = Span::root("root", SpanContext::random());
            let _parent = root.set_local_parent();
            (0..BATCH).for_each(&body);
        }
    }
    fastrace::set_reporter(Discard, Config::default());
    let mix = |iterations| {
        in_traces(iterations, |index| {
            let field = || ("index", index.to_string());
            let _outer = LocalSpan::enter_with_local_parent("outer").with_property(field);
            {
                let _middle = LocalSpan::enter_with_local_parent("middle");
                let _inner = LocalSpan::enter_with_local_parent("inner").with_property(field);
            }
            let _last = LocalSpan::enter_with_local_parent("last");
        });
    };
    [|iterations| in_traces(iterations, |_| drop(LocalSpan::enter_with_local_parent("empty"))), mix]
}

fn chrome_spans() -> fn(u64) {
    let (layer, guard) = tracing_chrome::ChromeLayerBuilder::new()
        .writer(std::io::sink())
        .include_args(true)
        .build();
    // Its writer falls far behind; waiting for it would only lengthen the benchmark.
    std::mem::forget(guard);
    loads::spans_through(layer)
}

fn tracy_allocations(iterations: u64) {
    loads::allocations(&tracy_client::ProfiledAllocator::new(std::alloc::System, 0), iterations);
}

fn tracing_chrome() -> Loads {
    use tracing::{info, info_span};
    chrome_spans();
    let mix = |iterations| {
        for index in 0..iterations {
            let _outer = info_span!("outer", index).entered();
            {
                let _middle = info_span!("middle").entered();
                let _inner = info_span!("inner", index).entered();
            }
            let _last = info_span!("last").entered();
            info!(level = index % 100);
        }
    };
    [|iterations| (0..iterations).for_each(|_| drop(info_span!("empty").entered())), mix]
}

fn main() {
    let arguments: Vec<String> = std::env::args().collect();
    let number = |index: usize| arguments[index].parse::<u64>().expect("a number");
    if arguments[2] == "pipeline" {
        tracy();
        tickscope::set_enabled(false);
        loads::pipeline(number(4), |work| {
            let _zone = tracy_client::span!("tile");
            work();
        });
        tickscope_benches::system::exit_at_once();
    }
    let pick = |[empty, mix]: Loads| if arguments[2] == "mix" { mix } else { empty };
    let load = match (&*arguments[1], &*arguments[2]) {
        ("tracy-client", "alloc") => (tracy(), tracy_allocations as fn(u64)).1,
        ("tracy-client", "span") => {
            (tracy(), loads::spans_through(tracing_tracy::TracyLayer::default())).1
        }
        ("tracy-client", _) => pick(tracy()),
        ("puffin", _) => pick(puffin()),
        ("fastrace", _) => pick(fastrace()),
        ("tracing-chrome", "span") => chrome_spans(),
        ("tracing-chrome", _) => pick(tracing_chrome()),
        (other, _) => panic!("there is no peer called {other}"),
    };
    measure(number(3) as usize, number(4), load);
    tickscope_benches::system::exit_at_once();
}
