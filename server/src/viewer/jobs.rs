//! Questions under way: how far each has come, and whether anybody still waits for it.

use std::collections::BTreeMap;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicBool, AtomicU64};
use std::sync::{Arc, Mutex, Weak};

use anyhow::Result;
use axum::http::StatusCode;
use axum::response::{IntoResponse, Response};
use tickscope_trace::Observer;

use super::lock;
use crate::terminal;

#[derive(Default)]
struct Job {
    done: AtomicU64,
    total: AtomicU64,
    is_cancelled: AtomicBool,
}

impl Observer for Job {
    fn begin(&self, _: &str, total: u64) {
        self.done.store(0, Relaxed);
        self.total.store(total, Relaxed);
    }

    fn advance(&self, units: u64) {
        self.done.fetch_add(units, Relaxed);
    }

    fn warn(&self, message: &str) {
        terminal::note(format_args!("warning: {message}"));
    }

    fn is_cancelled(&self) -> bool {
        self.is_cancelled.load(Relaxed)
    }
}

/// Cancels its job when it is dropped with the request, as when the page gives up on that.
struct Waiter(Arc<Job>);

impl Drop for Waiter {
    fn drop(&mut self) {
        self.0.is_cancelled.store(true, Relaxed);
    }
}

/// The newest job of each name.
#[derive(Default)]
pub(super) struct Jobs(Mutex<BTreeMap<&'static str, Weak<Job>>>);

impl Jobs {
    /// Does `work` on a thread that may block.
    pub(super) async fn run<T: IntoResponse + Send + 'static>(
        &self,
        name: &'static str,
        work: impl FnOnce(Arc<dyn Observer>) -> Result<T> + Send + 'static,
    ) -> Response {
        let waiter = Waiter(Arc::default());
        lock(&self.0).insert(name, Arc::downgrade(&waiter.0));
        let job = waiter.0.clone();
        match tokio::task::spawn_blocking(|| work(job))
            .await
            .unwrap_or_else(|panic| Err(panic.into()))
        {
            Ok(answer) => answer.into_response(),
            Err(error) => failure(&error),
        }
    }

    /// The share of each job that is done.
    pub(super) fn progress(&self) -> BTreeMap<&'static str, f64> {
        let share =
            |job: Arc<Job>| job.done.load(Relaxed) as f64 / job.total.load(Relaxed).max(1) as f64;
        lock(&self.0)
            .iter()
            .filter_map(|(name, job)| Some((*name, share(job.upgrade()?).min(1.0))))
            .collect()
    }
}

pub(super) fn failure(error: &anyhow::Error) -> Response {
    // A wrong question is worded for the command line.
    let words = format!("{error:#}");
    let words = words.trim().trim_start_matches("error: ").trim_start_matches("--where ");
    (StatusCode::UNPROCESSABLE_ENTITY, words.to_owned()).into_response()
}
