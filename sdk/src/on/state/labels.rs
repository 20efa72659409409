//! The process's name and the plots' styles. They are kept apart from the rings because a program
//! sets them once, possibly long before recording is switched on.

use std::collections::BTreeMap;
use std::sync::{Mutex, MutexGuard};

use tickscope_wire::meta::{self, Definition};

use super::keeper::{self, Lent};
use super::own_memory::as_own;
use super::{MAX_LABEL, prefix};
use crate::types::style::{PlotStyle, Unit};

const MAX_PLOTS: usize = 16_384;
const MAX_PLOT_NAME: usize = 4096;

struct Labels {
    /// Counts changes. Each label holds the count at its last one.
    version: u64,
    process: Option<(u64, String)>,
    plots: BTreeMap<String, (u64, meta::PlotStyle)>,
}

static LABELS: Mutex<Labels> =
    Mutex::new(Labels { version: 0, process: None, plots: BTreeMap::new() });

/// Locks the labels. It gives up rather than hang where the holder is this very thread, or did not
/// survive a `fork`.
fn lock() -> Option<MutexGuard<'static, Labels>> {
    (0..1000).find_map(|_| {
        let pause = |_: &_| std::thread::sleep(std::time::Duration::from_micros(50));
        LABELS.try_lock().inspect_err(pause).ok()
    })
}

pub(crate) fn set_process_name(name: &str) {
    let name = prefix(name, MAX_LABEL);
    if let Some(mut labels) = lock()
        && labels.process.as_ref().is_none_or(|(_, old)| old != name)
    {
        labels.version += 1;
        as_own(|| labels.process = Some((labels.version, name.to_owned())));
    }
}

#[doc(hidden)]
pub fn configure_plot(name: &str, PlotStyle { unit, step, fill, color }: PlotStyle) {
    if let Some(keeper) = keeper::find() {
        return (keeper.configure_plot)(
            Lent::new(name.as_bytes()),
            unit,
            step,
            fill,
            color.as_ref(),
        );
    }
    let unit = match unit {
        Unit::Number => meta::Unit::Number,
        Unit::Bytes => meta::Unit::Bytes,
        Unit::Percent => meta::Unit::Percent,
        Unit::Nanoseconds => meta::Unit::Nanoseconds,
        Unit::Watts => meta::Unit::Watts,
    };
    let (name, style) = (prefix(name, MAX_PLOT_NAME), meta::PlotStyle { unit, step, fill, color });
    if let Some(mut labels) = lock()
        && labels.plots.get(name).map_or(labels.plots.len() < MAX_PLOTS, |(_, old)| *old != style)
    {
        labels.version += 1;
        let version = labels.version;
        as_own(|| labels.plots.insert(name.to_owned(), (version, style)));
    }
}

/// The labels that have changed since the version `seen`, which is advanced to the current one.
pub(crate) fn changes(seen: &mut u64) -> Vec<Definition> {
    let Some(labels) = lock().filter(|labels| labels.version != *seen) else { return Vec::new() };
    let since = std::mem::replace(seen, labels.version);
    let process = labels.process.iter().filter(|(version, _)| *version > since);
    let plots = labels.plots.iter().filter(|(_, (version, _))| *version > since);
    let process = process.map(|(_, name)| Definition::ProcessName(name.clone()));
    process.chain(plots.map(|(name, (_, style))| Definition::Plot(name.clone(), *style))).collect()
}
