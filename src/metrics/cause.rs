//! An error as one short line for the log: each cause once, and no secret of a well-known form.

use std::{
    error::Error as StdError,
    fmt::{self, Write},
    iter,
};

use crate::error::Error;

/// In bytes. A longer line loses its middle, since the root cause comes last.
const LONGEST_LINE: usize = 300;
/// How much of each cause's own text is read.
const LONGEST_CAUSE: usize = 2048;
pub(super) const MOST_CAUSES: usize = 16;
const LONGEST_NAME: usize = 48;
const HIDDEN: char = '…';

/// A name with one of these in it is followed by a secret.
const SECRET_NAMES: [&str; 9] = [
    "password",
    "passwd",
    "pwd",
    "secret",
    "token",
    "credential",
    "signature",
    "session",
    "key",
];
/// After these names the secret has several words, so the rest of the text is hidden.
const SECRET_HEADERS: [&str; 2] = ["authorization", "cookie"];

/// Why a call of `command` ended in `error`.
pub(crate) fn cause_of(error: &Error, command: &str) -> String {
    let mut previous = without_subject(&read(error), command).to_owned();
    let mut line = String::new();
    hide_secrets(&previous, &mut line);
    for cause in iter::successors(error.source(), |&it| it.source()).take(MOST_CAUSES) {
        let text = read(cause);
        // Many errors print their source as well as return it.
        if !has_words(&previous, &text) {
            line.push_str(if line.is_empty() { "" } else { ": " });
            hide_secrets(&text, &mut line);
            previous = text;
        }
    }
    shortened(line)
}

pub(super) fn shortened(mut line: String) -> String {
    if line.len() > LONGEST_LINE {
        let half = (LONGEST_LINE - HIDDEN.len_utf8()) / 2;
        let middle = boundary_before(&line, half)..boundary_after(&line, line.len() - half);
        line.replace_range(middle, HIDDEN.encode_utf8(&mut [0; 4]));
    }
    line
}

/// The last place at or before `at` where `text` can be cut.
fn boundary_before(text: &str, at: usize) -> usize {
    let mut places = 0..=at.min(text.len());
    places.rfind(|&it| text.is_char_boundary(it)).unwrap_or(0)
}

/// The first place at or after `at` where `text` can be cut.
fn boundary_after(text: &str, at: usize) -> usize {
    let place = (at..text.len()).find(|&it| text.is_char_boundary(it));
    place.unwrap_or(text.len())
}

/// Drops a start such as "`users` failed", since the key and the event are shown beside the line.
fn without_subject<'a>(text: &'a str, command: &str) -> &'a str {
    let named = text
        .strip_prefix('`')
        .and_then(|it| it.strip_prefix(command));
    let rest = named.and_then(|it| it.strip_prefix("` "));
    let rest = rest.or(text.strip_prefix("the call ")).unwrap_or(text);
    let shorter = rest.strip_prefix("failed").or(rest.strip_prefix("was "));
    shorter.unwrap_or(rest)
}

fn has_words(text: &str, words: &str) -> bool {
    text.match_indices(words).any(|(at, _)| {
        !text[..at].ends_with(char::is_alphanumeric)
            && !text[at + words.len()..].starts_with(char::is_alphanumeric)
    })
}

fn read(cause: &dyn fmt::Display) -> String {
    struct Bounded(String);

    impl Write for Bounded {
        fn write_str(&mut self, text: &str) -> fmt::Result {
            let room = boundary_before(text, LONGEST_CAUSE - self.0.len());
            self.0.push_str(&text[..room]);
            (room == text.len()).then_some(()).ok_or(fmt::Error)
        }
    }

    let mut text = Bounded(String::new());
    if write!(text, "{cause}").is_err() {
        // Half a word may be half a secret, cut before the `@` that would show it to be one.
        text.0.truncate(text.0.rfind(is_gap).unwrap_or(0));
        text.0.extend([' ', HIDDEN]);
    }
    text.0
}

/// White space, and any character that would break a log's line or reverse the text on a page.
fn is_gap(character: char) -> bool {
    character.is_whitespace()
        || character.is_control()
        || matches!(character, '\u{202a}'..='\u{202e}' | '\u{2066}'..='\u{2069}')
}

fn hide_secrets(text: &str, line: &mut String) {
    let words: Vec<_> = text.split(is_gap).filter(|it| !it.is_empty()).collect();
    let (mut text, mut kept) = (&*words.join(" "), String::new());
    while let Some((start, end)) = next_secret(text) {
        kept.push_str(&text[..start]);
        kept.push(HIDDEN);
        text = &text[start + before_closing_bracket(&kept, &text[start..end])..];
    }
    kept.push_str(text);
    for (index, word) in kept.split(' ').enumerate() {
        line.extend((index > 0).then_some(' '));
        hide_in_address(word, line);
    }
}

