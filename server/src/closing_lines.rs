//! The closing lines of a command that saved a trace.

use std::path::Path;

use anyhow::Result;
use tickscope_trace::output::Output;
use tickscope_trace::query::why;
use tickscope_trace::{Format, Kind, Nanos, Selection, Trace};

use crate::explanation::{self, Needs};
use crate::{terminal, units};

/// Gives an output its name, and says so. Returns its length.
pub(crate) fn publish(trace: &Trace, output: Output) -> Result<u64> {
    let path = output.path().to_owned();
    output.close().publish().inspect(|&len| saved(trace, &[(&path, len)]))
}

/// Says what was saved, and where. `files` are paths with their sizes.
pub(crate) fn saved(trace: &Trace, files: &[(&Path, u64)]) {
    terminal::end_progress();
    let totals = trace.totals();
    let samples = Some(totals.count(Kind::Sample)).filter(|&count| count > 0);
    let samples =
        samples.map_or(String::new(), |count| format!(" and {}", units::counted(count, "sample")));
    let folded = Some(totals.folded_zones).filter(|&count| count > 0);
    let folded = folded.map_or(String::new(), |count| format!(" ({} folded)", units::count(count)));
    let files =
        files.iter().map(|(path, len)| format!("{} ({})", path.display(), units::size(*len)));
    terminal::note(format_args!(
        "saved {}: {}{folded}{samples} on {} of {}, over {}",
        files.collect::<Vec<_>>().join(" and "),
        units::counted(totals.zones(), "zone"),
        units::counted(trace.active_threads() as u64, "thread"),
        units::counted(trace.catalog().processes.len() as u64, "process"),
        units::time(totals.end - totals.start),
    ));
    losses(trace);
}

/// Warns of whatever makes the figures of a trace incomplete.
pub(crate) fn losses(trace: &Trace) {
    let totals = trace.totals();
    if totals.lost_samples > 0 {
        let lost = units::count(totals.lost_samples);
        terminal::note(format_args!(
            "warning: {lost} samples and context switches were lost or throttled, and show as gaps, whose time counts as waiting; lower --sample-rate"
        ));
    }
    if totals.dropped_zones > 0 || totals.dropped_others > 0 {
        terminal::note(format_args!(
            "warning: {} and {} were dropped, and show as gaps; raise TICKSCOPE_MEMORY or set TICKSCOPE_ON_FULL=wait",
            units::counted(totals.dropped_zones, "zone"),
            units::counted(totals.dropped_others, "other event"),
        ));
    }
}

/// Says how much of a selection was folded, where that matters to an answer.
pub(crate) fn folded(trace: &Trace, selection: &Selection, needs: Needs) -> anyhow::Result<()> {
    if let Some(words) = explanation::folded(trace, selection, needs)? {
        terminal::note(format_args!("note: {words}"));
    }
    Ok(())
}

pub(crate) fn how_to_open(trace: &Trace, files: &[(&Path, u64)]) {
    let opens_there =
        |it: Format| matches!(it, Format::Json | Format::JsonGzip) || it.is_protobuf();
    if let Some((path, _)) = files.iter().find(|it| Format::of_name(it.0).is_ok_and(opens_there)) {
        terminal::note(format_args!("  open {} at https://ui.perfetto.dev", path.display()));
    }
    if let Some((path, _)) =
        files.iter().rfind(|(path, _)| Format::of_name(path).ok().is_none_or(Format::is_readable))
    {
        let path = path.display();
        let totals = trace.totals();
        if let Some((_, trigger)) = why::main_trigger(trace) {
            terminal::note(format_args!("  it was kept because {trigger}"));
            terminal::note(format_args!("  see the cause with:     collector why {path}"));
        } else if trace.has_allocation_stacks() {
            terminal::note(format_args!(
                "  see the leaks with:     collector report {path} --memory --stacks"
            ));
        } else if totals.zones() == 0 && totals.count(Kind::Sample) > 0 {
            terminal::note(format_args!(
                "  see the hot code with:  collector report {path} --samples"
            ));
        } else if totals.zones() == 0 && totals.count(Kind::Wait) > 0 {
            terminal::note(format_args!(
                "  see where it waited:    collector report {path} --waits"
            ));
        } else {
            terminal::note(format_args!("  see the hot zones with: collector report {path}"));
        }
        terminal::note(format_args!("  see the timeline with:  collector view {path}"));
    }
}

/// Where the time zero of a trace that was cut lies in the whole one, unless that is its start.
pub(crate) fn offset_in_parent(trace: &Trace) -> Option<String> {
    nanos_into_parent(trace).filter(|&nanos| nanos > 0).map(units::moment)
}

pub(crate) fn nanos_into_parent(trace: &Trace) -> Option<Nanos> {
    let parent = trace.catalog().parent.filter(|_| trace.totals().events() > 0)?;
    Some(trace.totals().start - parent.start)
}
