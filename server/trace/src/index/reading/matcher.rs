//! Tests events against a [`Selection`].

use anyhow::Result;
use regex::Regex;
use tickscope_wire::columns::Section;
use tickscope_wire::folded::FoldedCalls;

use crate::index::Trace;
use crate::index::context::Context;
use crate::index::field_values::Values;
use crate::io::parallel::{self, Stage};
use crate::model::field::{self, Field};
use crate::{Event, Kind, Nanos, Selection, Window, extra};

/// Tests all of a selection but its window. Fields are looked up a slice of time at once, so events should come in order.
pub struct Matcher<'a> {
    selection: &'a Selection,
    trace: &'a Trace,
    threads: Vec<bool>,
    /// For each site, whether its name passes and whether its category does.
    sites: Vec<[bool; 2]>,
    /// The keys of the conditions and of the groups, each once.
    keys: Vec<&'a str>,
    /// The place among `keys` of each condition's key, and of the key of the groups.
    tested: Vec<usize>,
    grouped: Option<usize>,
    /// One for each key, or none yet.
    contexts: Vec<Context>,
    /// For each condition, whether each value of its context passes.
    verdicts: Vec<Vec<bool>>,
    /// For events that come in order: what reads the contexts of the next slice, and when that begins.
    ahead: Option<(Stage<Nanos, Vec<Context>>, Nanos)>,
}

/// The context of each key, for the slice that `time` lies in.
fn read_contexts(trace: &Trace, keys: &[impl AsRef<str>], time: Nanos) -> Result<Vec<Context>> {
    keys.iter().map(|key| Context::read(trace, key.as_ref(), trace.slice_at(time))).collect()
}

/// What a [`Matcher`] says of the rows of a section.
#[derive(Default)]
pub(crate) struct Matches {
    /// Whether each row passes, unless all do.
    pub passing: Option<Vec<bool>>,
    /// Each row's value of the key of the groups, as a number into [`Matcher::groups`].
    pub groups: Option<Vec<u32>>,
}

fn passes(pattern: &Option<Regex>, text: &str) -> bool {
    pattern.as_ref().is_none_or(|pattern| pattern.is_match(text))
}

impl Selection {
    /// Tries the patterns once on each thread and site.
    pub fn matcher<'a>(&'a self, trace: &'a Trace) -> Matcher<'a> {
        let threads = trace.catalog().threads.iter().zip(0..).map(|(thread, number)| {
            self.only_thread.is_none_or(|only| only == number)
                && self.thread.as_ref().is_none_or(|pattern| {
                    let tid = thread.tid.to_string();
                    pattern.is_match(&thread.name)
                        || pattern.find(&tid).is_some_and(|found| found.len() == tid.len())
                })
        });
        let sites = trace.catalog().sites.iter();
        let sites = sites
            .map(|site| [passes(&self.name, &site.name), passes(&self.category, &site.category)]);
        let mut matcher = Matcher {
            selection: self,
            trace,
            threads: threads.collect(),
            sites: sites.collect(),
            keys: Vec::new(),
            tested: Vec::new(),
            grouped: None,
            contexts: Vec::new(),
            verdicts: Vec::new(),
            ahead: None,
        };
        matcher.tested = self.conditions.iter().map(|it| matcher.add_key(&it.key)).collect();
        matcher
    }
}

impl<'a> Matcher<'a> {
    fn add_key(&mut self, key: &'a str) -> usize {
        self.keys.iter().position(|known| *known == key).unwrap_or_else(|| {
            self.keys.push(key);
            self.keys.len() - 1
        })
    }

    /// Has the matcher also tell each event's value of this key.
    pub(crate) fn grouping_by(mut self, key: Option<&'a str>) -> Self {
        self.grouped = key.map(|key| self.add_key(key));
        self
    }

    /// Whether the zones and spans of the current slice must come with their fields. The contexts know most.
    pub(crate) fn needs_fields(&self) -> bool {
        self.contexts.iter().any(|context| context.has_empty_zones)
    }

    /// Does, on all cores, what the first slice's contexts would begin with.
    pub(crate) fn find_crossings(&self) -> Result<()> {
        self.keys.iter().try_for_each(|key| Context::find_crossings(self.trace, key))
    }

    /// Goes on to the slice that `time` lies in, unless it is there.
    #[inline]
    pub(crate) fn reach(&mut self, time: Nanos) -> Result<()> {
        let is_there = |Window { from, to }| (from..to).contains(&time);
        if self.contexts.first().is_some_and(|context| is_there(context.slice)) {
            Ok(())
        } else {
            self.go_to(time)
        }
    }

    #[cold]
    fn go_to(&mut self, time: Nanos) -> Result<()> {
        let slice = self.trace.slice_at(time);
        let is_next =
            self.contexts.drain(..).next().is_some_and(|last| last.slice.to == slice.from);
        let mut stage =
            self.ahead.take().filter(|(_, from)| *from == slice.from).map(|(stage, _)| stage);
        let read = stage.as_mut().map(Stage::take).transpose()?.flatten();
        if is_next && slice.to != Nanos::MAX && parallel::threads() > 1 {
            let (trace, keys) =
                (self.trace.clone(), Vec::from_iter(self.keys.iter().map(ToString::to_string)));
            let mut stage = stage
                .unwrap_or_else(|| Stage::new(move |(), time| read_contexts(&trace, &keys, time)));
            stage.add(slice.to);
            self.ahead = Some((stage, slice.to));
        }
        self.contexts = read.map_or_else(|| read_contexts(self.trace, &self.keys, time), Ok)?;
        self.verdicts = vec![Vec::new(); self.tested.len()];
        Ok(())
    }

