//! From a file's bytes to its documents.

mod budget;
mod properties;
mod properties_syntax;
mod toml;
mod yaml;
mod yaml_tree;

use std::path::Path;

use self::budget::{Size, SizeBudget};
use super::{
    Diagnostic,
    entry::{Document, Entry, Location},
};

pub(super) const MAX_FILE_BYTES: usize = 4 << 20;
const MAX_NESTING: usize = 64;

/// The syntax of a configuration.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum ConfigFormat {
    /// `.yml` or `.yaml`.
    Yaml,
    /// Java's `.properties`.
    Properties,
    /// `.toml`.
    Toml,
}

pub(super) const EXTENSIONS: [(&str, ConfigFormat); 4] = [
    ("yml", ConfigFormat::Yaml),
    ("yaml", ConfigFormat::Yaml),
    ("properties", ConfigFormat::Properties),
    ("toml", ConfigFormat::Toml),
];

impl ConfigFormat {
    pub(super) fn of(path: &Path) -> Option<Self> {
        let extension = path.extension()?;
        let mut known = EXTENSIONS.into_iter();
        known.find_map(|(name, format)| extension.eq_ignore_ascii_case(name).then_some(format))
    }

    /// Adds any warnings to `found`.
    pub(super) fn parse(
        self,
        text: &str,
        file: &Location,
        found: &mut Vec<Diagnostic>,
    ) -> Result<Vec<Document>, Diagnostic> {
        // The YAML parser would take it for the end of the file.
        if let Some(nul) = text.find('\0') {
            return Err(Diagnostic::error(
                &file.at(text[..nul].matches('\n').count() + 1),
                "holds a NUL byte, so it is not text or is UTF-16 with no byte-order mark; save it as UTF-8",
            ));
        }
        match self {
            Self::Yaml => yaml::parse(text, file),
            Self::Properties => properties::parse(text, file, found),
            Self::Toml => toml::parse(text, file),
        }
    }
}

/// Bytes as text whose lines all end in `\n`.
pub(super) fn decode(bytes: &[u8], file: &Location) -> Result<String, Diagnostic> {
    if bytes.len() > MAX_FILE_BYTES {
        let limit = MAX_FILE_BYTES >> 20;
        let message = format!("is over the limit of {limit} MiB; split it into several files");
        return Err(Diagnostic::error(file, message));
    }
    let (text, ..) = encoding_rs::UTF_8.decode(bytes);
    Ok(text.replace("\r\n", "\n").replace('\r', "\n") + "\n")
}

/// Joining files leaves a byte-order mark in the middle, and pasting leaves spaces of odd kinds.
fn bare_name(name: &str) -> &str {
    name.trim_matches(|c: char| c.is_whitespace() || matches!(c, '\u{feff}' | '\u{200b}'))
}

/// Whether `text` begins with something like `@project.version@`.
pub(super) fn starts_with_maven_token(text: &str) -> bool {
    let token = text.strip_prefix('@').and_then(|rest| rest.split_once('@'));
    token.is_some_and(|(name, _)| !name.is_empty() && !name.contains(char::is_whitespace))
}

pub(super) const MAVEN_TOKEN: &str = "holds a Maven `@token@` that the build has not filled in; use the filtered copy in target/classes, or write the value";

/// Names the usual causes, and else gives the parser's `message`. `rest` is the part of `line` from
/// the error on. Neither is shown, since the line may hold a password.
fn syntax_error(place: &Location, line: &str, rest: &str, message: &str) -> Diagnostic {
    if starts_with_maven_token(rest) {
        Diagnostic::error(place, MAVEN_TOKEN)
    } else if line.starts_with("```") {
        Diagnostic::error(place, "is a Markdown code fence; remove the line")
    } else if line.contains(|c: char| c.is_whitespace() && !c.is_ascii()) {
        Diagnostic::error(place, format!("{message}; the line {ODD_SPACES}"))
    } else {
        Diagnostic::error(place, message)
    }
}

const ODD_SPACES: &str =
    "has no-break or wide spaces, as text from a web page often does; use plain spaces";

fn too_deep(place: &Location) -> Diagnostic {
    Diagnostic::error(place, format!("nests more than {MAX_NESTING} levels deep"))
}

/// Collects the leaves of a tree under their dotted names.
#[derive(Default)]
struct Flattened {
    name: String,
    entries: Document,
    budget: SizeBudget,
}

impl Flattened {
    /// Runs `visit` one level down, under a key or a list's `[index]`.
    fn under(
        &mut self,
        step: Step<'_>,
        visit: impl FnOnce(&mut Self) -> Result<(), Diagnostic>,
    ) -> Result<(), Diagnostic> {
        let parent = self.name.len();
        match step {
            Step::Key(key) if parent == 0 => self.name.push_str(key),
            Step::Key(key) => self.name.extend([".", key]),
            Step::Index(index) => self.name.push_str(&format!("[{index}]")),
        }
        let outcome = visit(self);
        self.name.truncate(parent);
        outcome
    }

    fn leaf(&mut self, value: Option<&str>, place: Location) -> Result<&mut Entry, Diagnostic> {
        self.budget
            .spend(Size::of_entry(&self.name, value), &place)?;
        let entry = Entry::new(&self.name, value.map(String::from), place);
        let index = self.entries.len();
        self.entries.push(entry);
        Ok(&mut self.entries[index])
    }
}

enum Step<'a> {
    Key(&'a str),
    Index(usize),
}
