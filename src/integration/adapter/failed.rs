use std::{error::Error as StdError, fmt, sync::Mutex};

use http::{Response, StatusCode};

use crate::{
    error::{Error, Reason},
    integration::body::Body,
    judge::Ending,
    support::{copy::try_copy, sync::lock},
};

/// The source of an [`Error`] that stands for a failing response, such as an HTTP 500.
///
/// If no fallback answers, the adapter gives the response itself back to the caller.
///
/// ```
/// use http::{Response, StatusCode};
/// use tower_hystrix::{Body, FailedResponse, FallbackLayer};
///
/// // Declines a 507, which the caller then sees.
/// let fallback = FallbackLayer::with(|error| match error.find_source::<FailedResponse>() {
///     Some(failed) if failed.status() == StatusCode::INSUFFICIENT_STORAGE => Err(error.into()),
///     _ => Ok(Response::new(Body::from("[]"))),
/// });
/// ```
pub struct FailedResponse {
    status: StatusCode,
    description: String,
    response: Mutex<Option<Response<Body>>>,
}

impl FailedResponse {
    /// The HTTP status, which in gRPC is usually 200.
    pub fn status(&self) -> StatusCode {
        self.status
    }

    pub(super) fn error(ending: Ending, description: String, response: Response<Body>) -> Error {
        let is_live = response.body().is_live();
        let source = Self {
            status: response.status(),
            description,
            response: Mutex::new(Some(response)),
        };
        let error = Error::of(ending, Reason::source(source));
        if is_live { error.single_use() } else { error }
    }

    /// Gets back the response that `error` stands for. Callers may share the error, so this copies
    /// the response if it can, and otherwise takes it. Such an error never leaves its adapter, so
    /// the response cannot be another adapter's.
    pub(super) fn recover(error: Error) -> Result<Response<Body>, Error> {
        let response = error.find_source::<Self>().and_then(|failed| {
            let mut slot = lock(&failed.response);
            try_copy(slot.as_ref()?).or_else(|| slot.take())
        });
        response.ok_or(error)
    }

    /// Lends `visit` the response that `error` stands for, if it stands for one.
    pub(crate) fn visit<R>(
        error: &Error,
        visit: impl FnOnce(&mut Response<Body>) -> R,
    ) -> Option<R> {
        lock(&error.find_source::<Self>()?.response)
            .as_mut()
            .map(visit)
    }
}

impl fmt::Display for FailedResponse {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "the response was {}", self.description)
    }
}

impl fmt::Debug for FailedResponse {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("FailedResponse")
            .field(&self.description)
            .finish()
    }
}

impl StdError for FailedResponse {}
