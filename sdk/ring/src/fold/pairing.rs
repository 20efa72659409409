//! One fold: pairs the beginnings and ends of zones, and decides what becomes of each record.
//!
//! A zone is folded if it is short, and all zones within it are folded. What else lies within it stays.

use std::sync::atomic::Ordering::Relaxed;

use tickscope_wire::{Kind, extra};

use super::kept::{Kept, NO_RECORD, Siblings, Writer};
use super::table::{Identity, Table, TableRow};
use super::{Context, Job, Outcome};
use crate::Word;
use crate::record::{self, Amendment, Code, Field, Token, op};

/// A table has room for a whole context, and some more.
const LEAST_ROWS: usize = 96;

/// A zone that has not ended.
#[derive(Clone, Copy)]
struct Open {
    token: u32,
    /// Where it begins in the input, unless it is of the context, and the last record of its fields.
    at: u32,
    fields: u32,
    row: u16,
    /// Whether it is kept however short it is.
    is_pinned: bool,
    start: u64,
    /// For a poll, the ticks for which its task had been ready.
    ready: u64,
    /// The folded zones within it since the last that is kept.
    children: Siblings,
}

impl Open {
    /// Stands for whatever is open around the input. No end has its token.
    const OUTSIDE: Open = Open {
        token: 0,
        at: NO_RECORD,
        fields: NO_RECORD,
        row: 0,
        is_pinned: true,
        start: 0,
        ready: 0,
        children: Siblings::NONE,
    };

    /// A zone that begins at this index of an input whose first word has this place.
    #[inline(always)]
    fn new(at: usize, place: u32, start: u64, row: u16) -> Open {
        let token = Token::new(start as u32, place.wrapping_add(at as u32)).bits();
        Open { token, at: at as u32, row, start, is_pinned: false, ..Open::OUTSIDE }
    }

    /// Counts the zone, which has taken `busy` nanoseconds.
    #[inline(always)]
    fn fold<const NAMES: usize, const BINS: usize>(
        &self,
        end: u64,
        busy: u64,
        table: &mut Table<NAMES, BINS>,
    ) -> Siblings {
        table.add_zone(self.row, busy as u32, self.children.busy);
        Siblings { at: self.at, start: self.start, end, busy, zones: 1 + self.children.zones }
    }
}

/// The nanoseconds in the ticks of a short zone.
#[inline(always)]
fn nanos(ticks: u64, slope: u64) -> u64 {
    (ticks * slope + (1 << 31)) >> 32
}

fn long_nanos(ticks: u64, slope: u64) -> u64 {
    ((u128::from(ticks) * u128::from(slope) + (1 << 31)) >> 32) as u64
}

#[inline(always)]
fn is_withdrawal(word: u64) -> bool {
    Code::split(word).0 == Code::amend(Amendment::WithdrawZone)
}

/// The memory for folds of up to `WORDS` words. One table has up to `NAMES` rows, and as many zones may
/// be open. Zeros are valid for all of it.
pub(crate) struct Folder<const WORDS: usize, const NAMES: usize, const BINS: usize> {
    stack: [Open; NAMES],
    kept: Kept<WORDS, NAMES>,
    table: Table<NAMES, BINS>,
}

/// The first and the last of some moments.
type Stretch = [u64; 2];
const NEVER: Stretch = [u64::MAX, 0];

fn widen(stretch: &mut Stretch, [first, last]: Stretch) {
    *stretch = [stretch[0].min(first), stretch[1].max(last)];
}

/// The leading parts of a long blob that have come since any other record with a blob.
#[derive(Clone, Copy)]
struct Parts {
    last: u32,
    bytes: usize,
    begin_with_name: bool,
}

const NO_PARTS: Parts = Parts { last: NO_RECORD, bytes: 0, begin_with_name: false };

