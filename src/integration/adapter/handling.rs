//! Calls a server's handler, within its caller's deadline and left to finish if it must.

use std::{
    sync::Arc,
    task::{Context, Poll, Waker},
};

use bytes::Bytes;
use futures_util::future::Either;
use http::{Request, Response};
use http_body::Body as HttpBody;
use tower::{BoxError, Service};

use super::{LENT, Outcome, attempt::Attempt, attempting::Attempting, deadline::KeptToAsked};
use crate::{
    call::{FinishTerms, Finishing},
    context::Transfer,
    integration::body::Body,
    metrics::why_failed,
    support::Timestamp,
};

/// The inner service of one attempt. For a client it adds nothing.
pub(super) struct Handling<S> {
    service: S,
    asked: Option<Timestamp>,
    /// With the request's body, if that is still arriving.
    finishing: Option<Box<(FinishTerms, Option<Arc<Transfer>>)>>,
}

type Started<S> = Either<Attempting<Handling<S>, Request<Body>>, Finishing<Outcome>>;

/// A server's usual attempt calls its handler at once, and is then left to finish as a whole. Any
/// other begins at its first poll, because behind a `Buffer` this runs without the caller's context.
#[inline(always)]
pub(super) fn start<S, B>(
    attempt: Attempt,
    service: S,
    request: &mut Option<Request<Body>>,
) -> Started<S>
where
    S: Service<Request<Body>, Response = Response<B>, Error = BoxError, Future: Send>,
    S: Send + 'static,
    B: HttpBody<Data = Bytes, Error: Into<BoxError>> + Send + 'static,
{
    let mut take = || request.take().expect(LENT);
    let mut handling = Handling {
        service,
        asked: attempt.handlers_deadline(),
        finishing: None,
    };
    let readiness = match attempt.is_plain_handling() {
        true => handling.poll_ready(&mut Context::from_waker(Waker::noop())),
        false => Poll::Pending,
    };
    match (readiness, attempt.terms()) {
        (Poll::Ready(Ok(())), None) => {
            Either::Left(Attempting::sent(attempt, handling.call(take())))
        }
        (Poll::Ready(Ok(())), Some(terms)) => {
            let send = || Attempting::<Handling<S>, _>::sent(attempt, handling.call(take()));
            Either::Right(Finishing::start(terms, None, why_failed, send))
        }
        (Poll::Ready(Err(error)), _) => Either::Left(Attempting::unready(attempt, error)),
        (Poll::Pending, terms) => {
            handling.finishing = terms.map(|it| Box::new((it, attempt.transfer.get().cloned())));
            Either::Left(Attempting::unsent(attempt, handling, take()))
        }
    }
}

impl<S, B> Service<Request<Body>> for Handling<S>
where
    S: Service<Request<Body>, Response = Response<B>, Error = BoxError, Future: Send + 'static>,
{
    type Response = Response<B>;
    type Error = BoxError;
    type Future = Either<KeptToAsked<S::Future>, Finishing<Result<Response<B>, BoxError>>>;

    #[inline]
    fn poll_ready(&mut self, cx: &mut Context<'_>) -> Poll<Result<(), BoxError>> {
        self.service.poll_ready(cx)
    }

    #[inline(always)]
    fn call(&mut self, request: Request<Body>) -> Self::Future {
        let Some(finishing) = self.finishing.take() else {
            return Either::Left(KeptToAsked::call(self.asked, &mut self.service, request));
        };
        let (terms, upload) = *finishing;
        let call = || KeptToAsked::call(self.asked, &mut self.service, request);
        Either::Right(Finishing::start(terms, upload, why_handler_failed, call))
    }
}

fn why_handler_failed<B>(result: Result<Response<B>, BoxError>) -> Option<String> {
    match result {
        Ok(late) => (late.status().is_server_error()).then(|| format!("HTTP {}", late.status())),
        error => why_failed(error),
    }
}
