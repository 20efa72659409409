use regex::Regex;

use crate::{Catalog, Event, Kind, Nanos, Window, extra};

/// Which events a command is about. An event must pass every test that is set.
#[derive(Clone)]
pub struct Selection {
    /// It lies at least partly within this.
    pub window: Window,
    /// Its name, or a message's text, holds a match.
    pub name: Option<Regex>,
    /// Its thread's name holds a match, or the thread's whole id is one.
    pub thread: Option<Regex>,
    /// It is on the thread with this number.
    pub only_thread: Option<u32>,
    /// Its category holds a match.
    pub category: Option<Regex>,
    /// If it is a zone or an async span, it lasts at least this long.
    pub min_duration: Nanos,
}

impl Selection {
    /// Every event.
    pub const ALL: Selection = Selection::within(Window::ALL);

    /// Every event of a window.
    pub const fn within(window: Window) -> Selection {
        Selection {
            window,
            name: None,
            thread: None,
            only_thread: None,
            category: None,
            min_duration: 0,
        }
    }

    /// Tries the patterns once on each thread and site.
    pub(crate) fn matcher<'a>(&'a self, catalog: &'a Catalog) -> Matcher<'a> {
        let threads = catalog.threads.iter().zip(0..).map(|(thread, number)| {
            self.only_thread.is_none_or(|only| only == number)
                && self.thread.as_ref().is_none_or(|pattern| {
                    let tid = thread.tid.to_string();
                    pattern.is_match(&thread.name)
                        || pattern.find(&tid).is_some_and(|found| found.len() == tid.len())
                })
        });
        let sites = catalog
            .sites
            .iter()
            .map(|site| [passes(&self.name, &site.name), passes(&self.category, &site.category)]);
        Matcher { selection: self, catalog, threads: threads.collect(), sites: sites.collect() }
    }
}

fn passes(pattern: &Option<Regex>, text: &str) -> bool {
    pattern.as_ref().is_none_or(|pattern| pattern.is_match(text))
}

pub(crate) struct Matcher<'a> {
    selection: &'a Selection,
    catalog: &'a Catalog,
    threads: Vec<bool>,
    /// Whether the name and the category pass.
    sites: Vec<[bool; 2]>,
}

impl Matcher<'_> {
    /// Tests all but the window. A gap always passes: what it lost might have.
    #[inline]
    pub fn matches(&self, event: &Event, extra: &[u8]) -> bool {
        let [name, category] = self.sites[event.site as usize];
        let has_own_name = || event.kind == Kind::MESSAGE || extra::name(extra).is_some();
        let name = || match self.selection.name {
            Some(_) if has_own_name() => {
                passes(&self.selection.name, self.catalog.name(event, extra))
            }
            _ => name,
        };
        let is_long = event.duration >= self.selection.min_duration
            || !matches!(event.kind, Kind::ZONE | Kind::LIFETIME);
        event.kind == Kind::GAP
            || self.threads[event.thread as usize] && category && is_long && name()
    }
}
