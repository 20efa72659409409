//! The viewer's page as one file, with its answers in it.

use std::io::Write;

use anyhow::{Context, Result};
use base64::Engine;
use base64::engine::general_purpose::STANDARD as BASE64;
use flate2::write::GzEncoder;
use regex::{Captures, Regex};
use serde_json::Value;

use crate::viewer::{Page, media_type};

/// The page shows no more of a text.
const LONGEST_TEXT: usize = 4000;

/// One answer, compressed, under what the page asks for it with.
pub(super) struct Stored {
    key: String,
    gzip: Vec<u8>,
}

impl Stored {
    pub(super) fn bytes(key: String, bytes: &[u8]) -> Result<Stored> {
        let mut encoder = GzEncoder::new(Vec::new(), flate2::Compression::new(5));
        encoder.write_all(bytes)?;
        Ok(Stored { key, gzip: encoder.finish()? })
    }

    pub(super) fn json(key: String, mut value: Value) -> Result<Stored> {
        shorten(&mut value);
        Stored::bytes(key, value.to_string().as_bytes())
    }

    /// The bytes that it takes in the file, or a few more.
    pub(super) fn len(&self) -> usize {
        self.gzip.len().div_ceil(3) * 4 + 5 * self.key.len() + 64
    }
}

fn shorten(value: &mut Value) {
    match value {
        Value::String(text) if text.len() > LONGEST_TEXT + '…'.len_utf8() => {
            text.replace_range(text.floor_char_boundary(LONGEST_TEXT).., "…")
        }
        Value::Array(items) => items.iter_mut().for_each(shorten),
        Value::Object(members) => members.values_mut().for_each(shorten),
        _ => {}
    }
}

fn text_of(path: &str) -> Result<String> {
    let file = Page::get(path).with_context(|| format!("the page lacks {path}"))?;
    Ok(String::from_utf8(file.data.into_owned())?)
}

fn data_url(path: &str, text: &str) -> String {
    format!("data:{};base64,{}", media_type(path), BASE64.encode(text))
}

/// The page's modules by name. A module in a data URL has no folder, so each import is made to name its module whole.
fn import_map() -> Result<Value> {
    let (relative, mut imports) = (Regex::new(r#"from "(\.\.?)/"#)?, serde_json::Map::new());
    for path in Page::iter().filter(|path| path.ends_with(".js")) {
        let folder = &path[..path.rfind('/').map_or(0, |slash| slash + 1)];
        // The page has one level of folders.
        let whole = |found: &Captures<'_>| {
            format!("from \"page/{}", if &found[1] == "." { folder } else { "" })
        };
        let text = text_of(&path)?;
        imports.insert(
            format!("page/{path}"),
            data_url(&path, &relative.replace_all(&text, whole)).into(),
        );
    }
    Ok(serde_json::json!({"imports": imports}))
}

/// Writes the page. Nothing of the trace is in it as text, so nothing can become markup.
pub(super) fn write<'a>(
    answers: impl Iterator<Item = &'a Stored>,
    out: &mut impl Write,
) -> Result<()> {
    const MAIN: &str = r#"<script type="module" src="main.js"></script>"#;
    const CHARSET: &str = r#"<meta charset="utf-8" />"#;
    const OFFLINE: &str = r#"<meta http-equiv="Content-Security-Policy" content="default-src data: 'unsafe-inline'" />"#;
    let scripts = format!(
        r#"<script type="importmap">{}</script><script type="module">import "page/main.js";</script>"#,
        import_map()?
    );
    let mut page = text_of("index.html")?.replace(CHARSET, &[CHARSET, OFFLINE].concat());
    for path in Page::iter().filter(|path| path.ends_with(".css") || path.ends_with(".svg")) {
        page = page
            .replace(&format!("\"{path}\""), &format!("\"{}\"", data_url(&path, &text_of(&path)?)));
    }
    let page = page.replace(MAIN, &scripts);
    let (head, tail) = page.split_at(page.rfind("</body>").context("the page has no body")?);
    out.write_all(head.as_bytes())?;
    for Stored { key, gzip } in answers {
        // A key is URL-encoded, and so has no quotes.
        let (key, gzip) = (key.replace('&', "&amp;"), BASE64.encode(gzip));
        writeln!(out, r#"<script type="text/plain" data-answer="{key}">{gzip}</script>"#)?;
    }
    Ok(out.write_all(tail.as_bytes())?)
}
