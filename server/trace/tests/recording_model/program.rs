//! The threads of a random program, each with a plain model of what it has recorded.

use std::cell::Cell;

use proptest::prelude::*;
use proptest::test_runner::TestRng;
use tickscope_ring::record::{self, Code, Record, Token};
use tickscope_ring::{Folders, Host, Priority, Producer, Ticks};
use tickscope_trace::extra::{self, Entry, Value};
use tickscope_trace::{Event, Kind, Nanos};

pub const SITES: u32 = 70;
pub const KEYS: [&str; 3] = ["a", "entity", "a key of more than sixteen bytes"];

/// Some sites share a name.
pub fn name_of(site: u32) -> String {
    format!("name {}", site % 50)
}

/// Two ticks a nanosecond.
pub struct Clock {
    pub now: Cell<Nanos>,
    pub folders: Folders,
    pub threads_fold: bool,
}

impl Host for Clock {
    fn now(&self) -> Ticks {
        Ticks(2 * self.now.get() as u64)
    }
    fn allows_fast_path(&self) -> bool {
        false
    }
    fn took_block(&self, _: u64) {}
    fn wait_for_room(&self) -> bool {
        false
    }
    fn folders(&self) -> Option<&Folders> {
        self.threads_fold.then_some(&self.folders)
    }
}

/// A zone or a plot sample.
#[derive(Clone, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub struct Row {
    pub tid: u32,
    pub start: Nanos,
    pub site: u32,
    pub depth: u16,
    pub duration: Nanos,
    pub is_unfinished: bool,
    pub sample: Option<u64>,
    pub extra: Vec<u8>,
}

impl Row {
    pub fn name(&self) -> String {
        extra::name(&self.extra).map_or_else(|| name_of(self.site), String::from)
    }
}

/// A thread of the program, and beside it the model: a stack of zones, and a list of rows.
pub struct Thread<'a> {
    pub tid: u32,
    pub producer: Producer<'a>,
    pub clock: &'a Clock,
    /// The guards that the program holds. Their zones may have been cut off.
    pub guards: Vec<Token>,
    pub open: Vec<(Token, Row)>,
    pub last_time: Nanos,
    pub rows: Vec<Row>,
    pub dropped: [u64; 2],
    /// Whether it ever ends a zone and begins the next in one record.
    pub joins_zones: bool,
}

