//! The members beside `traceEvents`. One may be gigabytes long, so they wait in a scratch file.

use std::fs::File;
use std::io::{BufReader, Read, Seek, SeekFrom, Take};

use anyhow::{Context, Result, bail, ensure};

use crate::formats::json::BASE_TIME_KEY;
use crate::formats::json::own_keys::{self, OwnKeys};
use crate::index::Writer;
use crate::io::output::scratch_file;
use crate::io::positioned::FileExt;
use crate::model::catalog::Attachment;
use crate::model::json::scan::{self, Scan, Stop};
use crate::{Event, Nanos};

const MAX_MEMBERS: usize = 10_000;
/// A longer value goes to a scratch file while it is being read.
const MAX_IN_MEMORY: usize = 32 << 20;
const PIECE: usize = 1 << 20;

/// A value that is being read.
pub(super) struct Value {
    key: String,
    offset: u64,
    /// The value's text, or its newest part if it is too long for memory.
    text: Vec<u8>,
    overflow: Option<(File, u64)>,
    depth: u64,
    in_string: bool,
    is_escaped: bool,
}

impl Value {
    pub(super) fn new(key: String, offset: u64) -> Value {
        Value {
            key,
            offset,
            text: Vec::new(),
            overflow: None,
            depth: 0,
            in_string: false,
            is_escaped: false,
        }
    }

    /// Takes what belongs to the value. Returns its length, and whether the value has ended.
    pub(super) fn take(&mut self, text: &[u8]) -> Result<(usize, bool)> {
        let end = text.iter().position(|&byte| self.ends_before(byte));
        let used = end.unwrap_or(text.len());
        self.text.extend_from_slice(&text[..used]);
        if self.overflow.is_none() && self.text.len() > MAX_IN_MEMORY {
            self.overflow = Some((scratch_file()?, 0));
        }
        if let Some((file, len)) = &mut self.overflow {
            file.write_all_at(&self.text, *len)?;
            *len += std::mem::take(&mut self.text).len() as u64;
        }
        Ok((used, end.is_some()))
    }

    #[inline]
    fn ends_before(&mut self, byte: u8) -> bool {
        match byte {
            _ if self.is_escaped => self.is_escaped = false,
            b'"' => self.in_string = !self.in_string,
            _ if self.in_string => self.is_escaped = byte == b'\\',
            b',' | b'}' | b']' if self.depth == 0 => return true,
            b'{' | b'[' => self.depth += 1,
            b'}' | b']' => self.depth -= 1,
            _ => {}
        }
        false
    }
}

#[derive(Default)]
pub(super) struct TopLevel {
    pub attachments: Vec<Attachment>,
    pub own_keys: OwnKeys,
    /// The Unix time at which `ts` is zero, if a member tells.
    pub epoch: Option<Nanos>,
    /// The rank and the machine that PyTorch says the file is of.
    pub rank: Option<u32>,
    pub host: String,
    /// The values of the attachments, one after another.
    values: Option<File>,
    len: u64,
}

impl TopLevel {
    pub(super) fn has(&self, key: &str) -> bool {
        self.attachments.iter().any(|attachment| attachment.key == key)
    }

    /// Reads the value of a member. One reader must be done before the next is made.
    pub(super) fn value(&self, key: &str) -> Result<Option<BufReader<Take<&File>>>> {
        let number = self.attachments.iter().position(|attachment| attachment.key == key);
        let Some((number, mut values)) = number.zip(self.values.as_ref()) else { return Ok(None) };
        values.seek(SeekFrom::Start(
            self.attachments[..number].iter().map(|before| before.len).sum(),
        ))?;
        Ok(Some(BufReader::new(values.take(self.attachments[number].len))))
    }

