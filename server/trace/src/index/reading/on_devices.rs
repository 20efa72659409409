//! The work of devices, and what launched it.

use anyhow::Result;
use rustc_hash::FxHashMap;
use tickscope_wire::columns::Section;

use crate::index::contents::kind_bits;
use crate::index::{Decoder, Trace};
use crate::{Event, Kind, Nanos, Window};

impl Trace {
    /// Visits the events of one kind on devices that are under way in a window, in no order.
    pub(crate) fn each_on_devices(
        &self,
        kind: Kind,
        window: Window,
        mut visit: impl FnMut(Event),
    ) -> Result<()> {
        let (kinds, mut decoder) = (kind_bits(&[kind]), Decoder::default());
        decoder.skipped = !kinds;
        for chunk in self.chunks_in(window).filter(|chunk| chunk.kinds & kinds != 0) {
            let is_wanted = |section: &&Section| self.devices().of_thread(section.thread) != 0;
            for section in
                self.sections_within(chunk, window, &mut decoder)?.iter().filter(is_wanted)
            {
                (0..section.rows()).for_each(|row| visit(section.event(row)));
            }
        }
        Ok(())
    }

    /// The devices' zones in a window that an arrow leads to, each with the thread and the time of its launch.
    pub(crate) fn launches(&self, window: Window) -> Result<Vec<(Event, u32, Nanos)>> {
        let (mut zones, mut arrows) = (Vec::new(), FxHashMap::default());
        self.each_on_devices(Kind::Zone, window, |zone| zones.push(zone))?;
        let Some(first) = zones.iter().map(|zone| zone.start).min() else { return Ok(Vec::new()) };
        self.each_on_devices(Kind::Flow, Window::new(first - 1, window.to), |arrow| {
            let launch = self.devices().launcher(&arrow).map(|thread| (thread, arrow.start));
            arrows.extend(launch.map(|launch| ((arrow.thread, arrow.end()), launch)));
        })?;
        let launch = |zone: Event| {
            arrows.get(&(zone.thread, zone.start)).map(|&(thread, time)| (zone, thread, time))
        };
        Ok(zones.into_iter().filter_map(launch).collect())
    }
}
