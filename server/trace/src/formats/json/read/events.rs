//! Reads one block of the list of events. That needs nothing from the text before, so blocks are
//! read on all cores, each with its own numbers for sites and threads.

use std::hash::{Hash, Hasher};

use rustc_hash::FxHashMap;
use tickscope_wire::extra::{Entry, Link, Sink, TAG_ARGS, TAG_MEMBERS, TEXT_END, Value};

use super::{blocks, flow_points};
use crate::formats::json::{SITE_MEMBER, member_of};
use crate::import::FlowPoint;
use crate::model::catalog::{Id, LEVELS, Metadata, Site};
use crate::model::json::scan::{self, Scan, Scanned, Stop, Token};
use crate::model::json::{MOVED_LEVEL, UNFINISHED_ARGUMENT, clang, folded_calls, text, torch};
use crate::{Batch, Event, Flags, Kind, Nanos};
use tickscope_wire::meta::STACK_FIELD;

/// A counter with more keys, or a longer name, is passed through and not plotted.
const MAX_KEYS: usize = 4096;
const MAX_COUNTER_NAME: usize = 4096;

/// What a block of text holds.
pub(crate) struct ParsedBlock {
    /// The block's events. Those that are flagged open are beginnings and ends that still have to
    /// be paired.
    pub batch: Batch,
    /// The events that are points of flows, by their place in the batch.
    pub flow_points: Vec<(usize, FlowPoint)>,
    pub sites: Vec<Site>,
    pub threads: Vec<(Id, Id)>,
    pub metadata: Vec<Metadata>,
    pub phases: [u32; 128],
    /// Where each event begins that has a time which is out of range.
    pub out_of_range: Vec<usize>,
    /// Where each event begins that was skipped for a quote that is not escaped.
    pub broken: Vec<usize>,
    /// The length of the text that was read: up to the last whole event, or to an error.
    pub used: usize,
    /// `Ok` if the list ended.
    pub outcome: Scanned<()>,
}

/// The members of one event that tickscope models. A missing one is empty.
#[derive(Default)]
struct Known<'a> {
    phase: u8,
    name: Token<'a>,
    category: Token<'a>,
    site: Token<'a>,
    pid: Token<'a>,
    tid: Token<'a>,
    /// The event's `ts` and `dur`, each with the text that it was read from.
    start: Option<(Nanos, Token<'a>)>,
    duration: Option<(Nanos, Token<'a>)>,
    /// Whether the start, and whether the duration, is missing because it is out of range.
    out_of_range: [bool; 2],
    has_bind_id: bool,
}

/// Two tokens as a key. Each event has two of these looked up, so they are hashed in few steps.
#[derive(Clone, Copy, PartialEq, Eq)]
struct Pair<'a>(Token<'a>, Token<'a>);

impl Hash for Pair<'_> {
    #[inline(always)]
    fn hash<H: Hasher>(&self, hasher: &mut H) {
        hasher.write(self.0);
        hasher.write(self.1);
    }
}

struct Reader<'a> {
    parsed: ParsedBlock,
    sites: FxHashMap<Pair<'a>, u32>,
    series: FxHashMap<(String, Token<'a>), u32>,
    threads: FxHashMap<Pair<'a>, u32>,
    /// The current event's other members, each after a comma, and its `args`.
    members: Vec<u8>,
    args: Vec<u8>,
    /// The current event's links and typed fields, as entries.
    links: Vec<u8>,
}

/// Reads the events at the start of `text`. `is_all` says that no more text follows.
pub(super) fn read(text: &[u8], is_all: bool) -> ParsedBlock {
    let parsed = ParsedBlock {
        batch: Batch { events: Vec::with_capacity(text.len() / 64), extras: Vec::new() },
        flow_points: Vec::new(),
        sites: vec![Site::default()],
        threads: Vec::new(),
        metadata: Vec::new(),
        phases: [0; _],
        out_of_range: Vec::new(),
        broken: Vec::new(),
        used: 0,
        outcome: Ok(()),
    };
    let mut reader = Reader {
        parsed,
        sites: Default::default(),
        series: Default::default(),
        threads: Default::default(),
        members: Default::default(),
        args: Default::default(),
        links: Default::default(),
    };
    let mut scan = Scan::new(text);
    let outcome = reader.read_list(&mut scan, is_all);
    let used = if outcome == Err(Stop::Incomplete) { reader.parsed.used } else { scan.at };
    ParsedBlock { used, outcome, ..reader.parsed }
}

