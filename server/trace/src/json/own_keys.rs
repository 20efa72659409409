//! The top-level key `tickscope`, which holds what trace events have no place for.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

use crate::Catalog;
use crate::catalog::unit_name;

pub const KEY: &str = "tickscope";

#[derive(Default, Serialize, Deserialize)]
#[serde(default)]
pub struct OwnKeys {
    /// The source of each name: of its first site, if there are several.
    sites: BTreeMap<String, Source>,
    plots: BTreeMap<String, Style>,
    /// How each process ended, by its id.
    endings: BTreeMap<String, String>,
}

#[derive(Serialize, Deserialize)]
struct Source {
    file: String,
    line: u32,
    #[serde(skip_serializing_if = "Option::is_none")]
    color: Option<u32>,
}

#[derive(Serialize, Deserialize)]
struct Style {
    unit: String,
    step: bool,
    fill: bool,
    #[serde(skip_serializing_if = "Option::is_none")]
    color: Option<u32>,
}

impl OwnKeys {
    pub fn of(catalog: &Catalog) -> Option<OwnKeys> {
        let located = catalog
            .sites
            .iter()
            .rev()
            .filter(|site| !site.file.is_empty() && !site.name.is_empty());
        let sites = located.map(|site| {
            (
                site.name.clone(),
                Source { file: site.file.clone(), line: site.line, color: site.color },
            )
        });
        let plots = catalog.plots.iter().map(|(name, style)| {
            let unit = unit_name(style.unit).to_owned();
            (name.clone(), Style { unit, step: style.step, fill: style.fill, color: style.color })
        });
        let endings = catalog
            .processes
            .iter()
            .filter_map(|process| Some((process.pid.to_string(), process.ending.clone()?)));
        let keys =
            OwnKeys { sites: sites.collect(), plots: plots.collect(), endings: endings.collect() };
        (keys.sites.len() + keys.plots.len() + keys.endings.len() > 0).then_some(keys)
    }
}
