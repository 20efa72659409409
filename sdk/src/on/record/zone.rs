use std::fmt::{Arguments, Write};
use std::marker::PhantomData;

use tickscope_ring::record::{Code, Record, Token};
use tickscope_ring::{Priority, Ticks};
use tickscope_wire::extra;

use super::blob::{Blob, Entries};
use super::field::{self, Key};
use super::registration::SiteId;
use super::ring::{self, Loss};
use crate::on::state::keeper;
use crate::types::value::Value;

/// An open zone, which ends when this is dropped.
///
/// It stays on its thread. If it is forgotten, or outlives the zone around it, it is cut off
/// where that zone ends and marked unfinished.
#[derive(Debug)]
#[must_use = "the zone ends when this is dropped"]
pub struct Zone {
    /// `None` if the beginning was not recorded.
    token: Option<Token>,
    stays_on_its_thread: PhantomData<*const ()>,
}

// These methods are inlined only with optimisation. Without it, they would add a kilobyte to each
// caller's stack frame.
#[doc(hidden)]
impl Zone {
    pub const __NONE: Zone = Zone { token: None, stays_on_its_thread: PhantomData };

    #[cfg_attr(not(debug_assertions), inline(always))]
    pub fn __open(site: SiteId, fields: &[(&Key, Value<'_>)]) -> Zone {
        let code = Code::begin(site.0);
        let token = ring::write_fast(Record::bare(code)).or_else(|| begin_slowly(code));
        let zone = Zone { token, stays_on_its_thread: PhantomData };
        zone.__add(fields);
        zone
    }

    pub fn __open_named(site: SiteId, name: Arguments<'_>) -> Zone {
        let mut blob = Blob::new();
        blob.text(extra::TAG_NAME, |text| text.write_fmt(name));
        let zone = Zone::__open(site, &[]);
        if let Some(token) = zone.token {
            field::attach(token, &blob);
        }
        zone
    }

    #[cfg_attr(not(debug_assertions), inline(always))]
    pub fn __next(&mut self, site: SiteId, fields: &[(&Key, Value<'_>)]) {
        let joined = self.token.and_then(|token| {
            let numbers = &[token.bits().into()];
            ring::write(Record { code: Code::next(site.0), numbers, blob: &[] }, Priority::Begin)
        });
        if joined.is_some() {
            self.token = joined;
            self.__add(fields);
        } else {
            self.next_in_two_steps(site, fields);
        }
    }

    #[cfg_attr(not(debug_assertions), inline(always))]
    pub fn __is_recorded(&self) -> bool {
        self.token.is_some()
    }

    #[cfg_attr(not(debug_assertions), inline(always))]
    pub fn __add(&self, fields: &[(&Key, Value<'_>)]) {
        if let Some(token) = self.token {
            for &(key, value) in fields {
                field::write(token, key, value);
            }
        }
    }
}

impl Zone {
    /// Opens a zone that is a poll of the span with this id, which may have been `woken` for it.
    #[inline(always)]
    pub(in crate::on) fn open_poll(site: SiteId, span: u64, woken: Option<Ticks>) -> Zone {
        let numbers = &[span, woken.map_or(0, |ticks| ticks.0)];
        let token =
            ring::write(Record { code: Code::poll(site.0), numbers, blob: &[] }, Priority::Begin);
        if token.is_none() {
            ring::lose(Loss::Zone);
        }
        Zone { token, stays_on_its_thread: PhantomData }
    }

    /// A number that stands for the open zone. Zero is none.
    #[inline(always)]
    pub(in crate::on) fn number(&self) -> u32 {
        self.token.map_or(0, Token::bits)
    }

    /// Gives up the guard without ending the zone, and returns the zone's number.
    #[inline(always)]
    pub(in crate::on) fn into_number(self) -> u32 {
        std::mem::ManuallyDrop::new(self).number()
    }

    #[inline(always)]
    pub(in crate::on) fn from_number(number: u32) -> Zone {
        Zone { token: Token::from_bits(number), stays_on_its_thread: PhantomData }
    }

    #[cold]
    #[inline(never)]
    fn next_in_two_steps(&mut self, site: SiteId, fields: &[(&Key, Value<'_>)]) {
        *self = Zone::__NONE;
        *self = Zone::__open(site, fields);
    }
}

impl Drop for Zone {
    #[cfg_attr(not(debug_assertions), inline(always))]
    fn drop(&mut self) {
        if let Some(token) = self.token
            && ring::write_fast(Record::bare(Code::end(token))).is_none()
        {
            end_slowly(token);
        }
    }
}

#[cold]
#[inline(never)]
fn begin_slowly(code: Code) -> Option<Token> {
    let token = ring::write_slow(Record::bare(code), Priority::Begin);
    if token.is_none() {
        ring::lose(Loss::Zone);
    }
    token
}

/// Ends a zone by the slow path. If even that finds no room, the thread's next record ends the
/// outermost zone whose end was lost.
#[cold]
#[inline(never)]
fn end_slowly(token: Token) {
    if keeper::is_thread_attached()
        && ring::write_slow(Record::bare(Code::end(token)), Priority::End).is_none()
    {
        ring::lose(Loss::Other);
    }
}

#[doc(hidden)]
#[macro_export]
macro_rules! __function_zone {
    ($site:expr) => {
        let _zone = $crate::__open_zone!($site, |id| $crate::Zone::__open(id, &[]));
    };
}
