//! One event as JSON.

use std::io::Write;

use tickscope_wire::extra::{self, Entry, Value};

use super::{
    FRAME_CATEGORY, GAP_CATEGORY, LIFETIME_CATEGORY, MESSAGE_CATEGORY, UNFINISHED_ARGUMENT, text,
};
use crate::catalog::LEVELS;
use crate::{Catalog, Event, Flags, Kind, Nanos};

/// Writes events, each behind a comma. What many events repeat is formatted once, beforehand.
pub struct EventWriter<'a> {
    catalog: &'a Catalog,
    /// Added to every time.
    shift: Nanos,
    /// The `pid` and `tid` of each thread.
    threads: Vec<Vec<u8>>,
    /// The `name` and `cat` of each site.
    sites: Vec<Vec<u8>>,
}

impl<'a> EventWriter<'a> {
    pub fn new(catalog: &'a Catalog, shift: Nanos) -> EventWriter<'a> {
        let threads = catalog.threads.iter().map(|thread| {
            let mut members = Vec::new();
            text::id_member(&mut members, "pid", &catalog.processes[thread.process as usize].pid);
            text::id_member(&mut members, "tid", &thread.tid);
            members
        });
        let sites = catalog.sites.iter().map(|site| {
            let mut members = Vec::new();
            write_name(&mut members, &site.name, &site.category);
            members
        });
        EventWriter { catalog, shift, threads: threads.collect(), sites: sites.collect() }
    }

    pub fn write_names(&self, out: &mut Vec<u8>) {
        let mut name = |what: &str, ids: &[u8], name: &str| {
            // Perfetto counts an empty name as an error.
            if !name.is_empty() {
                out.extend_from_slice(&[b",\n{\"ph\":\"M\"", ids].concat());
                let _ = write!(out, r#","name":"{what}","args":{{"name":"#);
                text::string(out, name);
                out.extend_from_slice(b"}}");
            }
        };
        for process in &self.catalog.processes {
            let mut pid = Vec::new();
            text::id_member(&mut pid, "pid", &process.pid);
            name("process_name", &pid, &process.name);
        }
        for (thread, ids) in self.catalog.threads.iter().zip(&self.threads) {
            name("thread_name", ids, &thread.name);
        }
    }

    #[inline]
    pub fn write(&self, out: &mut Vec<u8>, event: &Event, extra: &[u8]) {
        if event.kind != Kind::ZONE {
            return self.write_other(out, event, extra);
        }
        self.open(out, b'X', event);
        match extra::name(extra) {
            Some(name) => write_name(out, name, &self.catalog.sites[event.site as usize].category),
            None => out.extend_from_slice(&self.sites[event.site as usize]),
        }
        self.time(out, event.start);
        out.extend_from_slice(br#","dur":"#);
        text::micros(out, event.duration);
        if !extra.is_empty() || event.flags.any(Flags::UNFINISHED) {
            write_arguments(out, event, extra, &[]);
        }
        out.push(b'}');
    }

    fn write_other(&self, out: &mut Vec<u8>, event: &Event, extra: &[u8]) {
        let name = self.catalog.name(event, extra);
        let begin = |out: &mut Vec<u8>, phase: u8, category: &str, time: Nanos| {
            self.open(out, phase, event);
            write_name(out, name, category);
            self.time(out, time);
        };
        match event.kind {
            Kind::PLOT => {
                begin(out, b'C', "", event.start);
                write_arguments(out, event, extra, &[("value", Value::Float(event.plot_value()))]);
            }
            Kind::MESSAGE => {
                begin(out, b'i', MESSAGE_CATEGORY, event.start);
                out.extend_from_slice(br#","s":"t""#);
                let level = LEVELS.get(event.value as usize).filter(|_| event.value != 0);
                write_arguments(
                    out,
                    event,
                    extra,
                    level.map(|level| ("level", Value::Text(level))).as_slice(),
                );
            }
            Kind::FRAME => {
                begin(out, b'i', FRAME_CATEGORY, event.start);
                out.extend_from_slice(br#","s":"p""#);
            }
            // A gap is no zone, and may overlap some, so it goes on a track of its own.
            Kind::LIFETIME | Kind::GAP => {
                let (category, id, own): (_, _, &[_]) = match event.kind {
                    Kind::GAP => {
                        let id = format!("gap-{}-{}", event.thread, event.start);
                        (GAP_CATEGORY, id, &[("dropped_zones", Value::Unsigned(event.value))])
                    }
                    _ => {
                        let process = self.catalog.threads[event.thread as usize].process;
                        (LIFETIME_CATEGORY, format!("{process}-{:x}", event.value), &[])
                    }
                };
                begin(out, b'b', category, event.start);
                let _ = write!(out, r#","id":"{id}""#);
                write_arguments(out, event, extra, own);
                out.push(b'}');
                begin(out, b'e', category, event.end());
                let _ = write!(out, r#","id":"{id}""#);
            }
            _ => return,
        }
        out.push(b'}');
    }

    #[inline]
    fn open(&self, out: &mut Vec<u8>, phase: u8, event: &Event) {
        let mut opening = *b",\n{\"ph\":\"?\"";
        opening[9] = phase;
        out.extend_from_slice(&opening);
        out.extend_from_slice(&self.threads[event.thread as usize]);
    }

    #[inline]
    fn time(&self, out: &mut Vec<u8>, time: Nanos) {
        out.extend_from_slice(br#","ts":"#);
        text::micros(out, time + self.shift);
    }
}

fn write_name(out: &mut Vec<u8>, name: &str, category: &str) {
    out.extend_from_slice(br#","name":"#);
    text::string(out, name);
    if !category.is_empty() {
        out.extend_from_slice(br#","cat":"#);
        text::string(out, category);
    }
}

/// Writes `args`, if there are any: the mark of an unfinished event, `own`, and the event's fields.
fn write_arguments(out: &mut Vec<u8>, event: &Event, extra: &[u8], own: &[(&str, Value<'_>)]) {
    let fields = extra::entries(extra).filter_map(|entry| match entry {
        Entry::Field(key, value) => Some((key, value)),
        _ => None,
    });
    // Of two fields with one key, the later counts.
    let mut fields: Vec<_> = fields.enumerate().collect();
    fields.sort_by_key(|&(place, (key, _))| (key, std::cmp::Reverse(place)));
    fields.dedup_by_key(|(_, (key, _))| *key);
    fields.sort_by_key(|&(place, _)| place);

    let mut separator: &[u8] = br#","args":{"#;
    let mut separate =
        |out: &mut Vec<u8>| out.extend_from_slice(std::mem::replace(&mut separator, b","));
    if event.flags.any(Flags::UNFINISHED) {
        separate(out);
        out.extend_from_slice(UNFINISHED_ARGUMENT.as_bytes());
    }
    for &(key, value) in own.iter().chain(fields.iter().map(|(_, field)| field)) {
        separate(out);
        text::string(out, key);
        out.push(b':');
        text::value(out, value);
    }
    if separator == b"," {
        out.push(b'}');
    }
}
