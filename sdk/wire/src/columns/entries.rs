//! The extra bytes of a section, as a list of entries whose keys are stored once.
//!
//! The numbers of one key lie together in their column, so that they are packed at their own width.

use std::ops::Range;

use rustc_hash::FxHashMap;

use super::payload::{Column, Columns, Payload};
use super::scratch::Scratch;
use crate::Error;
use crate::extra::{self, Body, TEXT_END, Value};
use crate::varint::{MALFORMED, unzigzag, zigzag};

/// The number of a key within its section.
#[derive(Clone, Copy, Default)]
pub struct Key(u32);

#[derive(Clone, Copy)]
struct KeyInfo {
    /// Where the key's head lies in [`Entries::heads`].
    at: u32,
    len: u32,
    tag: u8,
    body: Body,
    entries: u32,
}

#[derive(Clone, Copy)]
pub(super) struct Entry {
    pub row: u32,
    key: u32,
    /// For a text, its place in [`Entries::texts`] in the upper half, and its length in the lower.
    number: u64,
}

#[derive(Clone, Default)]
pub(super) struct Entries {
    pub list: Vec<Entry>,
    keys: Vec<KeyInfo>,
    heads: Vec<u8>,
    texts: Vec<u8>,
}

/// Maps the numbers of one key so that the usual values of its tag become small.
fn shrink(key: &KeyInfo, numbers: &mut [u64]) {
    match key.tag {
        extra::TAG_SIGNED => numbers.iter_mut().for_each(|it| *it = zigzag(*it as i64)),
        extra::TAG_FLOAT => numbers.iter_mut().for_each(|it| *it = it.swap_bytes()),
        // The texts lie in the order of their entries, so their lengths say all.
        _ if key.body == Body::Text => numbers.iter_mut().for_each(|it| *it = (*it as u32).into()),
        _ => {}
    }
}

fn restore(key: &KeyInfo, numbers: &mut [u64]) {
    match key.tag {
        extra::TAG_SIGNED => numbers.iter_mut().for_each(|it| *it = unzigzag(*it) as u64),
        extra::TAG_FLOAT => numbers.iter_mut().for_each(|it| *it = it.swap_bytes()),
        _ => {}
    }
}

impl Entries {
    pub(super) fn clear(&mut self) {
        self.list.clear();
        self.keys.clear();
        self.heads.clear();
        self.texts.clear();
    }

    fn add_key(&mut self, head: &[u8]) -> Key {
        let (at, len, tag) = (self.heads.len() as u32, head.len() as u32, head[0]);
        self.heads.extend_from_slice(head);
        self.keys.push(KeyInfo { at, len, tag, body: Body::of(tag), entries: 0 });
        Key(self.keys.len() as u32 - 1)
    }

    #[inline]
    fn text(&self, entry: &Entry) -> &[u8] {
        &self.texts[(entry.number >> 32) as usize..][..entry.number as u32 as usize]
    }

    /// Appends an entry in the form that [`extra`] reads.
    #[inline]
    pub(super) fn write(&self, entry: &Entry, out: &mut Vec<u8>) {
        let key = &self.keys[entry.key as usize];
        out.extend_from_slice(&self.heads[key.at as usize..][..key.len as usize]);
        match key.body {
            Body::Nothing => {}
            Body::Number => out.extend_from_slice(&entry.number.to_le_bytes()),
            Body::Text => {
                out.extend_from_slice(self.text(entry));
                out.push(TEXT_END);
            }
        }
    }

    /// Where the entries of a row lie in the list, once that is in the order of the rows.
    pub(super) fn of_row(&self, row: usize) -> Range<usize> {
        let first = self.list.partition_point(|entry| (entry.row as usize) < row);
        first
            ..first
                + self.list[first..].iter().take_while(|entry| entry.row as usize == row).count()
    }

    /// The text of an entry that is a run-time name.
    pub(super) fn name(&self, entry: &Entry) -> Option<&str> {
        let is_name = self.keys[entry.key as usize].tag == extra::TAG_NAME;
        str::from_utf8(is_name.then(|| self.text(entry))?).ok()
    }

    /// The text of a field's key, or `None` if `key` belongs to an entry that is no field.
    fn field_key(&self, key: &KeyInfo) -> Option<&[u8]> {
        extra::field_key(&self.heads[key.at as usize..][..key.len as usize])
    }

    pub(super) fn field_keys(&self) -> impl Iterator<Item = &[u8]> {
        self.keys.iter().filter_map(|key| self.field_key(key))
    }

    pub(super) fn has_any(&self, tags: &[u8]) -> bool {
        self.keys.iter().any(|key| tags.contains(&key.tag))
    }

    /// The entries whose heads are wanted, each with its tag.
    fn matching(&self, is_wanted: impl Fn(&KeyInfo) -> bool) -> impl Iterator<Item = (&Entry, u8)> {
        let tags: Vec<_> = self.keys.iter().map(|key| is_wanted(key).then_some(key.tag)).collect();
        let list = if tags.iter().any(Option::is_some) { &self.list[..] } else { &[] };
        list.iter().filter_map(move |entry| Some((entry, tags[entry.key as usize]?)))
    }

