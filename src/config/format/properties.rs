//! Java properties, with Spring's `#---` between documents.

use super::{Size, SizeBudget, bare_name, properties_syntax::statements};
use crate::config::{
    Diagnostic, Severity,
    entry::{Document, Entry, Location, relaxed},
};

pub(super) fn parse(
    text: &str,
    file: &Location,
    found: &mut Vec<Diagnostic>,
) -> Result<Vec<Document>, Diagnostic> {
    let lines: Vec<_> = text.lines().collect();
    let (mut documents, mut budget) = (Vec::<Document>::new(), SizeBudget::default());
    let (mut only_a_comment, mut previous_end) = (None, 0);

    for statement in statements(&lines) {
        let place = file.at(statement.start + 1);
        let Some((name, value)) = statement.name_and_value() else {
            return Err(Diagnostic::error(
                &place,
                r"`\u` must be followed by the four hex digits of a character; write a backslash as `\\`",
            ));
        };
        let name = bare_name(&name);
        budget.spend(Size::of_entry(name, Some(&value)), &place)?;
        let entry = Entry {
            quotable: statement.end == statement.start + 1,
            ..Entry::new(name, Some(value), place)
        };
        let dashes = last_dashes(&lines[previous_end..statement.start]);
        let dashes = dashes.map(|(at, separates)| (previous_end + at + 1, separates));
        previous_end = statement.end;
        match documents.last_mut() {
            Some(document) if !dashes.is_some_and(|(_, separates)| separates) => {
                only_a_comment = only_a_comment.or(dashes);
                document.push(entry);
            }
            _ => documents.push(vec![entry]),
        }
    }
    // Without conditions it makes no difference, and many files draw lines of dashes.
    let is_condition = |entry: &Entry| relaxed(&entry.name).starts_with("spring.config.activate.");
    if let Some((line, _)) = only_a_comment
        && documents.iter().flatten().any(is_condition)
    {
        let message = "does not begin a new document, as in Spring, since a comment stands next to it; if it should, move the comment";
        found.push(Diagnostic::at(Severity::Warning, &file.at(line), message));
    }
    Ok(documents)
}

/// Finds the last `#---` in the comments and blank lines between two properties, and says whether
/// documents are separated there. To Spring they are not if a comment with the same first character
/// is just above it, or any comment is below.
fn last_dashes(gap: &[&str]) -> Option<(usize, bool)> {
    let is_dashes = |line: &&str| matches!(line.trim_end(), "#---" | "!---");
    let (mut separates, mut comment_above) = (false, None);
    for line in gap {
        let mark = line.trim_start().chars().next();
        if is_dashes(line) && mark != comment_above {
            separates = true;
        } else {
            separates &= mark.is_none();
            comment_above = mark;
        }
    }
    Some((gap.iter().rposition(is_dashes)?, separates))
}
