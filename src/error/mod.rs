//! The one error that every layer returns.

#[cfg(feature = "tonic")]
mod grpc_status;
mod reason;

use std::{any::Any, error::Error as StdError, fmt, sync::Arc, time::Duration};

use tower::BoxError;

pub(crate) use reason::Reason;

use crate::metrics::Receipt;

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

/// What happened to a call.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum ErrorKind {
    /// The inner service returned an error, or panicked on a pool's thread.
    Failure,
    /// The caller was at fault, not the dependency.
    BadRequest,
    /// The call's time ran out, or its caller's did.
    Timeout,
    /// The circuit was open, so the call was not made.
    ShortCircuited,
    /// The semaphore was full, so the call was not made.
    SemaphoreRejected,
    /// The thread pool and its queue were full, so the call was not made.
    ThreadPoolRejected,
    /// Too many async fallbacks were running. Only a [`Error::fallback_error`] has this kind.
    FallbackRejected,
}

#[derive(Clone)]
struct Inner {
    kind: ErrorKind,
    reason: Reason,
    command: Option<Arc<str>>,
    fallback: Option<Error>,
    /// The delay that the dependency asked for.
    retry_after: Option<Duration>,
    /// Set once a command has counted this error: to any command further out it is a failure.
    receipt: Option<Receipt>,
    /// Whether the dependency had time enough to be blamed, once a timeout has judged that.
    blamed: Option<bool>,
    /// It carries something that only one caller can have.
    single_use: bool,
    #[cfg(feature = "tonic")]
    status: std::sync::OnceLock<tonic::Status>,
}

impl Error {
    /// A failure of the dependency. This is what any error from an inner service becomes.
    pub fn failure(source: impl Into<BoxError>) -> Self {
        Self::new(ErrorKind::Failure, Reason::Source(source.into().into()))
    }

    /// A mistake of the caller's. It gets no fallback and does not count against the dependency.
    pub fn bad_request(source: impl Into<BoxError>) -> Self {
        Self::new(ErrorKind::BadRequest, Reason::Source(source.into().into()))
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
        std::iter::successors(self.source(), |&error| error.source())
            .find_map(|error| error.downcast_ref())
    }

    pub(crate) fn new(kind: ErrorKind, reason: Reason) -> Self {
        Self(Arc::new(Inner {
            kind,
            reason,
            command: None,
            fallback: None,
            retry_after: None,
            receipt: None,
            blamed: None,
            single_use: false,
            #[cfg(feature = "tonic")]
            status: std::sync::OnceLock::new(),
        }))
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

    fn edit(mut self, change: impl FnOnce(&mut Inner)) -> Self {
        let inner = Arc::make_mut(&mut self.0);
        #[cfg(feature = "tonic")]
        inner.status.take();
        change(inner);
        self
    }

    /// Names the command, unless a layer further in has.
    pub(crate) fn named(self, name: &Arc<str>) -> Self {
        match self.0.command {
            Some(_) => self,
            None => self.edit(|inner| inner.command = Some(name.clone())),
        }
    }

    /// Marks the error as counted by the command `name`.
    pub(crate) fn counted(self, name: &Arc<str>, receipt: Receipt) -> Self {
        self.edit(|inner| {
            inner.command = Some(name.clone());
            inner.receipt = Some(receipt);
        })
    }

    pub(crate) fn receipt(&self) -> Option<&Receipt> {
        self.0.receipt.as_ref()
    }

    /// What this error is to a command further out than the one that counted it.
    pub(crate) fn into_outer(self) -> Self {
        if self.0.receipt.is_none() {
            return self;
        }
        if self.kind() == ErrorKind::BadRequest {
            return self.edit(|inner| inner.receipt = None);
        }
        let single_use = self.0.single_use;
        Self::failure(self).edit(|inner| inner.single_use = single_use)
    }

    pub(crate) fn with_fallback_error(self, error: Error) -> Self {
        self.edit(|inner| inner.fallback = Some(error))
    }

    #[cfg(feature = "http")]
    pub(crate) fn with_retry_after(self, delay: Duration) -> Self {
        self.edit(|inner| inner.retry_after = Some(delay))
    }

    pub(crate) fn excused(self) -> Self {
        self.edit(|inner| inner.blamed = Some(false))
    }

    /// Marks that the call's own timeout has found no excuse, unless one further in has.
    pub(crate) fn judged(self) -> Self {
        match self.0.blamed {
            Some(_) => self,
            None => self.edit(|inner| inner.blamed = Some(true)),
        }
    }

    pub(crate) fn is_excused(&self) -> bool {
        self.0.blamed == Some(false)
    }

    pub(crate) fn is_judged(&self) -> bool {
        self.0.blamed.is_some()
    }

    #[cfg(feature = "http")]
    pub(crate) fn single_use(self) -> Self {
        self.edit(|inner| inner.single_use = true)
    }

    pub(crate) fn is_single_use(&self) -> bool {
        self.0.single_use
    }

    /// Whether a call at any depth ended only because a caller's deadline passed.
    pub(crate) fn is_from_inherited_deadline(&self) -> bool {
        matches!(self.0.reason, Reason::CallersDeadline { .. })
            || self
                .find_source::<Self>()
                .is_some_and(Self::is_from_inherited_deadline)
    }

    #[cfg(feature = "http")]
    pub(crate) fn is_slow_upload(&self) -> bool {
        matches!(self.0.reason, Reason::SlowUpload { .. })
    }

    pub(crate) fn is_clone_of(&self, other: &Self) -> bool {
        Arc::ptr_eq(&self.0, &other.0)
    }
}

impl From<BoxError> for Error {
    fn from(error: BoxError) -> Self {
        error.downcast().map_or_else(Self::failure, |ours| *ours)
    }
}

impl StdError for Error {
    fn source(&self) -> Option<&(dyn StdError + 'static)> {
        match &self.0.reason {
            Reason::Source(source) => Some(&**source),
            #[cfg(feature = "tonic")]
            _ => Some(self.0.status.get_or_init(|| grpc_status::of_refusal(self))),
            #[cfg(not(feature = "tonic"))]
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
