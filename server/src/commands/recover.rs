use std::path::PathBuf;

use anyhow::{Result, ensure};
use clap::Args;
use tickscope_trace::index::ChunkFile;
use tickscope_trace::output::scratch_file;
use tickscope_trace::store::recover::{BlackBox, Recovered};
use tickscope_wire::{ChunkKind, meta};

use super::arguments::Writing;
use crate::{closing_lines, terminal, units};

/// Turn the black boxes of programs that were killed into a trace
#[derive(Args)]
#[command(after_help = "\
The black boxes are left as they are.

Example:
  TICKSCOPE_BLACKBOX=boxes ./server
  collector recover boxes -o crash.json.gz")]
pub(crate) struct Arguments {
    /// The folder that TICKSCOPE_BLACKBOX named
    #[arg(value_name = "DIR")]
    folder: PathBuf,
    /// The trace to write
    #[arg(short, long, value_name = "OUT", value_parser = units::parse_output)]
    output: PathBuf,
    #[command(flatten)]
    writing: Writing,
}

impl Arguments {
    pub(crate) fn execute(self) -> Result<()> {
        let boxes = BlackBox::find(&self.folder)?;
        ensure!(
            !boxes.is_empty(),
            "there is no black box in {}; a program that delivers its trace removes its own",
            self.folder.display()
        );
        let output = self.writing.create(&self.output)?;
        let (mut chunks, mut recovered) = (ChunkFile::new(scratch_file()?)?, 0);
        for folder in boxes {
            let observer = terminal::observer(&folder);
            let black_box = BlackBox::Folder(folder);
            if black_box.is_in_use() {
                observer.warn("left out, because its process is still running");
                continue;
            }
            let replayed = black_box.replay(None, |part| {
                Ok(chunks.append(&match part {
                    Recovered::Program(stream, program) => {
                        meta::chunk(ChunkKind::PROGRAM, stream, program)
                    }
                    Recovered::Chunk(header, stored) => [&header.to_bytes(), stored].concat(),
                })?)
            });
            match replayed {
                Ok(()) => recovered += 1,
                Err(error) => observer.warn(&format!("its end cannot be read: {error:#}")),
            }
        }
        let trace = chunks.finish(terminal::observer(&self.folder))?;
        ensure!(
            recovered > 0 || trace.totals().events() > 0,
            "nothing could be recovered from {}",
            self.folder.display()
        );
        tickscope_trace::save(&trace, &output, self.writing.compression)?;
        let files = [(&*self.output, output.close().publish()?)];
        closing_lines::saved(&trace, &files);
        closing_lines::how_to_open(&trace, &files);
        Ok(())
    }
}
