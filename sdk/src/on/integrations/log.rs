use std::fmt::Write;

use tickscope_wire::{Level, extra};

use crate::on::record::blob::{Blob, Entries};
use crate::on::record::events;
use crate::on::record::registration::{Description, keyed};
use crate::on::record::ring::Loss;
use crate::types::value::Value;

pub(crate) fn log(record: &log::Record<'_>) {
    let (file, line) = record.file_static().zip(record.line()).unwrap_or_default();
    let describe = || Description { file, line, ..Description::default() };
    let Some(site) = keyed([file.as_ptr().addr() as u64, line.into()], Loss::Other, describe)
    else {
        return;
    };
    let level = match record.level() {
        log::Level::Error => Level::Error,
        log::Level::Warn => Level::Warn,
        log::Level::Info => Level::Info,
        log::Level::Debug => Level::Debug,
        log::Level::Trace => Level::Trace,
    };
    let mut blob = Blob::new();
    blob.text(extra::TAG_TEXT, |text| text.write_fmt(*record.args()));
    blob.field("target", Value::Text(record.target()));
    events::finish_message(level, site, &blob);
}
