//! The short way through an adapter whose stack is just a command.
//!
//! No layer can then look at the request or call the inner service twice. So the request needs no
//! `Exchange` among its extensions, and the whole call is one box.

use std::sync::Arc;

use bytes::Bytes;
use futures_util::future::Either;
use http::Response;
use http_body::Body as HttpBody;
use tower::{BoxError, Service};

use super::{BoxedCall, EndpointFuture, Options, attempt::Attempt, attempting::Attempting};
use crate::{
    call::{When, check_deadline},
    command::Command,
    integration::sending::Outgoing,
};

/// Has `command` guard the one attempt that `plan` makes. The request is lent and then taken, since
/// each function and closure on the way would copy it.
#[inline]
pub(super) fn guard<S, R, B>(
    command: &Command,
    (service, options): (&S, &Arc<Options>),
    request: &mut Option<R>,
    plan: impl FnOnce(Arc<Options>, &mut R) -> Attempt + Send + 'static,
) -> BoxedCall
where
    S: Service<R, Response = Response<B>, Error = BoxError, Future: Send> + Clone + Send + 'static,
    R: Outgoing + Send + 'static,
    B: HttpBody<Data = Bytes, Error: Into<BoxError>> + Send + 'static,
{
    const LENT: &str = "the caller lends a request";
    command.start_boxed(|when| {
        let (service, options) = (service.clone(), options.clone());
        if when == When::Now {
            let attempt = plan(options, request.as_mut().expect(LENT));
            return Attempting::start(attempt, service, request.take().expect(LENT));
        }
        let mut request = request.take().expect(LENT);
        Either::Right(EndpointFuture::boxed(async move {
            // A timeout polls once more as it expires, and the call's turn may have come just then.
            check_deadline()?;
            let attempt = plan(options, &mut request);
            Attempting::start(attempt, service, request).await
        }))
    })
}
