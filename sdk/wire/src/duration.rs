//! Durations as users type them, which the SDK and the collector read alike.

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
