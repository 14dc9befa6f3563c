//! The syntax of `java.util.Properties`: comments, continued lines, separators and escapes.

/// The only characters that Java takes for white space within a line.
const BLANKS: [char; 3] = [' ', '\t', '\x0c'];

/// A name and its value as they are written, with any continued lines joined.
pub(super) struct Statement {
    text: String,
    /// The index of its first line.
    pub(super) start: usize,
    /// The index of the line after its last.
    pub(super) end: usize,
}

/// The statements among `lines`, without the comments and blank lines between them.
pub(super) fn statements(lines: &[&str]) -> impl Iterator<Item = Statement> {
    let mut lines = (lines.iter().map(|line| line.trim_start_matches(BLANKS))).enumerate();
    std::iter::from_fn(move || {
        let is_skipped = |line: &str| matches!(line, "" | "\\") || line.starts_with(['#', '!']);
        let (start, mut line) = lines.find(|(_, line)| !is_skipped(line))?;
        let (mut text, mut end) = (String::new(), start + 1);
        while let Some(part) = continued(line) {
            text.push_str(part);
            line = lines.next().map_or("", |(_, next)| next);
            end += 1;
        }
        text.push_str(line);
        Some(Statement { text, start, end })
    })
}

/// If `line` ends in a backslash that is not itself escaped, what comes before that.
fn continued(line: &str) -> Option<&str> {
    let backslashes = line.len() - line.trim_end_matches('\\').len();
    (backslashes % 2 == 1).then(|| &line[..line.len() - 1])
}

impl Statement {
    /// `None` if a `\u` lacks its four hex digits.
    pub(super) fn name_and_value(&self) -> Option<(String, String)> {
        let mut is_escaped = false;
        let end = self.text.find(|character| {
            let is_separator = matches!(character, '=' | ':') || BLANKS.contains(&character);
            let ends_name = is_separator && !is_escaped;
            is_escaped = character == '\\' && !is_escaped;
            ends_name
        });
        let (name, rest) = self.text.split_at(end.unwrap_or(self.text.len()));
        let rest = rest.trim_start_matches(BLANKS);
        let value = rest.strip_prefix(['=', ':']).unwrap_or(rest);
        unescape(name).zip(unescape(value.trim_start_matches(BLANKS)))
    }
}

/// It works in UTF-16, since Java escapes an emoji as two `\u` halves.
fn unescape(text: &str) -> Option<String> {
    let (mut units, mut characters) = (Vec::new(), text.chars());
    while let Some(character) = characters.next() {
        let character = match character {
            '\\' => match characters.next()? {
                't' => '\t',
                'n' => '\n',
                'r' => '\r',
                'f' => '\x0c',
                'u' => {
                    let add_digit =
                        |unit: u32, _| Some(unit * 16 + characters.next()?.to_digit(16)?);
                    units.push((0..4).try_fold(0, add_digit)? as u16);
                    continue;
                }
                other => other,
            },
            other => other,
        };
        units.extend_from_slice(character.encode_utf16(&mut [0; 2]));
    }
    Some(String::from_utf16_lossy(&units))
}

#[cfg(test)]
mod tests {
    use super::*;

    fn read(text: &str) -> Option<Vec<(String, String)>> {
        let lines = Vec::from_iter(text.lines());
        statements(&lines).map(|it| it.name_and_value()).collect()
    }

    #[test]
    fn it_reads_what_java_reads() {
        for (text, name, value) in [
            ("a", "a", ""),
            ("=b", "", "b"),
            ("\x0c a \t= = b ", "a", "= b "),
            ("a b:c", "a", "b:c"),
            (r"a\ \=\\=b\\", r"a =\", r"b\"),
            (r"a=\t\n\r\f\q\#", "a", "\t\n\r\x0cq#"),
            ("a=b\\\n  # c", "a", "b# c"),
            ("a=b\\\n\n# c", "a", "b"),
            ("\\\n# c\\\na=b", "a", "b"),
            ("a=\\u00\\\n e9", "a", "é"),
            (r"a=\uD83D\uDE00 \uD83D", "a", "😀 \u{fffd}"),
        ] {
            assert_eq!(read(text), Some(vec![(name.into(), value.into())]));
        }
        for text in [r"a=\u12", r"a=\u+123", r"\users=1"] {
            assert_eq!(read(text), None, "{text}");
        }
    }
}
