//! Indexes and exports closed captures on a thread of its own, so that receiving never waits.

use std::path::Path;
use std::sync::mpsc::{self, Sender};
use std::thread::{self, JoinHandle};

use anyhow::{Context, Result, anyhow, ensure};
use tickscope_trace::index::ChunkFile;
use tickscope_trace::output::Output;
use tickscope_trace::query::allocation_stacks;
use tickscope_trace::query::code::SourceFolder;
use tickscope_trace::{Format, Trace};

use super::files::{CapturePaths, cannot_write};
use super::quota::{Quota, export_bytes_per_event};
use crate::{closing_lines, functions, terminal, units};

pub(super) struct Saver {
    queue: Sender<(ChunkFile, CapturePaths)>,
    quota: Option<Quota>,
    /// Returns the number of captures that could not be saved.
    thread: JoinHandle<u64>,
}

impl Saver {
    pub(super) fn spawn(allowance: Option<u64>, code: Option<SourceFolder>) -> Saver {
        let (queue, closed) = mpsc::channel::<(ChunkFile, CapturePaths)>();
        let quota = allowance.map(Quota::new);
        let own_quota = quota.clone();
        let thread = thread::spawn(move || {
            let mut failures = 0;
            for (chunks, paths) in closed {
                let saved = save(chunks, &paths, own_quota.as_ref(), code.as_ref());
                terminal::end_progress();
                if let Err(error) = saved {
                    terminal::note(format_args!(
                        "error: {error:#}; the capture is kept in {}",
                        paths.tick.display()
                    ));
                    failures += 1;
                }
                own_quota.iter().for_each(Quota::enforce);
            }
            failures
        });
        Saver { queue, quota, thread }
    }

    pub(super) fn save(&self, chunks: ChunkFile, paths: CapturePaths) {
        self.count([paths.clone()]);
        let _ = self.queue.send((chunks, paths));
    }

    /// Counts closed files towards the total.
    pub(super) fn count(&self, paths: impl IntoIterator<Item = CapturePaths>) {
        if let Some(quota) = &self.quota {
            quota.add(paths);
        }
    }

    pub(super) fn wait(self) -> Result<()> {
        drop(self.queue);
        let failures = self.thread.join().map_err(|_| anyhow!("saving failed"))?;
        ensure!(
            failures == 0,
            "{} could not be saved in full",
            units::counted(failures, "capture")
        );
        Ok(())
    }
}

fn save(
    chunks: ChunkFile,
    paths: &CapturePaths,
    quota: Option<&Quota>,
    code: Option<&SourceFolder>,
) -> Result<()> {
    // Where saving lags behind the capture, the cap on the total may have deleted it by now.
    let is_deleted = || quota.is_some() && !paths.tick.exists();
    if is_deleted() {
        return Ok(());
    }
    let trace = chunks.finish(terminal::observer(&paths.tick));
    let mut trace = trace.with_context(|| format!("cannot index {}", paths.tick.display()))?;
    if let Some(code) = code {
        trace = code.embed(trace)?;
    }
    trace = allocation_stacks::embed_names(trace, &mut functions::allocation_namer())?;
    trace.warnings().iter().for_each(|warning| trace.observer().warn(warning));
    let mut files = vec![(&*paths.tick, trace.file_len())];
    if let Some(path) = &paths.export {
        let output = Output::create(path, paths.replace)?;
        let fits = match quota {
            Some(quota) => export_within(quota, &trace, paths, &output)?,
            None => tickscope_trace::save(&trace, &output, None).map(|()| true)?,
        };
        if is_deleted() {
            return Ok(());
        }
        match fits {
            true => files.insert(0, (path, output.close().publish()?)),
            false => warn_of_skipped_export(path, &paths.tick),
        }
    }
    if !paths.tick.exists() {
        let tick = paths.tick.display();
        terminal::note(format_args!(
            "warning: {tick} was deleted or moved while it was being written"
        ));
        files.pop();
    }
    if !files.is_empty() {
        closing_lines::saved(&trace, &files);
        closing_lines::how_to_open(&trace, &files);
    }
    Ok(())
}

/// Returns false if the export has no room.
fn export_within(
    quota: &Quota,
    trace: &Trace,
    paths: &CapturePaths,
    output: &Output,
) -> Result<bool> {
    let format = Format::of_name(output.path())?;
    // Older files must not go for an export that cannot fit even alone.
    let least = trace.totals().events() * export_bytes_per_event(format) / 4;
    if trace.file_len() + least > quota.allowance {
        return Ok(false);
    }
    let compression = format.compression(None, trace.compression())?;
    let mut out = quota.meter(paths, output.file());
    match tickscope_trace::export(trace, format, compression, &mut out) {
        Err(_) if out.is_exceeded => Ok(false),
        written => written.map(|()| true).with_context(|| cannot_write(output.path())),
    }
}

fn warn_of_skipped_export(export: &Path, tick: &Path) {
    let (export, tick) = (export.display(), tick.display());
    terminal::note(format_args!(
        "warning: {export} has no room within --max-total; `collector convert {tick} {export}` makes it"
    ));
}
