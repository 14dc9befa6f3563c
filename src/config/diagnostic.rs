//! What a load has to say.

use std::{error, fmt};

use super::entry::{Entry, Location};

/// How much a [`Diagnostic`] matters.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Severity {
    /// The load fails.
    Error,
    /// A line does not do what it seems to. The load goes on with Hystrix's value.
    Warning,
    /// A line means something else here than in Java, or nothing.
    Note,
}

impl fmt::Display for Severity {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Self::Error => "error",
            Self::Warning => "warning",
            Self::Note => "note",
        })
    }
}

/// One finding about a configuration. It prints as `file:line: severity: key: message`.
///
/// It never holds the value of a key that is not Hystrix's, and its control characters are escaped.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Diagnostic {
    /// How much it matters.
    pub severity: Severity,
    /// The full property, as it is written, if the finding is about one.
    pub key: Option<String>,
    /// The file, or the name of another kind of source.
    pub file: String,
    /// The line, counted from 1.
    pub line: Option<usize>,
    /// What is wrong, and the fix.
    pub message: String,
    rank: usize,
}

impl Diagnostic {
    pub(super) fn at(severity: Severity, place: &Location, message: impl AsRef<str>) -> Self {
        Self {
            severity,
            key: None,
            file: printable(&place.source),
            line: place.line,
            message: printable(message.as_ref()),
            rank: place.rank,
        }
    }

    pub(super) fn error(place: &Location, message: impl AsRef<str>) -> Self {
        Self::at(Severity::Error, place, message)
    }

    pub(super) fn about(severity: Severity, entry: &Entry, message: impl AsRef<str>) -> Self {
        Self {
            key: Some(printable(&entry.name)),
            ..Self::at(severity, &entry.place, message)
        }
    }

    pub(super) fn position(&self) -> (usize, Option<usize>) {
        (self.rank, self.line)
    }
}

impl fmt::Display for Diagnostic {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.file)?;
        if let Some(line) = self.line {
            write!(f, ":{line}")?;
        }
        write!(f, ": {}: ", self.severity)?;
        if let Some(key) = &self.key {
            write!(f, "{key}: ")?;
        }
        f.write_str(&self.message)
    }
}

/// A configuration that cannot be used. Nothing was changed.
#[derive(Clone)]
pub struct ConfigError(pub(super) Vec<Diagnostic>);

impl ConfigError {
    /// The errors, with any warnings and notes, in the order of their lines.
    pub fn diagnostics(&self) -> &[Diagnostic] {
        &self.0
    }

    pub(super) fn errors(&self) -> impl Iterator<Item = &Diagnostic> {
        self.0.iter().filter(|d| d.severity == Severity::Error)
    }
}

impl From<Diagnostic> for ConfigError {
    fn from(diagnostic: Diagnostic) -> Self {
        Self(vec![diagnostic])
    }
}

impl fmt::Display for ConfigError {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&first_lines(self.errors(), 20).join("\n"))
    }
}

/// The same as `Display`, since this is what `main` prints for a `?`.
impl fmt::Debug for ConfigError {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Display::fmt(self, f)
    }
}

impl error::Error for ConfigError {}

/// A line for each of the first `limit`, and one that counts the rest.
pub(super) fn first_lines<'a>(
    mut diagnostics: impl Iterator<Item = &'a Diagnostic>,
    limit: usize,
) -> Vec<String> {
    let first = diagnostics.by_ref().take(limit);
    let mut lines: Vec<_> = first.map(Diagnostic::to_string).collect();
    match diagnostics.count() {
        0 => {}
        more => lines.push(format!("and {more} more")),
    }
    lines
}

/// Escapes whatever a terminal or a log would act on, or not show.
pub(super) fn printable(text: &str) -> String {
    let mut printable = String::with_capacity(text.len());
    for c in text.chars() {
        match c {
            ' '..='~' => printable.push(c),
            _ => printable.extend(c.escape_debug()),
        }
    }
    printable
}
