//! An event's extra bytes: a list of entries, whose tags `docs/reference/formats.md` lists.
//!
//! An entry is a head and a body. The head is a tag, and for most tags a key. The tag's range tells
//! what the body is, so an entry of an unknown tag can be stepped over or carried along.
//!
//! Keys and texts are UTF-8 and end at a byte 0xFF, which UTF-8 never holds. So a writer can
//! stream a text whose length it does not know yet.

/// Ends a key or a text.
pub const TEXT_END: u8 = 0xff;
/// The tag of a field whose value is [`Value::Signed`].
pub const TAG_SIGNED: u8 = 0;
/// The tag of a field whose value is [`Value::Unsigned`].
pub const TAG_UNSIGNED: u8 = 1;
/// The tag of a field whose value is [`Value::Float`].
pub const TAG_FLOAT: u8 = 2;
/// The tag of a field that is false. A field that is true has the next tag.
pub const TAG_FALSE: u8 = 3;
/// The tag of a field whose value is [`Value::Text`].
pub const TAG_TEXT_FIELD: u8 = 5;
/// The tag of [`Entry::Name`].
pub const TAG_NAME: u8 = 6;
/// The tag of [`Entry::Text`].
pub const TAG_TEXT: u8 = 7;
/// The tag of [`Entry::Members`].
pub const TAG_MEMBERS: u8 = 8;
/// The tag of [`Entry::EndMembers`].
const TAG_END_MEMBERS: u8 = 9;
/// The tag of [`Entry::Args`].
pub const TAG_ARGS: u8 = 10;
/// The tag of [`Entry::EndArgs`].
pub(crate) const TAG_END_ARGS: u8 = 11;

/// A number that ties an event to a span. It is stored as an entry with this tag and an empty key.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Link {
    /// On a zone: the id of the span that it is a poll of.
    Span = 16,
    /// On a span: the id of its parent.
    Parent = 17,
    /// On a poll: the nanoseconds for which its task had been ready.
    Ready = 18,
    /// On a poll: the id of the span that woke its task.
    Waker = 19,
}

impl Link {
    /// Every link.
    pub const ALL: [Link; 4] = [Link::Span, Link::Parent, Link::Ready, Link::Waker];

    /// The head of the link's entry.
    #[inline(always)]
    pub fn head(self) -> [u8; 2] {
        [self as u8, TEXT_END]
    }

    /// The link's number in these extra bytes, if they have it.
    pub fn of(self, extra: &[u8]) -> Option<u64> {
        links(extra).find(|&(link, _)| link == self).map(|(_, number)| number)
    }

    /// Appends the link's entry to `sink`.
    #[inline(always)]
    pub fn write(self, number: u64, sink: &mut impl Sink) {
        sink.put(&self.head());
        sink.put(&number.to_le_bytes());
    }
}

/// What follows the head of an entry.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Body {
    /// The tag says it all.
    Nothing,
    /// Eight bytes.
    Number,
    /// A text with its end.
    Text,
}

impl Body {
    /// The body of the entries with this tag.
    #[inline(always)]
    pub fn of(tag: u8) -> Body {
        match tag {
            0..=2 | 16..=127 => Body::Number,
            3 | 4 => Body::Nothing,
            _ => Body::Text,
        }
    }
}

/// Takes the head of an entry off the front of `rest`.
#[inline]
pub(crate) fn split_head<'a>(rest: &mut &'a [u8]) -> Option<&'a [u8]> {
    let len = match rest.split_first()? {
        (TAG_NAME..=15, _) => 1,
        (_, key) => 2 + memchr::memchr(TEXT_END, key)?,
    };
    rest.split_off(..len)
}

/// Takes an entry off the front of `rest`. Returns its head, and its body without a text's end.
#[inline]
pub fn split_entry<'a>(rest: &mut &'a [u8]) -> Option<(&'a [u8], &'a [u8])> {
    let head = split_head(rest)?;
    let body = match Body::of(head[0]) {
        Body::Nothing => &[],
        Body::Number => rest.split_off(..8)?,
        Body::Text => rest.split_off(..=memchr::memchr(TEXT_END, rest)?)?.split_last()?.1,
    };
    Some((head, body))
}

/// The value of a field.
#[derive(Clone, Copy, Debug, PartialEq)]
#[allow(missing_docs)]
pub enum Value<'a> {
    Signed(i64),
    Unsigned(u64),
    Float(f64),
    Bool(bool),
    Text(&'a str),
}

