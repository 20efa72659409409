//! Follows the outline of a file from block to block: an array of events, an object that holds
//! one, or events one after another.

use anyhow::{Result, anyhow, bail, ensure};

use super::events::{self, ParsedBlock};
use super::gather::Gatherer;
use super::top_level::{TopLevel, Value};
use crate::model::json::scan::{self, Scan, Scanned, Stop};

/// The longest event.
pub(super) const MAX_EVENT: usize = 32 << 20;

#[derive(Clone, Copy, PartialEq)]
enum Form {
    Array,
    Object,
    Lines,
}

enum Position {
    Start,
    /// Between the members of the top-level object.
    Members,
    Value(Value),
    Events,
    End,
}

pub(super) struct Document {
    pub gatherer: Gatherer,
    pub top_level: TopLevel,
    pub warnings: Vec<String>,
    /// Where the first event begins that has a time which is out of range.
    pub first_out_of_range: Option<u64>,
    /// The number of the events that were skipped for a stray quote, and where the first begins.
    pub broken: Option<(usize, u64)>,
    form: Form,
    place: Position,
    has_events: bool,
    /// Text that could not be read yet, and its offset in the file.
    pending: Vec<u8>,
    offset: u64,
    /// The length at which `pending` is tried again. Doubling keeps a long event from being read
    /// many times.
    retry_at: usize,
}

impl Document {
    pub(super) fn new(gatherer: Gatherer) -> Document {
        Document {
            gatherer,
            top_level: TopLevel::default(),
            warnings: Vec::new(),
            first_out_of_range: None,
            broken: None,
            form: Form::Object,
            place: Position::Start,
            has_events: false,
            pending: Vec::new(),
            offset: 0,
            retry_at: 0,
        }
    }

    /// The bytes taken in so far.
    pub(super) fn len(&self) -> u64 {
        self.offset + self.pending.len() as u64
    }

    /// Takes the next block, and what it holds if it begins between two events.
    pub(super) fn feed(&mut self, mut text: &[u8], guess: ParsedBlock) -> Result<()> {
        if self.pending.is_empty() && matches!(self.place, Position::Events) {
            let used = self.take_block(guess)?;
            (text, self.offset) = (&text[used..], self.offset + used as u64);
        }
        self.pending.extend_from_slice(text);
        if self.pending.len() >= self.retry_at { self.advance(false) } else { Ok(()) }
    }

    fn advance(&mut self, is_all: bool) -> Result<()> {
        let mut pending = std::mem::take(&mut self.pending);
        let mut done = 0;
        while let used @ 1.. = self.step(&pending[done..], is_all)? {
            (done, self.offset) = (done + used, self.offset + used as u64);
        }
        pending.drain(..done);
        ensure!(
            pending.len() <= MAX_EVENT,
            "at byte {}: an event is longer than the limit of {} MiB",
            self.offset,
            MAX_EVENT >> 20
        );
        pending.shrink_to(1 << 20);
        (self.retry_at, self.pending) = ((2 * pending.len()).min(MAX_EVENT + 1), pending);
        Ok(())
    }

    /// Reads one part of the outline, and returns its length: zero if more text is needed.
    fn step(&mut self, text: &[u8], is_all: bool) -> Result<usize> {
        let mut scan = Scan::new(text);
        let read = match &mut self.place {
            Position::Start => return self.start(text, is_all),
            Position::Events => return self.take_block(events::read(text, is_all)),
            Position::Value(value) => {
                let (used, is_whole) = value.take(text)?;
                if is_whole
                    && let Position::Value(value) =
                        std::mem::replace(&mut self.place, Position::Members)
                {
                    self.top_level.add(value)?;
                }
                return Ok(if used == 0 && is_whole { self.step(text, is_all)? } else { used });
            }
            Position::Members => self.member(&mut scan),
            Position::End => {
                if scan.peek().is_ok() && self.warnings.is_empty() {
                    let offset = self.offset + scan.at as u64;
                    self.warnings.push(format!(
                        "the text after the end of the trace, from byte {offset}, is ignored"
                    ));
                }
                return Ok(text.len());
            }
        };
        match read {
            Ok(()) => Ok(scan.at),
            Err(Stop::Incomplete) => Ok(0),
            Err(Stop::Broken(cause)) => Err(self.broken(scan.at, cause)),
        }
    }

