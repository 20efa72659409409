//! Gives a trace frames that its program did not mark.

use anyhow::{Result, ensure};

use crate::index::Writer;
use crate::io::output::scratch_file;
use crate::model::catalog::Site;
use crate::{Compression, Event, Kind, Trace, Window};

/// A copy of the trace whose frames run from one start of the zone `name` to the next.
pub fn with_frames_at(trace: &Trace, name: &str) -> Result<Trace> {
    let mut catalog = trace.catalog().clone();
    let site = catalog.sites.len() as u32;
    catalog.sites.push(Site { name: name.into(), ..Site::default() });
    let mut writer = Writer::new(scratch_file()?, &catalog, Compression::LZ4)?;
    for (number, _) in trace.attachments(|_| true) {
        trace.read_attachment(number, |piece| writer.attach(number, piece))?;
    }
    let mut events = trace.events(Window::ALL).with_progress("finding frames");
    while let Some((event, extra)) = events.next_event()? {
        if event.kind == Kind::Zone && catalog.name(&event, extra) == name {
            let Event { start, thread, .. } = event;
            writer
                .push(&Event { kind: Kind::Frame, start, thread, site, ..Event::default() }, &[])?;
        }
        if event.kind != Kind::Frame {
            writer.push(&event, extra)?;
        }
    }
    let framed = writer.finish(trace.observer().clone())?;
    ensure!(framed.totals().count(Kind::Frame) > 0, "no zone is called `{name}`");
    Ok(framed)
}
