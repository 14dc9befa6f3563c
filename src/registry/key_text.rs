//! A request's key as text, written on the stack so that a call allocates nothing.

use std::fmt::{self, Display, Write};

/// Longer keys share the overflow command.
const MAX_KEY_BYTES: usize = 512;

pub(super) struct KeyText {
    bytes: [u8; MAX_KEY_BYTES],
    len: usize,
}

impl KeyText {
    #[inline]
    pub(super) fn new() -> Self {
        Self {
            bytes: [0; MAX_KEY_BYTES],
            len: 0,
        }
    }

    /// The UTF-8 of `key`, unless it is too long.
    #[inline]
    pub(super) fn spell(&mut self, key: impl Display) -> Option<&[u8]> {
        write!(self, "{key}").ok()?;
        Some(&self.bytes[..self.len])
    }
}

impl Write for KeyText {
    #[inline]
    fn write_str(&mut self, text: &str) -> fmt::Result {
        let end = self.len + text.len();
        let room = self.bytes.get_mut(self.len..end).ok_or(fmt::Error)?;
        room.copy_from_slice(text.as_bytes());
        self.len = end;
        Ok(())
    }
}
