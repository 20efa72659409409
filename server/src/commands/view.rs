use std::fs::File;
use std::path::PathBuf;
use std::sync::Arc;

use anyhow::{Context, Result};
use clap::Args;
use tickscope_trace::Format;
use tickscope_trace::index::Follower;

use crate::viewer::{self, Subject, Viewer, cache};
use crate::{signals, terminal};

/// Show a trace in the browser, reading only what is on screen
#[derive(Args)]
#[command(after_help = "\
It runs until Ctrl-C. A .tick file that is still being written is followed.

Examples:
  collector view trace.tick
  collector view branch.json.gz --compare main.json.gz")]
pub struct Arguments {
    /// A trace, or - for stdin
    file: PathBuf,
    /// An earlier trace to compare it with
    #[arg(long, value_name = "FILE")]
    compare: Option<PathBuf>,
    #[command(flatten)]
    viewer: viewer::Options,
}

impl Arguments {
    pub fn execute(self) -> Result<()> {
        let (viewer, subject) = (Viewer::bind(&self.viewer)?, Arc::new(Subject::default()));
        // Recognising a pipe would use up its first bytes.
        if self.file.is_file() && super::source(&self.file)?.format == Format::Tick {
            let file = File::open(&self.file)
                .with_context(|| format!("cannot read {}", self.file.display()))?;
            subject.follow(&self.file, Follower::new(file));
            subject.refresh(terminal::observer(&self.file))?;
        } else {
            subject.show(&self.file, cache::open(&self.file)?)?;
        }
        if let Some(path) = &self.compare {
            subject.compare_with(path, cache::open(path)?);
        }
        terminal::end_progress();
        signals::take_interrupts_as_the_end();
        viewer.show(subject)?;
        loop {
            std::thread::park();
        }
    }
}
