//! When a change has settled. It knows nothing of files, threads or clocks.

use std::time::{Duration, Instant};

/// How long files must stay as they are before they are taken to be whole.
const STILL_FOR: Duration = Duration::from_millis(500);

pub(super) struct Stillness<T> {
    settled: T,
    /// What differs from `settled`, and when it was first seen.
    changed: Option<(T, Instant)>,
}

impl<T: PartialEq> Stillness<T> {
    pub(super) fn new(settled: T) -> Self {
        Self {
            settled,
            changed: None,
        }
    }

    /// Gives each new state once, when it has been still for long enough.
    pub(super) fn observe(&mut self, state: T, now: Instant) -> Option<&T> {
        let since = match self.changed.take() {
            _ if state == self.settled => return None,
            Some((changed, since)) if changed == state => since,
            _ => now,
        };
        if now.duration_since(since) < STILL_FOR {
            self.changed = Some((state, since));
            return None;
        }
        self.settled = state;
        Some(&self.settled)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// The states that settle, with their times, when `a` is followed by `seen`.
    fn settled(seen: &[(u64, &'static str)]) -> Vec<(u64, &'static str)> {
        let (start, mut stillness) = (Instant::now(), Stillness::new("a"));
        let observe = |&(millis, state)| {
            let now = start + Duration::from_millis(millis);
            Some((millis, *stillness.observe(state, now)?))
        };
        seen.iter().filter_map(observe).collect()
    }

    #[test]
    fn a_change_settles_once_after_half_a_second() {
        let seen = [(0, "a"), (100, "b"), (599, "b"), (600, "b"), (5000, "b")];
        assert_eq!(settled(&seen), [(600, "b")]);
    }

    #[test]
    fn a_file_that_is_still_being_written_does_not_settle() {
        let seen = [(0, ""), (400, "b"), (800, "bc"), (1200, "bc"), (1300, "bc")];
        assert_eq!(settled(&seen), [(1300, "bc")]);
    }

    #[test]
    fn a_change_that_is_undone_is_forgotten() {
        let seen = [(0, "b"), (250, "a"), (500, "b"), (750, "a"), (5000, "a")];
        assert_eq!(settled(&seen), []);
    }

    #[test]
    fn going_back_after_a_change_has_settled_is_a_change() {
        let seen = [(0, "b"), (500, "b"), (750, "a"), (1250, "a")];
        assert_eq!(settled(&seen), [(500, "b"), (1250, "a")]);
    }
}
