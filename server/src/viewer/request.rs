//! One request of the page. Its parameters are those of the page's own URL that matter to the answer.

use std::sync::Arc;

use anyhow::Result;
use serde::Deserialize;
use serde::de::DeserializeOwned;
use tickscope_trace::view::Address;
use tickscope_trace::{Observer, Selection, Trace, query};

use super::lock;
use super::run::Snapshot;
use super::run_list::RunList;
use crate::question::{Grouping, Selecting};

pub(super) struct Request {
    query: String,
    /// The snapshot's trace, which reports to this request's job.
    pub trace: Trace,
    pub snapshot: Arc<Snapshot>,
    pub run_list: Arc<RunList>,
}

#[derive(Deserialize)]
pub(super) struct OfRun {
    pub run: Option<String>,
}

impl Request {
    pub(super) fn new(
        query: String,
        run_list: Arc<RunList>,
        observer: Arc<dyn Observer>,
    ) -> Result<Request> {
        let OfRun { run } = serde_urlencoded::from_str(&query)?;
        let snapshot = run_list.open(run.as_deref(), observer.clone())?;
        Ok(Request { query, trace: snapshot.trace.observed_by(observer), snapshot, run_list })
    }

    /// A request that has only one trace to be about.
    pub(super) fn about(snapshot: Arc<Snapshot>, query: String) -> Request {
        Request { query, trace: snapshot.trace.clone(), snapshot, run_list: Arc::default() }
    }

    pub(super) fn parameters<T: DeserializeOwned>(&self) -> Result<T> {
        Ok(serde_urlencoded::from_str(&self.query)?)
    }

    /// The events of the request's range that pass its filter.
    pub(super) fn selection(&self) -> Result<Selection> {
        Ok(self.for_report()?.selection)
    }

    /// The question for a report of the selected events, grouped by the request's field.
    pub(super) fn for_report(&self) -> Result<query::Question> {
        let (selecting, grouping): (Selecting, Grouping) = (self.parameters()?, self.parameters()?);
        Ok(grouping.question(selecting.of(&self.trace, grouping.group_by.as_deref())?))
    }

    /// The event that is selected.
    pub(super) fn address(&self) -> Result<Address> {
        #[derive(Deserialize)]
        struct Selected {
            event: Address,
        }
        self.parameters().map(|Selected { event }| event)
    }

    /// The span that is selected, with all that lies below it.
    pub(super) fn span_tree(&self) -> Result<Arc<query::Request>> {
        let address = self.address()?;
        let (text, last) = (address.to_string(), &self.snapshot.request);
        let known = lock(last).clone().filter(|(known, _)| *known == text);
        let tree = match known {
            Some((_, tree)) => tree,
            None => {
                let (span, _) = address.event(&self.trace)?;
                query::Request::read(&self.trace, &span, address.id)?.into()
            }
        };
        *lock(last) = Some((text, tree.clone()));
        Ok(tree)
    }
}
