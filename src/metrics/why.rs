//! Why a call did not succeed, as the layer that counts it knows.

use std::mem::{Discriminant, discriminant};

use super::{
    cause::{cause_of, shortened},
    outline::outline_of,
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

    /// The reason for a refusal by one of this crate's layers, whatever its figures.
    pub(super) fn refusal(self) -> Option<Discriminant<Reason>> {
        let error = self.error()?;
        let is_refusal = matches!(error.ending(), Ending::Refused(_));
        let is_ours = !matches!(error.reason(), Reason::Source(_));
        (is_refusal && is_ours).then(|| discriminant(error.reason()))
    }

    /// Whether the dependency asked for fewer calls.
    pub(super) fn is_throttled(self) -> bool {
        self.error()
            .is_some_and(|it| matches!(it.ending(), Ending::Pushback { .. }))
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
