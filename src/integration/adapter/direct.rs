//! The short way through an adapter whose stack is just a command.
//!
//! No layer can then look at the request or call the inner service twice. So the request needs no
//! `Exchange` among its extensions, and the whole call is one box.

use std::sync::Arc;

use bytes::Bytes;
use futures_util::future::Either;
use http::{Request, Response};
use http_body::Body as HttpBody;
use tower::{BoxError, Service};

use super::{
    BoxedCall, EndpointFuture, Exchange, LENT, Options, attempt::Attempt, endpoint::InnerService,
    handling,
};
use crate::{
    call::{When, check_deadline},
    command::Command,
    integration::body::Body,
};

/// An inner service, without its type, under a stack that is just `command`.
pub(super) trait Direct: Send + Sync {
    fn call(
        &self,
        command: &Command,
        request: &mut Option<Request<Body>>,
        exchange: Option<&Exchange>,
    ) -> BoxedCall;
}

impl<S, B> Direct for InnerService<S>
where
    S: Service<Request<Body>, Response = Response<B>, Error = BoxError, Future: Send>,
    S: Clone + Send + Sync + 'static,
    B: HttpBody<Data = Bytes, Error: Into<BoxError>> + Send + 'static,
{
    fn call(
        &self,
        command: &Command,
        request: &mut Option<Request<Body>>,
        exchange: Option<&Exchange>,
    ) -> BoxedCall {
        command.start_boxed(|when| {
            let (service, options) = (self.service.clone(), self.options.clone());
            if when == When::Later {
                return Either::Right(later(service, options, request.take(), exchange.cloned()));
            }
            match handling::start(plan(options, exchange, request), service, request) {
                Either::Left(attempting) => Either::Left(attempting),
                Either::Right(finishing) => Either::Right(EndpointFuture::finishing(finishing)),
            }
        })
    }
}

#[inline]
fn plan(
    options: Arc<Options>,
    exchange: Option<&Exchange>,
    request: &mut Option<Request<Body>>,
) -> Attempt {
    let request = request.as_mut().expect(LENT);
    Attempt::new(options, exchange, request)
}

/// The attempt of a call that waits for its turn.
#[cold]
fn later<S, B>(
    service: S,
    options: Arc<Options>,
    mut request: Option<Request<Body>>,
    exchange: Option<Exchange>,
) -> EndpointFuture
where
    S: Service<Request<Body>, Response = Response<B>, Error = BoxError, Future: Send>,
    S: Send + 'static,
    B: HttpBody<Data = Bytes, Error: Into<BoxError>> + Send + 'static,
{
    EndpointFuture::boxed(async move {
        // A timeout polls once more as it expires, and the call's turn may have come just then.
        check_deadline()?;
        let attempt = plan(options, exchange.as_ref(), &mut request);
        handling::start(attempt, service, &mut request).await
    })
}
