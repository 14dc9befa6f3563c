//! The one error that every layer returns.

mod message;
mod notes;
mod reason;
mod source;
mod wrapped;

use std::{
    any::{Any, TypeId, type_name},
    error::Error as StdError,
    sync::Arc,
    time::Duration,
};

use tower::BoxError;

pub(crate) use reason::{Knob, Reason};
pub use source::IntoSource;
pub(crate) use source::{Source, find};

use crate::{
    judge::{Ending, ErrorKind, Lesson, Timing, judge},
    support::{Id, Timestamp},
};

/// How long to stay away from a circuit whose probe is running, and may close it at any moment.
const WHILE_PROBING: Duration = Duration::from_secs(1);

/// Why a guarded call gave no response.
///
/// It is the same flat value however the layers nest. [`kind`](Self::kind) says what happened, and
/// [`source`](StdError::source) is the inner service's own error. Write it with `{:#}` to include
/// the sources. It keeps its meaning inside another error, such as one of `anyhow` or `thiserror`.
///
/// ```
/// use tower_hystrix::{Error, ErrorKind};
///
/// // A service marks the caller's mistakes, which skip the fallback and the breaker's counts.
/// let error = Error::bad_request("no such user");
/// assert_eq!(error.kind(), ErrorKind::BadRequest);
/// ```
#[derive(Clone)]
pub struct Error(Arc<ErrorInner>);

#[derive(Clone)]
struct ErrorInner {
    kind: ErrorKind,
    ending: Ending,
    /// Set by the timeout that ended the call.
    timing: Option<Timing>,
    /// Set by the breaker that the call went through.
    lesson: Option<Lesson>,
    reason: Reason,
    /// Stands in for the reason's source. tonic takes a call's code from the chain of sources.
    source: Option<Arc<dyn StdError + Send + Sync>>,
    /// The outermost of our errors in the reason's source.
    nested: Option<Error>,
    command: Option<Arc<str>>,
    fallback: Option<Error>,
    /// The delay that the dependency asked for.
    retry_after: Option<Duration>,
    /// The command that has counted this error, and when.
    counted: Option<(Id, Timestamp)>,
    /// What that command has yet to write about the call.
    receipt: Option<Arc<dyn Any + Send + Sync>>,
    /// The dependency may have acted on the request.
    was_sent: bool,
    /// It carries something that only one caller can have.
    single_use: bool,
}

impl Error {
    /// An error of any kind: to test a fallback, or to report what a dependency said of itself.
    ///
    /// A guarded call that returns it has that kind. A `Timeout`, such as a database's own, counts
    /// against the circuit. A refusal counts as one by the call's own layers would.
    ///
    /// ```
    /// use tower_hystrix::{Error, ErrorKind};
    ///
    /// let error = Error::new(ErrorKind::Timeout, "canceling statement due to statement timeout");
    /// assert_eq!(error.kind(), ErrorKind::Timeout);
    /// ```
    pub fn new(kind: ErrorKind, source: impl Into<BoxError>) -> Self {
        let ending = match kind {
            ErrorKind::Failure => return Self::failure(source),
            ErrorKind::BadRequest => Ending::BadRequest,
            ErrorKind::Timeout => Ending::DependencyTimedOut,
            refusal => Ending::Refused(refusal),
        };
        // Only our own refusals are known to have sent nothing.
        Self::caused_by(Source::new(source), |_| ending).sent(true)
    }

    /// A failure of the dependency. This is what any error from an inner service becomes.
    pub fn failure(source: impl Into<BoxError>) -> Self {
        Self::caused_by(Source::new(source), |nested| {
            match nested.map(Self::ending_further_out) {
                None | Some(Ending::BadRequest) => Ending::Failure,
                Some(ending) => ending,
            }
        })
    }

    /// A mistake of the caller's. It gets no fallback and does not count against the dependency.
    pub fn bad_request(source: impl Into<BoxError>) -> Self {
        Self::new(ErrorKind::BadRequest, source)
    }

    /// The dependency is up, and asks its callers to slow down. It is a `Failure` that gets the
    /// fallback, but does not count against the circuit.
    pub fn throttled(source: impl Into<BoxError>) -> Self {
        let ending = Ending::Pushback { is_failure: true };
        Self::caused_by(Source::new(source), |_| ending)
    }

    /// The same error, with a [`retry_after`](Self::retry_after) for a retry policy to keep to.
    #[must_use]
    pub fn with_retry_after(self, delay: Duration) -> Self {
        self.edit(|inner| inner.retry_after = Some(delay))
    }

    /// What happened.
    pub fn kind(&self) -> ErrorKind {
        self.0.kind
    }

    /// The name of the command, breaker or pool that the call went through.
    pub fn command(&self) -> Option<&str> {
        self.0.command.as_deref()
    }

    /// How long to wait before calling again, if that is known: the time until an open circuit's
    /// next probe, a second while one runs, or the `Retry-After` of a failing HTTP response.
    pub fn retry_after(&self) -> Option<Duration> {
        self.0.retry_after.or(match self.0.reason {
            Reason::CircuitOpen { probe_in, .. } => Some(probe_in.unwrap_or(WHILE_PROBING)),
            _ => None,
        })
    }

    /// Why the fallback gave no answer, if it failed, timed out or was refused.
    pub fn fallback_error(&self) -> Option<&Error> {
        self.0.fallback.as_ref()
    }

