//! Reads a folder of traces, as rotation and `split` leave it, as one trace.

use std::collections::BTreeMap;
use std::fs::{self, File};
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, ensure};
use tickscope_trace::transform::{self, Input};
use tickscope_trace::{Format, Trace};

use crate::{system, terminal};

/// The traces in a folder. An export that lies beside its `.tick` file is left out.
pub(crate) fn traces(folder: &Path) -> Result<Vec<PathBuf>> {
    let mut by_stem = BTreeMap::new();
    for entry in
        fs::read_dir(folder).with_context(|| format!("cannot read {}", folder.display()))?
    {
        let path = entry?.path();
        let name = path.file_name().unwrap_or_default().as_encoded_bytes();
        let format =
            Format::of_name(&path).ok().filter(|_| !name.starts_with(b".") && path.is_file());
        if let Some(format) = format.filter(|it| it.is_readable()) {
            let known = by_stem.entry(name[..name.len() - format.extension().len()].to_vec());
            let known: &mut Vec<_> = known.or_default();
            known.push((format != Format::Tick, path));
        }
    }
    let paths: Vec<_> =
        by_stem.into_values().filter_map(|all| Some(all.into_iter().min()?.1)).collect();
    ensure!(
        !paths.is_empty(),
        "the folder {} holds no .tick, JSON or Perfetto trace; for black boxes, use `collector recover`",
        folder.display()
    );
    Ok(paths)
}

/// Puts traces together in an empty file. Returns whether none of them had a warning.
pub(crate) fn join(folder: &Path, paths: &[PathBuf], file: File) -> Result<bool> {
    system::raise_descriptor_limit();
    let open = |path: &PathBuf| {
        let trace = Trace::open(path, terminal::observer(path))?;
        Ok(Input { trace: trace.observed_by(terminal::observer(folder)), offset: None })
    };
    let inputs = paths.iter().map(open).collect::<Result<Vec<_>>>()?;
    transform::merge_into(&inputs, file, inputs[0].trace.compression())
        .with_context(|| format!("cannot join the traces in {}", folder.display()))?;
    Ok(inputs.iter().all(|input| input.trace.warnings().is_empty()))
}
