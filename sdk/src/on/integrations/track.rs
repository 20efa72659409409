//! Puts a device's times on the monotonic clock.

use std::time::Instant;

use tickscope_ring::record::Code;
use tickscope_wire::extra::Sink;
use tickscope_wire::{Kind, Nanos};

use crate::on::record::blob::{Blob, Entries};
use crate::on::record::flow::Flow;
use crate::on::record::registration::{Description, Registration, SiteId};
use crate::on::record::ring::{self, Loss};
use crate::on::state::own_memory::as_own;
use crate::on::state::{MAX_LABEL, prefix, warn};
use crate::on::sys;
use crate::types::value::Value;

const MAX_PAIRS: usize = 64;
const MAX_DEPTH: usize = 256;
/// Between pairs closer than this, their own error would outweigh the drift of the clocks.
const SHORTEST_BASELINE: Nanos = 50_000_000;

pub struct Track {
    registration: Registration,
    name: String,
    nanos_per_tick: f64,
    /// Device ticks with their host time, both rising.
    pairs: Vec<(u64, Nanos)>,
    /// The start and the end of the last zone that was recorded and of the zones around it, the
    /// outermost first.
    open: Vec<(u64, u64)>,
    has_warned: bool,
}

impl Track {
    pub fn new(name: &str, nanos_per_tick: f64) -> Track {
        as_own(|| Track {
            registration: Registration::new(),
            name: prefix(name, MAX_LABEL).to_owned(),
            nanos_per_tick,
            pairs: Vec::with_capacity(MAX_PAIRS),
            open: Vec::with_capacity(MAX_DEPTH),
            has_warned: false,
        })
    }

    /// A track whose ticks are the nanoseconds of the clock that traces count in.
    pub fn on_the_hosts_clock(name: &str) -> Track {
        let (mut track, now) = (Track::new(name, 1.0), sys::monotonic());
        track.pairs.push((now as u64, now));
        track
    }

    pub fn calibrate(&mut self, ticks: u64, host: Instant) {
        let (now, monotonic) = (Instant::now(), sys::monotonic());
        let [ago, ahead] = [now - host, host - now].map(|time| time.as_nanos() as Nanos);
        let pair = (ticks, monotonic.saturating_sub(ago).saturating_add(ahead));
        match self.pairs[..] {
            // The device was reset, or its counter wrapped.
            [.., last] if pair.0 < last.0 || pair.1 < last.1 => self.pairs.clear(),
            [.., last] if pair.1 - last.1 < SHORTEST_BASELINE || pair.0 == last.0 => return,
            _ if self.pairs.len() == MAX_PAIRS => _ = self.pairs.remove(0),
            _ => {}
        }
        self.pairs.push(pair);
    }

    /// The host's time at these device ticks, on the line through the nearest two pairs, or through
    /// the only one.
    fn host_time(&self, ticks: u64) -> Option<Nanos> {
        let after = self
            .pairs
            .partition_point(|pair| pair.0 <= ticks)
            .min(self.pairs.len().checked_sub(1)?);
        let (anchor, slope) = match self.pairs[after.saturating_sub(1)..] {
            [from, to, ..] => (from, (to.1 - from.1) as f64 / (to.0 - from.0) as f64),
            _ => (self.pairs[0], self.nanos_per_tick),
        };
        Some(
            anchor.1.saturating_add(
                (ticks.wrapping_sub(anchor.0) as i64 as f64 * slope).round() as Nanos
            ),
        )
    }

    /// Records zones of the device. `times` gives a zone's start and end in device ticks.
    pub fn record<Z>(
        &mut self,
        zones: &mut [Z],
        times: impl Fn(&Z) -> (u64, u64),
        site: impl Fn(&Z) -> Option<SiteId>,
    ) {
        self.record_with(zones, times, site, |_| []);
    }

    /// The same for zones with numbers as fields. One that is zero is left out.
    pub fn record_with<Z, const N: usize>(
        &mut self,
        zones: &mut [Z],
        times: impl Fn(&Z) -> (u64, u64),
        site: impl Fn(&Z) -> Option<SiteId>,
        fields: impl Fn(&Z) -> [(&'static str, u64); N],
    ) {
        zones.sort_unstable_by_key(|zone| (times(zone).0, std::cmp::Reverse(times(zone).1)));
        for zone in &*zones {
            let (start, end) = times(zone);
            while self.open.pop_if(|&mut (from, to)| start < from || to <= start).is_some() {}
            let depth = self.open.len() as u64;
            if self.open.len() < MAX_DEPTH {
                self.open.push((start, end));
            }
            let Some(site) = site(zone) else { continue };
            let Some(track) = self.id(Loss::Zone) else { continue };
            if self.pairs.is_empty() && !std::mem::replace(&mut self.has_warned, true) {
                let name = &self.name;
                as_own(|| warn(format_args!("track `{name}` drops its zones until `calibrate`")));
            }
            let is_recorded = self
                .host_time(start)
                .zip(self.host_time(end.max(start)))
                .is_some_and(|(start, end)| {
                    let mut blob = Blob::new();
                    [start, end.saturating_sub(start)]
                        .iter()
                        .for_each(|time| blob.put(&time.to_le_bytes()));
                    for (key, number) in fields(zone).into_iter().filter(|field| field.1 != 0) {
                        blob.field(key, Value::Unsigned(number));
                    }
                    blob.finish(
                        Code::instant_with_extra(Kind::Zone, site.0),
                        u64::from(track.0) << 16 | depth,
                    )
                });
            if !is_recorded {
                ring::lose(Loss::Zone);
            }
        }
    }

    pub fn arrive(&self, flow: Flow, ticks: u64) {
        if let Some((time, track)) = self.host_time(ticks).zip(self.id(Loss::Other)) {
            flow.arrive_on(track, time);
        }
    }

    /// Records an arrow between two tracks, each with a time of the clock that traces count in.
    pub fn draw_arrow(site: SiteId, (from, start): (SiteId, u64), (to, end): (SiteId, u64)) {
        let mut blob = Blob::new();
        [start, to.0.into(), end, from.0.into()]
            .iter()
            .for_each(|number| blob.put(&number.to_le_bytes()));
        if !blob.finish(Code::instant_with_extra(Kind::Flow, site.0), 0) {
            ring::lose(Loss::Other);
        }
    }

    /// The site that stands for the track.
    pub fn id(&self, loss: Loss) -> Option<SiteId> {
        self.registration.id(loss, || Description { name: &self.name, ..Description::default() })
    }
}

impl Drop for Track {
    fn drop(&mut self) {
        as_own(|| (self.name, self.pairs, self.open) = Default::default());
    }
}
