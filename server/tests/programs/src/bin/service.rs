//! An axum service that knows only `tracing` and `log`, and three requests to it.

use std::time::Duration;

use axum::Router;
use axum::routing::get;
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::net::{TcpListener, TcpStream};
use tower_http::trace::TraceLayer;
use tracing::{Instrument, Span, field, info_span};
use tracing_subscriber::prelude::*;

struct Printer;

impl log::Log for Printer {
    fn enabled(&self, metadata: &log::Metadata<'_>) -> bool {
        metadata.level() <= log::Level::Warn
    }

    fn log(&self, record: &log::Record<'_>) {
        println!("{}", record.args());
    }

    fn flush(&self) {}
}

async fn answer() -> &'static str {
    let query = async {
        tokio::time::sleep(Duration::from_millis(30)).await;
        (0..=7).for_each(|rows| _ = Span::current().record("rows", rows));
        tracing::warn!(table = "users", "slow query");
    };
    query.instrument(info_span!("query", rows = field::Empty)).await;
    "hello"
}

#[tokio::main(worker_threads = 2)]
async fn main() {
    let subscriber = tracing_subscriber::registry().with(tickscope::TracingLayer::new());
    tracing::subscriber::set_global_default(subscriber).unwrap();
    tickscope::Logger::forwarding(Printer).install(log::LevelFilter::Debug).unwrap();
    log::error!(target: "boot", "disk {} is full", 3);
    log::debug!(target: "boot", "only in the trace");
    log::trace!(target: "boot", "nowhere");

    let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
    let address = listener.local_addr().unwrap();
    let routes = Router::new().route("/{name}", get(answer)).layer(TraceLayer::new_for_http());
    tokio::spawn(axum::serve(listener, routes).into_future());
    let request = async |name: &str| {
        let mut socket = TcpStream::connect(address).await.unwrap();
        socket.write_all(format!("GET /{name} HTTP/1.0\r\n\r\n").as_bytes()).await.unwrap();
        socket.read_to_end(&mut Vec::new()).await.unwrap();
    };
    tokio::join!(request("a"), request("b"), request("c"));
}
