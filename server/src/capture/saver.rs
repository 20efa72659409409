//! Indexes and exports closed captures on a thread of its own, so that receiving never waits.

use std::sync::mpsc::{self, Sender};
use std::thread::{self, JoinHandle};

use anyhow::{Context, Result, anyhow, ensure};
use tickscope_trace::code::SourceFolder;
use tickscope_trace::output::Output;
use tickscope_trace::store::ChunkFile;

use super::files::{Ledger, Paths};
use crate::{summary, terminal, units};

pub struct Saver {
    queue: Sender<(ChunkFile, Paths)>,
    ledger: Ledger,
    /// Returns the number of captures that could not be saved.
    thread: JoinHandle<u64>,
}

impl Saver {
    pub fn spawn(allowance: Option<u64>, code: Option<SourceFolder>) -> Saver {
        let (queue, closed) = mpsc::channel::<(ChunkFile, Paths)>();
        let ledger = Ledger::new(allowance);
        let own_ledger = ledger.clone();
        let thread = thread::spawn(move || {
            let mut failures = 0;
            for (chunks, paths) in closed {
                let saved = save(chunks, &paths, allowance.is_some(), code.as_ref());
                terminal::end_progress();
                if let Err(error) = saved {
                    terminal::note(format_args!(
                        "error: {error:#}; the capture is kept in {}",
                        paths.tick.display()
                    ));
                    failures += 1;
                }
                own_ledger.enforce();
            }
            failures
        });
        Saver { queue, ledger, thread }
    }

    pub fn save(&self, chunks: ChunkFile, paths: Paths) {
        self.ledger.add(paths.clone());
        let _ = self.queue.send((chunks, paths));
    }

    pub fn wait(self) -> Result<()> {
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
    paths: &Paths,
    has_cap: bool,
    code: Option<&SourceFolder>,
) -> Result<()> {
    // Where saving lags behind the capture, the cap on the total may have deleted it by now.
    let is_deleted = || has_cap && !paths.tick.exists();
    if is_deleted() {
        return Ok(());
    }
    let trace = chunks.finish(terminal::observer(&paths.tick));
    let mut trace = trace.with_context(|| format!("cannot index {}", paths.tick.display()))?;
    if let Some(code) = code {
        trace = code.embed(trace)?;
    }
    trace.warnings().iter().for_each(|warning| trace.observer().warn(warning));
    let mut files = vec![(&*paths.tick, trace.file_len())];
    if let Some(path) = &paths.export {
        let output = Output::create(path, paths.replace)?;
        tickscope_trace::save(&trace, &output, None)?;
        if is_deleted() {
            return Ok(());
        }
        files.insert(0, (path, output.close().publish()?));
    }
    summary::saved(&trace, &files);
    summary::how_to_open(&files);
    Ok(())
}
