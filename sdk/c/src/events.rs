//! Plots, messages, frames, memory, flows and spans. Each has a site, or a name of its own.

use std::ffi::c_int;
use std::mem::{MaybeUninit, take};

use tickscope::__private::foreign::{self, Flow, Level, Loss, Span};
use tickscope::__private::{self as sdk, PlotStyle, Unit};

use crate::site::{Site, color, event_id, event_id_or_lose};
use crate::text::{Lossy, SizedText, Text};

#[unsafe(no_mangle)]
pub extern "C" fn tickscope_plot(site: Option<&Site>, name: Text, value: f64) {
    if let Some(id) = event_id(site, name) {
        sdk::plot(id, value);
    }
}

#[unsafe(no_mangle)]
pub extern "C" fn tickscope_plot_config(
    name: Text,
    unit: c_int,
    step: c_int,
    fill: c_int,
    rgb: u32,
) {
    let units = [Unit::Number, Unit::Bytes, Unit::Percent, Unit::Nanoseconds, Unit::Watts];
    let unit = units.get(unit as usize).copied().unwrap_or(Unit::Number);
    let style = PlotStyle { unit, step: step != 0, fill: fill != 0, color: color(rgb) };
    sdk::configure_plot(name.name(), style);
}

#[unsafe(no_mangle)]
pub extern "C" fn tickscope_message(site: Option<&Site>, name: Text, text: SizedText) {
    if let Some(id) = event_id(site, name) {
        sdk::message(id, format_args!("{}", Lossy(text.bytes())));
    }
}

/// `severity` counts as Tracy's does, from trace to fatal.
#[unsafe(no_mangle)]
pub extern "C" fn tickscope_log(severity: c_int, rgb: u32, callers: c_int, text: SizedText) {
    let levels = [Level::Trace, Level::Debug, Level::Info, Level::Warn];
    let level = levels.get(severity as usize).copied().unwrap_or(Level::Error);
    if let Some(site) = event_id(None, Text::EMPTY) {
        foreign::message(site, level, Lossy(text.bytes()), color(rgb), callers.max(0) as usize);
    }
}

#[unsafe(no_mangle)]
pub extern "C" fn tickscope_trigger(site: Option<&Site>, name: Text, text: SizedText) {
    if let Some(id) = event_id_or_lose(site, name, Loss::Trigger) {
        sdk::trigger(id, format_args!("{}", Lossy(text.bytes())));
    }
}

#[unsafe(no_mangle)]
pub extern "C" fn tickscope_frame(site: Option<&Site>, name: Text) {
    sdk::frame(event_id(site, name));
}

#[unsafe(no_mangle)]
pub extern "C" fn tickscope_heap_alloc(address: usize, bytes: usize) {
    if address != 0 {
        foreign::heap_alloc(address, bytes);
    }
}

#[unsafe(no_mangle)]
pub extern "C" fn tickscope_heap_free(address: usize) {
    if address != 0 {
        foreign::heap_free(address);
    }
}

#[unsafe(no_mangle)]
pub extern "C" fn tickscope_alloc(pool: Option<&Site>, name: Text, address: usize, bytes: usize) {
    foreign::in_pool(|| event_id(pool, name), Some(address), Some(bytes));
}

/// With no name, the allocation is of the heap.
#[unsafe(no_mangle)]
pub extern "C" fn tickscope_alloc_with_stack(pool: Text, address: usize, bytes: usize) {
    if !pool.is_null() {
        foreign::alloc_with_stack(Some(&|| event_id(None, pool)), address, bytes);
    } else if address != 0 {
        foreign::alloc_with_stack(None, address, bytes);
    }
}

#[unsafe(no_mangle)]
pub extern "C" fn tickscope_free(pool: Option<&Site>, name: Text, address: usize) {
    foreign::in_pool(|| event_id(pool, name), Some(address), None);
}

#[unsafe(no_mangle)]
pub extern "C" fn tickscope_clear_pool(pool: Option<&Site>, name: Text) {
    foreign::in_pool(|| event_id(pool, name), None, None);
}

#[unsafe(no_mangle)]
pub extern "C" fn tickscope_flow_start(
    site: Option<&Site>,
    name: Text,
    flow: &mut MaybeUninit<Flow>,
) {
    flow.write(Flow::start_at(event_id(site, name)));
}

/// Ends a flow on this thread, and empties it so that a second arrival does nothing.
#[unsafe(no_mangle)]
pub extern "C" fn tickscope_flow_arrive(flow: &mut Flow) {
    take(flow).arrive();
}

#[unsafe(no_mangle)]
pub extern "C" fn tickscope_span_begin(
    site: Option<&Site>,
    name: Text,
    span: &mut MaybeUninit<Span>,
) {
    span.write(Span::begin(event_id(site, name)));
}

#[unsafe(no_mangle)]
pub extern "C" fn tickscope_span_end(span: &mut Span) {
    take(span).end();
}
