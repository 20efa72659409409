//! A TCP service that counts primes, with eight clients in the same process. Its look-ups have a
//! deadline, so the trace shows cancelled futures too.

use std::io;
use std::net::SocketAddr;
use std::sync::atomic::{AtomicU32, Ordering};
use std::time::Duration;

use tickscope::{FutureExt, instrument_zone, message, plot, zone, zone_site};
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::net::{TcpListener, TcpStream};
use tokio::task::JoinSet;
use tokio::time::{sleep, timeout};

const CLIENTS: u32 = 8;
const REQUESTS: u32 = 25;

static IN_FLIGHT: AtomicU32 = AtomicU32::new(0);

fn count_primes(below: u32) -> u32 {
    zone!("count primes", below = below);
    let is_prime = |number: &u32| (2..=number.isqrt()).all(|by| !number.is_multiple_of(by));
    (2..below).filter(is_prime).count() as u32
}

/// Stands in for a database, which is slow for one key in ten.
#[instrument_zone(name = "look up", color = 0x33aaff)]
async fn look_up(key: u32) -> u32 {
    sleep(Duration::from_millis(if key.is_multiple_of(10) { 200 } else { 2 })).await;
    5000 + key * 100
}

#[instrument_zone]
async fn handle(key: u32, socket: &mut TcpStream) -> io::Result<()> {
    plot!("in flight", IN_FLIGHT.fetch_add(1, Ordering::Relaxed) + 1);
    let limit = timeout(Duration::from_millis(20), look_up(key)).await.unwrap_or_else(|_| {
        message!("the look-up of key {key} timed out");
        0
    });
    let sent = socket.write_u32(count_primes(limit)).await;
    plot!("in flight", IN_FLIGHT.fetch_sub(1, Ordering::Relaxed) - 1);
    sent
}

async fn serve(listener: TcpListener) {
    while let Ok((mut socket, _)) = listener.accept().await {
        tokio::spawn(async move {
            while let Ok(key) = socket.read_u32().await
                && handle(key, &mut socket).await.is_ok()
            {}
        });
    }
}

async fn client(address: SocketAddr, number: u32) -> io::Result<u32> {
    let mut socket = TcpStream::connect(address).await?;
    let mut primes = 0;
    for request in 0..REQUESTS {
        socket.write_u32(number * REQUESTS + request).await?;
        primes += socket.read_u32().await?;
    }
    Ok(primes)
}

#[tokio::main]
async fn main() -> io::Result<()> {
    let listener = TcpListener::bind("127.0.0.1:0").await?;
    let address = listener.local_addr()?;
    tokio::spawn(serve(listener));

    let clients = (0..CLIENTS).map(|number| client(address, number).in_zone(zone_site!("client")));
    let answers = clients.collect::<JoinSet<_>>().join_all().await;
    let primes = answers.into_iter().sum::<io::Result<u32>>()?;
    println!("{} requests counted {primes} primes", CLIENTS * REQUESTS);
    Ok(())
}