    /// The first error of type `E` in the chain of sources.
    pub fn find_source<E: StdError + 'static>(&self) -> Option<&E> {
        let in_nested = || {
            let nested = self.0.nested.as_ref()?;
            let itself = (nested as &dyn Any).downcast_ref();
            itself.or_else(|| nested.find_source())
        };
        let in_chain = || find(self.source()?);
        // The chain may leave the nested error out, and still lead to one further down.
        match TypeId::of::<E>() == TypeId::of::<Self>() {
            true => in_nested(),
            false => in_chain().or_else(in_nested),
        }
    }

    /// Gives back by value the `E` that the call, or a command nested in it, ended in.
    ///
    /// ```
    /// use std::io;
    /// use tower_hystrix::Error;
    ///
    /// let error = Error::bad_request(io::Error::from(io::ErrorKind::NotFound));
    /// assert_eq!(error.downcast::<io::Error>().unwrap().kind(), io::ErrorKind::NotFound);
    /// ```
    ///
    /// # Errors
    ///
    /// If it ended in something else, or a clone of this error still holds the `E`, as one does
    /// while a fallback runs. [`find_source`](Self::find_source) needs only a reference.
    pub fn downcast<E: StdError + 'static>(mut self) -> Result<E, Self> {
        let Some(inner) = Arc::get_mut(&mut self.0) else {
            return Err(self);
        };
        if let Reason::Source(source) = &mut inner.reason
            && let Some(error) = source.take()
        {
            return Ok(error);
        }
        let Some(nested) = inner.nested.take_if(|nested| nested.ended_in::<E>()) else {
            return Err(self);
        };
        // Its source holds a clone of `nested`.
        drop(self);
        nested.downcast()
    }

    fn ended_in<E: StdError + 'static>(&self) -> bool {
        matches!(&self.0.reason, Reason::Source(source) if source.get().is::<E>())
            || self.0.nested.as_ref().is_some_and(Self::ended_in::<E>)
    }

    /// A bad request that its caller will want back by value, so no other caller may share it.
    pub(crate) fn callers_own(source: Source) -> Self {
        Self::caused_by(source, |_| Ending::BadRequest).single_use()
    }

    fn caused_by(source: Source, ending: impl FnOnce(Option<&Self>) -> Ending) -> Self {
        let nested = wrapped::find_ours(source.get());
        Self::of(ending(nested.as_ref()), Reason::Source(source)).edit(|inner| {
            if let Some(Self(nested)) = &nested {
                (inner.single_use, inner.retry_after) = (nested.single_use, nested.retry_after);
            }
            inner.nested = nested;
        })
    }

    /// An error of the user's type means what one of ours inside it would mean alone.
    fn from_other(source: Source) -> Self {
        Self::caused_by(source, |nested| match nested {
            None => Ending::Failure,
            Some(nested) if nested.command().is_some() => nested.ending_further_out(),
            Some(nested) => nested.ending(),
        })
        .edit(|inner| {
            let nested = inner.nested.as_ref().filter(|it| it.command().is_none());
            if let Some(Self(nested)) = nested {
                (inner.timing, inner.was_sent) = (nested.timing, nested.was_sent);
            }
        })
    }

    pub(crate) fn of(ending: Ending, reason: Reason) -> Self {
        Self(Arc::new(ErrorInner {
            kind: kind_of(ending),
            ending,
            timing: None,
            lesson: None,
            reason,
            source: None,
            nested: None,
            command: None,
            fallback: None,
            retry_after: None,
            counted: None,
            receipt: None,
            was_sent: !matches!(ending, Ending::Refused(_)),
            single_use: false,
        }))
    }

    pub(crate) fn refusal(kind: ErrorKind, reason: Reason) -> Self {
        Self::of(Ending::Refused(kind), reason)
    }

    /// Takes an inner service's error, which may already be ours, boxed or not.
    #[inline]
    pub(crate) fn flatten<E: Into<BoxError> + 'static>(error: E) -> Self {
        let mut slot = Some(error);
        let ours = (&mut slot as &mut dyn Any).downcast_mut::<Option<Self>>();
        match ours.and_then(Option::take) {
            Some(error) => error,
            None => Self::from_boxed(
                type_name::<E>(),
                slot.expect("taken only if it was ours").into(),
            ),
        }
    }

    fn from_boxed(type_name: &'static str, error: BoxError) -> Self {
        let from_other = |error| Self::from_other(Source::labelled(type_name, error));
        error.downcast().map_or_else(from_other, |ours| *ours)
    }

    /// A failure that this crate reports. `label` stands for it where only our own words are shown.
    pub(crate) fn labelled(label: &'static str, source: impl Into<BoxError>) -> Self {
        Self::of(
            Ending::Failure,
            Reason::Source(Source::labelled(label, source)),
        )
    }

    pub(crate) fn from_panic(payload: &(dyn Any + Send)) -> Self {
        let text = payload.downcast_ref::<String>().map(String::as_str);
        let text = text.or_else(|| payload.downcast_ref::<&str>().copied());
        let (label, text) = ("the call panicked", text.unwrap_or("no message"));
        Self::labelled(label, format!("{label}: {text}"))
    }

    pub(crate) fn is_clone_of(&self, other: &Self) -> bool {
        Arc::ptr_eq(&self.0, &other.0)
    }
}

fn kind_of(ending: Ending) -> ErrorKind {
    let verdict = judge(ending, Timing::UNKNOWN, None);
    verdict
        .kind
        .expect("only an ending with a kind is an error")
}

impl From<BoxError> for Error {
    fn from(error: BoxError) -> Self {
        Self::from_boxed(type_name::<BoxError>(), error)
    }
}

impl StdError for Error {
    fn source(&self) -> Option<&(dyn StdError + 'static)> {
        wrapped::make_known(self);
        match (&self.0.source, &self.0.reason) {
            (Some(source), _) => Some(&**source),
            (None, Reason::Source(source)) => Some(source.get()),
            _ => None,
        }
    }
}