    pub(super) fn add(&mut self, value: Value) -> Result<()> {
        let Value { key, offset, mut text, overflow, .. } = value;
        ensure!(
            self.attachments.len() < MAX_MEMBERS && key.len() <= 4096,
            "at byte {offset}: past the limit of {MAX_MEMBERS} top-level keys of 4 KiB each"
        );
        if let Some((mut file, _)) = overflow {
            file.rewind()?;
            let checked =
                serde_json::from_reader::<_, serde::de::IgnoredAny>(BufReader::new(&file));
            checked.with_context(|| {
                format!("in the value of `{key}`, which begins at byte {offset}")
            })?;
            file.rewind()?;
            return self.attach(key, file);
        }
        text.push(b' ');
        let (mut scan, mut json) = (Scan::new(&text), Vec::new());
        let cause = match (scan.copy_value(&mut json), scan.peek()) {
            (Ok(()), Err(_)) => None,
            (Ok(()), Ok(_)) => Some("expected `,` or `}`"),
            (Err(Stop::Broken(cause)), _) => Some(cause),
            (Err(Stop::Incomplete), _) => Some("expected a value"),
        };
        if let Some(cause) = cause {
            bail!("at byte {}: {cause}", offset + scan.at as u64);
        }
        if self.understand(&key, str::from_utf8(&json)?) {
            Ok(())
        } else {
            self.attach(key, &*json)
        }
    }

    /// Takes from a member what tickscope models. Returns true if export will write it again.
    fn understand(&mut self, key: &str, json: &str) -> bool {
        let time = |token: &[u8]| {
            let text = scan::decode(token);
            let float = text.parse::<f64>().ok().filter(|float| float.is_finite())?;
            // An integer keeps the digits that a float would round away.
            Some(text.parse().unwrap_or(float as Nanos))
                .filter(|time| (0..=Event::MAX_TIME).contains(time))
        };
        match key {
            own_keys::KEY => {
                return OwnKeys::parse(json).map(|keys| self.own_keys = keys).is_ok();
            }
            BASE_TIME_KEY => {
                return time(json.as_bytes()).map(|epoch| self.epoch = Some(epoch)).is_some();
            }
            "viztracer_metadata" => {
                self.epoch = self.epoch.or(scan::member(json, BASE_TIME_KEY).and_then(time))
            }
            "distributedInfo" => {
                self.rank = scan::member(json, "rank").and_then(|it| scan::decode(it).parse().ok())
            }
            "host_name" if json.starts_with('"') => {
                self.host = scan::decode(json.as_bytes()).into_owned()
            }
            // Clang writes this member, in microseconds.
            "beginningOfTime" => self.epoch = self.epoch.or(scan::nanos(json.as_bytes()).ok()),
            _ => {}
        }
        false
    }

    fn attach(&mut self, key: String, value: impl Read) -> Result<()> {
        let values = match &mut self.values {
            Some(values) => values,
            none => none.insert(scratch_file()?),
        };
        let (start, mut checksum) = (self.len, crc32fast::Hasher::new());
        each_piece(value, |piece| {
            values.write_all_at(piece, self.len)?;
            checksum.update(piece);
            self.len += piece.len() as u64;
            Ok(())
        })?;
        self.attachments.push(Attachment {
            key,
            len: self.len - start,
            checksum: checksum.finalize(),
        });
        Ok(())
    }

    /// Copies the values of the attachments into the trace.
    pub(super) fn write(&self, writer: &mut Writer) -> Result<()> {
        let Some(mut values) = self.values.as_ref() else { return Ok(()) };
        values.seek(SeekFrom::Start(0))?;
        for (number, attachment) in self.attachments.iter().enumerate() {
            each_piece(values.take(attachment.len), |piece| writer.attach(number, piece))?;
        }
        Ok(())
    }
}

fn each_piece(mut source: impl Read, mut take: impl FnMut(&[u8]) -> Result<()>) -> Result<()> {
    let mut piece = Vec::new();
    while source.by_ref().take(PIECE as u64).read_to_end(&mut piece)? > 0 {
        take(&piece)?;
        piece.clear();
    }
    Ok(())
}
