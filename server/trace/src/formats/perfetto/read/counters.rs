//! The values that a track event gives to counters.

use anyhow::Result;

use super::events::Converter;
use super::omissions::Loss;
use super::sequences::Sequence;
use super::track_event::TrackEvent;
use super::tracks::{plot_site, shortened};
use crate::formats::perfetto::schema::counter;
use crate::model::catalog::{Site, Unit};
use crate::model::json::{scan, text};
use crate::model::sample_age::{AGE_KEY, with_age};
use crate::{Event, Kind, Nanos};

impl Converter {
    /// Takes the values that come along with an event. Its thread's own time and instructions become its
    /// members, as in Chrome's JSON, since they come with every slice and tell of that slice.
    #[inline]
    pub(super) fn add_extra_values(
        &mut self,
        event: &TrackEvent<'_>,
        time: Nanos,
        sequence: &mut Sequence,
    ) -> Result<()> {
        for (list, (tracks, values)) in event.counters.iter().enumerate() {
            for (index, &value) in values.iter().enumerate() {
                let defaults = &sequence.defaults.counters[list][..];
                let uuid = if tracks.is_empty() { defaults } else { tracks }.get(index).copied();
                match uuid.and_then(|uuid| Some((uuid, self.reading(uuid, value, sequence)?))) {
                    Some((_, (counter::THREAD_TIME, nanos))) => {
                        self.add_thread_time(nanos as Nanos)
                    }
                    Some((_, (counter::INSTRUCTIONS, count))) => {
                        self.members.extend_from_slice(br#","ticount":"#);
                        text::integer(&mut self.members, count as i64);
                    }
                    Some((uuid, (_, value))) => self.plot(uuid, value, time, &[])?,
                    None => self.omissions.add(Loss::NoCounter, 1),
                }
            }
        }
        if let Some((mut micros, is_delta)) = event.thread_time_us {
            if is_delta {
                micros = sequence.thread_time_us.saturating_add(micros);
                sequence.thread_time_us = micros;
            }
            self.add_thread_time(micros.saturating_mul(1000));
        }
        Ok(())
    }

    fn add_thread_time(&mut self, nanos: Nanos) {
        self.members.extend_from_slice(br#","tts":"#);
        text::micros(&mut self.members, nanos);
    }

    /// Takes an event that is only a value.
    pub(super) fn add_value(
        &mut self,
        uuid: u64,
        value: Option<f64>,
        time: Nanos,
        sequence: &mut Sequence,
    ) -> Result<()> {
        let Some((_, value)) = self.reading(uuid, value.unwrap_or(0.0), sequence) else {
            self.omissions.add(Loss::NoCounter, 1);
            return Ok(());
        };
        let age = self.arguments.get(AGE_KEY).and_then(|age| age.parse().ok());
        self.plot(uuid, value, time, &age.map(|age| with_age(&[], age)).unwrap_or_default())
    }

    /// Takes a counter of the old kind, which has a series for each number among its arguments. Returns
    /// false if there is none.
    pub(super) fn add_series(&mut self, event: Event) -> Result<bool> {
        let mut has_series = false;
        self.arguments.make_json();
        for (key, value) in scan::members(str::from_utf8(&self.arguments.json)?) {
            let Ok(value) = scan::decode(value).parse() else { continue };
            let name = match (shortened(&self.site.name), &*scan::decode(key)) {
                (name, "value") => name.to_owned(),
                (name, key) => format!("{name} {}", shortened(key)),
            };
            let category = shortened(&self.site.category).to_owned();
            let site = Site { name, category, ..Site::default() };
            let site = plot_site(&site, Unit::Number, &mut self.gatherer);
            let value = Event::pack_plot_value(value);
            self.gatherer.push(Event { kind: Kind::Plot, site, value, ..event }, &[], None)?;
            self.gatherer.check_limits()?;
            has_series = true;
        }
        Ok(has_series)
    }

    /// The type of a counter, and its value after one more is written.
    #[inline]
    fn reading(&mut self, uuid: u64, value: f64, sequence: &mut Sequence) -> Option<(u64, f64)> {
        let counter = self.tracks.counter(uuid)?;
        let mut value = value * counter.multiplier;
        if counter.is_incremental {
            let sum = sequence.sums.entry(uuid).or_default();
            *sum += value;
            value = *sum;
        }
        Some((counter.kind, value))
    }

    fn plot(&mut self, uuid: u64, value: f64, start: Nanos, extra: &[u8]) -> Result<()> {
        let Some((thread, site)) = self.tracks.plot(uuid, &mut self.gatherer) else {
            return Ok(());
        };
        let value = Event::pack_plot_value(value);
        let sample = Event { kind: Kind::Plot, start, thread, site, value, ..Event::default() };
        self.gatherer.push(sample, extra, None)
    }
}
