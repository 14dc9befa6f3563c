//! What every kind of source is reduced to: dotted names with text values.

use std::{fmt, sync::Arc};

use super::diagnostic::printable;
use crate::settings::ValueSource;

/// A source, or a line of one.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(super) struct Location {
    /// The source's position in its list.
    pub(super) rank: usize,
    pub(super) source: Arc<str>,
    pub(super) line: Option<usize>,
}

impl Location {
    pub(super) fn of(rank: usize, source: impl Into<Arc<str>>) -> Self {
        Self {
            rank,
            source: source.into(),
            line: None,
        }
    }

    pub(super) fn at(&self, line: usize) -> Self {
        Self {
            // A command-line flag has no lines.
            line: (!self.source.starts_with("--")).then_some(line),
            ..self.clone()
        }
    }

    pub(super) fn source_of_setting(&self) -> ValueSource {
        ValueSource::Configuration(printable(&self.to_string()).into())
    }
}

impl fmt::Display for Location {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.source)?;
        self.line.map_or(Ok(()), |line| write!(f, ":{line}"))
    }
}

pub(super) struct Entry {
    pub(super) name: String,
    /// `None` for a YAML null or an empty collection.
    pub(super) value: Option<String>,
    pub(super) place: Location,
    /// Whether a message may show the value. One that came through an alias, or runs over several
    /// lines, may hold another key's password.
    pub(super) quotable: bool,
    /// Whether Spring's YAML parser would read the value in base 8.
    pub(super) octal: bool,
    /// Whether the name is that of an environment variable, translated.
    pub(super) translated: bool,
}

/// The entries that are in force together or not at all.
pub(super) type Document = Vec<Entry>;

impl Entry {
    pub(super) fn new(name: impl Into<String>, value: Option<String>, place: Location) -> Self {
        Self {
            name: name.into(),
            value,
            place,
            quotable: true,
            octal: false,
            translated: false,
        }
    }

    pub(super) fn text(&self) -> &str {
        self.value.as_deref().unwrap_or_default().trim()
    }

    /// The value as it is written, for a message. This is the only way that a value gets into one.
    pub(super) fn quoted(&self) -> String {
        let text = self.text();
        // Joining a file that lacks its last line break to another leaves `a=1password=x`. A URL
        // may have a password before an `@`.
        if self.quotable && text.len() <= 100 && !text.contains(['=', '@', '\n']) {
            format!("`{text}`")
        } else {
            "its value (hidden, as it may be another key's)".into()
        }
    }

    /// The name without a list's `[0]`.
    pub(super) fn list_name(&self) -> &str {
        let indexed = self.name.strip_suffix(']').and_then(|n| n.rsplit_once('['));
        match indexed {
            Some((name, index)) if index.parse::<usize>().is_ok() => name,
            _ => &self.name,
        }
    }
}

/// What `coreSize`, `core-size` and `CORE_SIZE` have in common.
pub(super) fn relaxed(name: &str) -> String {
    let mut name = name.to_ascii_lowercase();
    name.retain(|c| c != '-' && c != '_');
    name
}
