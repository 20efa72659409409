//! A small server on one thread, with two clients in the same process. A few of its requests are slow,
//! and the guide "Follow a request" finds out why. `--off-thread` mends that.

use std::hash::{BuildHasher, RandomState};
use std::io::{self, BufRead, Write};
use std::net::SocketAddr;
use std::time::Duration;

use tickscope::{FutureExt, instrument_zone, zone, zone_site};
use tokio::io::{AsyncBufReadExt, AsyncWriteExt, BufReader};
use tokio::net::{TcpListener, TcpStream};
use tokio::time::sleep;
use tracing::{Instrument, info_span};
use tracing_subscriber::prelude::*;

const CLIENTS: u64 = 2;
const REQUESTS: u64 = 100;

/// Stands in for work that keeps a processor busy.
fn compute(rounds: u64) -> u64 {
    let hasher = RandomState::new();
    (0..rounds).fold(0, |hash, round| hasher.hash_one((hash, round)))
}

fn route(item: u64) -> &'static str {
    if item % 10 == 3 { "/search" } else { "/product" }
}

/// Stands in for a database.
#[instrument_zone]
async fn query(item: u64) -> u64 {
    sleep(Duration::from_millis(if route(item) == "/search" { 25 } else { 10 })).await;
    100 + item
}

#[instrument_zone]
async fn check_stock() {
    sleep(Duration::from_millis(4)).await;
}

#[instrument_zone]
fn render(price: u64) -> String {
    format!("{price} {:x}\n", compute(20_000))
}

/// The log is compressed now and then.
async fn write_log(item: u64, is_off_thread: bool) {
    let compress = || {
        zone!("compress");
        std::hint::black_box(compute(2_000_000));
    };
    match (item % 70 == 69, is_off_thread) {
        (false, _) => {}
        (true, false) => compress(),
        (true, true) => drop(tokio::task::spawn_blocking(compress).await),
    }
}

#[instrument_zone(task)]
async fn handle(item: u64, is_off_thread: bool) -> String {
    tokio::spawn(write_log(item, is_off_thread).in_task(zone_site!("write log")));
    let (price, ()) = tokio::join!(query(item), check_stock());
    render(price)
}

async fn serve(socket: TcpStream, is_off_thread: bool) -> io::Result<()> {
    let mut lines = BufReader::new(socket).lines();
    while let Some(line) = lines.next_line().await? {
        let item = line.parse().map_err(io::Error::other)?;
        // A web framework makes such a span for each request.
        let span = info_span!("request", route = route(item), item);
        let page = handle(item, is_off_thread).instrument(span).await;
        lines.get_mut().write_all(page.as_bytes()).await?;
    }
    Ok(())
}

fn client(address: SocketAddr, number: u64) -> io::Result<()> {
    let mut socket = io::BufReader::new(std::net::TcpStream::connect(address)?);
    for item in number * REQUESTS..(number + 1) * REQUESTS {
        socket.get_mut().write_all(format!("{item}\n").as_bytes())?;
        socket.read_line(&mut String::new())?;
        std::thread::sleep(Duration::from_millis(2 + 3 * number));
    }
    Ok(())
}

#[tokio::main(flavor = "current_thread")]
async fn main() -> io::Result<()> {
    tracing_subscriber::registry().with(tickscope::TracingLayer::new()).init();
    let is_off_thread = std::env::args().any(|argument| argument == "--off-thread");
    let listener = TcpListener::bind("127.0.0.1:0").await?;
    let (address, mut connections) = (listener.local_addr()?, Vec::new());
    for number in 0..CLIENTS {
        std::thread::spawn(move || client(address, number));
        connections.push(tokio::spawn(serve(listener.accept().await?.0, is_off_thread)));
    }
    for connection in connections {
        connection.await??;
    }
    println!("answered {} requests", CLIENTS * REQUESTS);
    Ok(())
}
