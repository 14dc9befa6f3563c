//! TOML, as one document.

use toml::{
    Spanned,
    de::{DeTable, DeValue},
};

use super::{Flattened, MAX_NESTING, Step, syntax_error, too_deep};
use crate::config::{
    Diagnostic,
    entry::{Document, Location},
};

/// The parser cannot be stopped part-way, and takes up to a kilobyte for each of [`MARKS`].
const MAX_MARKS: usize = 150_000;
const MARKS: [char; 8] = ['\n', '.', ',', '=', '[', ']', '{', '}'];

pub(super) fn parse(text: &str, file: &Location) -> Result<Vec<Document>, Diagnostic> {
    if text.matches(MARKS).count() > MAX_MARKS {
        let message = format!(
            "is too large for TOML, with over {MAX_MARKS} lines, dots, commas, equals signs and brackets; move Hystrix's keys to a file of their own"
        );
        return Err(Diagnostic::error(file, message));
    }
    let line_ends = text.match_indices('\n').map(|(end, _)| end).collect();
    let file = TomlFile {
        text,
        place: file,
        line_ends,
    };
    let root = DeTable::parse(text).map_err(|error| file.syntax_error(&error))?;
    let mut flat = Flattened::default();
    file.table(root.get_ref(), 1, &mut flat)?;
    // A table is sorted by key, but of two spellings of one property the later must win.
    flat.entries.sort_by_key(|entry| entry.place.line);
    Ok(vec![flat.entries])
}

struct TomlFile<'a> {
    text: &'a str,
    place: &'a Location,
    line_ends: Vec<usize>,
}

impl TomlFile<'_> {
    fn place_of(&self, offset: usize) -> Location {
        let line = self.line_ends.partition_point(|&end| end < offset) + 1;
        self.place.at(line)
    }

    /// The error's own `Display` would print the line, password and all.
    fn syntax_error(&self, error: &toml::de::Error) -> Diagnostic {
        let mut message = format!("is not valid TOML: {}", error.message());
        let Some(span) = error.span() else {
            return Diagnostic::error(self.place, message);
        };
        let place = self.place_of(span.start);
        let line = place.line.and_then(|line| self.text.lines().nth(line - 1));
        let rest = self.text.get(span.start..).unwrap_or_default();
        if rest.starts_with(char::is_alphabetic)
            && self.text[..span.start].trim_end().ends_with('=')
        {
            message = "is not valid TOML: a value that is text needs quotes".into();
        }
        syntax_error(&place, line.unwrap_or_default(), rest, &message)
    }

    fn table(
        &self,
        table: &DeTable<'_>,
        depth: usize,
        flat: &mut Flattened,
    ) -> Result<(), Diagnostic> {
        table.iter().try_for_each(|(key, value)| {
            flat.under(Step::Key(key.get_ref()), |flat| {
                self.value(value, depth, flat)
            })
        })
    }

    fn value(
        &self,
        value: &Spanned<DeValue<'_>>,
        depth: usize,
        flat: &mut Flattened,
    ) -> Result<(), Diagnostic> {
        let place = self.place_of(value.span().start);
        if depth > MAX_NESTING {
            return Err(too_deep(&place));
        }
        let written = self.text.get(value.span()).unwrap_or_default();
        let text = match value.get_ref() {
            DeValue::Table(table) if !table.is_empty() => {
                return self.table(table, depth + 1, flat);
            }
            DeValue::Array(items) if !items.is_empty() => {
                return items.iter().enumerate().try_for_each(|(index, item)| {
                    flat.under(Step::Index(index), |flat| self.value(item, depth + 1, flat))
                });
            }
            DeValue::Table(_) | DeValue::Array(_) => None,
            DeValue::String(text) => Some(text.to_string()),
            DeValue::Integer(number) => Some(
                i64::from_str_radix(number.as_str(), number.radix())
                    .map_or_else(|_| written.into(), |number| number.to_string()),
            ),
            DeValue::Float(_) | DeValue::Boolean(_) | DeValue::Datetime(_) => Some(written.into()),
        };
        flat.leaf(text.as_deref(), place)?.quotable = !written.contains('\n');
        Ok(())
    }
}
