//! Serves the threads that wait for what they have recorded to be delivered. Each has taken a ticket.

use std::collections::VecDeque;
use std::sync::atomic::Ordering::SeqCst;

use crate::on::state::control::Control;

/// Flushes that timed out must not pile up. A later ticket serves the earlier ones too.
const MAX_AWAITING: usize = 64;

#[derive(Default)]
pub(super) struct Tickets {
    last: u64,
    /// Tickets that are served once the chunks below a sequence number are written.
    awaiting: VecDeque<(u64, u64)>,
}

impl Tickets {
    /// The last ticket, if it is new. The next sweep must then be for it.
    pub(super) fn take_new(&mut self, control: &Control) -> Option<u64> {
        let ticket = control.requested.load(SeqCst);
        (ticket > std::mem::replace(&mut self.last, ticket)).then_some(ticket)
    }

    /// Says that the chunks for a ticket end below `sequence`.
    pub(super) fn await_chunks(&mut self, ticket: u64, sequence: u64) {
        self.awaiting.push_back((ticket, sequence));
        if self.awaiting.len() > MAX_AWAITING {
            self.awaiting.remove(MAX_AWAITING / 2);
        }
    }

    /// Serves the tickets whose chunks lie below `written`.
    pub(super) fn serve(&mut self, written: u64, control: &Control) {
        while let Some(&(ticket, end)) = self.awaiting.front()
            && end <= written
        {
            self.awaiting.pop_front();
            control.delivered.store(ticket, SeqCst);
        }
    }

    pub(super) fn are_all_served(&self) -> bool {
        self.awaiting.is_empty()
    }
}