    fn start(&mut self, text: &[u8], is_all: bool) -> Result<usize> {
        const BOM: &[u8] = "\u{feff}".as_bytes();
        let mut scan = Scan { text, at: if text.starts_with(BOM) { BOM.len() } else { 0 } };
        let first = scan.peek();
        let inside = scan.at + 1;
        (self.form, self.place) = match first {
            Ok(b'[') => (Form::Array, Position::Events),
            Ok(b'{') => match is_event(Scan { text, at: inside }) {
                Ok(true) => (Form::Lines, Position::Events),
                Err(Stop::Incomplete) if !is_all && text.len() < MAX_EVENT => return Ok(0),
                _ => (Form::Object, Position::Members),
            },
            _ if !is_all && (first.is_err() || BOM.starts_with(text)) => return Ok(0),
            Ok(_) => {
                return Err(self.broken(scan.at, "this is no trace: JSON begins with `{` or `[`"));
            }
            Err(_) => bail!("it is empty"),
        };
        self.has_events = self.form != Form::Object;
        match (self.form, scan.at) {
            (Form::Lines, 0) => self.step(text, is_all),
            (Form::Lines, first_event) => Ok(first_event),
            _ => Ok(inside),
        }
    }

    fn member(&mut self, scan: &mut Scan<'_>) -> Scanned<()> {
        if scan.peek_past_commas()? == b'}' {
            (self.place, scan.at) = (Position::End, scan.at + 1);
            return Ok(());
        }
        let key = scan::decode(scan.key()?);
        match (&*key, scan.peek()?) {
            ("traceEvents", b'[') => {
                (self.place, self.has_events, scan.at) = (Position::Events, true, scan.at + 1)
            }
            ("traceEvents", _) => return Err(Stop::Broken("`traceEvents` is not an array")),
            _ => {
                self.place =
                    Position::Value(Value::new(key.into_owned(), self.offset + scan.at as u64))
            }
        }
        Ok(())
    }

    fn take_block(&mut self, parsed: ParsedBlock) -> Result<usize> {
        let used = parsed.used;
        match parsed.outcome {
            Ok(()) => {
                self.place =
                    if self.form == Form::Object { Position::Members } else { Position::End }
            }
            Err(Stop::Incomplete) => {}
            Err(Stop::Broken(cause)) => return Err(self.broken(used, cause)),
        }
        let first = parsed.out_of_range.first().map(|&at| self.offset + at as u64);
        self.first_out_of_range = self.first_out_of_range.or(first);
        if let Some(&at) = parsed.broken.first() {
            self.broken.get_or_insert((0, self.offset + at as u64)).0 += parsed.broken.len();
        }
        self.gatherer.add(parsed).map(|()| used)
    }

    fn broken(&self, at: usize, cause: &str) -> anyhow::Error {
        anyhow!("at byte {}: {cause}", self.offset + at as u64)
    }

    /// Reads what is left. `is_cut` says that the compressed stream around the text was cut off.
    pub(super) fn finish(&mut self, is_cut: bool) -> Result<()> {
        self.advance(true)?;
        let is_whole = match self.place {
            Position::End => true,
            Position::Events => self.form == Form::Lines && self.pending.is_empty(),
            _ => false,
        };
        let len = self.len();
        ensure!(
            is_whole || self.has_events,
            "it is cut off at byte {len}, before any `traceEvents`"
        );
        ensure!(
            self.has_events || self.top_level.has("samples"),
            "this is no trace: its object has no `traceEvents`"
        );
        if is_cut || !is_whole {
            self.warnings.push(format!("the file is cut off at byte {len} of its text; every whole event before that was read"));
        }
        Ok(())
    }
}

/// Whether the first object is an event, and not one that holds the events.
fn is_event(mut scan: Scan<'_>) -> Scanned<bool> {
    let mut is_first = true;
    while let Some(key) = scan.next_key(std::mem::take(&mut is_first))? {
        match scan::unquoted(key) {
            b"ph" => return Ok(true),
            b"traceEvents" => break,
            _ => scan.token()?,
        };
    }
    Ok(false)
}