struct Fold<'a, const WORDS: usize, const NAMES: usize, const BINS: usize> {
    folder: &'a mut Folder<WORDS, NAMES, BINS>,
    job: Job<'a>,
    out: Writer<'a>,
    /// Zones of fewer ticks than this are short.
    short: u64,
    depth: usize,
    /// What is added to an index of the input to get its place in the ring.
    place: u32,
    /// The clock's upper half, in its place.
    epoch: u64,
    /// The input before this index has been written out.
    written: usize,
    /// The time of the table that is being filled, and how many zones were known to be open at its start.
    stretch: Stretch,
    known: usize,
    parts: Parts,
    shed: (Stretch, u64),
}

impl<const WORDS: usize, const NAMES: usize, const BINS: usize> Folder<WORDS, NAMES, BINS> {
    /// Writes the job's input, folded, to its output. `None` if the input is damaged.
    pub(crate) fn fold(&mut self, job: Job<'_>) -> Option<Outcome> {
        self.kept.clear(Some(job.input.len()).filter(|&len| len <= WORDS)?);
        self.table.clear();
        self.table.limit = job.max_rows.clamp(LEAST_ROWS, NAMES);
        self.stack[0] = Open::OUTSIDE;
        let fold = Fold {
            folder: self,
            job,
            out: Writer { words: job.output, len: 0 },
            short: (u64::from(job.folding.below) << 32).div_ceil(job.slope.max(1)),
            depth: 0,
            place: job.place,
            epoch: u64::from(job.epoch) << 32,
            written: 0,
            stretch: NEVER,
            known: 0,
            parts: NO_PARTS,
            shed: (NEVER, 0),
        };
        fold.run()
    }
}

