//! Times, sizes, counts and file names, as users type and read them.

use std::path::{Path, PathBuf};

use bytesize::ByteSize;
use tickscope_trace::catalog::Unit;
use tickscope_trace::query::code::SourceFolder;
use tickscope_trace::{Event, Format, Nanos};
pub(crate) use tickscope_wire::format_duration as time;

pub(crate) fn parse_time(text: &str) -> Result<Nanos, String> {
    let duration = tickscope_wire::parse_duration(text);
    let duration = duration.ok_or("expected a time with its unit, such as 250ms or 1.5s")?;
    let nanos = Nanos::try_from(duration.as_nanos()).ok().filter(|&nanos| nanos <= Event::MAX_TIME);
    nanos.ok_or_else(|| "that is more than a century".into())
}

/// Parses a time that may have a sign.
pub(crate) fn parse_shift(text: &str) -> Result<Nanos, String> {
    match text.trim().strip_prefix('-') {
        Some(magnitude) => parse_time(magnitude).map(|nanos| -nanos),
        None => parse_time(text.trim().trim_start_matches('+')),
    }
}

pub(crate) fn parse_period(text: &str) -> Result<Nanos, String> {
    parse_time(text).and_then(|nanos| {
        if nanos > 0 { Ok(nanos) } else { Err("it must be more than zero".into()) }
    })
}

pub(crate) fn parse_size(text: &str) -> Result<u64, String> {
    let size = text.trim().parse::<ByteSize>().ok().filter(|size| size.as_u64() > 0);
    size.map(|size| size.as_u64())
        .ok_or_else(|| "expected a size above zero, such as 100MB or 64MiB".into())
}

/// Parses an output's name, which must say what format to write.
pub(crate) fn parse_output(text: &str) -> anyhow::Result<PathBuf> {
    Format::of_name(text.as_ref()).map(|_| text.into())
}

/// The same for a command that can also write a page.
pub(crate) fn parse_output_or_page(text: &str) -> anyhow::Result<PathBuf> {
    match is_page(text.as_ref()) {
        true => Ok(text.into()),
        false => parse_output(text).map_err(|error| anyhow::anyhow!("{error}, .html")),
    }
}

pub(crate) fn parse_page(text: &str) -> Result<PathBuf, &'static str> {
    is_page(text.as_ref()).then(|| text.into()).ok_or("the name must end in .html")
}

/// Whether a file's name asks for the viewer's page.
pub(crate) fn is_page(path: &Path) -> bool {
    path.extension().is_some_and(|extension| extension.eq_ignore_ascii_case("html"))
}

pub(crate) fn parse_source_folder(text: &str) -> Result<SourceFolder, String> {
    SourceFolder::new(text.as_ref()).map_err(|error| format!("{error:#}"))
}

/// A time in seconds to the nanosecond, as `--at` and `--from` take it.
pub(crate) fn moment(nanos: Nanos) -> String {
    format!("{}.{:09}s", nanos / 1_000_000_000, nanos % 1_000_000_000)
}

/// A value of a plot.
pub(crate) fn quantity(value: f64, unit: Unit) -> String {
    let number = match value.abs() {
        0.0 | 0.001..1e15 => format!("{}", (value * 1e4).round() / 1e4),
        _ => return format!("{value:.3e}"),
    };
    match unit {
        Unit::Bytes if value >= 0.0 => size(value as u64),
        Unit::Bytes => format!("-{}", size(-value as u64)),
        Unit::Nanoseconds => time(value as i128),
        Unit::Percent => format!("{value:.1}%"),
        Unit::Watts => format!("{value:.1} W"),
        Unit::Number => number,
    }
}

/// The phase of an event in JSON.
pub(crate) fn phase(letter: u8) -> String {
    if letter == 0 { "none".into() } else { char::from(letter).into() }
}

pub(crate) fn size(bytes: u64) -> String {
    ByteSize(bytes).display().si().to_string()
}

pub(crate) fn count(count: u64) -> String {
    indicatif::HumanCount(count).to_string()
}

/// A number with its noun, such as "1 zone" or "1,200 zones".
pub(crate) fn counted(number: u64, noun: &str) -> String {
    let ending = match number {
        1 => "",
        _ if noun.ends_with('s') => "es",
        _ => "s",
    };
    format!("{} {noun}{ending}", count(number))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn times_as_typed() {
        let typed = ["0", "250ms", "1.5s", " 2 us", "7µs", "1m 30s"];
        let nanos = [0, 250_000_000, 1_500_000_000, 2000, 7000, 90_000_000_000];
        assert_eq!(typed.map(parse_time), nanos.map(Ok));
        let wrong = ["", "5", "fast", "-1s", "9999years", "18446744073709551615s 1000ms"];
        assert!(wrong.iter().all(|text| parse_time(text).is_err()));
    }
}
