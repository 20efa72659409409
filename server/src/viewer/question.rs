//! One request of the page.

use std::sync::Arc;

use anyhow::{Result, anyhow};
use axum::extract::Query;
use axum::http::{Uri, header};
use axum::response::{IntoResponse, Response};
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};
use tickscope_trace::query::{self, Request};
use tickscope_trace::view::{self, Address};
use tickscope_trace::{Condition, Nanos, Observer, Selection, Trace, Window};

use super::lock;
use super::run::Snapshot;
use super::run_list::RunList;

pub(super) struct Question {
    uri: Uri,
    /// The snapshot's trace, which reports to this request's job.
    pub trace: Trace,
    pub snapshot: Arc<Snapshot>,
    pub run_list: Arc<RunList>,
}

/// What any request may have.
#[derive(Deserialize)]
pub(super) struct Common {
    pub run: Option<String>,
    from: Option<Nanos>,
    to: Option<Nanos>,
    /// Conditions as `--where` takes them, between `&&`.
    #[serde(default, rename = "where")]
    pub filter: String,
    pub group: Option<String>,
}

impl Question {
    pub(super) fn new(
        uri: Uri,
        run_list: Arc<RunList>,
        observer: Arc<dyn Observer>,
    ) -> Result<Question> {
        let Common { run, .. } = Query::try_from_uri(&uri)?.0;
        let snapshot = run_list.open(run.as_deref(), observer.clone())?;
        Ok(Question { uri, trace: snapshot.trace.observed_by(observer), snapshot, run_list })
    }

    pub(super) fn parameters<T: DeserializeOwned>(&self) -> Result<T> {
        Ok(Query::try_from_uri(&self.uri)?.0)
    }

    pub(super) fn window(&self) -> Result<Window> {
        self.parameters().map(|Common { from, to, .. }| view::window(&self.trace, from, to))
    }

    /// The events of the request's window that pass its filter.
    pub(super) fn selection(&self) -> Result<Selection> {
        let Common { filter, .. } = self.parameters()?;
        let texts = filter.split("&&").map(str::trim).filter(|text| !text.is_empty());
        let parse = |text: &str| {
            text.parse::<Condition>().or_else(|why| {
                Err(anyhow!("`{text}`: {why}; {}", query::known_keys(&[&self.trace])?))
            })
        };
        Ok(Selection {
            conditions: texts.map(parse).collect::<Result<_>>()?,
            ..Selection::within(self.window()?)
        })
    }

    /// The question for a report of the selected events, grouped by the request's field.
    pub(super) fn for_report(&self) -> Result<query::Question> {
        let Common { group, .. } = self.parameters()?;
        Ok(query::Question { group_by: group, ..query::Question::about(self.selection()?) })
    }

    /// The span whose address is given, with all that lies below it.
    pub(super) fn request(&self) -> Result<Arc<Request>> {
        let (span, _) = self.parameters::<Address>()?.event(&self.trace)?;
        let known = lock(&self.snapshot.request).clone().filter(|(known, _)| *known == span);
        let request = match known {
            Some((_, request)) => request,
            None => Request::read(&self.trace, &span)?.into(),
        };
        *lock(&self.snapshot.request) = Some((span, request.clone()));
        Ok(request)
    }
}

pub(super) fn as_json(value: &impl Serialize) -> Result<Response> {
    Ok(([(header::CONTENT_TYPE, "application/json")], serde_json::to_vec(value)?).into_response())
}
