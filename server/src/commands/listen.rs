use std::net::{Ipv4Addr, SocketAddr, ToSocketAddrs};

use anyhow::{Result, ensure};
use clap::Args;

use crate::capture::{self, Recorder, Server, Until};
use crate::sampling::{self, Scope};
use crate::signals::{self, Interrupts};
use crate::{system, terminal};

#[derive(Args)]
pub(crate) struct Arguments {
    /// Record every program that connects to ADDR [default: 127.0.0.1:7186]
    #[arg(long, value_name = "ADDR", num_args = 0..=1, required = true)]
    #[arg(default_missing_value = "127.0.0.1:7186", value_parser = parse_address)]
    listen: Option<SocketAddr>,
    /// Exit after the first capture, which ends when its last program has left
    #[arg(long)]
    once: bool,
    /// Listen beyond loopback without TICKSCOPE_TOKEN. Anyone who can connect can fill the disk
    #[arg(long)]
    no_token: bool,
    #[command(flatten)]
    tls: capture::TlsOptions,
    #[command(flatten)]
    sampling: sampling::Options,
    #[command(flatten)]
    capture: capture::Options,
    #[command(flatten)]
    keep: capture::KeepOptions,
}

fn parse_address(text: &str) -> Result<SocketAddr, &'static str> {
    if let Ok(port) = text.parse::<u16>() {
        return Ok((Ipv4Addr::LOCALHOST, port).into());
    }
    // IPv4 first, since that is what programs dial by default.
    let found = text.to_socket_addrs().ok().and_then(|all| all.min_by_key(SocketAddr::is_ipv6));
    found.ok_or("expected HOST:PORT with a known host, such as 127.0.0.1:7186")
}

impl Arguments {
    pub(crate) fn execute(self) -> Result<()> {
        let Some(address) = self.listen else { return Ok(()) };
        ensure!(
            address.ip().to_canonical().is_loopback()
                || self.no_token
                || capture::token().is_some(),
            "{address} is open to other machines; set TICKSCOPE_TOKEN here and in the programs, or pass --no-token"
        );
        tokio::task::LocalSet::new().block_on(&signals::runtime()?, self.listen(address))
    }

    async fn listen(&self, address: SocketAddr) -> Result<()> {
        let mut interrupts = Interrupts::new()?;
        let mut server =
            Server::bind(address, Recorder::new(&self.capture, &self.keep)?, self.tls.acceptor()?)?;
        system::raise_descriptor_limit();
        terminal::announce(format_args!("listening on {}", server.address()?));
        server.recorder().start_viewer(&self.capture)?;

        let status = terminal::status_line();
        let mut rate = self.sampling.rate();
        let is_interrupted = loop {
            // Each capture has its own sampler, since its file needs all names anew.
            rate = rate.filter(|&rate| server.start_sampling(rate, Scope::Attached));
            tokio::select! {
                () = server.serve(Until::CaptureIsOver, Some(&status)) => {}
                _ = interrupts.next() => break true,
            }
            if self.once || server.recorder().has_failed() {
                break false;
            }
            server.stop_sampling().await?;
            server.recorder().end_capture();
        };
        drop(status);
        let saved = Server::save(server.stop(None).await?, &mut interrupts).await;
        if self.capture.view && !is_interrupted && !matches!(saved, Ok(false)) {
            if let Err(error) = &saved {
                terminal::note(format_args!("warning: recording has stopped: {error:#}"));
            }
            capture::linger(&mut interrupts).await;
        }
        if !saved? {
            terminal::note("no program connected, so nothing was saved");
        }
        Ok(())
    }
}
