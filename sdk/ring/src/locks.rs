//! One thread's waits for locks and holds of them, which unlike zones end in any order.

use bincode::{Decode, Encode};
use tickscope_wire::{Event, Flags, Kind, Nanos};

use crate::output::Output;

/// When a thread has this many waits and holds open, the oldest is taken to be forgotten.
const MAX_OPEN: usize = 1024;

#[derive(Clone, Copy, Debug, Encode, Decode)]
struct Open {
    start: Nanos,
    lock: u64,
    site: u32,
    kind: u8,
    /// Whether an earlier chunk has an open row for this wait or hold.
    is_carried: bool,
}

impl Open {
    #[inline]
    fn write(&self, end: Nanos, flags: Flags, out: &mut Output) {
        let Open { start, lock: value, site, .. } = *self;
        let flags = if self.is_carried { flags | Flags::CARRIED } else { flags };
        out.push(
            &Event {
                kind: Kind::from(self.kind),
                start,
                duration: end - start,
                value,
                site,
                flags,
                ..Event::default()
            },
            &[],
        );
    }
}

#[derive(Clone, Debug, Default, Encode, Decode)]
pub(crate) struct Locks(Vec<Open>);

impl Locks {
    pub(crate) fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    pub(crate) fn is_sound(&self, now: Nanos) -> bool {
        self.0.len() <= MAX_OPEN && self.0.iter().all(|open| (0..=now).contains(&open.start))
    }

    /// Takes the beginning of a wait or a hold, which has a site, or its end, which has none.
    #[inline]
    pub(crate) fn take(
        &mut self,
        &Event { kind, start, value: lock, site, .. }: &Event,
        out: &mut Output,
    ) {
        let kind = kind.number();
        if site != 0 {
            if self.0.len() == MAX_OPEN {
                self.0.remove(0).write(start, Flags::UNFINISHED, out);
            }
            self.0.push(Open { start, lock, site, kind, is_carried: false });
        } else if let Some(at) =
            self.0.iter().rposition(|open| (open.kind, open.lock) == (kind, lock))
        {
            self.0.remove(at).write(start, Flags::default(), out);
        }
    }

    /// Ends all waits and holds as unfinished, since their ends will not come or may have been
    /// lost.
    pub(crate) fn cut(&mut self, now: Nanos, out: &mut Output) {
        self.0.drain(..).for_each(|open| open.write(now, Flags::UNFINISHED, out));
    }

    /// Writes open rows for the waits and holds that outlast this chunk, so that a deadlock shows.
    pub(crate) fn leave_chunk(&mut self, restate: bool, out: &mut Output) {
        for open in self.0.iter_mut().filter(|open| restate || !open.is_carried) {
            open.write(open.start, Flags::OPEN, out);
            open.is_carried = true;
        }
    }
}