/// The length of `secret` without a bracket at its end that closes one in the text `before` it.
fn before_closing_bracket(before: &str, secret: &str) -> usize {
    let bare = secret.trim_end_matches([',', '.', ':', ';']);
    let closes = |&(open, close): &(char, char)| {
        bare.ends_with(close) && before.rfind(open) > before.rfind(close)
    };
    match [('(', ')'), ('[', ']'), ('<', '>')].iter().any(closes) {
        true => bare.len() - 1,
        false => secret.len(),
    }
}

/// Where the value is in `password=x`, `"token": "x y"`, `Bearer x` or `Cookie: x; y`.
fn next_secret(text: &str) -> Option<(usize, usize)> {
    let is_in_name = |it: char| it.is_ascii_alphanumeric() || it == '_' || it == '-';
    text.match_indices(['=', ':', ' ']).find_map(|(at, sign)| {
        let from = boundary_after(text, at.saturating_sub(LONGEST_NAME));
        let before = text[from..at].trim_end_matches(['"', '\'', '\\', ' ']);
        let name = &before[before.trim_end_matches(is_in_name).len()..];
        let value = text[at + 1..].trim_start();
        let start = text.len() - value.len();
        let has = |part: &&str| {
            let mut pieces = name.as_bytes().windows(part.len());
            pieces.any(|piece| piece.eq_ignore_ascii_case(part.as_bytes()))
        };
        let is_secret = match sign {
            " " => name.eq_ignore_ascii_case("bearer") || name == "Basic",
            _ if SECRET_HEADERS.iter().any(has) => return Some((start, text.len())),
            // In prose, as in "duplicate key: users_pkey", the bare word is followed by a name.
            ":" if name.eq_ignore_ascii_case("key") && is_about_a_table(before) => false,
            // PostgreSQL quotes a row as `Key (email)=(ada@example.com)`.
            "=" if before.ends_with(')') && value.starts_with('(') => true,
            _ => SECRET_NAMES.iter().any(has),
        };
        is_secret.then(|| (start, start + length_of_value(value)))
    })
}

fn is_about_a_table(text_up_to_key: &str) -> bool {
    let adjective = text_up_to_key.rsplit(' ').nth(1).unwrap_or_default();
    let adjectives = ["duplicate", "foreign", "primary", "unique"];
    adjectives
        .iter()
        .any(|it| adjective.eq_ignore_ascii_case(it))
}

/// A value runs up to the first space outside quotes and round brackets.
fn length_of_value(value: &str) -> usize {
    let (mut quote, mut is_escaped, mut depth) = (None, false, 0);
    let end = value.find(|character| {
        let was_escaped = std::mem::replace(&mut is_escaped, character == '\\');
        match (quote, character) {
            (None, '"' | '\'') => quote = Some(character),
            (Some(open), _) if open == character && !was_escaped => quote = None,
            (None, '(') => depth += 1,
            (None, ')') => depth -= 1,
            _ => {}
        }
        quote.is_none() && depth <= 0 && character == ' '
    });
    end.unwrap_or(value.len())
}

/// Keeps a URL's scheme and host. Of any other word, drops what is before an `@` or after a `?`.
fn hide_in_address(word: &str, line: &mut String) {
    let bare = word.trim_end_matches([')', ']', '>', '"', '\'', '`', ',', '.', ':', ';', '?']);
    let query = bare.find('?').unwrap_or(bare.len());
    let scheme = bare[..query].find("://").map_or(0, |at| at + "://".len());
    let host = bare.rfind('@').map_or(0, |at| at + 1).max(scheme);
    let end = match bare[host..].find(['/', '#', ';']) {
        Some(path) if scheme > 0 => query.min(host + path),
        _ => query,
    };
    line.push_str(&bare[..scheme]);
    if host > end || (scheme > 0 && bare[scheme..host].contains(['/', '#'])) {
        // The `@` may end a password or be in a path or a query, so no part is surely the host.
        line.push(HIDDEN);
    } else {
        line.extend(
            (host > scheme)
                .then_some([HIDDEN, '@'])
                .into_iter()
                .flatten(),
        );
        line.push_str(&bare[host..bare.len().min(end + 1)]);
        line.extend((end + 1 < bare.len()).then_some(HIDDEN));
    }
    line.push_str(&word[bare.len()..]);
}
