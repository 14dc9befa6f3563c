//! The last few distinct errors of a command.

use std::{
    hash::{DefaultHasher, Hash, Hasher},
    sync::Arc,
    time::SystemTime,
};

use super::Event;
use crate::support::Timestamp;

pub(super) const KEPT: usize = 5;

/// One of the last five distinct errors of a command or of its fallback, and how often it has come.
///
/// Errors that differ only in words with digits, such as ids and times, count as one. Bad requests
/// and short circuits are not kept.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct RecentError {
    /// What it was counted as.
    pub event: Event,
    /// The latest one's chain of causes, on one line of at most 300 bytes. URLs are cut down to
    /// their host, and values named as passwords, tokens or keys are left out.
    pub cause: Arc<str>,
    /// How many there were.
    pub count: u64,
    /// When the first came, by the wall clock.
    pub first_at: SystemTime,
    /// When the latest came.
    pub last_at: SystemTime,
    /// The same two moments, by the clock that calls are timed with.
    pub(super) first: Timestamp,
    pub(super) last: Timestamp,
}

impl RecentError {
    /// Equal for errors that count as one.
    pub(super) fn fingerprint(&self) -> u64 {
        let mut hasher = DefaultHasher::new();
        (self.event as usize).hash(&mut hasher);
        words(&self.cause).for_each(|word| word.hash(&mut hasher));
        hasher.finish()
    }
}

/// Newest first. It takes no memory until the first error.
#[derive(Debug, Default)]
pub(super) struct RecentErrors(pub(super) Vec<RecentError>);

impl RecentErrors {
    pub(super) fn add(&mut self, event: Event, cause: &str) {
        let is_same = |it: &RecentError| it.event == event && words(&it.cause).eq(words(cause));
        if !self.repeat(is_same) {
            let (now, moment) = (SystemTime::now(), Timestamp::now());
            self.0.truncate(KEPT - 1);
            self.0.reserve_exact(1);
            let error = RecentError {
                event,
                cause: cause.into(),
                count: 1,
                first_at: now,
                last_at: now,
                first: moment,
                last: moment,
            };
            self.0.insert(0, error);
        } else if *self.0[0].cause != *cause {
            self.0[0].cause = cause.into();
        }
    }

    /// Counts one more of the newest error that `matches`, if there is one.
    pub(super) fn repeat(&mut self, matches: impl Fn(&RecentError) -> bool) -> bool {
        let Some(index) = self.0.iter().position(matches) else {
            return false;
        };
        self.0[..=index].rotate_right(1);
        self.0[0].count += 1;
        self.0[0].last_at = SystemTime::now();
        self.0[0].last = Timestamp::now();
        true
    }
}

fn words(cause: &str) -> impl Iterator<Item = &str> {
    let has_digit = |word: &str| word.contains(|it: char| it.is_ascii_digit());
    cause.split(' ').filter(move |word| !has_digit(word))
}
