//! Keeps the clocks of each machine apart, and puts a guest's times on the axis of the host that took the trace.

use std::collections::BTreeMap;

use anyhow::{Result, ensure};

use super::clocks::{self, Clocks, Moment, SequenceClocks};
use crate::Nanos;
use crate::formats::perfetto::schema::clock_sync;
use crate::formats::perfetto::wire;

const MAX_GUESTS: usize = 1024;

struct Guest {
    clocks: Clocks,
    /// How far each clock is ahead of the host's with the same id. It never changes, so that durations stay exact.
    leads: BTreeMap<u64, Nanos>,
}

#[derive(Default)]
pub(super) struct Machines {
    host: Clocks,
    guests: BTreeMap<u64, Guest>,
}

impl Machines {
    /// The clocks of a machine. Zero is the host.
    #[inline]
    pub(super) fn clocks(&mut self, machine: u64) -> Result<&mut Clocks> {
        Ok(if machine == 0 { &mut self.host } else { &mut self.guest(machine)?.clocks })
    }

    fn guest(&mut self, machine: u64) -> Result<&mut Guest> {
        let has_room = self.guests.len() < MAX_GUESTS || self.guests.contains_key(&machine);
        ensure!(has_room, "it has more than the limit of {MAX_GUESTS} machines beside its host");
        let new = || Guest { clocks: Clocks::of_guest(), leads: BTreeMap::new() };
        Ok(self.guests.entry(machine).or_insert_with(new))
    }

    /// Takes exchanges in each of which a guest read its clocks, and then the host.
    pub(super) fn add_sync(&mut self, machine: u64, mut message: &[u8]) -> Result<()> {
        let (guest, mut first_two) = (self.guest(machine)?, Vec::new());
        while let Some(exchange) = wire::next_of(&mut message, clock_sync::EXCHANGES)? {
            let side =
                |field| wire::find(exchange.bytes()?, field)?.map_or(Ok(&[][..]), |it| it.bytes());
            let (own, hosts) = (side(clock_sync::GUEST)?, side(clock_sync::HOST)?);
            guest.clocks.add_snapshot(own, &mut SequenceClocks::default())?;
            if first_two.len() < 2 {
                first_two.push((clocks::times(own)?, clocks::times(hosts)?));
            }
        }
        let (Some((before, hosts)), Some((after, _))) = (first_two.first(), first_two.last())
        else {
            return Ok(());
        };
        if guest.leads.is_empty() {
            // The host's reading lies about halfway between two of the guest's.
            let lead = |(id, host): (&u64, &Nanos)| {
                Some((*id, before.get(id)?.midpoint(*after.get(id)?).saturating_sub(*host)))
            };
            guest.leads = hosts.iter().filter_map(lead).collect();
        }
        Ok(())
    }

    /// The time of an event on the trace's axis, unless it is out of range.
    #[inline]
    pub(super) fn place(&mut self, machine: u64, moment: Moment) -> Option<Nanos> {
        let Some(guest) = self.guests.get_mut(&machine) else {
            return self.host.place(moment);
        };
        let (id, time) = guest.clocks.resolve(moment);
        match guest.leads.get(&id) {
            Some(&lead) => self.host.place((id, time.saturating_sub(lead))),
            None => guest.clocks.place(moment),
        }
    }

    /// The ties alone, if some time was left on a clock that they now lead away from.
    pub(super) fn take_if_late(&mut self) -> Option<Machines> {
        let mut is_late = self.host.is_late(|_| false);
        for Guest { clocks, leads } in self.guests.values() {
            is_late |= clocks.is_late(|id| leads.contains_key(&id));
        }
        let mut ties = is_late.then(|| std::mem::take(self))?;
        ties.host.forget_events();
        ties.guests.values_mut().for_each(|guest| guest.clocks.forget_events());
        Some(ties)
    }

    fn all(&self) -> impl Iterator<Item = &Clocks> + Clone {
        self.guests.values().map(|guest| &guest.clocks).chain([&self.host])
    }

    /// The number of events whose clock has no tie to that of most others.
    pub(super) fn unrelated(&self) -> u64 {
        let counts = self.all().flat_map(Clocks::events_by_clock);
        counts.clone().sum::<u64>() - counts.max().unwrap_or(0)
    }

    /// The Unix time at which the trace's clock is zero, if a snapshot tells.
    pub(super) fn epoch(&self) -> Option<Nanos> {
        self.all().max_by_key(|it| it.events_by_clock().max())?.epoch()
    }
}
