//! The top-level members `stackFrames` and `samples`.

use std::io::Write;

use anyhow::Result;

use super::write_event::EventWriter;
use super::{FRAMES_KEY, SAMPLES_KEY};
use crate::model::json::text;
use crate::{Kind, Trace, Window};

const PIECE: usize = 256 << 10;

/// Hands `write` both members in pieces, each behind a comma.
pub(super) fn write_samples(
    trace: &Trace,
    writer: &EventWriter<'_>,
    write: &mut impl FnMut(&[u8]) -> Result<()>,
) -> Result<()> {
    let (catalog, mut out) = (trace.catalog(), format!(",\n\"{FRAMES_KEY}\":{{").into_bytes());
    let mut flush_if_full = |out: &mut Vec<u8>, least: usize| {
        if out.len() < least { Ok(()) } else { write(&std::mem::take(out)) }
    };
    for (number, stack) in catalog.stacks.iter().enumerate().skip(1) {
        let site = &catalog.sites[stack.site as usize];
        write!(out, "{}\n\"{number}\":{{\"name\":", if number > 1 { "," } else { "" })?;
        text::string(&mut out, &site.name);
        out.extend_from_slice(br#","category":"#);
        text::string(&mut out, &site.category);
        if !site.file.is_empty() {
            write!(out, r#","line":{},"file":"#, site.line)?;
            text::string(&mut out, &site.file);
        }
        if stack.caller != 0 {
            write!(out, r#","parent":"{}""#, stack.caller)?;
        }
        out.push(b'}');
        flush_if_full(&mut out, PIECE)?;
    }
    write!(out, "}},\n\"{SAMPLES_KEY}\":[")?;
    let (mut samples, mut separator) = (trace.events(Window::ALL).only_kinds(&[Kind::Sample]), "");
    while let Some((sample, _)) = samples.next_event()? {
        write!(
            out,
            r#"{}{}{{"name":"cpu-clock","weight":1,"sf":"{}""#,
            std::mem::replace(&mut separator, ","),
            '\n',
            sample.value
        )?;
        writer.write_place(&mut out, &sample);
        out.push(b'}');
        flush_if_full(&mut out, PIECE)?;
    }
    out.push(b']');
    flush_if_full(&mut out, 0)
}