    pub(super) fn fields(&self, key: &str) -> impl Iterator<Item = (usize, Value<'_>)> {
        self.matching(|head| self.field_key(head) == Some(key.as_bytes())).filter_map(
            |(entry, tag)| {
                let value = match tag {
                    extra::TAG_SIGNED => Value::Signed(entry.number as i64),
                    extra::TAG_UNSIGNED => Value::Unsigned(entry.number),
                    extra::TAG_FLOAT => Value::Float(f64::from_bits(entry.number)),
                    extra::TAG_TEXT_FIELD => Value::Text(str::from_utf8(self.text(entry)).ok()?),
                    _ => Value::Bool(tag != extra::TAG_FALSE),
                };
                Some((entry.row as usize, value))
            },
        )
    }

    pub(super) fn links(&self, link: extra::Link) -> impl Iterator<Item = (usize, u64)> {
        let entries = self.matching(move |key| key.tag == link as u8);
        entries.map(|(entry, _)| (entry.row as usize, entry.number))
    }

    pub(super) fn texts(&self, tags: &[u8]) -> impl Iterator<Item = (usize, &str)> {
        let entries = self.matching(|key| tags.contains(&key.tag) && key.body == Body::Text);
        entries.filter_map(|(entry, _)| {
            Some((entry.row as usize, str::from_utf8(self.text(entry)).ok()?))
        })
    }

    /// Whether a section has no entries other than fields.
    pub(super) fn are_all_fields(columns: &Columns<'_>) -> bool {
        let mut heads = columns.bytes(Column::Keys);
        std::iter::from_fn(|| extra::split_head(&mut heads))
            .all(|head| head[0] <= extra::TAG_TEXT_FIELD)
    }

    /// Reads the entries of a section with `rows` rows, and sorts them by row. `room` is how many
    /// extra bytes the chunk may still have.
    pub(super) fn read(
        &mut self,
        rows: usize,
        columns: &Columns<'_>,
        Scratch { halves, numbers, places, .. }: &mut Scratch,
        room: &mut usize,
    ) -> Result<(), Error> {
        self.clear();
        let count = columns.len(Column::EntryRow)?;
        if count == 0 {
            return Ok(());
        }
        // An entry takes more memory here than its shortest form does as bytes.
        *room = room.checked_sub(count.saturating_mul(size_of::<Entry>())).ok_or(MALFORMED)?;
        let mut heads = columns.bytes(Column::Keys);
        while !heads.is_empty() && self.keys.len() < count {
            self.add_key(extra::split_head(&mut heads).ok_or(MALFORMED)?);
        }
        self.texts.extend_from_slice(columns.bytes(Column::Texts));
        let keys = columns.read_narrow(Column::EntryKey, u32::BITS, places.take(count))?;
        for &key in keys {
            self.keys.get_mut(key as usize).ok_or(MALFORMED)?.entries += 1;
        }
        let head_bytes = self.keys.iter().map(|key| u64::from(key.len) * u64::from(key.entries));
        *room = (*room as u64).checked_sub(head_bytes.sum()).ok_or(MALFORMED)? as usize;
        columns.read(Column::EntryNumber, halves.take(count), numbers)?;
        self.count_from_first_numbers();
        let firsts = self.keys.iter().map(|key| key.entries as usize);
        for (key, end) in self.keys.iter().zip(firsts.skip(1).chain([count])) {
            restore(key, &mut numbers[key.entries as usize..end]);
        }
        let steps = columns.read_narrow(Column::EntryRow, u32::BITS, halves.take(count))?;

        // Which key comes next cannot be predicted, so this loop does not branch on it.
        let (mut row, mut text_at, mut all_steps, mut last_row) = (0_i64, 0_u64, 0, 0);
        self.list.extend(steps.iter().zip(keys).map(|(&step, &key)| {
            row += unzigzag(step.into());
            (all_steps, last_row) = (all_steps | step, last_row.max(row as u64));
            let info = &mut self.keys[key as usize];
            let number = numbers[info.entries as usize];
            info.entries += 1;
            let if_text = u64::from(info.body == Body::Text).wrapping_neg();
            let at = text_at & if_text;
            text_at = text_at.saturating_add(number & if_text);
            Entry { row: row as u32, key, number: at << 32 | number }
        }));
        if last_row >= rows as u64 || text_at > self.texts.len() as u64 {
            return Err(MALFORMED);
        }
        if all_steps & 1 != 0 {
            self.list.sort_by_key(|entry| entry.row);
        }
        Ok(())
    }

    /// Turns each key's count of entries into the place of its first number in the column.
    fn count_from_first_numbers(&mut self) {
        self.keys
            .iter_mut()
            .fold(0, |first, key| first + std::mem::replace(&mut key.entries, first));
    }
}

/// The entries of a section that is being built. Rows may get them in any order.
#[derive(Default)]
pub struct EntryWriter {
    entries: Entries,
    by_head: FxHashMap<Box<[u8]>, Key>,
    numbers: Vec<u64>,
    steps: Vec<u32>,
    bytes: usize,
}

