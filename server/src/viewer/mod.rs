//! Serves the viewer's page and answers its questions, on threads of its own.

mod api;
mod finding;
mod flame;
mod guard;
mod jobs;
mod lists;
mod request;
mod run;
mod run_list;
mod tables;
mod timeline;
mod transfer;

use std::net::{Ipv4Addr, TcpListener};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use anyhow::{Context, Result};
use axum::Router;
use axum::extract::Path;
use axum::http::{StatusCode, header};
use axum::response::{IntoResponse, Response};
use axum::routing::get;
use clap::Args;

pub(crate) use self::finding::Finding;
pub(crate) use self::run_list::RunList;
use crate::{system, terminal};
use tickscope_trace::Nanos;

/// The most questions that are answered at once. Each may take some tens of megabytes.
const MAX_THREADS: usize = 6;

#[derive(Args, Clone)]
pub(crate) struct Options {
    /// The viewer's port on loopback [default: a free one]
    #[arg(long, value_name = "N")]
    port: Option<u16>,
    /// Print the viewer's URL, and open no browser
    #[arg(long)]
    no_open: bool,
}

#[derive(rust_embed::Embed)]
#[folder = "web/page"]
struct Page;

/// A viewer that has taken its port, and does not serve yet.
pub(crate) struct Viewer {
    listener: TcpListener,
    opens_browser: bool,
    /// The end of the URL, which tells the page what to show.
    fragment: String,
}

impl Viewer {
    pub(crate) fn bind(options: &Options) -> Result<Viewer> {
        let port = options.port.unwrap_or(0);
        let listener = TcpListener::bind((Ipv4Addr::LOCALHOST, port))
            .with_context(|| format!("cannot listen on 127.0.0.1:{port}"))?;
        listener.set_nonblocking(true)?;
        Ok(Viewer { listener, opens_browser: !options.no_open, fragment: String::new() })
    }

    /// Has the page open between these times, which count from the trace's start. The page fills in one that is missing.
    pub(crate) fn opening_at(self, from: Option<Nanos>, to: Option<Nanos>) -> Viewer {
        let fragment = match (from, to) {
            (None, None) => String::new(),
            (Some(from), None) => format!("#view={from}_"),
            (_, Some(to)) => format!("#view={}_{to}", from.unwrap_or(0)),
        };
        Viewer { fragment, ..self }
    }

    /// Serves until the process ends, and prints the URL.
    pub(crate) fn show(self, run_list: Arc<RunList>) -> Result<()> {
        let mut secret = [0; 16];
        getrandom::fill(&mut secret)
            .map_err(|error| anyhow::anyhow!("cannot make a token: {error}"))?;
        let token: Arc<str> = format!("{:032x}", u128::from_ne_bytes(secret)).into();
        let url = format!("http://{}/{token}/{}", self.listener.local_addr()?, self.fragment);

        let mut runtime = tokio::runtime::Builder::new_current_thread();
        if run_list.is_of_a_capture() {
            runtime.on_thread_start(system::yield_to_others);
        }
        let runtime = runtime.enable_all().max_blocking_threads(MAX_THREADS).build()?;
        let routes = Router::new()
            .route(&format!("/{token}/"), get(async || file("index.html")))
            .route(
                &format!("/{token}/{{*path}}"),
                get(async |Path(path): Path<String>| file(&path)),
            )
            .nest(&format!("/{token}/api"), api::routes(run_list))
            .layer(axum::middleware::from_fn_with_state(token, guard::admit));
        std::thread::spawn(move || {
            runtime.block_on(async {
                let listener = tokio::net::TcpListener::from_std(self.listener)?;
                axum::serve(
                    axum::serve::ListenerExt::tap_io(listener, |socket| {
                        drop(socket.set_nodelay(true))
                    }),
                    routes,
                )
                .await
            })
        });
        terminal::announce(format_args!("viewing at {url}"));
        if self.opens_browser && open::that_detached(&url).is_err() {
            terminal::note("no browser could be started; open that URL yourself");
        }
        Ok(())
    }
}

fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}

fn file(path: &str) -> Response {
    let Some(file) = Page::get(path) else { return StatusCode::NOT_FOUND.into_response() };
    ([(header::CONTENT_TYPE, media_type(path))], file.data).into_response()
}

fn media_type(path: &str) -> &'static str {
    match path.rsplit('.').next() {
        Some("html") => "text/html;charset=utf-8",
        Some("css") => "text/css;charset=utf-8",
        Some("svg") => "image/svg+xml",
        _ => "text/javascript",
    }
}
