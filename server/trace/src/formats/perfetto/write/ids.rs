//! The ids that processes, threads and their tracks are written with.

use std::borrow::Cow;
use std::collections::BTreeMap;

use anyhow::Result;
use rustc_hash::FxHashSet;

use super::sequence::{describe, timeless};
use crate::formats::json::own_keys::{self, OwnKeys, StandIns};
use crate::formats::perfetto::schema::{chrome_events, packet, process, thread, track};
use crate::formats::perfetto::wire::Message;
use crate::model::catalog::{FIRST_MADE_UP_ID, Id};
use crate::{Catalog, Event, Flags, Nanos, Trace};

/// Tracks are numbered from one: the threads, the processes, and then the threads that are made up for
/// zones which overlap.
pub(super) struct Ids<'a> {
    /// The trace's catalog, with a `pid` for each process that the format can hold.
    catalog: Cow<'a, Catalog>,
    /// The `tid` of each thread. It is `None` for a thread that is its process as a whole, and is
    /// written on the process's track.
    tids: Vec<Option<i64>>,
    stand_ins: StandIns,
    overlap_tracks: BTreeMap<(u32, u16), u64>,
    /// What is added to every time, since none may be negative.
    pub shift: Nanos,
}

/// The id, if the format can hold it. Zero would be the kernel's idle task.
fn fitting(id: &Id) -> Option<i64> {
    id.number().filter(|id| (1..=i32::MAX.into()).contains(id))
}

impl<'a> Ids<'a> {
    pub(super) fn new(trace: &'a Trace) -> Ids<'a> {
        let (original, totals) = (trace.catalog(), trace.totals());
        let (mut catalog, mut stand_ins) = (Cow::Borrowed(original), StandIns::default());
        let used = original.processes.iter().map(|it| &it.pid);
        let used: FxHashSet<_> = used.chain(original.threads.iter().map(|it| &it.tid)).collect();
        let mut unused = (FIRST_MADE_UP_ID..).filter(|id| !used.contains(&Id::Number(*id)));
        let mut make_up = || unused.next().unwrap_or_default();

        for (number, process) in original.processes.iter().enumerate() {
            if fitting(&process.pid).is_none() {
                let pid = make_up();
                catalog.to_mut().processes[number].pid = Id::Number(pid);
                stand_ins.real_pids.extend(process.pid.number().map(|real| (pid, real)));
            }
        }
        let tids = (0..).zip(&original.threads).map(|(number, thread)| match thread.tid {
            Id::Missing if totals.threads[number as usize].zones == 0 => None,
            _ => fitting(&thread.tid).or_else(|| {
                let tid = make_up();
                stand_ins.threads.extend(thread.tid.number().map(|_| (number, Id::Number(tid))));
                if thread.tid.number().is_none() {
                    catalog.to_mut().threads[number as usize].tid = Id::Number(tid);
                }
                Some(tid)
            }),
        });
        let tids = tids.collect();
        stand_ins.overlaps =
            totals.overlaps.iter().map(|&it| (it, Id::Number(make_up()))).collect();
        let first = (1 + original.threads.len() + original.processes.len()) as u64;
        let overlap_tracks = totals.overlaps.iter().copied().zip(first..).collect();
        let shift = (-totals.start).clamp(0, Event::MAX_TIME);
        Ids { catalog, tids, stand_ins, overlap_tracks, shift }
    }

    /// The number of the tracks of threads and processes.
    pub(super) fn tracks(&self) -> usize {
        self.tids.len() + self.catalog.processes.len() + self.overlap_tracks.len()
    }

    pub(super) fn pid(&self, thread: u32) -> i64 {
        self.catalog.process_of(thread).pid.number().unwrap_or_default()
    }

    pub(super) fn tid(&self, thread: u32) -> Option<i64> {
        self.tids[thread as usize]
    }

    pub(super) fn process_track(&self, thread: u32) -> u64 {
        1 + self.tids.len() as u64 + u64::from(self.catalog.process_number(thread))
    }

    #[inline]
    pub(super) fn thread_track(&self, thread: u32) -> u64 {
        self.tid(thread).map_or_else(|| self.process_track(thread), |_| 1 + u64::from(thread))
    }

    /// The track of a zone. One that outlasts another that it began in cannot be on that one's
    /// track.
    #[inline]
    pub(super) fn zone_track(&self, zone: &Event) -> u64 {
        let apart = || self.overlap_tracks.get(&(zone.thread, zone.depth)).copied();
        let apart = zone.flags.any(Flags::OVERLAPS).then(apart).flatten();
        apart.unwrap_or_else(|| self.thread_track(zone.thread))
    }

    /// Writes what track events have no place for, and the descriptors of all these tracks.
    pub(super) fn describe(&self, out: &mut Message) -> Result<()> {
        let keys = OwnKeys::of(&self.catalog, self.shift, &self.stand_ins).unwrap_or_default();
        let json = serde_json::to_string(&keys)?;
        timeless(out, packet::CHROME_EVENTS, |bundle| {
            bundle.nested(chrome_events::METADATA, |item| {
                item.bytes(chrome_events::NAME, own_keys::KEY);
                item.bytes(chrome_events::TEXT, json);
            });
        });
        for (uuid, it) in (1 + self.tids.len() as u64..).zip(&self.catalog.processes) {
            describe(out, uuid, |track| {
                track.nested(track::PROCESS, |process| {
                    process.number(process::PID, it.pid.number().unwrap_or_default() as u64);
                    process.text(process::NAME, &it.name);
                });
            });
        }
        let real = (0..).zip(&self.tids).map(|(thread, tid)| (1 + u64::from(thread), thread, *tid));
        let apart = self
            .overlap_tracks
            .iter()
            .map(|(place, uuid)| (*uuid, place.0, self.stand_ins.overlaps[place].number()));
        for (uuid, number, tid) in real.chain(apart) {
            let Some(tid) = tid else { continue };
            describe(out, uuid, |track| {
                track.nested(track::THREAD, |thread| {
                    thread.number(thread::PID, self.pid(number) as u64);
                    thread.number(thread::TID, tid as u64);
                    thread.text(thread::NAME, &self.catalog.threads[number as usize].name);
                });
            });
        }
        Ok(())
    }
}