/// One entry of an event's extra bytes.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Entry<'a> {
    /// A key and its value.
    Field(&'a str, Value<'a>),
    /// A name made at run time.
    Name(&'a str),
    /// The text of a message, or the cause of an ending.
    Text(&'a str),
    /// Members of an imported event that tickscope does not model, each behind a comma.
    Members(&'a str),
    /// The unmodelled members of the JSON event that ended an imported event.
    EndMembers(&'a str),
    /// The `args` of an imported event.
    Args(&'a str),
    /// The `args` of the JSON event that ended an imported event.
    EndArgs(&'a str),
}

/// Where entries are written.
pub trait Sink {
    /// Appends bytes.
    fn put(&mut self, bytes: &[u8]);

    /// Appends a key or a text, with its end.
    #[inline(always)]
    fn put_text(&mut self, text: &str) {
        self.put(text.as_bytes());
        self.put(&[TEXT_END]);
    }
}

impl Sink for Vec<u8> {
    #[inline]
    fn put(&mut self, bytes: &[u8]) {
        self.extend_from_slice(bytes);
    }
}

impl Entry<'_> {
    /// Appends this entry to `sink`.
    #[inline(always)]
    pub fn write(self, sink: &mut impl Sink) {
        let (tag, text) = match self {
            Entry::Field(key, Value::Signed(_)) => (TAG_SIGNED, key),
            Entry::Field(key, Value::Unsigned(_)) => (TAG_UNSIGNED, key),
            Entry::Field(key, Value::Float(_)) => (TAG_FLOAT, key),
            Entry::Field(key, Value::Bool(truth)) => (TAG_FALSE + u8::from(truth), key),
            Entry::Field(key, Value::Text(_)) => (TAG_TEXT_FIELD, key),
            Entry::Name(text) => (TAG_NAME, text),
            Entry::Text(text) => (TAG_TEXT, text),
            Entry::Members(text) => (TAG_MEMBERS, text),
            Entry::EndMembers(text) => (TAG_END_MEMBERS, text),
            Entry::Args(text) => (TAG_ARGS, text),
            Entry::EndArgs(text) => (TAG_END_ARGS, text),
        };
        sink.put(&[tag]);
        sink.put_text(text);
        match self {
            Entry::Field(_, Value::Signed(number)) => sink.put(&number.to_le_bytes()),
            Entry::Field(_, Value::Unsigned(number)) => sink.put(&number.to_le_bytes()),
            Entry::Field(_, Value::Float(number)) => sink.put(&number.to_le_bytes()),
            Entry::Field(_, Value::Text(text)) => sink.put_text(text),
            _ => {}
        }
    }

    /// This entry alone, as extra bytes.
    pub fn to_vec(self) -> Vec<u8> {
        let mut bytes = Vec::new();
        self.write(&mut bytes);
        bytes
    }
}

/// The entries of `extra`, less those that this build cannot read.
pub fn entries(mut extra: &[u8]) -> impl Iterator<Item = Entry<'_>> {
    let all = std::iter::from_fn(move || split_entry(&mut extra)).fuse();
    all.filter_map(|(head, body)| read_entry(head, body))
}

/// The links of `extra`, each with its number.
pub fn links(mut extra: &[u8]) -> impl Iterator<Item = (Link, u64)> {
    std::iter::from_fn(move || split_entry(&mut extra)).fuse().filter_map(|(head, body)| {
        let link = Link::ALL.into_iter().find(|&link| link as u8 == head[0])?;
        Some((link, u64::from_le_bytes(body.try_into().ok()?)))
    })
}

/// The name made at run time that `extra` holds, if any.
#[inline]
pub fn name(extra: &[u8]) -> Option<&str> {
    // Writers put a name first, which keeps this cheap for the many events without one.
    match extra {
        [TAG_NAME, ..] => str::from_utf8(split_entry(&mut &*extra)?.1).ok(),
        _ => None,
    }
}

/// Splits `extra` behind the entry of its name. The first part is empty if it has none.
pub fn split_name(extra: &[u8]) -> (&[u8], &[u8]) {
    let mut rest = extra;
    let has_name = extra.first() == Some(&TAG_NAME) && split_entry(&mut rest).is_some();
    extra.split_at(if has_name { extra.len() - rest.len() } else { 0 })
}

/// The message text that `extra` holds, if any.
pub fn text(extra: &[u8]) -> Option<&str> {
    entries(extra).find_map(|entry| match entry {
        Entry::Text(text) => Some(text),
        _ => None,
    })
}

/// The JSON that an imported event keeps. What it lacks is empty.
#[derive(Clone, Copy, Debug, Default)]
#[allow(missing_docs)] // Each is the entry of that name.
pub struct Imported<'a> {
    pub members: &'a str,
    pub args: &'a str,
    pub end_members: &'a str,
    pub end_args: &'a str,
}

/// The JSON that `extra` holds.
pub fn imported(extra: &[u8]) -> Imported<'_> {
    entries(extra).fold(Imported::default(), |found, entry| match entry {
        Entry::Members(members) => Imported { members, ..found },
        Entry::Args(args) => Imported { args, ..found },
        Entry::EndMembers(end_members) => Imported { end_members, ..found },
        Entry::EndArgs(end_args) => Imported { end_args, ..found },
        _ => found,
    })
}

impl Imported<'_> {
    /// The extra bytes of an event with this JSON, and with `name` if that is made at run time.
    pub fn to_vec(self, name: Option<&str>) -> Vec<u8> {
        let mut bytes = name.map_or_else(Vec::new, |name| Entry::Name(name).to_vec());
        let entries = [
            (Entry::Members(self.members), self.members),
            (Entry::Args(self.args), self.args),
            (Entry::EndMembers(self.end_members), self.end_members),
            (Entry::EndArgs(self.end_args), self.end_args),
        ];
        entries
            .iter()
            .filter(|(_, json)| !json.is_empty())
            .for_each(|(entry, _)| entry.write(&mut bytes));
        bytes
    }

    /// `extra`, with this JSON in place of its own.
    pub fn replacing_in(self, extra: &[u8]) -> Vec<u8> {
        let mut bytes = self.to_vec(name(extra));
        copy_entries(extra, &mut bytes, |head| {
            !matches!(head[0], TAG_NAME | TAG_MEMBERS..=TAG_END_ARGS)
        });
        bytes
    }
}

