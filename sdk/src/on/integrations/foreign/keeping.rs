//! The keeper's side of what [`Keeper`] describes.
#![allow(unsafe_code)]

use std::cell::Cell;
use std::sync::atomic::AtomicU32;
use std::time::Duration;

use tickscope_ring::record::{Code, Record, Token};
use tickscope_ring::{FastPath, Priority};

use super::fiber;
use crate::on::lifecycle::delivery;
use crate::on::record::registration::{self, Description};
use crate::on::record::ring::{self, Loss};
use crate::on::record::{field, span};
use crate::on::state::keeper::{self, Keeper, Lent, RELEASE};
use crate::on::state::{clock, gate, labels, thread};
use crate::types::style::{PlotStyle, Unit};

pub static KEEPER: Keeper = Keeper {
    release: RELEASE,
    admit,
    attach,
    reads_counter,
    write,
    lose,
    define,
    add_key,
    new_id,
    switch_fiber,
    configure_plot,
    set_late_source: keeper::set_late_source,
    set_enabled,
    flush,
};

fn priority(is_end: bool) -> Priority {
    if is_end { Priority::End } else { Priority::Begin }
}

extern "C" fn admit(guests: &'static gate::Gate) -> bool {
    gate::lead(guests)
}

unsafe extern "C" fn attach(guests: *const Cell<FastPath<'static>>) -> bool {
    // SAFETY: the guest promises that the cell is the calling thread's, and lasts as long.
    ring::attach().inspect(|_| unsafe { thread::lead(guests) }).is_some()
}

extern "C" fn reads_counter() -> bool {
    clock::is_counter()
}

extern "C" fn write(
    code: u32,
    numbers: Lent<'_, u64>,
    blob: Lent<'_, [u8; 8]>,
    is_end: bool,
) -> u32 {
    let record = Record { code: Code::from_bits(code), numbers: numbers.get(), blob: blob.get() };
    ring::write(record, priority(is_end)).map_or(0, Token::bits)
}

extern "C" fn lose(is_zone: bool) {
    ring::lose(if is_zone { Loss::Zone } else { Loss::Other });
}

extern "C" fn define(
    reserved: &AtomicU32,
    texts: &[Lent<'_, u8>; 5],
    line_and_color: u64,
    is_named_by_place: bool,
    is_end: bool,
) -> u32 {
    let [name, owner, category, file, path] = texts.each_ref().map(Lent::text);
    let (line, color) = (line_and_color as u32, ((line_and_color >> 32) as u32).checked_sub(1));
    let owner = Some(owner).filter(|owner| !owner.is_empty());
    let site = Description { owner, path, name, is_named_by_place, category, file, line, color };
    registration::define(reserved, &site, priority(is_end)).unwrap_or(0)
}

extern "C" fn add_key(key: Lent<'_, u8>) -> i64 {
    field::add_key(key.text()).map_or(-1, i64::from)
}

extern "C" fn new_id() -> u64 {
    span::new_id().unwrap_or(0)
}

extern "C" fn switch_fiber(name: Option<&Lent<'_, u8>>) {
    name.map_or_else(fiber::leave_fiber, |name| fiber::enter_fiber(name.get()));
}

extern "C" fn configure_plot(
    name: Lent<'_, u8>,
    unit: Unit,
    step: bool,
    fill: bool,
    color: Option<&u32>,
) {
    labels::configure_plot(name.text(), PlotStyle { unit, step, fill, color: color.copied() });
}

extern "C" fn set_enabled(enabled: bool) {
    keeper::set_enabled(enabled);
}

extern "C" fn flush(microseconds: u64) -> bool {
    delivery::flush(Duration::from_micros(microseconds))
}
