//! From an entry's text to a property's value.

use std::{num::IntErrorKind, time::Duration};

use super::{
    entry::Entry,
    format::{MAVEN_TOKEN, starts_with_maven_token},
    placeholders::Placeholders,
};
use crate::settings::{Isolation, Kind, Property, Value};

/// The longest time in any unit: Hystrix reads a Java `int`.
pub(super) const MAX_TIME_UNITS: i64 = i32::MAX as i64;

pub(super) struct Reading {
    pub(super) value: Value,
    /// Whether Java Hystrix would have ignored the value as it is spelt.
    pub(super) respelt: bool,
}

pub(super) fn read(
    entry: &Entry,
    property: &Property,
    placeholders: &mut Placeholders<'_>,
) -> Result<Reading, String> {
    if entry.list_name() != entry.name {
        return Err("is a list, but takes one value".into());
    }
    let filled = placeholders.fill(entry)?;
    let written = filled.trim();
    let text = unquoted(written);
    if text.is_empty() && property.default != Value::Unset {
        return Err("has no value; give it one, or remove the line".into());
    }
    if starts_with_maven_token(text) {
        return Err(MAVEN_TOKEN.into());
    }
    if text.contains(char::REPLACEMENT_CHARACTER) {
        return Err("has a value that is not in UTF-8; save the file as UTF-8".into());
    }
    if entry.octal && !matches!(property.kind, Kind::Text) {
        return Err("begins with a zero, so Spring reads it in base 8; remove the zero".into());
    }
    let value = parse(text, property).map_err(|problem| {
        let hint = if text.starts_with("#{") {
            " (Spring's expressions are not evaluated)"
        } else if text.starts_with('-') && entry.text().contains(":-") {
            " (a placeholder's default follows a plain `:`, so `:-` makes it negative)"
        } else if text.contains(['#', ';']) || text.contains("//") {
            " (a comment needs a line of its own here)"
        } else {
            ""
        };
        format!("{problem}, not {}{hint}", entry.quoted())
    })?;
    let is_recased = matches!(&value, Value::Isolation(i) if i.to_string() != text);
    Ok(Reading {
        respelt: is_recased || text != written,
        value,
    })
}

/// Only YAML and TOML have quotes, but people use them in properties and variables too.
fn unquoted(text: &str) -> &str {
    let inside = |quote| text.strip_prefix(quote)?.strip_suffix(quote);
    let inside = inside('"').or_else(|| inside('\''));
    // A quoted placeholder may have led to a quoted value.
    inside.map_or(text, |inside| inside.trim_matches(['"', '\'']).trim())
}

fn parse(text: &str, property: &Property) -> Result<Value, String> {
    let value = match property.kind {
        _ if text.is_empty() => Value::Unset,
        Kind::Flag => Value::Flag(match &*text.to_ascii_lowercase() {
            "true" | "t" | "yes" | "y" | "on" => true,
            "false" | "f" | "no" | "n" | "off" => false,
            _ => return Err("must be `true` or `false`".into()),
        }),
        Kind::Isolation => Value::Isolation(
            [Isolation::Thread, Isolation::Semaphore]
                .into_iter()
                .find(|isolation| text.eq_ignore_ascii_case(&isolation.to_string()))
                .ok_or("must be `THREAD` or `SEMAPHORE`")?,
        ),
        Kind::Number { .. } => Value::Number(number(text).ok_or("must be a whole number")?),
        Kind::Time { unit, may_be_zero } => {
            let (unit_name, min) = (unit_name(unit), i64::from(!may_be_zero));
            let count = number(text)
                .ok_or_else(|| format!("must be a whole number of {unit_name}, in digits alone"))?;
            if !(min..=MAX_TIME_UNITS).contains(&count) {
                return Err(format!("must be from {min} to {MAX_TIME_UNITS}"));
            }
            Value::Time(unit * count as u32)
        }
        Kind::Text => Value::Text(text.into()),
    };
    property.check(&value).map(|()| value)
}

/// One that is too large comes back as the largest, for the range check to refuse.
fn number(text: &str) -> Option<i64> {
    let digits = text.replace('_', "");
    let parsed = match digits.strip_prefix("0x") {
        Some(hex) => i64::from_str_radix(hex, 16),
        None => digits.parse(),
    };
    match parsed.as_ref().map_err(|error| error.kind()) {
        Ok(number) => Some(*number),
        Err(IntErrorKind::PosOverflow) => Some(i64::MAX),
        Err(IntErrorKind::NegOverflow) => Some(i64::MIN),
        Err(_) => None,
    }
}

pub(super) fn unit_name(unit: Duration) -> String {
    match unit.as_millis() {
        1 => "milliseconds".into(),
        1000 => "seconds".into(),
        60_000 => "minutes".into(),
        _ => format!("units of {unit:?}"),
    }
}
