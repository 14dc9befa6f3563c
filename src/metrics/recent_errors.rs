//! The last few distinct errors of a command.

use std::{
    hash::{DefaultHasher, Hash, Hasher},
    sync::Arc,
    time::SystemTime,
};

use super::{Event, Symptom, Why};
use crate::support::Timestamp;

pub(super) const KEPT: usize = 5;

/// One of the last five distinct errors of a command or of its fallback, and how often it has come.
///
/// Errors count as one if their text is the same. So do refusals for one reason, such as a full
/// pool, whose text then has the figures of a recent one. Bad requests and short circuits are not
/// kept.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct RecentError {
    /// What it was counted as.
    pub event: Event,
    /// Its chain of causes, on one line of at most 300 bytes. URLs are cut down to their host, and
    /// values named as passwords, tokens or keys are left out.
    pub cause: Arc<str>,
    /// The same in words that this crate wrote: its type, a status or code, an I/O error's kind, a
    /// host. It holds none of the error's own text.
    pub outline: Arc<str>,
    /// How many there were.
    pub count: u64,
    /// When the first came, by the wall clock.
    pub first_at: SystemTime,
    /// When the latest came.
    pub last_at: SystemTime,
    /// The same two moments, by the clock that calls are timed with.
    pub(super) first: Timestamp,
    pub(super) last: Timestamp,
    /// `None` for an error of a fallback.
    pub(crate) symptom: Option<Symptom>,
    refusal: Option<u64>,
}

impl RecentError {
    /// This runs the user's code, so no lock may be held.
    pub(super) fn new(command: &str, event: Event, symptom: Option<Symptom>, why: Why<'_>) -> Self {
        let (now, moment, why) = (SystemTime::now(), Timestamp::now(), why.bare());
        Self {
            event,
            cause: why.cause(command).into(),
            outline: why.outline(command).into(),
            count: 1,
            first_at: now,
            last_at: now,
            first: moment,
            last: moment,
            symptom,
            refusal: why.refusal_id(),
        }
    }

    /// Equal for errors that count as one.
    fn identity(&self) -> impl Eq + Hash {
        // The outline may name another command or type where the text does not.
        let text = self
            .refusal
            .is_none()
            .then_some((&self.cause, &self.outline));
        (self.event, self.symptom, self.refusal, text)
    }

    pub(super) fn fingerprint(&self) -> u64 {
        let mut hasher = DefaultHasher::new();
        self.identity().hash(&mut hasher);
        hasher.finish()
    }
}

/// Newest first. It takes no memory until the first error.
#[derive(Debug, Default)]
pub(super) struct RecentErrors(pub(super) Vec<RecentError>);

impl RecentErrors {
    pub(super) fn add(&mut self, error: RecentError) {
        if self.repeat(error.last, |it| it.identity() == error.identity()) {
            (self.0[0].cause, self.0[0].outline) = (error.cause, error.outline);
        } else {
            self.0.truncate(KEPT - 1);
            self.0.reserve_exact(1);
            self.0.insert(0, error);
        }
    }

    /// Counts a refusal without formatting it, if one for the same reason is kept.
    pub(super) fn repeat_refusal(&mut self, event: Event, id: u64, now: Timestamp) -> bool {
        self.repeat(now, |it| it.event == event && it.refusal == Some(id))
    }

    /// Counts one more of the newest error that `matches`, if there is one.
    fn repeat(&mut self, now: Timestamp, matches: impl Fn(&RecentError) -> bool) -> bool {
        let Some(index) = self.0.iter().position(matches) else {
            return false;
        };
        self.0[..=index].rotate_right(1);
        self.0[0].count += 1;
        self.0[0].last_at = SystemTime::now();
        self.0[0].last = now;
        true
    }
}
