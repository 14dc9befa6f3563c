//! Reads a message's `Cache-Control` (RFC 9111, section 5.2).

use http::{
    HeaderMap,
    header::{CACHE_CONTROL, PRAGMA},
};

use super::protocol::lists;

/// Each directive's name, and its argument if it has one.
pub(super) struct CacheControl<'a>(Vec<(&'a [u8], Option<&'a [u8]>)>);

impl<'a> CacheControl<'a> {
    pub(super) fn of(headers: &'a HeaderMap) -> Self {
        let mut this = Self(Vec::new());
        for line in headers.get_all(CACHE_CONTROL) {
            this.read(line.as_bytes());
        }
        if this.0.is_empty() && lists(headers, PRAGMA, "no-cache") {
            this.add(b"no-cache");
        }
        this
    }

    fn read(&mut self, line: &'a [u8]) {
        let (mut start, mut is_quoted, mut is_escaped) = (0, false, false);
        for (at, byte) in line.iter().enumerate() {
            match byte {
                _ if is_escaped => is_escaped = false,
                b'\\' => is_escaped = is_quoted,
                b'"' => is_quoted = !is_quoted,
                b',' if !is_quoted => {
                    self.add(&line[start..at]);
                    start = at + 1;
                }
                _ => {}
            }
        }
        // A quote that never closes could hide any directive.
        self.add(if is_quoted {
            b"no-store"
        } else {
            &line[start..]
        });
    }

    fn add(&mut self, directive: &'a [u8]) {
        let mut parts = directive
            .splitn(2, |&byte| byte == b'=')
            .map(<[u8]>::trim_ascii);
        self.0
            .push((parts.next().unwrap_or_default(), parts.next()));
    }

    pub(super) fn arguments(&self, name: &str) -> impl Iterator<Item = Option<&'a [u8]>> {
        let named = self
            .0
            .iter()
            .filter(|it| it.0.eq_ignore_ascii_case(name.as_bytes()));
        named.map(|it| it.1)
    }

    /// A qualified form, such as `private="x-user"`, counts for the whole message.
    pub(super) fn has_any(&self, names: &[&str]) -> bool {
        names
            .iter()
            .any(|name| self.arguments(name).next().is_some())
    }
}
