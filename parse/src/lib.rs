//! Parsers for values as people type them: letter case and surrounding space never matter.
//!
//! This crate is internal to `allhands`, so its interface may change in any release.

#![forbid(unsafe_code)]

use std::time::Duration;

/// One of a few words, each with its meaning.
pub fn parse_word<T: Copy>(text: &str, words: &[(&str, T)]) -> Result<T, String> {
    let found = words.iter().find(|(word, _)| word.eq_ignore_ascii_case(text.trim()));
    found.map(|&(_, meaning)| meaning).ok_or_else(|| {
        let words: Vec<_> = words.iter().map(|&(word, _)| word).collect();
        format!("expected one of {}", words.join(", "))
    })
}

/// `1`, `on`, `yes` or `true`, and their opposites.
pub fn parse_flag(text: &str) -> Result<bool, String> {
    match text.trim().to_ascii_lowercase().as_str() {
        "1" | "on" | "yes" | "true" => Ok(true),
        "0" | "off" | "no" | "false" => Ok(false),
        _ => Err("expected 1 or on, or else 0 or off".to_owned()),
    }
}

/// A whole number that fits `T`, in decimal or after `0x`.
pub fn parse_number<T: TryFrom<u64>>(text: &str) -> Result<T, String> {
    let text = text.trim().to_ascii_lowercase();
    let number = text.strip_prefix("0x").map_or_else(|| text.parse(), |digits| u64::from_str_radix(digits, 16));
    let number = number.map_err(|cause| format!("expected a whole number ({cause})"))?;
    T::try_from(number).map_err(|_| format!("{number} is too large for a {}-bit number", 8 * size_of::<T>()))
}

/// A time such as `0.5`, `500ms`, `2 min` or `1h`. `never` is `None`.
pub fn parse_seconds(text: &str) -> Result<Option<Duration>, String> {
    // Any clock can have this much added to it without overflow.
    const LONGEST: Duration = Duration::from_secs(u32::MAX as u64);
    let expected = || "expected seconds such as 60 or 0.5, a time such as 500ms or 2min, or never".to_owned();
    let (number, unit) = split_unit(text);
    let scale = match unit.as_str() {
        "never" if number.is_empty() => return Ok(None),
        "us" => 1e-6,
        "ms" => 1e-3,
        "" | "s" | "sec" | "second" | "seconds" => 1.0,
        "m" | "min" | "minute" | "minutes" => 60.0,
        "h" | "hour" | "hours" => 3600.0,
        _ => return Err(expected()),
    };
    let seconds = number.parse::<f64>().map_err(|_| expected())? * scale;
    if seconds > LONGEST.as_secs_f64() {
        return Err("that is over a century: say never".to_owned());
    }
    Duration::try_from_secs_f64(seconds).map(Some).map_err(|_| expected())
}

/// A size such as `4096`, `64k`, `64 KiB` or `1.5MB`. Every unit is a power of 1024.
pub fn parse_bytes(text: &str) -> Result<usize, String> {
    let expected = || "expected a size such as 4096, 64k or 2MiB".to_owned();
    let (number, unit) = split_unit(text);
    let scale: u128 = match unit.as_str() {
        "" | "b" | "byte" | "bytes" => 1,
        "k" | "kb" | "ki" | "kib" => 1 << 10,
        "m" | "mb" | "mi" | "mib" => 1 << 20,
        "g" | "gb" | "gi" | "gib" => 1 << 30,
        "t" | "tb" | "ti" | "tib" => 1 << 40,
        _ => return Err(expected()),
    };
    let (whole, fraction) = number.split_once('.').unwrap_or((number, ""));
    let digits: u128 = format!("{whole}{fraction}").parse().map_err(|_| expected())?;
    let divisor = u32::try_from(fraction.len()).ok().and_then(|places| 10u128.checked_pow(places));
    let divisor = divisor.ok_or_else(expected)?;
    let too_large = || "that is more bytes than a process can address".to_owned();
    let scaled = digits.checked_mul(scale).ok_or_else(too_large)?;
    if scaled % divisor != 0 {
        return Err("that is not a whole number of bytes".to_owned());
    }
    usize::try_from(scaled / divisor).map_err(|_| too_large())
}

/// The number, and the letters that follow it in lower case.
fn split_unit(text: &str) -> (&str, String) {
    let text = text.trim();
    let number = text.trim_end_matches(|letter: char| letter.is_ascii_alphabetic());
    (number.trim_end(), text[number.len()..].to_ascii_lowercase())
}