impl<'a> Reader<'a> {
    fn read_list(&mut self, scan: &mut Scan<'a>, is_all: bool) -> Scanned<()> {
        loop {
            let next = scan.peek_past_commas();
            self.parsed.used = scan.at;
            if !matches!(next?, b'{' | b']') {
                return Err(Stop::Broken("expected an event, which begins with `{`"));
            }
            scan.at += 1;
            if next? == b']' {
                return Ok(());
            }
            match self.read_members(scan) {
                // JAX ends its list with an empty object.
                Ok(_) if scan.at == self.parsed.used + 2 => {}
                Ok(known) => self.add(&known),
                Err(Stop::Broken(cause))
                    if cause != scan::NO_COLON && blocks::follows_a_quote(scan) =>
                {
                    scan.at =
                        blocks::after_event(scan.text, scan.at, is_all).ok_or(Stop::Incomplete)?;
                    self.parsed.broken.push(self.parsed.used);
                }
                Err(stop) => return Err(stop),
            }
        }
    }

    #[inline(always)]
    fn read_members(&mut self, scan: &mut Scan<'a>) -> Scanned<Known<'a>> {
        let (mut known, mut is_first) = (Known::default(), true);
        self.members.clear();
        self.args.clear();
        self.links.clear();
        while let Some(key) = scan.next_key(std::mem::take(&mut is_first))? {
            match scan::unquoted(key) {
                b"name" => known.name = scan.token()?,
                b"cat" => known.category = scan.token()?,
                b"pid" => known.pid = scan.token()?,
                b"tid" => known.tid = scan.token()?,
                b"ts" => known.start = read_time(scan, &mut known.out_of_range[0])?,
                b"dur" => known.duration = read_time(scan, &mut known.out_of_range[1])?,
                b"args" => {
                    self.args.clear();
                    scan.copy_value(&mut self.args)?;
                }
                other if other == SITE_MEMBER.as_bytes() => known.site = scan.token()?,
                other => {
                    let value = scan.at;
                    if other == b"ph"
                        && let &[b'"', letter @ b'!'..=b'~', b'"'] = scan.token()?
                    {
                        known.phase = letter;
                        continue;
                    }
                    let mut links = Link::ALL.into_iter();
                    if let Some(link) = links.find(|&link| member_of(link).as_bytes() == other)
                        && let Ok(number) = as_text(scan.token()?).parse()
                    {
                        link.write(number, &mut self.links);
                        continue;
                    }
                    known.has_bind_id |= other == b"bind_id";
                    scan.at = value;
                    self.members.push(b',');
                    scan::copy_string(key, &mut self.members);
                    self.members.push(b':');
                    scan.copy_value(&mut self.members)?;
                }
            }
        }
        Ok(known)
    }

    #[inline(always)]
    fn add(&mut self, known: &Known<'a>) {
        let Known { phase, name, category, .. } = *known;
        if known.out_of_range != [false; 2] && phase != b'M' {
            self.parsed.out_of_range.push(self.parsed.used);
            if known.out_of_range[0] {
                return;
            }
        }
        self.parsed.phases[usize::from(phase)] += 1;
        let thread = self.thread(known);
        let Some((start, _)) = known.start.filter(|_| phase != b'M') else {
            return self.add_metadata(known, thread);
        };
        let mut event = Event { start, thread, ..Event::default() };
        match (phase, known.duration) {
            (b'X', Some((duration @ 0.., _))) if start + duration > Event::MAX_TIME => {
                self.parsed.out_of_range.push(self.parsed.used);
                (event.kind, event.value) = (Kind::Other, phase.into());
            }
            (b'X', Some((duration @ 0.., _))) => event.duration = duration,
            (_, duration) => {
                self.keep(
                    "dur",
                    duration
                        .filter(|_| !matches!(phase, b'X' | b'B' | b'E'))
                        .map(|(_, token)| token),
                );
                (event.kind, event.value) = (Kind::Other, phase.into());
            }
        }
        let (mut size, mut flow_point) = (None, None);
        let is_of = |kind: Kind| scan::unquoted(category) == kind.traits().category.as_bytes();
        match phase {
            b'X' | b'b' if self.take_unfinished_mark() => event.flags = Flags::UNFINISHED,
            b'C' if self.add_counter(known, event) => return,
            b'i' if is_of(Kind::Message) => {
                let keys = [MOVED_LEVEL, "level"];
                let level = keys.iter().find_map(|key| scan::member(as_text(&self.args), key));
                let level = level.map(scan::decode);
                let level = LEVELS.iter().position(|known| Some(*known) == level.as_deref());
                self.members.clear();
                let event =
                    Event { kind: Kind::Message, value: level.unwrap_or(0) as u64, ..event };
                return self.push(event, Some(Entry::Text(&scan::decode(name))));
            }
            b'i' if let Some(kind) = Kind::of_moment_category(scan::unquoted(category)) => {
                self.members.clear();
                (event.kind, event.value) = (kind, 0);
                let key = kind.traits().value_argument;
                if !key.is_empty()
                    && let Some(value) = scan::member(as_text(&self.args), key)
                {
                    event.value = scan::decode(value).parse().unwrap_or(0);
                    self.args.clear();
                }
            }
            b'i' if let Some((folded, calls)) = folded_calls(event, &self.args) => {
                self.members.clear();
                self.args.clear();
                calls.write(&mut self.links);
                event = folded;
            }
            b'N' | b'D' if is_of(Kind::Alloc) => {
                let address = scan::member(as_text(&self.members), "id")
                    .map(scan::decode)
                    .unwrap_or_default();
                event.value =
                    u64::from_str_radix(address.trim_start_matches("0x"), 16).unwrap_or(0);
                event.kind = if phase == b'N' { Kind::Alloc } else { Kind::Free };
                let bytes = scan::member(as_text(&self.args), "bytes")
                    .and_then(|bytes| scan::decode(bytes).parse().ok());
                size = bytes.map(|bytes| Entry::Field("bytes", Value::Unsigned(bytes)));
                self.members.clear();
                if scan::member(as_text(&self.args), STACK_FIELD).is_none() {
                    self.args.clear();
                }
                if scan::unquoted(name).is_empty() {
                    return self.push(event, size);
                }
            }
            b'i' if scan::unquoted(name) == torch::MEMORY.as_bytes()
                && let Some(change) = torch::MemoryChange::of(as_text(&self.args)) =>
            {
                let sites = &mut self.parsed.sites;
                let new = |(pool, category): &(String, Token<'_>)| {
                    add_site(sites, pool.clone(), category)
                };
                let site = *self.series.entry((change.pool, category)).or_insert_with_key(new);
                if change.kind == Kind::Alloc {
                    Entry::Field("bytes", Value::Unsigned(change.bytes)).write(&mut self.links);
                }
                let event = Event { kind: change.kind, value: change.address, site, ..event };
                return self.push(event, Some(Entry::Name(torch::MEMORY)));
            }
            b's' | b't' | b'f' => {
                let members = as_text(&self.members);
                flow_point =
                    flow_points::of_flow_event(phase, [category, name, known.pid], members);
            }
            _ => {}
        }
        if known.has_bind_id && b"XBiIR".contains(&phase) {
            flow_point = flow_points::of_carrier(as_text(&self.members));
        }
        if let Some(point) = flow_point {
            self.parsed.flow_points.push((self.parsed.batch.events.len(), point));
        }
        if event.kind == Kind::Other && b"XBEbe".contains(&phase) {
            event.flags = event.flags | Flags::OPEN;
        }
        let (sites, has_own_name) = (&mut self.parsed.sites, !known.site.is_empty());
        let site = if has_own_name { known.site } else { name };
        let new = || add_site(sites, scan::decode(site).into_owned(), category);
        event.site = number(&mut self.sites, Pair(site, category), new);
        if has_own_name {
            return self.push(event, Some(Entry::Name(&scan::decode(name))));
        }
        if scan::unquoted(name) == clang::SOURCE.as_bytes()
            && matches!(phase, b'X' | b'b')
            && let Some(header) = clang::header_name(as_text(&self.args))
        {
            return self.push(event, Some(Entry::Name(&header)));
        }
        self.push(event, size);
    }

    #[inline(always)]
    fn thread(&mut self, known: &Known<'a>) -> u32 {
        let threads = &mut self.parsed.threads;
        number(&mut self.threads, Pair(known.pid, known.tid), || {
            threads.push((id(known.pid), id(known.tid)));
            threads.len() as u32 - 1
        })
    }

    /// Adds an event with the current members and arguments, behind `first`.
    #[inline(always)]
    fn push(&mut self, event: Event, first: Option<Entry<'_>>) {
        let Batch { events, extras } = &mut self.parsed.batch;
        let extra_at = extras.len() as u32;
        if let Some(entry) = first {
            entry.write(extras);
        }
        for (tag, json) in [(TAG_MEMBERS, &self.members), (TAG_ARGS, &self.args)] {
            if !json.is_empty() {
                extras.push(tag);
                extras.put(json);
                extras.push(TEXT_END);
            }
        }
        extras.extend_from_slice(&self.links);
        events.push(Event { extra_at, extra_len: extras.len() as u32 - extra_at, ..event });
    }

    /// Puts a member that was taken out back among the others.
    fn keep(&mut self, key: &str, token: Option<Token<'_>>) {
        if let Some(token) = token {
            self.members.extend([b",\"", key.as_bytes(), b"\":"].concat());
            let _ = Scan::new(&[token, b" "].concat()).copy_value(&mut self.members);
        }
    }

    #[inline(always)]
    fn take_unfinished_mark(&mut self) -> bool {
        let rest = self
            .args
            .strip_prefix(b"{")
            .and_then(|rest| rest.strip_prefix(UNFINISHED_ARGUMENT.as_bytes()));
        match rest {
            Some(b"}") => self.args.clear(),
            Some(_) => drop(self.args.drain(1..UNFINISHED_ARGUMENT.len() + 2)),
            None => return false,
        }
        true
    }

    #[cold]
    fn add_metadata(&mut self, known: &Known<'a>, thread: u32) {
        self.keep("cat", Some(known.category).filter(|token| !token.is_empty()));
        self.keep("ts", known.start.map(|(_, token)| token));
        self.keep("dur", known.duration.map(|(_, token)| token));
        let args = std::mem::take(&mut self.args);
        self.keep("args", Some(&*args).filter(|args| !args.is_empty()));
        let (name, members) =
            (scan::decode(known.name).into_owned(), as_text(&self.members).to_owned());
        self.parsed.metadata.push(Metadata { thread, phase: known.phase, name, members });
    }

    /// Adds a sample for each number in `args`. Returns false if there is none.
    fn add_counter(&mut self, known: &Known<'a>, event: Event) -> bool {
        let (name, args) = (scan::decode(known.name), as_text(&self.args));
        let id = scan::member(as_text(&self.members), "id").filter(|id| id.starts_with(b"\""));
        let samples = scan::members(args).filter_map(|(key, value)| {
            let value = str::from_utf8(scan::unquoted(value)).ok()?.parse::<f64>().ok()?;
            let parts = id.into_iter().chain(Some(key).filter(|key| *key != b"\"value\""));
            Some((
                parts.fold(name.to_string(), |series, part| series + " " + &scan::decode(part)),
                value,
            ))
        });
        let is_plotted = name.len() + id.map_or(0, <[u8]>::len) <= MAX_COUNTER_NAME;
        let samples: Vec<_> = samples.take(if is_plotted { MAX_KEYS + 1 } else { 0 }).collect();
        if !(1..=MAX_KEYS).contains(&samples.len()) {
            return false;
        }
        let mut usual = br#"{"value":"#.to_vec();
        text::float(&mut usual, samples[0].1);
        let is_usual = self.members.is_empty() && self.args.strip_suffix(b"}") == Some(&usual);
        if is_usual {
            self.args.clear();
        }
        for (series, value) in samples {
            let sites = &mut self.parsed.sites;
            let new = |(series, category): &(String, Token<'_>)| {
                add_site(sites, series.clone(), category)
            };
            let site = *self.series.entry((series, known.category)).or_insert_with_key(new);
            let sample =
                Event { kind: Kind::Plot, site, value: Event::pack_plot_value(value), ..event };
            self.push(sample, (!is_usual).then_some(Entry::Name(&name)));
            self.members.clear();
            self.args.clear();
        }
        true
    }
}

#[inline(always)]
fn number<'a>(
    known: &mut FxHashMap<Pair<'a>, u32>,
    key: Pair<'a>,
    new: impl FnOnce() -> u32,
) -> u32 {
    known.get(&key).copied().unwrap_or_else(|| *known.entry(key).or_insert(new()))
}

