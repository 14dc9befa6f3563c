//! Java properties, with Spring's `#---` between documents.

use std::mem;

use java_properties::{LineContent, PropertiesIter};

use crate::config::{
    Diagnostic,
    entry::{Document, Entry, Place},
};

pub(super) fn parse(text: &str, file: &Place) -> Result<Vec<Document>, Diagnostic> {
    let text = join_surrogates(text);
    let lines: Vec<_> = text.lines().collect();
    let written = |line: usize| lines.get(line - 1).copied().unwrap_or_default();
    let (mut documents, mut entries) = (Vec::new(), Vec::new());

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
        match content {
            LineContent::KVPair(name, value) => {
                // Joining files leaves a byte-order mark in the middle, and pasting a zero-width space.
                let name = name.trim_matches(|c: char| {
                    c.is_whitespace() || matches!(c, '\u{feff}' | '\u{200b}')
                });
                entries.push(Entry {
                    quotable: !written(line).ends_with('\\'),
                    ..Entry::new(name, Some(value), file.at(line))
                });
            }
            LineContent::Comment(_) if matches!(written(line).trim_end(), "#---" | "!---") => {
                documents.push(mem::take(&mut entries));
            }
            LineContent::Comment(_) => {}
        }
    }
    documents.push(entries);
    Ok(documents)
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