    /// Whether any event of the current slice may pass the conditions.
    pub(crate) fn may_pass(&self) -> bool {
        let mut tested = self.tested.iter().zip(&self.selection.conditions);
        tested.all(|(&key, it)| self.contexts[key].may_have_values || it.holds_without_field())
    }

    /// Whether an event passes. A gap always does, because the events that it lost might have.
    #[inline]
    pub fn matches(&mut self, event: &Event, extra: &[u8]) -> Result<bool> {
        Ok(event.kind == Kind::Gap
            || self.matches_but_for_fields(event, extra) && self.has_fields(event, extra)?)
    }

    #[inline]
    pub(crate) fn matches_but_for_fields(&self, event: &Event, extra: &[u8]) -> bool {
        let [name, category] = self.sites[event.site as usize];
        let has_own_name = || event.kind == Kind::Message || extra::name(extra).is_some();
        let name = || match self.selection.name {
            Some(_) if has_own_name() => {
                self.selection.has_name(self.trace.catalog().name(event, extra))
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
        self.threads[event.thread as usize] && category && is_long && name()
    }

    /// Whether an event passes the conditions.
    #[inline]
    pub(crate) fn has_fields(&mut self, event: &Event, extra: &[u8]) -> Result<bool> {
        for (at, condition) in self.selection.conditions.iter().enumerate() {
            let holds = match Self::own(event, extra, &condition.key, |own| condition.holds(&own)) {
                Some(holds) => holds,
                None => {
                    let value = self.inherited(self.tested[at], event, extra)?;
                    self.verdicts(at)[value as usize]
                }
            };
            if !holds {
                return Ok(false);
            }
        }
        Ok(true)
    }

    /// An event's value of the key of the groups.
    pub(crate) fn group(&mut self, event: &Event, extra: &[u8]) -> Result<Option<String>> {
        let Some(key) = self.grouped else { return Ok(None) };
        if let Some(own) = Self::own(event, extra, self.keys[key], |own| own.to_string()) {
            return Ok(Some(own));
        }
        let value = self.inherited(key, event, extra)?;
        Ok(self.contexts[key].values.get(value).map(|value| value.to_string()))
    }

    #[inline]
    fn own<T>(
        event: &Event,
        extra: &[u8],
        key: &str,
        lend: impl FnOnce(Field<'_>) -> T,
    ) -> Option<T> {
        let may_have = !event.kind.is_folded() && (event.kind != Kind::Zone || !extra.is_empty());
        may_have.then(|| field::with_field(event, extra, key, lend))?
    }

    #[inline]
    fn inherited(&mut self, key: usize, event: &Event, extra: &[u8]) -> Result<u32> {
        // A zone or a span has the same value in each of its slices, and folded calls have that of their thread.
        let is_known = self.contexts.first().is_some_and(|context| match event.kind {
            Kind::Zone | Kind::Span => context.slice.holds(event),
            kind => kind == Kind::FoldedCalls,
        });
        if !is_known {
            self.reach(event.start)?;
        }
        Ok(self.contexts[key].inherited(self.trace.catalog(), event, extra))
    }

    #[inline]
    fn verdicts(&mut self, at: usize) -> &[bool] {
        let (values, condition) =
            (&self.contexts[self.tested[at]].values, &self.selection.conditions[at]);
        let verdict = |value: usize| match values.get(value as u32) {
            Some(field) => condition.holds(&field),
            None => condition.holds_without_field(),
        };
        let verdicts = &mut self.verdicts[at];
        verdicts.extend((verdicts.len()..values.end()).map(verdict));
        verdicts
    }

    /// Whether any event of this thread may pass.
    pub(crate) fn has_thread(&self, thread: u32) -> bool {
        self.threads[thread as usize]
    }

    /// What the numbers in [`Matches::groups`] stand for, until the next slice.
    pub(crate) fn groups(&self) -> Option<&Values> {
        Some(&self.contexts[self.grouped?].values)
    }

    /// Tests a section of the current slice.
    pub(crate) fn test(&mut self, section: &Section) -> Matches {
        let catalog = self.trace.catalog();
        let mut columns =
            Vec::from_iter(self.contexts.iter_mut().map(|it| it.column(catalog, section)));
        let mut passing = self.test_but_for_fields(section);
        for at in 0..self.tested.len() {
            let rows = passing.get_or_insert_with(|| vec![true; section.rows()]);
            let (values, verdicts) = (&columns[self.tested[at]], self.verdicts(at));
            rows.iter_mut().zip(values).for_each(|(row, &value)| *row &= verdicts[value as usize]);
        }
        Matches { passing, groups: self.grouped.map(|key| columns.swap_remove(key)) }
    }

    fn test_but_for_fields(&self, section: &Section) -> Option<Vec<bool>> {
        let selection = self.selection;
        let has_thread = self.has_thread(section.thread);
        let has_patterns = selection.name.is_some() || selection.category.is_some();
        if has_thread && !has_patterns && selection.min_duration == 0 {
            return None;
        }
        if !matches!(section.kind, Kind::Zone | Kind::Span) {
            let matches =
                |row| self.matches_but_for_fields(&section.event(row), &section.extra(row));
            return Some((0..section.rows()).map(matches).collect());
        }
        let of_site = |site: u32| self.sites[site as usize].map(|passes| passes & has_thread);
        let mut rows = Vec::from_iter(section.sites.iter().map(|&site| of_site(site) == [true; 2]));
        for (row, name) in section.names().take_while(|_| selection.name.is_some()) {
            rows[row] = of_site(section.sites[row])[1] && selection.has_name(name);
        }
        for (passes, (start, end)) in rows.iter_mut().zip(section.starts.iter().zip(&section.ends))
        {
            *passes &= end - start >= selection.min_duration;
        }
        Some(rows)
    }
}
