//! One event as JSON.

use std::collections::BTreeMap;
use std::hash::BuildHasher;
use std::io::Write;

use rustc_hash::FxBuildHasher;
use tickscope_wire::extra::{self, Imported, Link};

use super::own_keys::StandIns;
use super::{SITE_MEMBER, member_of};
use crate::model::catalog::{Metadata, is_further_key, phase};
use crate::model::json::{ARGS, clang, text, torch, write_arguments};
use crate::{Catalog, Event, Flags, Kind, Nanos};

/// Writes events, each behind a comma. What many events repeat is formatted once, beforehand.
pub(super) struct EventWriter<'a> {
    catalog: &'a Catalog,
    /// What is added to every time.
    shift: Nanos,
    /// The `pid` and `tid` of each thread.
    threads: Vec<Vec<u8>>,
    /// For zones that overlap, by thread and depth: their place in `threads`, behind the real ones.
    overlaps: BTreeMap<(u32, u16), u32>,
    /// The `name` and `cat` of each site.
    sites: Vec<Vec<u8>>,
}

impl<'a> EventWriter<'a> {
    pub(super) fn new(catalog: &'a Catalog, shift: Nanos, stand_ins: &StandIns) -> EventWriter<'a> {
        let real = (0..).zip(&catalog.threads).map(|(number, thread)| {
            (number, stand_ins.threads.get(&number).unwrap_or(&thread.tid))
        });
        let apart = stand_ins.overlaps.iter().map(|(&(thread, _), tid)| (thread, tid));
        let threads = real.chain(apart).map(|(thread, tid)| {
            let mut members = Vec::new();
            text::id_member(&mut members, "pid", &catalog.process_of(thread).pid);
            text::id_member(&mut members, "tid", tid);
            members
        });
        let overlaps =
            stand_ins.overlaps.keys().copied().zip(catalog.threads.len() as u32..).collect();
        let sites = catalog.sites.iter().map(|site| {
            let mut members = Vec::new();
            write_name(&mut members, &site.name, &site.category);
            members
        });
        EventWriter { catalog, shift, threads: threads.collect(), overlaps, sites: sites.collect() }
    }

    /// Writes the imported events that have no time, and the names that those do not give.
    pub(super) fn write_metadata(&self, out: &mut Vec<u8>) {
        for Metadata { thread, phase, name, members } in &self.catalog.metadata {
            self.write_imported(out, *phase, *thread, |out| {
                write_name_if_any(out, name, "");
                out.extend_from_slice(members.as_bytes());
            });
        }
        for (process, thread) in self.catalog.unstated_names() {
            out.extend_from_slice(b",\n{\"ph\":\"M\"");
            let (what, name) = match thread {
                Some(thread) => {
                    out.extend_from_slice(&self.threads[thread]);
                    ("thread", &self.catalog.threads[thread].name)
                }
                None => {
                    text::id_member(out, "pid", &process.pid);
                    ("process", &process.name)
                }
            };
            let _ = write!(out, r#","name":"{what}_name","args":{{"name":"#);
            text::string(out, name);
            out.extend_from_slice(b"}}");
        }
    }

    #[inline]
    pub(super) fn write(&self, out: &mut Vec<u8>, event: &Event, extra: &[u8]) {
        if event.kind != Kind::Zone {
            return self.write_other(out, event, extra);
        }
        let apart = event
            .flags
            .any(Flags::OVERLAPS)
            .then(|| self.overlaps.get(&(event.thread, event.depth)));
        self.open(out, b'X', apart.flatten().copied().unwrap_or(event.thread));
        match extra::name(extra) {
            Some(_) => {
                let name = clang::written_name(self.catalog, event, extra);
                write_name(out, name, self.catalog.category(event));
                self.write_site(out, event, extra);
            }
            None => out.extend_from_slice(&self.sites[event.site as usize]),
        }
        self.time(out, event.start);
        out.extend_from_slice(br#","dur":"#);
        text::micros(out, event.duration);
        if !extra.is_empty() || event.flags.any(Flags::UNFINISHED) {
            write_rest(out, event, extra);
        }
        out.push(b'}');
    }

    /// Names the site of an event whose run-time name would not lead to its place in the source.
    fn write_site(&self, out: &mut Vec<u8>, event: &Event, extra: &[u8]) {
        let site = &self.catalog.sites[event.site as usize];
        if !site.file.is_empty() && !site.name.is_empty() && extra::name(extra).is_some() {
            let _ = write!(out, r#","{SITE_MEMBER}":"#);
            text::string(out, &site.name);
        }
    }

    fn write_other(&self, out: &mut Vec<u8>, event: &Event, extra: &[u8]) {
        let (name, traits) = (self.catalog.name(event, extra), event.kind.traits());
        let category =
            if traits.category.is_empty() { self.catalog.category(event) } else { traits.category };
        let scope = match event.kind {
            Kind::Plot if is_further_key(extra) => return,
            // Spans need their parents, and are written in a pass of their own.
            Kind::Span => return,
            Kind::Plot => "",
            // Samples and descriptions have keys of their own in the file.
            Kind::Sample | Kind::Thread | Kind::Ending => return,
            Kind::Frame => r#","s":"p""#,
            Kind::Alloc | Kind::Free if name == torch::MEMORY => {
                return self.write_imported(out, b'i', event.thread, |out| {
                    write_name(out, name, self.catalog.category(event));
                    self.time(out, event.start);
                    write_rest(out, event, &extra::imported(extra).to_vec(None));
                });
            }
            Kind::Alloc | Kind::Free => &*format!(r#","id":"{:#x}""#, event.value),
            Kind::Flow => return self.write_flow(out, event, extra),
            Kind::Other => {
                return self.write_imported(out, phase(event), event.thread, |out| {
                    write_name_if_any(out, name, category);
                    self.time(out, event.start);
                    write_rest(out, event, extra);
                });
            }
            // These events are no zones, and may overlap some, so they go on tracks of their own.
            kind if traits.has_duration && kind != Kind::FoldedCalls => {
                let [beginning, end] = self.span(event, extra, 0);
                return out.extend([beginning, end].concat());
            }
            _ => r#","s":"t""#,
        };
        self.open(out, phase(event), event.thread);
        write_name(out, name, category);
        if event.kind == Kind::FoldedCalls {
            self.write_site(out, event, extra);
        }
        self.time(out, event.start);
        out.extend_from_slice(scope.as_bytes());
        write_rest(out, event, extra);
        out.push(b'}');
    }

    /// Writes an event's `pid`, `tid` and `ts`.
    pub(super) fn write_place(&self, out: &mut Vec<u8>, event: &Event) {
        out.extend_from_slice(&self.threads[event.thread as usize]);
        self.time(out, event.start);
    }

    fn write_flow(&self, out: &mut Vec<u8>, event: &Event, extra: &[u8]) {
        let (imported, own);
        let (category, members) = match extra::imported(extra) {
            Imported { members: "", .. } => {
                let Event { start, duration, value, site, thread, .. } = *event;
                let id = FxBuildHasher.hash_one((start, duration, value, site, thread)) >> 1;
                own = [format!(r#","id":"{id:#x}""#), format!(r#","id":"{id:#x}","bp":"e""#)];
                imported = Imported::default();
                (event.kind.traits().category, [&*own[0], &*own[1]])
            }
            // The events that this flow joins are stored apart, and give the flow again when they
            // are read.
            Imported { end_members: "", .. } => return,
            both => {
                imported = both;
                (self.catalog.category(event), [both.members, both.end_members])
            }
        };
        for (phase, thread, time, members, args) in [
            (b's', event.value as u32, event.start, members[0], imported.args),
            (b'f', event.thread, event.end(), members[1], imported.end_args),
        ] {
            self.open(out, phase, thread);
            write_name(out, self.catalog.name(event, extra), category);
            self.time(out, time);
            close(out, members, args);
        }
    }

    /// The beginning and the end of an event that is no zone. A recorded span is written under the
    /// id `track`.
    pub(super) fn span(&self, event: &Event, extra: &[u8], track: u64) -> [Vec<u8>; 2] {
        let (imported, process) =
            (extra::imported(extra), self.catalog.process_number(event.thread));
        let own = |id: String| (event.kind.traits().category, id, event.thread);
        let (category, id, end_thread) = match (event.kind, imported.members) {
            (Kind::Gap, _) => own(format!(r#","id":"gap-{}-{}""#, event.thread, event.start)),
            (Kind::Span, "") => own(format!(r#","id":"{process}-{track:x}""#)),
            (Kind::Span, _) => (
                self.catalog.category(event),
                String::new(),
                event.value.min(self.threads.len() as u64 - 1) as u32,
            ),
            _ => own(format!(r#","id":"{}-{}""#, event.thread, event.start)),
        };
        let begin = |out: &mut Vec<u8>, phase: u8, thread: u32, time: Nanos| {
            self.open(out, phase, thread);
            write_name(out, clang::written_name(self.catalog, event, extra), category);
            self.time(out, time);
            out.extend_from_slice(id.as_bytes());
        };
        let [mut first, mut last] = [(); 2].map(|()| Vec::with_capacity(160));
        begin(&mut first, b'b', event.thread, event.start);
        if event.kind == Kind::Span && imported.members.is_empty() {
            self.write_site(&mut first, event, extra);
            write_link(&mut first, Link::Span, event.value);
        }
        write_rest(&mut first, event, extra);
        first.push(b'}');
        begin(&mut last, b'e', end_thread, event.end());
        close(&mut last, imported.end_members, imported.end_args);
        [first, last]
    }

    /// Writes an imported event, which may lack any member, even its phase.
    fn write_imported(
        &self,
        out: &mut Vec<u8>,
        phase: u8,
        thread: u32,
        members: impl FnOnce(&mut Vec<u8>),
    ) {
        out.extend_from_slice(b",\n");
        let first_comma = out.len();
        if phase.is_ascii_graphic() {
            out.extend_from_slice(br#","ph":"#);
            text::string(out, char::from(phase).encode_utf8(&mut [0; 4]));
        }
        out.extend_from_slice(&self.threads[thread as usize]);
        members(out);
        match out.get_mut(first_comma) {
            Some(comma) => *comma = b'{',
            None => out.push(b'{'),
        }
        out.push(b'}');
    }

    #[inline]
    fn open(&self, out: &mut Vec<u8>, phase: u8, thread: u32) {
        let mut opening = *b",\n{\"ph\":\"?\"";
        opening[9] = phase;
        out.extend_from_slice(&opening);
        out.extend_from_slice(&self.threads[thread as usize]);
    }

    #[inline]
    fn time(&self, out: &mut Vec<u8>, time: Nanos) {
        out.extend_from_slice(br#","ts":"#);
        text::micros(out, time + self.shift);
    }
}

/// Ends an event with these members and arguments.
fn close(out: &mut Vec<u8>, members: &str, args: &str) {
    let key = if args.is_empty() { "" } else { ARGS };
    [members, key, args, "}"].iter().for_each(|part| out.extend_from_slice(part.as_bytes()));
}

fn write_name(out: &mut Vec<u8>, name: &str, category: &str) {
    if name.is_empty() {
        out.extend_from_slice(br#","name":"""#);
    }
    write_name_if_any(out, name, category);
}

fn write_name_if_any(out: &mut Vec<u8>, name: &str, category: &str) {
    for (key, value) in [(r#","name":"#, name), (r#","cat":"#, category)] {
        if !value.is_empty() {
            out.extend_from_slice(key.as_bytes());
            text::string(out, value);
        }
    }
}

fn write_link(out: &mut Vec<u8>, link: Link, number: u64) {
    let mut digits = itoa::Buffer::new();
    let parts = [",\"", member_of(link), "\":", digits.format(number)];
    parts.iter().for_each(|part| out.extend_from_slice(part.as_bytes()));
}

/// Writes the members that were imported and not modelled, the links, and `args`.
fn write_rest(out: &mut Vec<u8>, event: &Event, extra: &[u8]) {
    let imported = extra::imported(extra);
    out.extend_from_slice(imported.members.as_bytes());
    extra::links(extra).for_each(|(link, number)| write_link(out, link, number));
    write_arguments(out, event, extra, imported.args);
}
