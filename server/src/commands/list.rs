use anyhow::Result;
use clap::Args;
use tickscope_trace::codec::CODECS;

use crate::terminal;

/// Show the codecs that --compression takes
#[derive(Args)]
pub(crate) struct Arguments;

impl Arguments {
    pub(crate) fn execute(self) -> Result<()> {
        let rows = CODECS.map(|codec| {
            let levels = codec
                .levels
                .as_ref()
                .map(|(all, usual)| format!("{} to {}, default {usual}", all.start(), all.end()));
            vec![codec.name.into(), levels.unwrap_or_default(), codec.purpose.into()]
        });
        terminal::print(terminal::table(&["codec", "levels", "use"], rows))
    }
}
