//! Who allocated the memory: estimates from the allocations that have a call stack.

use std::collections::BTreeMap;

use anyhow::Result;
use rustc_hash::FxHashMap;
use tickscope_wire::meta::{STACK_FIELD, STACK_INTERVAL_FIELD};

use super::code::values;
use super::memory::is_complete;
use crate::catalog::{Module, Process};
use crate::model::field::{KeyFilter, with_field};
use crate::model::live_allocations::{self, LiveAllocations};
use crate::{Batch, Event, Kind, Selection, Trace, Window};

/// The top-level key that keeps the names of functions in a trace.
const KEY: &str = "tickscope.functions";
/// The most call stacks that are told apart. Further ones count together.
const MAX_STACKS: usize = 100_000;
const MAX_STACK_FRAMES: usize = 256;
const NO_STACK: u32 = u32::MAX;

/// A function that names the function at an address, as its module was linked, and then those that
/// were inlined into it. It gives no names if it cannot tell.
pub type Namer<'a> = &'a mut dyn FnMut(&Module, u64) -> Vec<String>;

/// The functions at each address of each module, which is known by its build id or else its path.
#[derive(Default)]
pub struct Functions(BTreeMap<String, BTreeMap<u64, Vec<String>>>);

impl Functions {
    /// The names that a trace holds.
    pub fn of(trace: &Trace) -> Functions {
        let mut all = Functions::default();
        for (module, names) in values::<BTreeMap<String, BTreeMap<_, _>>>(trace, KEY).flatten() {
            all.0.entry(module).or_default().extend(names);
        }
        all
    }

    /// The functions that an event was recorded in, the innermost first, if it has a call stack.
    pub fn callers(&mut self, trace: &Trace, event: &Event, extra: &[u8]) -> Vec<String> {
        let stack = with_field(event, extra, STACK_FIELD, |field| field.to_string());
        let process = trace.catalog().process_of(event.thread);
        let names = stack.map(|stack| self.spell(process, &stack, &mut |_, _| Vec::new()));
        names.into_iter().flatten().rev().collect()
    }

    /// The names in the text of a stack, the outermost first, up to the call of the allocator or of the SDK.
    fn spell(&mut self, process: &Process, stack: &str, namer: Namer<'_>) -> Vec<String> {
        let returns = stack.split_whitespace().take(MAX_STACK_FRAMES);
        // A return address lies behind its call, and may belong to the next function.
        let calls = returns.filter_map(|it| u64::from_str_radix(it, 16).ok()?.checked_sub(1));
        let mut names = Vec::new();
        for call in calls.collect::<Vec<_>>().into_iter().rev() {
            let Some(module) =
                process.modules.iter().rfind(|it| (it.start..it.end).contains(&call))
            else {
                names.push(format!("{call:#x}"));
                continue;
            };
            let key = if module.build_id.is_empty() { &module.path } else { &module.build_id };
            let (known, address) =
                (self.0.entry(key.clone()).or_default(), call.wrapping_sub(module.bias));
            match &known.entry(address).or_insert_with(|| namer(module, address))[..] {
                [] => names.push(format!(
                    "{}+{address:#x}",
                    module.path.rsplit('/').next().unwrap_or_default()
                )),
                functions => names.extend_from_slice(functions),
            }
        }
        let marks =
            ["__rust_alloc", "__rust_realloc", "tickscope::allocator::", "tickscope::on::record::"];
        let entries = [
            "tickscope_heap_alloc",
            "tickscope_alloc",
            "tickscope_log",
            "tickscope_zone_stack",
            "tickscope_tracy_",
            "___tracy_",
            "tracy::",
        ];
        let allocator = names.iter().position(|name| {
            marks.iter().any(|mark| name.contains(mark))
                || entries.iter().any(|entry| name.starts_with(entry))
        });
        names.truncate(allocator.unwrap_or(names.len()));
        names
    }
}

fn stack_of(event: &Event, extra: &[u8]) -> Option<(String, u64)> {
    let text = |key| with_field(event, extra, key, |field| field.to_string());
    Some((text(STACK_FIELD)?, text(STACK_INTERVAL_FIELD)?.parse().ok().filter(|&it| it > 0)?))
}

/// What an allocation with a stack stands for: its size, over the chance that it got one.
fn estimate(bytes: u64, interval: u64) -> f64 {
    let chance = -(-(bytes as f64) / interval as f64).exp_m1();
    if bytes == 0 { 0.0 } else { bytes as f64 / chance }
}