impl EntryWriter {
    /// The key for entries that begin with `head`: a tag and, if that has one, its key with its end.
    /// It holds until the section is finished, and must get an entry.
    #[inline]
    pub fn key(&mut self, head: &[u8]) -> Key {
        match self.by_head.get(head) {
            Some(&known) => known,
            None => self.add_key(head),
        }
    }

    #[cold]
    fn add_key(&mut self, head: &[u8]) -> Key {
        let key = self.entries.add_key(head);
        self.by_head.insert(head.into(), key);
        key
    }

    /// Adds an entry whose body is a number, or nothing.
    #[inline(always)]
    pub fn push_number(&mut self, row: u32, Key(key): Key, number: u64) {
        let info = &mut self.entries.keys[key as usize];
        info.entries += 1;
        self.bytes += info.len as usize + 8;
        self.entries.list.push(Entry { row, key, number });
    }

    /// Adds an entry whose body is a text.
    #[inline]
    pub fn push_text(&mut self, row: u32, key: Key, text: &[u8]) {
        self.push_number(row, key, (self.entries.texts.len() as u64) << 32 | text.len() as u64);
        self.entries.texts.extend_from_slice(text);
        self.bytes += text.len();
    }

    /// Adds the entries of `extra`, up to the first that is malformed.
    pub fn push_extra(&mut self, row: u32, mut extra: &[u8]) {
        while let Some((head, body)) = extra::split_entry(&mut extra) {
            let key = self.key(head);
            match Body::of(head[0]) {
                Body::Text => self.push_text(row, key, body),
                _ => self.push_number(row, key, body.try_into().map_or(0, u64::from_le_bytes)),
            }
        }
    }

    /// About the length of all entries as extra bytes.
    pub fn bytes(&self) -> usize {
        self.bytes
    }

    /// Moves each row's last name to the front of its entries, where readers look for it. A zone
    /// may be renamed after it got a field or another name.
    fn put_names_first(&mut self) {
        let Some(&Key(name)) = self.by_head.get(&[extra::TAG_NAME][..]) else { return };
        let Entries { list, keys, texts, .. } = &mut self.entries;
        let mut first_untouched_row = 0;
        let is_in_order = list.iter().all(|entry| {
            let is_late = entry.key == name && entry.row < first_untouched_row;
            first_untouched_row = first_untouched_row.max(entry.row + 1);
            !is_late
        });
        if is_in_order {
            return;
        }
        list.sort_by_key(|entry| (entry.row, entry.key != name));
        list.dedup_by(|later, kept| {
            let is_renaming = later.key == name && later.row == kept.row;
            if is_renaming {
                *kept = *later;
                keys[name as usize].entries -= 1;
            }
            is_renaming
        });
        // The texts are stored in the order of their entries.
        let old = std::mem::take(texts);
        for entry in list.iter_mut().filter(|entry| keys[entry.key as usize].body == Body::Text) {
            let text = &old[(entry.number >> 32) as usize..][..entry.number as u32 as usize];
            entry.number = (texts.len() as u64) << 32 | text.len() as u64;
            texts.extend_from_slice(text);
        }
    }

    /// The extra bytes of each of `rows`, which are in order.
    pub fn extras_of(&mut self, rows: &[u32]) -> Vec<Vec<u8>> {
        self.put_names_first();
        let mut extras = vec![Vec::new(); rows.len()];
        let first = rows.first().copied().unwrap_or(u32::MAX);
        for entry in self.entries.list.iter().filter(|entry| entry.row >= first) {
            if let Ok(index) = rows.binary_search(&entry.row) {
                self.entries.write(entry, &mut extras[index]);
            }
        }
        extras
    }

    pub(super) fn finish(&mut self, out: &mut Payload) {
        self.put_names_first();
        let EntryWriter { entries, numbers, steps, .. } = self;
        if entries.list.is_empty() {
            return;
        }
        entries.count_from_first_numbers();
        numbers.resize(entries.list.len(), 0);
        steps.resize(entries.list.len(), 0);
        let mut last_row = 0;
        for (entry, step) in entries.list.iter().zip(steps.iter_mut()) {
            let key = &mut entries.keys[entry.key as usize];
            numbers[key.entries as usize] = entry.number;
            key.entries += 1;
            *step = zigzag(i64::from(entry.row) - last_row) as u32;
            last_row = entry.row.into();
        }
        entries.keys.iter().fold(0, |first, key| {
            shrink(key, &mut numbers[first..key.entries as usize]);
            key.entries as usize
        });
        out.put_halves(Column::EntryRow, steps, &[]);
        out.put_numbers(Column::EntryKey, entries.list.iter().map(|entry| entry.key.into()));
        out.put_numbers(Column::EntryNumber, numbers.iter().copied());
        out.put_bytes(Column::Keys, &entries.heads);
        out.put_bytes(Column::Texts, &entries.texts);
        entries.clear();
        self.by_head.clear();
        self.bytes = 0;
    }
}
