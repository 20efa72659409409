use regex::Regex;
use tickscope_wire::columns::Section;
use tickscope_wire::folded::FoldedCalls;

use super::condition::Condition;
use super::field::{self, KeyFilter};
use crate::{Catalog, Event, Kind, Nanos, Window, extra};

/// Which events a command is about. An event must pass every test that is set.
#[derive(Clone)]
pub struct Selection {
    /// An event must lie at least partly within this window.
    pub window: Window,
    /// A pattern that an event's name, or a message's text, must hold.
    pub name: Option<Regex>,
    /// A pattern that the name of an event's thread must hold, or that must match the thread's
    /// whole id.
    pub thread: Option<Regex>,
    /// The number of the one thread that an event must be on.
    pub only_thread: Option<u32>,
    /// A pattern that an event's category must hold.
    pub category: Option<Regex>,
    /// The least duration of a zone or a span. Other events are not tested.
    pub min_duration: Nanos,
    /// The tests that an event's fields must all pass.
    pub conditions: Vec<Condition>,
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
            conditions: Vec::new(),
        }
    }

    /// Whether the selection tests nothing but the window and the name.
    pub(crate) fn is_by_name_at_most(&self) -> bool {
        self.thread.is_none()
            && self.only_thread.is_none()
            && self.category.is_none()
            && self.min_duration == 0
            && self.conditions.is_empty()
    }

    pub(crate) fn has_name(&self, name: &str) -> bool {
        passes(&self.name, name)
    }

    /// The test of one event, but for the window. No gap passes it.
    pub fn tester<'a>(&'a self, catalog: &'a Catalog) -> impl Fn(&Event, &[u8]) -> bool {
        let matcher = self.matcher(catalog);
        move |event, extra| event.kind != Kind::Gap && matcher.matches(event, extra)
    }

    /// The keys that every selected event has.
    pub(crate) fn keys(&self) -> KeyFilter {
        let keys =
            self.conditions.iter().map(|condition| KeyFilter::of_key(condition.key.as_bytes()));
        keys.fold(KeyFilter::default(), KeyFilter::with)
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
    /// For each site, whether its name passes and whether its category does.
    sites: Vec<[bool; 2]>,
}

impl Matcher<'_> {
    /// Tests all but the window. A gap always passes, because the events that it lost might have.
    #[inline]
    pub(crate) fn matches(&self, event: &Event, extra: &[u8]) -> bool {
        let [name, category] = self.sites[event.site as usize];
        let has_own_name = || event.kind == Kind::Message || extra::name(extra).is_some();
        let name = || match self.selection.name {
            Some(_) if has_own_name() => {
                passes(&self.selection.name, self.catalog.name(event, extra))
            }
            _ => name,
        };
        let least = self.selection.min_duration;
        let is_long = match event.kind {
            _ if least == 0 => true,
            Kind::Zone | Kind::Span => event.duration >= least,
            Kind::FoldedCalls => {
                FoldedCalls::of(extra).is_some_and(|it| Nanos::from(it.min) >= least)
            }
            kind => kind != Kind::Folded,
        };
        let holds = |it: &Condition| {
            field::with_field(event, extra, &it.key, |field| it.holds(&field))
                .filter(|_| !event.kind.is_folded())
        };
        event.kind == Kind::Gap
            || self.threads[event.thread as usize]
                && category
                && is_long
                && name()
                && self.selection.conditions.iter().all(|condition| holds(condition) == Some(true))
    }

    /// Whether any event of this thread may pass.
    pub(crate) fn has_thread(&self, thread: u32) -> bool {
        self.threads[thread as usize]
    }

    /// Does what [`Matcher::matches`] does for each row of a section of calls.
    /// Returns `None` if all pass.
    pub(crate) fn passing_rows(&self, section: &Section) -> Option<Vec<bool>> {
        let selection = self.selection;
        if selection.is_by_name_at_most() && selection.name.is_none() {
            return None;
        }
        if section.kind.is_folded() {
            let matches = |row| self.matches(&section.event(row), &section.extra(row));
            return Some((0..section.rows()).map(matches).collect());
        }
        let has_thread = self.has_thread(section.thread);
        let of_site = |site: u32| self.sites[site as usize].map(|passes| passes & has_thread);
        let mut rows = match (&selection.name, &selection.category) {
            (None, None) => vec![has_thread; section.rows()],
            _ => section.sites.iter().map(|&site| of_site(site) == [true; 2]).collect(),
        };
        for (row, name) in section.names().take_while(|_| selection.name.is_some()) {
            rows[row] = of_site(section.sites[row])[1] && selection.has_name(name);
        }
        if selection.min_duration > 0 && matches!(section.kind, Kind::Zone | Kind::Span) {
            for (passes, (start, end)) in
                rows.iter_mut().zip(section.starts.iter().zip(&section.ends))
            {
                *passes &= end - start >= selection.min_duration;
            }
        }
        for condition in &selection.conditions {
            let before = std::mem::replace(&mut rows, vec![false; section.rows()]);
            for (row, field) in field::column(section, &condition.key) {
                rows[row] = before[row] && condition.holds(&field);
            }
        }
        Some(rows)
    }
}
