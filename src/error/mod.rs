//! The one error that every layer returns.

mod notes;
mod reason;

use std::{any::Any, error::Error as StdError, fmt, iter, sync::Arc, time::Duration};

use tower::BoxError;

pub(crate) use reason::{Knob, Reason};

use crate::judge::{Ending, ErrorKind, Lesson, Timing, judge};

/// How long to stay away from a circuit whose probe is running, and may close it at any moment.
const WHILE_PROBING: Duration = Duration::from_secs(1);

/// Why a guarded call gave no response.
///
/// It is the same flat value however the layers nest. [`kind`](Self::kind) says what happened, and
/// [`source`](StdError::source) is the inner service's own error.
///
/// ```
/// use tower_hystrix::{Error, ErrorKind};
///
/// // A service marks the caller's mistakes, which skip the fallback and the breaker's counts.
/// let error = Error::bad_request("no such user");
/// assert_eq!(error.kind(), ErrorKind::BadRequest);
/// ```
#[derive(Clone)]
pub struct Error(Arc<Inner>);

#[derive(Clone)]
struct Inner {
    kind: ErrorKind,
    ending: Ending,
    /// Set by the timeout that ended the call.
    timing: Option<Timing>,
    /// Set by the breaker that the call went through.
    lesson: Option<Lesson>,
    reason: Reason,
    /// Stands in for the reason's source. tonic takes a call's code from the chain of sources.
    source: Option<Arc<dyn StdError + Send + Sync>>,
    command: Option<Arc<str>>,
    fallback: Option<Error>,
    /// The delay that the dependency asked for.
    retry_after: Option<Duration>,
    /// Set by the command that has counted this error.
    receipt: Option<Arc<dyn Any + Send + Sync>>,
    /// The dependency may have acted on the request.
    was_sent: bool,
    /// It carries something that only one caller can have.
    single_use: bool,
}

impl Error {
    /// A failure of the dependency. This is what any error from an inner service becomes.
    pub fn failure(source: impl Into<BoxError>) -> Self {
        let source = source.into();
        let ending = match find::<Self>(&*source).map(Self::ending_further_out) {
            None | Some(Ending::BadRequest) => Ending::Failure,
            Some(ending) => ending,
        };
        Self::new(ending, Reason::Source(source.into()))
    }

    /// A mistake of the caller's. It gets no fallback and does not count against the dependency.
    pub fn bad_request(source: impl Into<BoxError>) -> Self {
        Self::new(Ending::BadRequest, Reason::Source(source.into().into()))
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
        match self.0.reason {
            Reason::CircuitOpen { probe_in, .. } => Some(probe_in.unwrap_or(WHILE_PROBING)),
            _ => self.0.retry_after,
        }
    }

    /// Why the fallback gave no answer, if it failed, timed out or was refused.
    pub fn fallback_error(&self) -> Option<&Error> {
        self.0.fallback.as_ref()
    }

    /// The first error of type `E` in the chain of sources.
    pub fn find_source<E: StdError + 'static>(&self) -> Option<&E> {
        find(self.source()?)
    }

    pub(crate) fn new(ending: Ending, reason: Reason) -> Self {
        Self(Arc::new(Inner {
            kind: kind_of(ending),
            ending,
            timing: None,
            lesson: None,
            reason,
            source: None,
            command: None,
            fallback: None,
            retry_after: None,
            receipt: None,
            was_sent: !matches!(ending, Ending::Refused(_)),
            single_use: false,
        }))
    }

    pub(crate) fn refusal(kind: ErrorKind, reason: Reason) -> Self {
        Self::new(Ending::Refused(kind), reason)
    }

    /// Takes an inner service's error, which may already be ours, boxed or not.
    #[inline]
    pub(crate) fn flatten<E: Into<BoxError> + 'static>(error: E) -> Self {
        let mut slot = Some(error);
        let ours = (&mut slot as &mut dyn Any).downcast_mut::<Option<Self>>();
        match ours.and_then(Option::take) {
            Some(error) => error,
            None => Self::from(slot.expect("taken only if it was ours").into()),
        }
    }

    pub(crate) fn from_panic(payload: &(dyn Any + Send)) -> Self {
        let text = payload.downcast_ref::<String>().map(String::as_str);
        let text = text.or_else(|| payload.downcast_ref::<&str>().copied());
        Self::failure(format!(
            "the call panicked: {}",
            text.unwrap_or("no message")
        ))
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

/// The first error of type `E` among `error` and its sources.
pub(crate) fn find<'a, E: StdError + 'static>(
    error: &'a (dyn StdError + 'static),
) -> Option<&'a E> {
    iter::successors(Some(error), |&error| error.source()).find_map(|error| error.downcast_ref())
}

impl From<BoxError> for Error {
    fn from(error: BoxError) -> Self {
        error.downcast().map_or_else(Self::failure, |ours| *ours)
    }
}

impl StdError for Error {
    fn source(&self) -> Option<&(dyn StdError + 'static)> {
        match (&self.0.source, &self.0.reason) {
            (Some(source), _) | (None, Reason::Source(source)) => Some(&**source),
            _ => None,
        }
    }
}

impl fmt::Display for Error {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.command() {
            Some(name) => write!(f, "`{}` ", name.escape_debug())?,
            None => f.write_str("the call ")?,
        }
        match (&self.0.reason, self.kind()) {
            (Reason::Source(_), ErrorKind::BadRequest) => f.write_str("was a bad request: ")?,
            (Reason::Source(_), _) => f.write_str("failed: ")?,
            _ => {}
        }
        self.0.reason.fmt(f)?;
        match self.fallback_error() {
            Some(error) => write!(f, " (and its fallback: {})", error.0.reason),
            None => Ok(()),
        }
    }
}

impl fmt::Debug for Error {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let mut debug = f.debug_struct("Error");
        debug
            .field("kind", &self.kind())
            .field("message", &self.to_string());
        if let Reason::Source(source) = &self.0.reason {
            debug.field("source", source);
        }
        debug.finish()
    }
}