impl Thread<'_> {
    fn write(
        &mut self,
        code: Code,
        numbers: &[u64],
        blob: &[[u8; 8]],
        is_zone: bool,
    ) -> Option<Token> {
        let token =
            self.producer.write(Record { code, numbers, blob }, Priority::Begin, self.clock);
        if token.is_none() {
            self.producer.lose(is_zone, self.clock.now());
            self.dropped[usize::from(!is_zone)] += 1;
        }
        token
    }

    /// The time of the record just written: a thread's times never tie.
    fn time(&mut self) -> Nanos {
        self.last_time = self.clock.now.get().max(self.last_time + 1);
        self.last_time
    }

    /// Begins a zone, in one record with the end of `ended`.
    fn begin(&mut self, site: u32, ended: Option<Token>) {
        let token = match ended {
            Some(ended) => self.write(Code::next(site), &[ended.bits().into()], &[], true),
            None => self.write(Code::begin(site), &[], &[], true),
        };
        let Some(token) = token else { return self.guards.extend(ended) };
        let start = self.time();
        ended.into_iter().for_each(|ended| self.model_end(ended));
        let depth = self.open.len() as u16;
        self.open.push((token, Row { tid: self.tid, start, site, depth, ..Row::default() }));
        self.guards.push(token);
    }

    fn end(&mut self, guard: Token) {
        self.producer.write(Record::bare(Code::end(guard)), Priority::End, self.clock).unwrap();
        self.time();
        self.model_end(guard);
    }

    fn model_end(&mut self, guard: Token) {
        if let Some(depth) = self.open.iter().rposition(|(token, _)| *token == guard) {
            self.model_cut(depth + 1, self.last_time);
            let (_, zone) = self.open.pop().unwrap();
            self.rows.push(Row { duration: self.last_time - zone.start, ..zone });
        }
    }

    pub fn model_cut(&mut self, keep: usize, end: Nanos) {
        let cut = self.open.drain(keep..).map(|(_, zone)| zone);
        self.rows.extend(cut.map(|zone| Row {
            duration: end - zone.start,
            is_unfinished: true,
            ..zone
        }));
    }

    fn add_field(&mut self, guard: Token, keys: &[u32; 3], rng: &mut TestRng) {
        let (key, number) =
            (rng.random_range(0..3), rng.random::<u64>() >> rng.random_range(0..64));
        let text = "grüße, ".repeat(5);
        let text = &text[..text.floor_char_boundary(rng.random_range(0..40))];
        let (tag, value) = [
            (0, Value::Signed(number as i64)),
            (1, Value::Unsigned(number)),
            (2, Value::Float(f64::from_bits(number))),
            (3, Value::Bool(false)),
            (4, Value::Bool(true)),
            (5, Value::Text(text)),
        ][rng.random_range(0..6)];
        let (entry, zone) = (Entry::Field(KEYS[key], value).to_vec(), guard.bits().into());
        if rng.random_ratio(1, 8) {
            return self.attach(guard, entry);
        }
        let (numbers, blob) =
            if tag == 5 { record::text_field(guard, text) } else { ([zone, number], &[][..]) };
        if self.write(Code::field(tag, keys[key]), &numbers, blob, false).is_some() {
            self.model_entry(guard, entry);
        }
    }

    /// Gives a zone an entry as a blob, in as many parts as that takes.
    fn attach(&mut self, guard: Token, entry: Vec<u8>) {
        let mut ahead = 0;
        for part in entry.chunks(record::MAX_BLOB_PART) {
            let (code, value) = match ahead + part.len() == entry.len() {
                true => (Code::FIELDS, guard.bits().into()),
                false => (Code::PART, 0),
            };
            let (numbers, padded) =
                ([value, record::blob_lengths(part.len(), ahead)], [part, &[0; 7]].concat());
            if self.write(code, &numbers, padded.as_chunks().0, false).is_none() {
                return;
            }
            ahead += part.len();
        }
        self.model_entry(guard, entry);
    }

    fn model_entry(&mut self, guard: Token, entry: Vec<u8>) {
        if let Some((_, zone)) = self.open.iter_mut().rfind(|(token, _)| *token == guard) {
            zone.extra.extend(entry);
        }
    }

    /// One thing that a program may do. It begins zones with `eagerness` in 100.
    pub fn act(&mut self, eagerness: u32, keys: &[u32; 3], rng: &mut TestRng) {
        let (site, held) = (rng.random_range(1..SITES), self.guards.len());
        let any_guard = rng.random_range(0..held.max(1));
        match rng.random_range(0..400) {
            ..8 => {
                let sample = Some(Event::pack_plot_value(rng.random_range(0..1000).into()));
                if self
                    .write(Code::instant(Kind::Plot, site), sample.as_slice(), &[], false)
                    .is_some()
                {
                    let start = self.time();
                    self.rows.push(Row { tid: self.tid, start, site, sample, ..Row::default() });
                }
            }
            _ if held == 0 => self.begin(site, None),
            8 => _ = self.guards.pop(),
            9 if eagerness <= 50 => {
                let guard = self.guards.remove(any_guard);
                self.end(guard);
            }
            10..14 => self.add_field(self.guards[any_guard], keys, rng),
            14..60 => self.add_field(self.guards[held - 1], keys, rng),
            64..68 => {
                self.begin(site, None);
                // A name may be that of a site. Some are too long for one record.
                let name = name_of(rng.random_range(0..90))
                    + &"!".repeat(300 * rng.random_ratio(1, 9) as usize);
                if self.guards.len() > held {
                    self.attach(self.guards[held], Entry::Name(&name).to_vec());
                }
            }
            68 => self.attach(
                self.guards[held - 1],
                Entry::Field("long", Value::Text(&"x".repeat(600))).to_vec(),
            ),
            60..64 if self.joins_zones => {
                let ended = self.guards.pop();
                self.begin(site, ended);
            }
            _ if rng.random_ratio(eagerness, 100) => self.begin(site, None),
            _ => {
                let guard = self.guards.pop().unwrap();
                self.end(guard);
            }
        }
    }
}