/// Appends the entries of `extra` whose heads are wanted to `out`.
pub fn copy_entries(mut extra: &[u8], out: &mut Vec<u8>, is_wanted: impl Fn(&[u8]) -> bool) {
    let mut entry = extra;
    while let Some((head, _)) = split_entry(&mut extra) {
        if is_wanted(head) {
            out.extend_from_slice(&entry[..entry.len() - extra.len()]);
        }
        entry = extra;
    }
}

/// The key of the entry with this head, if that is a field.
pub fn field_key(head: &[u8]) -> Option<&[u8]> {
    (head[0] <= TAG_TEXT_FIELD).then(|| &head[1..head.len() - 1])
}

/// The value of the last field named `key`.
pub fn field<'a>(extra: &'a [u8], key: &str) -> Option<Value<'a>> {
    let matching = entries(extra).filter_map(|entry| match entry {
        Entry::Field(found, value) if found == key => Some(value),
        _ => None,
    });
    matching.last()
}

#[inline]
fn read_entry<'a>(head: &'a [u8], body: &'a [u8]) -> Option<Entry<'a>> {
    let text = || str::from_utf8(body).ok();
    let number = || body.try_into().ok().map(u64::from_le_bytes);
    let field = |value| Some(Entry::Field(str::from_utf8(&head[1..head.len() - 1]).ok()?, value));
    match head[0] {
        TAG_SIGNED => field(Value::Signed(number()? as i64)),
        TAG_UNSIGNED => field(Value::Unsigned(number()?)),
        TAG_FLOAT => field(Value::Float(f64::from_bits(number()?))),
        tag @ (TAG_FALSE | 4) => field(Value::Bool(tag != TAG_FALSE)),
        TAG_TEXT_FIELD => field(Value::Text(text()?)),
        TAG_NAME => text().map(Entry::Name),
        TAG_TEXT => text().map(Entry::Text),
        TAG_MEMBERS => text().map(Entry::Members),
        TAG_END_MEMBERS => text().map(Entry::EndMembers),
        TAG_ARGS => text().map(Entry::Args),
        TAG_END_ARGS => text().map(Entry::EndArgs),
        _ => None,
    }
}
