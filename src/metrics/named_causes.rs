//! Which causes the log has named, so that a new one is news and endless new ones are not.

use std::collections::VecDeque;

use super::{RecentError, recent_errors::KEPT};

/// As many as a command and its fallback keep.
const REMEMBERED: usize = 2 * KEPT;
const MOST_EARLY_LINES: u8 = 3;

#[derive(Debug, Default)]
pub(super) struct NamedCauses {
    /// Newest first.
    fingerprints: VecDeque<u64>,
    /// Lines that came early for a new cause, less one for each full minute's pause since.
    early_lines: u8,
}

impl NamedCauses {
    pub(super) fn is_new(&self, error: &RecentError) -> bool {
        !self.fingerprints.contains(&error.fingerprint())
    }

    pub(super) fn add(&mut self, error: &RecentError) {
        if self.is_new(error) {
            self.fingerprints.truncate(REMEMBERED - 1);
            self.fingerprints.push_front(error.fingerprint());
        }
    }

    /// Whether a line may come early for a new cause. If so, that line is counted.
    pub(super) fn take_early_line(&mut self) -> bool {
        let is_allowed = self.early_lines < MOST_EARLY_LINES;
        self.early_lines += u8::from(is_allowed);
        is_allowed
    }

    pub(super) fn regain_early_line(&mut self) {
        self.early_lines = self.early_lines.saturating_sub(1);
    }
}
