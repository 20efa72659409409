use std::path::PathBuf;
use std::sync::Arc;

use anyhow::Result;
use clap::Args;
use tickscope_trace::Nanos;

use crate::viewer::{self, RunList, Viewer};
use crate::{cache, question, signals, terminal, units};

/// Show a trace in the browser, reading only what is on screen
#[derive(Args)]
#[command(after_help = "\
It runs until Ctrl-C. A .tick file that is still being written is followed.

Examples:
  collector view trace.tick
  collector view runs/
  collector view branch.json.gz --compare main.json.gz")]
pub(crate) struct Arguments {
    /// A trace, a folder of them, or - for stdin
    file: PathBuf,
    /// An earlier trace to compare it with
    #[arg(long, value_name = "FILE")]
    compare: Option<PathBuf>,
    /// Open the timeline from this time
    #[arg(long, value_name = "TIME", value_parser = units::parse_time)]
    from: Option<Nanos>,
    /// Open the timeline up to this time
    #[arg(long, value_name = "TIME", value_parser = units::parse_time)]
    to: Option<Nanos>,
    /// Let a frame run from one start of this zone to the next
    #[arg(long, value_name = "NAME")]
    frame_zone: Option<String>,
    #[command(flatten)]
    viewer: viewer::Options,
}

impl Arguments {
    pub(crate) fn execute(self) -> Result<()> {
        question::check_range(self.from, self.to)?;
        let viewer = Viewer::bind(&self.viewer)?;
        let run_list = Arc::new(RunList::of_path(&self.file, self.frame_zone.clone()));
        run_list.open(None, terminal::observer(&self.file))?;
        if let Some(path) = &self.compare {
            run_list.compare_with(path, cache::open(path)?);
        }
        terminal::end_progress();
        signals::take_interrupts_as_the_end();
        viewer.opening_at(self.from, self.to).show(run_list)?;
        loop {
            std::thread::park();
        }
    }
}
