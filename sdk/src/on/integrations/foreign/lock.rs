//! Locks whose waits and holds are reported in separate calls, with no guard between them.

use std::cell::Cell;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicU8, AtomicU32};

use tickscope_ring::record::{Code, Record};
use tickscope_ring::{Priority, Ticks};
use tickscope_wire::Kind;

use super::{Loss, Place, SiteId, is_enabled};
use crate::on::integrations::locks;
use crate::on::record::{events, ring};

/// The longest name that a lock can be given at run time.
const MAX_NAME: usize = 64;

thread_local! {
    /// The lock of the thread's recorded wait, or zero. A thread waits for one lock at a time.
    static AWAITED: Cell<u64> = const { Cell::new(0) };
    /// How many locks the thread holds, and whether any of those holds may have been recorded.
    static HELD: Cell<(u32, bool)> = const { Cell::new((0, false)) };
}

/// Exchanges what the thread knows of its holds, as one number. A fiber takes its own along.
pub(super) fn exchange_held(held: u64) -> u64 {
    let (count, has_recorded) = HELD.replace(((held >> 1) as u32, held & 1 == 1));
    u64::from(count) << 1 | u64::from(has_recorded)
}

/// What is kept beside a lock, whose address tells it from the others of its name. It is all zeros
/// at first, and the C header has its layout.
#[repr(C)]
pub struct LockState {
    /// The number of the lock's site, as last found.
    site: AtomicU32,
    /// A name that replaces the one from the lock's place in the source. It ends at the first zero.
    name: [AtomicU8; MAX_NAME],
}

impl LockState {
    pub const fn unused() -> LockState {
        LockState { site: AtomicU32::new(0), name: [const { AtomicU8::new(0) }; _] }
    }

    pub fn rename(&self, name: &[u8]) {
        let bytes = name.iter().chain(std::iter::repeat(&0));
        self.name.iter().zip(bytes).for_each(|(room, &byte)| room.store(byte, Relaxed));
        self.site.store(0, Relaxed);
    }

    /// Records that the thread is about to wait for the lock.
    pub fn begin_wait<'a>(&self, is_shared: bool, place: impl FnOnce() -> Place<'a>) {
        LockState::end_wait();
        if self.begin(Kind::LockWait, is_shared, place) {
            AWAITED.set(self.value(is_shared));
        }
    }

    /// Ends the thread's wait, if it has one.
    #[inline]
    pub fn end_wait() {
        if let lock @ 1.. = AWAITED.replace(0) {
            locks::end(Kind::LockWait, lock);
        }
    }

    /// Records that the thread has got the lock, which ends its wait.
    #[inline]
    pub fn begin_hold<'a>(&self, is_shared: bool, place: impl FnOnce() -> Place<'a>) {
        LockState::end_wait();
        let is_recorded = self.begin(Kind::LockHold, is_shared, place);
        let (count, has_recorded) = HELD.get();
        HELD.set((count.saturating_add(1), has_recorded || is_recorded));
    }

    /// Records that the thread has released the lock. This takes only an address, since another
    /// thread may destroy a lock as soon as it is released.
    #[inline]
    pub fn end_hold(lock: *const LockState, is_shared: bool) {
        let (count, has_recorded) = HELD.get();
        HELD.set((count.saturating_sub(1), has_recorded && count > 1));
        if has_recorded {
            locks::end(Kind::LockHold, lock.addr() as u64 | u64::from(is_shared));
        }
    }

    /// Records a whole hold, which ends now.
    pub fn record_hold<'a>(&self, since: Ticks, place: impl FnOnce() -> Place<'a>) {
        let Some(site) = self.site(place) else { return };
        let (code, numbers) =
            (Code::interval(Kind::LockHold, site.number()), &[self.value(false), since.0]);
        if ring::write(Record { code, numbers, blob: &[] }, Priority::Begin).is_none() {
            ring::lose(Loss::Other);
        }
    }

    fn value(&self, is_shared: bool) -> u64 {
        std::ptr::from_ref(self).addr() as u64 | u64::from(is_shared)
    }

    /// Begins a wait or a hold, and returns whether it was recorded.
    #[inline(always)]
    fn begin<'a>(&self, kind: Kind, is_shared: bool, place: impl FnOnce() -> Place<'a>) -> bool {
        self.site(place).is_some_and(|site| events::instant(kind, site, self.value(is_shared)))
    }

    #[inline(always)]
    fn site<'a>(&self, place: impl FnOnce() -> Place<'a>) -> Option<SiteId> {
        SiteId::if_current(self.site.load(Relaxed))
            .or_else(|| is_enabled().then(|| self.find_site(place()))?)
    }

    #[cold]
    fn find_site(&self, place: Place<'_>) -> Option<SiteId> {
        let own = self.name.each_ref().map(|byte| byte.load(Relaxed));
        let name = own.split(|&byte| byte == 0).next().filter(|name| !name.is_empty());
        let site = Place { name: name.unwrap_or(place.name), ..place }.find(Loss::Other)?;
        self.site.store(site.number(), Relaxed);
        Some(site)
    }
}
