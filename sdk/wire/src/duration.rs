//! Durations as users type and read them, alike in the SDK and the collector.

use std::time::Duration;

/// Reads a duration such as `1.5s` or `1m 30s`.
pub fn parse_duration(text: &str) -> Option<Duration> {
    // `humantime` can panic when it adds up the terms, so it gets one at a time.
    let (mut rest, mut sum) = (text, Duration::ZERO);
    loop {
        let unit = rest.find(char::is_alphabetic).unwrap_or(rest.len());
        let next = rest[unit..].find(|letter: char| letter.is_ascii_digit());
        let term;
        (term, rest) = rest.split_at(next.map_or(rest.len(), |next| unit + next));
        sum = sum.checked_add(humantime::parse_duration(term.trim()).ok()?)?;
        if rest.is_empty() {
            return Some(sum);
        }
    }
}

/// A duration with its unit, to three significant digits.
pub fn format_duration(nanos: impl Into<i128>) -> String {
    let nanos = nanos.into() as f64;
    let units = [(1e9, "s"), (1e6, "ms"), (1e3, "µs")];
    let Some((scale, unit)) = units.into_iter().find(|(scale, _)| nanos.abs() >= scale * 0.9995)
    else {
        return format!("{nanos} ns");
    };
    let decimals = [9.995, 99.95].iter().filter(|&&limit| (nanos / scale).abs() < limit).count();
    format!("{:.decimals$} {unit}", nanos / scale)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn times_as_shown() {
        let shown = [999, 1000, 12_345, 999_600, 61_000_000_000_i64].map(format_duration);
        assert_eq!(shown, ["999 ns", "1.00 µs", "12.3 µs", "1.00 ms", "61.0 s"]);
    }
}
