//! A flame graph as a picture with no script, so that it also shows where scripts are barred, as in a bug report.

use std::io::{BufWriter, Write};

use anyhow::Result;
use tickscope_wire::format_duration;

use super::folded::flame_tree;
use crate::query::CallTree;
use crate::{Kind, Trace};

/// All lengths are in pixels.
const WIDTH: f64 = 1200.0;
const ROW: u32 = 18;
const LETTER: f64 = 6.7;
/// A narrower block is left out, and so are deeper ones. That bounds the file.
const NARROWEST: f64 = 0.5;
const MAX_DEPTH: u32 = 400;
const MAX_TITLE: usize = 400;

pub(super) fn export(trace: &Trace, file: &mut (dyn Write + Send)) -> Result<()> {
    let CallTree { nodes, names, .. } = flame_tree(trace)?;
    let whole: i128 = nodes.iter().filter(|node| node.depth == 0).map(|node| node.total).sum();
    let pixels = |amount: i128| WIDTH * amount as f64 / whole.max(1) as f64;
    let amount = |amount: i128| match (trace.totals().count(Kind::Sample), amount) {
        (0, _) => format_duration(amount),
        (_, 1) => "1 sample".into(),
        _ => format!("{amount} samples"),
    };
    // Where the next block begins at each depth.
    let (mut next, mut blocks) = (vec![0], Vec::new());
    for node in &nodes {
        let start = next[node.depth as usize];
        next.splice(node.depth as usize.., [start + node.total, start]);
        blocks.extend(
            (pixels(node.total) >= NARROWEST && node.depth < MAX_DEPTH)
                .then_some((node, pixels(start))),
        );
    }
    let left_out = match nodes.len() - blocks.len() {
        0 => String::new(),
        count => format!(". Paths that are too narrow or too deep to draw: {count}"),
    };
    let height = ROW * (blocks.iter().map(|(node, _)| node.depth + 1).max().unwrap_or(0) + 1);

    let mut out = BufWriter::new(file);
    writeln!(
        out,
        r#"<svg xmlns="http://www.w3.org/2000/svg" viewBox="0 0 {WIDTH} {height}" font-family="monospace" font-size="11">"#
    )?;
    writeln!(
        out,
        r#"<rect width="100%" height="100%" fill="white"/><text x="3" y="13">All: {}{left_out}</text>"#,
        amount(whole)
    )?;
    for (node, x) in blocks {
        let (name, width, y) =
            (&names[node.name as usize], pixels(node.total), ROW * (node.depth + 1));
        let (hue, saturation) =
            (crc32fast::hash(name.as_bytes()) % 360, if node.is_function { 8 } else { 55 });
        let (total, share, own) =
            (amount(node.total), 100.0 * width / WIDTH, amount(node.self_time));
        write!(
            out,
            "<g><title>{}\n{total}, {share:.1}% of all; self {own}</title>",
            text(name, MAX_TITLE)
        )?;
        write!(
            out,
            r#"<rect x="{x:.2}" y="{y}" width="{width:.2}" height="{ROW}" fill="hsl({hue},{saturation}%,78%)" stroke="white" stroke-width="0.4"/>"#
        )?;
        if let letters @ 3.. = ((width - 6.0) / LETTER) as usize {
            write!(
                out,
                r#"<text x="{:.2}" y="{}">{}</text>"#,
                x + 3.0,
                y + 13,
                text(name, letters)
            )?;
        }
        writeln!(out, "</g>")?;
    }
    writeln!(out, "</svg>")?;
    Ok(out.flush()?)
}

/// At most so many letters of a name, as the text of an element.
fn text(name: &str, letters: usize) -> String {
    let cut = name.char_indices().nth(letters).and(name.char_indices().nth(letters - 1));
    let name = cut.map_or(name.into(), |(end, _)| format!("{}…", &name[..end]));
    // XML has no way to write these.
    let is_barred = |letter: char| letter.is_control() || matches!(letter, '\u{fffe}' | '\u{ffff}');
    name.replace(is_barred, "\u{fffd}")
        .replace('&', "&amp;")
        .replace('<', "&lt;")
        .replace('>', "&gt;")
}
