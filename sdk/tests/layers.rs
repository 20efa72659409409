//! Imports between the folders of `src/on` run one way.

/// Each may use those behind it.
const FOLDERS: [&str; 6] = ["integrations", "record", "lifecycle", "worker", "state", "sys"];

fn sources(folder: &std::path::Path) -> Vec<(String, String)> {
    let read = |path: std::path::PathBuf| match std::fs::read_to_string(&path) {
        Ok(text) => vec![(path.display().to_string(), text)],
        Err(_) => sources(&path),
    };
    folder.read_dir().unwrap().flat_map(|entry| read(entry.unwrap().path())).collect()
}

#[test]
fn no_folder_uses_one_above_it_or_the_crates_root() {
    for (rank, folder) in FOLDERS.iter().enumerate() {
        for (path, text) in sources(format!("src/on/{folder}").as_ref()) {
            for upper in &FOLDERS[..rank] {
                let is_used =
                    ["on", "super"].iter().any(|by| text.contains(&format!("{by}::{upper}")));
                assert!(!is_used, "{path} uses {upper}");
            }
            for rest in
                text.lines().filter_map(|line| line.split_once("use crate::")).map(|it| it.1)
            {
                let mut allowed = FOLDERS.iter().map(|folder| format!("on::{folder}"));
                assert!(
                    rest.starts_with("types::") || allowed.any(|it| rest.starts_with(&it)),
                    "{path}: {rest}"
                );
            }
        }
    }
}
