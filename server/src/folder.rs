//! Finds the traces in a folder, as rotation and `split` leave it.

use std::collections::BTreeMap;
use std::fs;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, ensure};
use tickscope_trace::Format;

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