#[inline(always)]
fn read_time<'a>(
    scan: &mut Scan<'a>,
    is_out_of_range: &mut bool,
) -> Scanned<Option<(Nanos, Token<'a>)>> {
    let token = scan.token()?;
    match scan::nanos(token) {
        Ok(nanos) => Ok(Some((nanos, token))),
        Err(stop) if stop == scan::OUT_OF_RANGE || token == b"null" => {
            *is_out_of_range = token != b"null";
            Ok(None)
        }
        Err(stop) => {
            scan.at -= token.len();
            Err(stop)
        }
    }
}

fn add_site(sites: &mut Vec<Site>, name: String, category: Token<'_>) -> u32 {
    sites.push(Site { name, category: scan::decode(category).into_owned(), ..Site::default() });
    sites.len() as u32 - 1
}

pub(super) fn id(token: Token<'_>) -> Id {
    let text = scan::decode(token);
    let whole = text.strip_suffix(".0").unwrap_or(&text).parse();
    match (token, whole) {
        (b"" | b"null", _) => Id::Missing,
        ([b'"', ..], _) | (_, Err(_)) => Id::Text(text.into_owned()),
        (_, Ok(number)) => Id::Number(number),
    }
}

/// JSON that a scan has copied, which is always UTF-8, as a text.
fn as_text(json: &[u8]) -> &str {
    str::from_utf8(json).unwrap_or_default()
}