/// Adds the names of the functions in the events' stacks to a trace that was just written, so
/// that they are there on any machine.
pub fn embed_names(trace: Trace, namer: Namer<'_>) -> Result<Trace> {
    let catalog = trace.catalog();
    if !catalog.has_call_stacks() {
        return Ok(trace);
    }
    let (mut functions, key) = (Functions::default(), KeyFilter::of_key(STACK_FIELD.as_bytes()));
    let (mut decoder, mut batch) = (Default::default(), Batch::default());
    for chunk in trace.chunks_in(Window::ALL).filter(|chunk| chunk.keys.may_hold(key)) {
        trace.load(chunk, &mut decoder, &mut batch)?;
        for (event, extra) in batch.iter() {
            if let Some(stack) = with_field(event, extra, STACK_FIELD, |field| field.to_string()) {
                functions.spell(catalog.process_of(event.thread), &stack, namer);
            }
        }
    }
    functions.0.values_mut().for_each(|known| known.retain(|_, names| !names.is_empty()));
    functions.0.retain(|_, known| !known.is_empty());
    if functions.0.is_empty() {
        Ok(trace)
    } else {
        trace.attach(KEY, &serde_json::to_vec(&functions.0)?)
    }
}

/// What was allocated from one call stack. The bytes are estimates.
#[derive(Default)]
pub struct StackRow {
    /// The stack's functions, the outermost first.
    pub stack: Vec<String>,
    /// The allocations that the estimates rest on.
    pub samples: u64,
    /// The bytes that were allocated from this stack.
    pub allocated_bytes: f64,
    /// The part of those bytes that was not freed by the end of the trace.
    pub leaked_bytes: f64,
}

/// The memory of a trace by call stack.
pub struct StackReport {
    /// One row for each stack. The greatest leak comes first, and then the most bytes.
    pub rows: Vec<StackRow>,
    /// Whether every free was recorded. If not, some leaks may be none.
    pub is_complete: bool,
}

/// The number of each stack, by its process, its text and its interval.
type StackNumbers = FxHashMap<(u32, String, u64), u32>;

/// Sums up the selected allocations by their stacks. `namer` is asked for the names that the trace lacks.
pub fn report(trace: &Trace, selection: &Selection, namer: Namer<'_>) -> Result<StackReport> {
    let (catalog, mut matcher) = (trace.catalog(), selection.matcher(trace));
    let mut numbers = StackNumbers::default();
    let (mut allocations, mut sums) = (LiveAllocations::default(), Vec::<(u64, StackRow)>::new());
    let mut events =
        trace.events(Window::ALL).only_kinds(&LiveAllocations::KINDS).with_progress("reading");
    while let Some((event, extra)) = events.next_event()? {
        let is_selected = event.kind == Kind::Alloc && selection.window.holds(&event);
        let stack = is_selected.then(|| stack_of(&event, extra)).flatten();
        let is_selected = stack.is_some() && matcher.matches(&event, extra)?;
        let number = stack.filter(|_| is_selected).map(|(stack, interval)| {
            let mut key = (catalog.process_number(event.thread), stack, interval);
            if numbers.len() >= MAX_STACKS && !numbers.contains_key(&key) {
                key.1.clear();
            }
            let number = *numbers.entry(key).or_insert_with(|| {
                sums.push((interval, StackRow::default()));
                sums.len() as u32 - 1
            });
            let row = &mut sums[number as usize].1;
            row.samples += 1;
            row.allocated_bytes += estimate(live_allocations::bytes(extra), interval);
            number
        });
        allocations.take(catalog, &event, extra, number.unwrap_or(NO_STACK));
        allocations.faults.clear();
    }
    for block in allocations.pools.iter().flat_map(|pool| pool.live.values()) {
        if let Some((interval, row)) = sums.get_mut(block.tag as usize) {
            row.leaked_bytes += estimate(block.bytes, *interval);
        }
    }
    if numbers.len() >= MAX_STACKS {
        let warning =
            format!("there are over {MAX_STACKS} stacks; the rest count as (other stacks)");
        trace.observer().warn(&warning);
    }

    let rows = name_rows(trace, numbers, &sums, namer);
    Ok(StackReport { rows, is_complete: is_complete(catalog, &allocations) })
}

/// Names each stack's functions, and sorts the rows. Calls from several places in one function make
/// one row.
fn name_rows(
    trace: &Trace,
    numbers: StackNumbers,
    sums: &[(u64, StackRow)],
    namer: Namer<'_>,
) -> Vec<StackRow> {
    let (mut functions, mut by_names) = (Functions::of(trace), BTreeMap::<_, StackRow>::new());
    for ((process, stack, _), number) in numbers {
        let names = match &*stack {
            "" => vec!["(other stacks)".into()],
            stack => functions.spell(&trace.catalog().processes[process as usize], stack, namer),
        };
        let (row, (_, part)) = (by_names.entry(names).or_default(), &sums[number as usize]);
        row.samples += part.samples;
        row.allocated_bytes += part.allocated_bytes;
        row.leaked_bytes += part.leaked_bytes;
    }
    let mut rows: Vec<_> =
        by_names.into_iter().map(|(stack, row)| StackRow { stack, ..row }).collect();
    rows.sort_by_key(|row| {
        std::cmp::Reverse((row.leaked_bytes as u64, row.allocated_bytes as u64))
    });
    rows
}
