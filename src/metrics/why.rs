//! Why a call did not succeed, as the layer that counts it knows.

use std::{hash::BuildHasher, mem::discriminant};

use foldhash::fast::FixedState;

use super::{
    cause::{cause_of, shortened},
    outline::{origin_of, outline_of},
};
use crate::{
    error::{Error, Reason},
    judge::Ending,
};

#[derive(Clone, Copy)]
pub(crate) enum Why<'a> {
    Error(&'a Error),
    /// For a call that ended with no error value, such as by a panic.
    Words(&'static str),
}

impl<'a> From<&'a Error> for Why<'a> {
    fn from(error: &'a Error) -> Self {
        Self::Error(error)
    }
}

impl From<&'static str> for Why<'_> {
    fn from(words: &'static str) -> Self {
        Self::Words(words)
    }
}

impl<'a> Why<'a> {
    fn error(self) -> Option<&'a Error> {
        match self {
            Self::Error(error) => Some(error),
            Self::Words(_) => None,
        }
    }

    /// The filtered text. This runs the user's `Display` code, so no lock may be held.
    pub(super) fn cause(self, command: &str) -> String {
        match self {
            Self::Error(error) => cause_of(error, command),
            Self::Words(words) => words.into(),
        }
    }

    /// Only words that this crate wrote.
    pub(super) fn outline(self, command: &str) -> String {
        match self {
            Self::Error(error) => shortened(outline_of(error, command)),
            Self::Words(words) => words.into(),
        }
    }

    /// The error of one of this crate's layers that it comes down to, if that has figures which
    /// change from call to call, such as the time to a probe. Such errors count by their reason.
    fn refusal(self) -> Option<&'a Error> {
        let origin = origin_of(self.error()?);
        let has_fixed_text = matches!(origin.reason(), Reason::Source(_) | Reason::TimedOut { .. });
        (!has_fixed_text).then_some(origin)
    }

    /// Equal for the refusals of one command for one reason. It formats nothing.
    pub(super) fn refusal_id(self) -> Option<u64> {
        let refusal = self.refusal()?;
        let what = match refusal.reason() {
            Reason::Full { what, .. } => Some(what),
            _ => None,
        };
        let identity = (discriminant(refusal.reason()), refusal.command(), what);
        Some(FixedState::default().hash_one(identity))
    }

    /// Without what other errors have added to a refusal, which may differ from call to call.
    pub(super) fn bare(self) -> Self {
        self.refusal().map_or(self, Self::Error)
    }

    /// Whether the dependency asked for fewer calls, or the call was held back because it had.
    pub(super) fn is_throttled(self) -> bool {
        self.error().is_some_and(|it| {
            matches!(it.ending(), Ending::Pushback { .. })
                || matches!(it.reason(), Reason::OverQuota { .. })
        })
    }

    /// Whether the call only passed on a refusal that a command nested in it has counted.
    pub(super) fn is_passed_on(self) -> bool {
        self.error().is_some_and(|error| {
            let nested = || error.find_source::<Error>().and_then(Error::command);
            error.ending() == Ending::RefusedFurtherIn
                || (self.is_throttled() && nested().is_some())
        })
    }
}