impl<const WORDS: usize, const NAMES: usize, const BINS: usize> Fold<'_, WORDS, NAMES, BINS> {
    fn run(mut self) -> Option<Outcome> {
        let (input, mut at) = (self.job.input, 0);
        loop {
            at = self.take_usual(at);
            let Some(word) = input.get(at) else { break };
            let (code, low) = Code::split(word.load(Relaxed));
            at += self.take_other(at, code, low)?;
        }

        let Open { start, children, .. } = *self.innermost();
        let now = self.job.seen.0.max(start).max(children.end);
        let is_young = |it: &Open| it.at != NO_RECORD && now.saturating_sub(it.start) < self.short;
        let (depth, open) = (self.depth, &self.folder.stack[1..=self.depth]);
        let old = open.iter().position(is_young).unwrap_or(depth);
        let young_at = open.get(old).map_or(usize::MAX, |zone| zone.at as usize);
        let contexts = [old, depth].map(|depth| self.context(depth));
        let (settled, stretch) = self.end_table(at, young_at);
        if let ([first, last], count @ 1..) = self.shed {
            self.out.put(&[Code::SHED.word(3), first, last, count]);
        }
        let len = Some(self.out.len).filter(|&len| len <= self.out.words.len());
        let held = len.zip(settled).map(|(len, settled)| len - settled);
        let held = held.filter(|&held| held <= self.job.max_held).unwrap_or(0);
        Some(Outcome { len, held, context: contexts[usize::from(held == 0)], stretch })
    }

    /// Takes beginnings of known sites, fields of the innermost zone, and ends that fold it. Returns where
    /// another record comes. A fold spends most of its time here.
    #[inline(never)]
    fn take_usual(&mut self, mut at: usize) -> usize {
        let Fold { job: Job { input, slope, .. }, short, place, epoch, mut depth, .. } = *self;
        let Folder { stack, kept, table } = &mut *self.folder;
        while let Some([word, next]) = input.get(at..).and_then(record::load) {
            let (code, low) = Code::split(word);
            let (zone, now) = (&mut stack[depth % NAMES], epoch | u64::from(low));
            if code.is_end() {
                let ticks = now.wrapping_sub(zone.start);
                let is_special = zone.is_pinned || zone.ready > 0 || is_withdrawal(next);
                if zone.token != code.0 || ticks >= short || is_special {
                    break;
                }
                let folded = zone.fold(now, nanos(ticks, slope), table);
                depth -= 1;
                stack[depth % NAMES].children.append(folded);
            } else if code.op() == op::BEGIN {
                let Some(row) = table.row_of_site(code.0).filter(|_| depth < NAMES - 1) else {
                    break;
                };
                *table.open(row) += 1;
                depth += 1;
                stack[depth % NAMES] = Open::new(at, place, now, row);
            } else if let Some(field) = Field::read(code, &input[at + 1..])
                && code != Code::POLL_OF
                && field.zone == zone.token
            {
                kept.append(&mut zone.fields, at);
                at += field.words();
            } else {
                break;
            }
            at += 1;
        }
        self.depth = depth;
        at
    }

    fn innermost(&mut self) -> &mut Open {
        &mut self.folder.stack[self.depth % NAMES]
    }

    /// The open zones down to this depth.
    fn context(&mut self, depth: usize) -> Context {
        let Folder { stack, table, .. } = &mut *self.folder;
        Context::new(
            stack[1..=depth].iter().map(|it| (it.token, table.row(it.row).identity.name_key)),
        )
    }

    /// Opens the zone that `zone` makes of its row. If there is no room, the next table begins at `at`.
    fn open(&mut self, at: usize, identity: Identity, zone: impl Fn(u16) -> Open) -> Option<()> {
        let found = self.folder.table.find(identity, self.job.names);
        let row = found.filter(|_| self.depth < NAMES - 1).or_else(|| {
            self.end_table(at, usize::MAX);
            self.folder.table.find(identity, self.job.names)
        })?;
        *self.folder.table.open(row) += 1;
        self.depth += 1;
        *self.innermost() = zone(row);
        Some(())
    }

    fn begin(&mut self, at: usize, identity: Identity, now: u64) -> Option<()> {
        let place = self.place;
        self.open(at, identity, |row| Open::new(at, place, now, row))
    }

    /// Ends a zone. Returns the words to go on by, if the record is a plain end.
    fn end(&mut self, at: usize, token: u32, now: u64) -> usize {
        let (zone, slope) = (*self.innermost(), self.job.slope);
        let next = self.job.input.get(at + 1).map_or(0, |next| next.load(Relaxed));
        let ticks = now.saturating_sub(zone.start);
        let is_kept = zone.is_pinned || is_withdrawal(next) && zone.children.zones == 0;
        if zone.token != token || is_kept || ticks >= self.short {
            self.end_kept(at, token);
        } else {
            let folded = zone.fold(now, nanos(ticks, slope), &mut self.folder.table);
            self.folder.table.row(zone.row).ready += long_nanos(zone.ready, slope);
            self.depth -= 1;
            self.innermost().children.append(folded);
        }
        // Only an empty zone is withdrawn, and one whose children are folded would look empty.
        if is_withdrawal(next) && zone.token == token && zone.children.zones > 0 { 4 } else { 1 }
    }

    fn depth_of(&self, token: u32) -> Option<usize> {
        self.folder.stack[1..=self.depth]
            .iter()
            .rposition(|zone| zone.token == token)
            .map(|it| it + 1)
    }

    /// Ends a zone that stays, and those within it that the drain will cut off.
    fn end_kept(&mut self, at: usize, token: u32) {
        self.folder.kept.keep(at);
        match self.depth_of(token) {
            Some(depth) if !self.folder.kept.is_nearly_full() => self.keep_from(depth),
            _ => drop(self.end_table(at, usize::MAX)),
        }
    }

    /// Keeps the open zones from this depth on, and forgets them.
    fn keep_from(&mut self, depth: usize) {
        while self.depth >= depth {
            self.keep_children();
            let (zone, Folder { kept, table, .. }) = (*self.innermost(), &mut *self.folder);
            if zone.at != NO_RECORD {
                kept.keep_beginning(zone.at as usize, zone.token);
                widen(&mut self.stretch, [zone.start, 0]);
            }
            kept.keep_chain(zone.fields);
            *table.open(zone.row) -= 1;
            self.depth -= 1;
        }
        self.keep_children();
        self.innermost().is_pinned = true;
    }

    fn keep_children(&mut self) {
        let children = std::mem::replace(&mut self.innermost().children, Siblings::NONE);
        if children.zones > 0 {
            self.folder.kept.keep_siblings(children);
            widen(&mut self.stretch, [children.start, children.end]);
        }
    }

    /// Writes the table, and then all that is kept up to `at`. The zones that are open are kept, and are
    /// not known to the next table. Returns where the record at `watched` went, and the table's length
    /// in time.
    fn end_table(&mut self, at: usize, watched: usize) -> (Option<usize>, u64) {
        self.keep_from(1);
        let stretch = std::mem::replace(&mut self.stretch, NEVER);
        let (Folder { kept, table, .. }, input) = (&mut *self.folder, self.job.input);
        table.write(Code::table(self.known as u32), stretch, input, &mut self.out);
        table.clear();
        let found = kept.write(input, self.written..=at, watched, &mut self.out);
        (self.written, self.parts, self.known) = (at, NO_PARTS, 0);
        (found, long_nanos(stretch[1].saturating_sub(stretch[0]), self.job.slope))
    }

    /// Takes any record, and returns its words.
    #[inline(never)]
    fn take_other(&mut self, at: usize, code: Code, low: u32) -> Option<usize> {
        let (words, now) = (&self.job.input[at..], self.epoch | u64::from(low));
        let record = record::first_record(words)?;
        let number = |index: usize| record.get(index).map(|word| word.load(Relaxed));
        let parts = std::mem::replace(&mut self.parts, NO_PARTS);
        match code.op() {
            _ if code.is_end() => {
                self.parts = parts;
                return Some(self.end(at, code.0, now));
            }
            op::BEGIN => {
                self.parts = parts;
                self.begin(at, Identity::of_site(code.0), now)?;
            }
            op::CONTEXT if at == 0 => {
                for zone in record[1..].iter().map(|word| word.load(Relaxed)) {
                    let (Code(token), name_key) = Code::split(zone);
                    let zone = |row| Open { token, row, ..Open::OUTSIDE };
                    self.open(at, Identity::of_name(name_key), zone)?;
                }
                self.out.copy(record);
                self.known = self.depth;
            }
            op::CONTEXT => self.parts = parts,
            op::PLACE => (self.place, self.parts) = (low.wrapping_sub(at as u32 + 1), parts),
            op::EPOCH => {
                (self.epoch, self.parts) = (u64::from(low) << 32, parts);
                self.folder.kept.keep(at);
            }
            op::NEXT => {
                self.end(at, number(1)? as u32, now);
                self.begin(at, Identity::of_site(code.site_id()), now)?;
            }
            op::POLL => {
                self.begin(at, Identity::of_site(code.site_id()).as_poll(), now)?;
                let woken = Some(number(2)?).filter(|&woken| woken != 0);
                self.innermost().ready = woken.map_or(0, |woken| now.saturating_sub(woken));
            }
            op::AMEND if code == Code::amend(Amendment::EndedAt) => {
                self.end_kept(at, number(1)? as u32)
            }
            op::PART => {
                let (Parts { mut last, bytes, begin_with_name }, here) = (parts, number(2)? as u32);
                let begin_with_name = if bytes == 0 { is_name(number(3)) } else { begin_with_name };
                self.folder.kept.keep(at);
                self.folder.kept.append(&mut last, at);
                if number(1)? != record::WITHDRAWN {
                    self.parts = Parts { last, bytes: bytes + here as usize, begin_with_name };
                }
            }
            op::FIELDS | op::FIELD..=op::POLL_OF => self.take_fields(at, code, record, parts)?,
            op::FOLDED => {
                let [_, start, end, busy, zones] = record::load(record)?;
                self.innermost().children.append(Siblings {
                    at: at as u32,
                    start,
                    end,
                    busy,
                    zones,
                });
            }
            op::TABLE => self.take_table(at, code, record)?,
            op::SHED => {
                let [_, first, last, count] = record::load(record)?;
                self.shed(count, [first, last]);
            }
            op::SPAN_BEGUN if record::withdrawn_span(words).is_some() => {
                return record::withdrawn_span(words);
            }
            _ if self.job.folding.sheds && is_bulk(code) => self.shed(1, [now, now]),
            _ => self.folder.kept.keep(at),
        }
        Some(record.len())
    }

    fn shed(&mut self, count: u64, stretch: Stretch) {
        widen(&mut self.shed.0, stretch);
        self.shed.1 += count;
    }

    /// Takes a record that gives a zone entries. Some of those move the zone to another row.
    fn take_fields(&mut self, at: usize, code: Code, record: &[Word], parts: Parts) -> Option<()> {
        let [_, subject, lengths] = record::load(record)?;
        let Some(depth) = self.depth_of(subject as u32) else {
            self.folder.kept.keep(at);
            return Some(());
        };
        let Folder { stack, kept, table } = &mut *self.folder;
        let (zone, (here, ahead)) = (&mut stack[depth], (lengths as u32, (lengths >> 32) as usize));
        kept.append(&mut zone.fields, at);
        let identity = table.row(zone.row).identity;
        let changed = match code {
            Code::POLL_OF => Some(identity.as_poll()),
            Code::FIELDS if ahead == parts.bytes && ahead > 0 && !parts.begin_with_name => {
                kept.move_chain(parts.last, &mut zone.fields);
                return Some(());
            }
            Code::FIELDS if ahead > 0 => None,
            Code::FIELDS if is_name(record.get(3).map(|word| word.load(Relaxed))) => {
                identity.renamed(self.job.input, at + 3, here as usize)
            }
            _ => return Some(()),
        };
        match changed.and_then(|identity| table.find(identity, self.job.names)) {
            Some(row) => {
                *table.open(std::mem::replace(&mut zone.row, row)) -= 1;
                *table.open(row) += 1;
            }
            // Its name may be another now, which only a reader can tell.
            None => drop(self.end_table(at, usize::MAX)),
        }
        Some(())
    }

    /// Adds an earlier table to this one, if it knew the same open zones. Otherwise it stays as it is, and
    /// so do they.
    fn take_table(&mut self, at: usize, code: Code, record: &[Word]) -> Option<()> {
        let ([_, first, last], mut rows) = (record::load(record)?, &record[3..]);
        let mut counted = rows;
        let count = std::iter::from_fn(|| TableRow::take(&mut counted)).count();
        if code != Code::table(self.depth as u32) || !self.folder.table.has_room(count) {
            self.folder.kept.keep(at);
            self.innermost().is_pinned = true;
            return Some(());
        }
        while let Some(earlier) = TableRow::take(&mut rows) {
            let identity = earlier.identity(self.job.input, at + record.len() - rows.len());
            let row = self.folder.table.find(identity, self.job.names)?;
            self.folder.table.merge(row, &earlier)?;
        }
        widen(&mut self.stretch, [first, last]);
        Some(())
    }
}

/// Whether a blob with this first word begins with a run-time name.
fn is_name(first_word: Option<u64>) -> bool {
    first_word.is_some_and(|word| word as u8 == extra::TAG_NAME)
}

/// Whether a record is of a kind that can come as often as zones do, and that nothing else refers to.
fn is_bulk(code: Code) -> bool {
    let kind = Kind::from(code.op() & op::KIND_MASK);
    code.op() == op::ALLOC
        || code.op() & !op::KIND_MASK == op::INSTANT
            && matches!(kind, Kind::Plot | Kind::Free | Kind::LockWait | Kind::LockHold)
}
