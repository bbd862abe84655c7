//! Numbers and durations as Go's flag package reads them.

use std::sync::LazyLock;

use regex::Regex;

/// Takes `0x10`, `0o20`, `020`, `0b10000` and `1_6`.
pub fn integer(text: &str) -> Option<i128> {
    let digits = text.strip_prefix(['-', '+']).unwrap_or(text).to_lowercase().replace('_', "");
    let prefixed =
        [("0x", 16), ("0o", 8), ("0b", 2)].iter().find_map(|(p, radix)| Some((digits.strip_prefix(p)?, *radix)));
    let (digits, radix) = prefixed.unwrap_or((&digits, if digits.starts_with('0') { 8 } else { 10 }));
    let size = i128::from(u64::from_str_radix(digits, radix).ok().filter(|_| !digits.starts_with('+'))?);
    Some(if text.starts_with('-') { -size } else { size })
}

/// humantime takes `1d` and `1h 5m`, on which etcd exits, and refuses `.5s`.
pub fn is_duration(text: &str) -> bool {
    static DURATION: LazyLock<Result<Regex, regex::Error>> =
        LazyLock::new(|| Regex::new(r"^[-+]?(0|(([0-9]+\.?[0-9]*|\.[0-9]+)(ns|us|µs|μs|ms|s|m|h))+)$"));
    DURATION.as_ref().is_ok_and(|duration| duration.is_match(text))
}

pub fn is_positive_duration(text: &str) -> bool {
    !text.starts_with('-') && text.contains(|c| ('1'..='9').contains(&c))
}
