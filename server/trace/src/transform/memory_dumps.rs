//! Thins out the memory dumps of a Chrome trace, which make up most of its size.

use anyhow::Result;
use rustc_hash::{FxHashMap, FxHashSet};

use crate::model::catalog::phase;
use crate::model::json::scan;
use crate::{Event, Trace, Window, extra};

/// The ids of the dumps to keep. `v` events that share an id are one dump.
pub(super) struct KeptDumps(FxHashSet<Vec<u8>>);

impl KeptDumps {
    /// The last `count` detailed dumps of the window, filled up from the latest others.
    pub(super) fn choose(trace: &Trace, window: Window, count: usize) -> Result<KeptDumps> {
        let mut dumps = FxHashMap::default();
        let mut events = trace.events(window).with_progress("finding the dumps");
        while let Some((event, extra)) = events.next_event()? {
            if phase(&event) == b'v' {
                let rank = dumps.len();
                let (has_details, _) = dumps.entry(id(extra).to_vec()).or_insert((false, rank));
                *has_details = *has_details || is_detailed(extra);
            }
        }
        let mut dumps: Vec<_> = dumps.into_iter().collect();
        dumps.sort_by_key(|&(_, merit)| std::cmp::Reverse(merit));
        Ok(KeptDumps(dumps.into_iter().take(count).map(|(id, _)| id).collect()))
    }

    pub(super) fn keeps(&self, event: &Event, category: &str, extra: &[u8]) -> bool {
        if phase(event) == b'v' {
            self.0.contains(id(extra))
        } else {
            !is_clutter(phase(event), category)
        }
    }
}

/// Whether an event only tells how the dumps were taken.
pub(super) fn is_clutter(phase: u8, category: &str) -> bool {
    !phase.eq_ignore_ascii_case(&b'v') && category.ends_with("memory-infra")
}

fn id(extra: &[u8]) -> &[u8] {
    let members = extra::imported(extra).members;
    scan::member(members, "id").or_else(|| scan::member(members, "id2")).unwrap_or_default()
}

fn is_detailed(extra: &[u8]) -> bool {
    let dumps = scan::member(extra::imported(extra).args, "dumps")
        .and_then(|dumps| str::from_utf8(dumps).ok());
    dumps.and_then(|dumps| scan::member(dumps, "level_of_detail")) == Some(br#""detailed""#)
}
