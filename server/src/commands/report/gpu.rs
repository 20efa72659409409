//! The report of devices, their kernels, and the zones that launched those.

use std::cmp::Reverse;

use anyhow::Result;
use tickscope_trace::query::{self, GpuReport, LauncherRow};
use tickscope_trace::{Selection, Trace};

use super::zones::{self, Order};
use crate::commands::arguments::Printing;
use crate::sheet::{Cell, Column, Sheet};
use crate::terminal;

/// The rows of each table, unless `--top` says otherwise.
const SHOWN: usize = 10;

fn zone_sheet<'a>(heading: &'static str, rows: Vec<&'a LauncherRow>) -> Sheet<'a> {
    let cells = |row: &LauncherRow| {
        vec![Cell::text(&row.name), Cell::time(row.device_ns), Cell::time(row.idle_ns)]
    };
    let columns = [("name", heading), ("device_ns", ">launched"), ("idle_ns", ">device idle")];
    Sheet::new(&columns, rows.into_iter().map(cells))
}

pub(super) fn print(
    trace: &Trace,
    selection: &Selection,
    order: Option<Order>,
    printing: &Printing,
) -> Result<()> {
    const DEVICES: &[Column] =
        &[("name", "device"), ("busy_ns", ">busy"), ("idle_ns", ">idle"), ("busy_share", ">%")];
    let GpuReport { devices, kernels, zones } = query::gpu(trace, selection)?;
    if devices.is_empty() {
        terminal::note(
            "no device was recorded; that takes `collector run --cuda`, a device track, or PyTorch's trace",
        );
    }
    let devices = devices.iter().map(|row| {
        let share = row.busy_ns as f64 / (row.busy_ns + row.idle_ns).max(1) as f64;
        let share = Cell::Shown(share.into(), format!("{:.1}", 100.0 * share));
        vec![Cell::text(&row.name), Cell::time(row.busy_ns), Cell::time(row.idle_ns), share]
    });
    let kernels = zones::by_name(trace, order.unwrap_or(Order::Total).apply(&kernels));
    let (devices, kernels) =
        (Sheet::new(DEVICES, devices), zones::summed(kernels, false).grouped(false));
    if !printing.is_table() {
        printing.had_rows.set(true);
        let top = printing.top.unwrap_or(usize::MAX);
        let zones = zone_sheet("", zones.iter().take(top).collect());
        let all = [("devices", devices), ("kernels", kernels.top(top)), ("zones", zones)];
        let all = serde_json::Value::from_iter(all.map(|(key, sheet)| (key, sheet.into_json())));
        return terminal::print(terminal::plain_json(&all.to_string()));
    }
    let mut by_idle = Vec::from_iter(zones.iter().filter(|row| row.idle_ns > 0));
    by_idle.sort_by_key(|row| Reverse(row.idle_ns));
    let launchers =
        zone_sheet("launched from", zones.iter().filter(|row| row.device_ns > 0).collect());
    printing.print(devices)?;
    for mut sheet in [
        kernels.without(&["self_ns"]),
        launchers,
        zone_sheet("the host, while the device was idle", by_idle),
    ] {
        if !sheet.is_empty() {
            terminal::print("")?;
            printing.print(sheet.top(printing.top.unwrap_or(SHOWN)))?;
        }
    }
    Ok(())
}
