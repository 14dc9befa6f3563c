//! Java properties, with Spring's `#---` between documents.

use java_properties::{LineContent, PropertiesIter};

use super::{Budget, Size, bare_name};
use crate::config::{
    Diagnostic, Severity,
    entry::{Document, Entry, Place, relaxed},
};

pub(super) fn parse(
    text: &str,
    file: &Place,
    found: &mut Vec<Diagnostic>,
) -> Result<Vec<Document>, Diagnostic> {
    let text = join_surrogates(text);
    let lines: Vec<_> = text.lines().collect();
    let written = |line: usize| lines.get(line - 1).copied().unwrap_or_default();
    let (mut documents, mut budget) = (Vec::<Document>::new(), Budget::default());
    let mut only_a_comment = None;

    for item in PropertiesIter::new_with_encoding(text.as_bytes(), encoding_rs::UTF_8) {
        let (line, content) = match item {
            Ok(item) => (item.line_number(), item.consume_content()),
            Err(error) => {
                let line = error.line_number().unwrap_or(1);
                // Unlike Java, the parser looks for escapes in comments too.
                if written(line).trim_start().starts_with(['#', '!']) {
                    continue;
                }
                return Err(Diagnostic::error(
                    &file.at(line),
                    r"`\u` must be followed by the four hex digits of a character; write a backslash as `\\`",
                ));
            }
        };
        let LineContent::KVPair(name, value) = content else {
            continue;
        };
        let name = bare_name(&name);
        let place = file.at(line);
        budget.spend(Size::of_entry(name, Some(&value)), &place)?;
        let entry = Entry {
            quotable: !written(line).ends_with('\\'),
            ..Entry::new(name, Some(value), place)
        };
        let dashes = last_dashes(&lines[..line - 1]);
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

/// The line of the last `#---` among the comments and blank lines that end `lines`, and whether it
/// separates documents. To Spring it does not if a comment is just above it, or anywhere below.
fn last_dashes(lines: &[&str]) -> Option<(usize, bool)> {
    let is_comment = |line: &str| line.trim_start().starts_with(['#', '!']);
    let gap = lines.iter().enumerate().rev();
    let mut gap = gap.take_while(|(_, line)| line.trim().is_empty() || is_comment(line));
    let (at, dashes) = gap.find(|(_, line)| matches!(line.trim_end(), "#---" | "!---"))?;
    let is_alike = |line: &&str| line.trim_start().starts_with(&dashes[..1]);
    let mut beside = lines[..at].last().into_iter().chain(&lines[at + 1..]);
    Some((at + 1, !beside.any(is_alike)))
}

/// Java escapes an emoji as two UTF-16 halves, which the parser refuses one at a time.
fn join_surrogates(mut text: &str) -> String {
    let half = |text: &str, at: usize| {
        let digits = text.get(at..at + 6)?.strip_prefix(r"\u")?;
        u16::from_str_radix(digits, 16).ok()
    };
    let mut joined = String::with_capacity(text.len());
    while let Some(backslash) = text.find('\\') {
        joined.push_str(&text[..backslash]);
        text = &text[backslash..];
        let pair = half(text, 0).zip(half(text, 6));
        let whole = pair.and_then(|(high, low)| char::decode_utf16([high, low]).next()?.ok());
        if let Some(whole) = whole.filter(|c| c.len_utf16() == 2) {
            joined.push(whole);
            text = &text[12..];
        } else {
            let escape = if text.starts_with(r"\\") { 2 } else { 1 };
            joined.push_str(&text[..escape]);
            text = &text[escape..];
        }
    }
    joined + text
}
