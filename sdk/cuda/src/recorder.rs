//! Puts CUPTI's records on tracks, and ties each piece of work to its call by an arrow.
//!
//! The names of tracks and the categories are those that the collector knows devices by.

use std::collections::{BTreeMap, VecDeque};

use rustc_hash::FxHashMap;
use tickscope::__private::foreign::{self, Loss, Place, Registration, SiteId, Track};

use crate::records::{Lane, Name, Record, kind};

/// How many calls are remembered for their work, and how much work waits for its call. Either may come first.
const REMEMBERED: usize = 1 << 18;
const MAX_WAITING: usize = 1 << 15;

/// A call, or work whose call is not known yet.
#[derive(Clone, Copy, Default)]
struct End {
    correlation: u32,
    /// The number of its track, which is zero for none.
    track: u32,
    time: u64,
}

pub struct Recorder {
    tracks: BTreeMap<Lane, Track>,
    sites: FxHashMap<Name, u32>,
    /// By the lower bits of their correlation.
    calls: Vec<End>,
    waiting: VecDeque<End>,
    /// Gives the text of a kernel's or a call's name.
    spell: fn(Name) -> String,
}

/// A kernel's name as its source has it.
fn demangled(name: String) -> String {
    cpp_demangle::Symbol::new(&name).ok().and_then(|symbol| symbol.demangle().ok()).unwrap_or(name)
}

impl Recorder {
    pub fn new(spell: fn(Name) -> String) -> Recorder {
        Recorder {
            tracks: Default::default(),
            sites: Default::default(),
            calls: vec![End::default(); REMEMBERED],
            waiting: Default::default(),
            spell,
        }
    }

    fn site(&mut self, name: Name) -> Option<SiteId> {
        const DIRECTIONS: [&str; 11] =
            ["", "HtoD", "DtoH", "HtoA", "AtoH", "AtoA", "AtoD", "DtoA", "DtoD", "HtoH", "PtoP"];
        const WAITS: [&str; 5] =
            ["Sync", "Event Sync", "Stream Wait Event", "Stream Sync", "Context Sync"];
        if let Some(site) = self.sites.get(&name).and_then(|&number| SiteId::if_current(number)) {
            return Some(site);
        }
        let (text, category) = match name {
            Name::Kernel(_) => (demangled((self.spell)(name)), "kernel"),
            Name::Copy(direction) => (
                format!("Memcpy {}", DIRECTIONS.get(usize::from(direction)).unwrap_or(&"")),
                "gpu_memcpy",
            ),
            Name::Fill => ("Memset".into(), "gpu_memset"),
            Name::Call(kind::DRIVER, _) => ((self.spell)(name), "cuda_driver"),
            Name::Call(..) => ((self.spell)(name), "cuda_runtime"),
            Name::Wait(what) => {
                (WAITS.get(what as usize).unwrap_or(&WAITS[0]).to_string(), "cuda_wait")
            }
        };
        let place =
            Place { name: text.as_bytes(), category: category.as_bytes(), ..Place::default() };
        place.find(Loss::Zone).inspect(|site| _ = self.sites.insert(name, site.number()))
    }

    pub fn record(&mut self, records: &mut Vec<Record>) {
        // CUPTI gives no times to work that had not ended at the exit.
        records
            .extract_if(.., |it| it.start == 0 || it.end < it.start)
            .for_each(|_| foreign::lose(Loss::Zone));
        records.sort_by_key(|record| record.lane);
        for records in records.chunk_by(|a, b| a.lane == b.lane) {
            let mut zones =
                Vec::from_iter(records.iter().map(|record| (self.site(record.name), record)));
            let lane = records[0].lane;
            let track = self.tracks.entry(lane).or_insert_with(|| {
                Track::on_the_hosts_clock(&match lane {
                    Lane::Calls { thread } => format!("CUDA calls of thread {thread}"),
                    Lane::Waits => "CUDA waits".into(),
                    Lane::Stream { device, stream } => format!("GPU {device} / stream {stream}"),
                })
            });
            let fields = |(_, it): &(_, &Record)| {
                [("correlation", it.correlation.into()), it.details[0], it.details[1]]
            };
            track.record_with(&mut zones, |(_, it)| (it.start, it.end), |(site, _)| *site, fields);
            let track = track.id(Loss::Other).map_or(0, SiteId::number);
            let ends =
                records.iter().map(|it| End { correlation: it.correlation, track, time: it.start });
            match lane {
                Lane::Calls { .. } => {
                    ends.for_each(|call| self.calls[call.correlation as usize % REMEMBERED] = call)
                }
                Lane::Waits => {}
                Lane::Stream { .. } => self.waiting.extend(ends),
            }
        }
        self.draw_arrows();
    }

    fn draw_arrows(&mut self) {
        static ARROW: Registration = Registration::new();
        let place = Place { name: b"launch", ..Place::default() };
        let site = foreign::site_id(&ARROW, Loss::Other, |define| define(place));
        self.waiting.retain(|work| {
            let call = self.calls[work.correlation as usize % REMEMBERED];
            let is_found = call.correlation == work.correlation && call.track != 0;
            let tracks = SiteId::if_current(call.track).zip(SiteId::if_current(work.track));
            if let Some((site, (from, to))) = site.zip(tracks).filter(|_| is_found) {
                Track::draw_arrow(site, (from, call.time), (to, work.time));
            }
            !is_found
        });
        let too_many = self.waiting.len().saturating_sub(MAX_WAITING);
        self.waiting.drain(..too_many).for_each(|_| foreign::lose(Loss::Other));
    }
}
