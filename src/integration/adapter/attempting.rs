//! The future of an [`Attempt`]: it sends the request, waits for the head, and reads ahead.

use std::{
    pin::{Pin, pin},
    task::{Context, Poll, Waker, ready},
};

use bytes::Bytes;
use futures_util::future::Either;
use http::Response;
use http_body::Body as HttpBody;
use pin_project_lite::pin_project;
use tokio::task::yield_now;
use tower::{BoxError, Service};

use super::{
    EndpointFuture, Outcome, alarm::Wakeup, attempt::Attempt, deadline::KeptToAsked,
    read_ahead::ReadAhead,
};
use crate::{
    call::Finishing,
    integration::{body::Body, sending::Outgoing},
    metrics::why_failed,
    support::Timestamp,
};

/// The inner service's future `F`, which gives a `T`, as it is or left to finish.
type InnerCall<F, T> = Either<KeptToAsked<F>, Finishing<Result<T, BoxError>>>;

pin_project! {
    pub(super) struct Attempting<S, R>
    where
        S: Service<R>,
    {
        #[pin]
        stage: AttemptStage<S, R>,
        attempt: Attempt,
        // When the request went out, if it told the peer of a deadline.
        deadline_sent_at: Option<Timestamp>,
    }
}

pin_project! {
    #[project = AttemptStageProj]
    enum AttemptStage<S, R>
    where
        S: Service<R>,
    {
        Unsent { service: S, request: Option<R>, must_yield: bool },
        Sent {
            #[pin]
            call: InnerCall<S::Future, S::Response>,
            // Set at a client's first wait, since only a response that is awaited needs it.
            since: Option<Timestamp>,
            stalled_upload: Wakeup,
        },
        Reading { reading: ReadAhead },
        Unready { error: Option<BoxError> },
        Ended,
    }
}

impl<S, R, B> Attempting<S, R>
where
    S: Service<R, Response = Response<B>, Error = BoxError, Future: Send> + Send + 'static,
    R: Outgoing + Send + 'static,
    B: HttpBody<Data = Bytes, Error: Into<BoxError>> + Send + 'static,
{
    /// A server's usual attempt calls its handler at once, and is then left to finish as a whole.
    /// Any other begins at its first poll, because behind a `Buffer` this runs without the caller's
    /// context.
    #[inline(always)]
    pub(super) fn start(
        attempt: Attempt,
        mut service: S,
        request: R,
    ) -> Either<Self, EndpointFuture> {
        let readiness = match attempt.is_plain_handling() {
            true => service.poll_ready(&mut Context::from_waker(Waker::noop())),
            false => Poll::Pending,
        };
        let stage = match readiness {
            Poll::Pending => AttemptStage::Unsent {
                service,
                request: Some(request),
                must_yield: attempt.is_uploading(),
            },
            Poll::Ready(Err(error)) => AttemptStage::Unready { error: Some(error) },
            Poll::Ready(Ok(())) => {
                let asked = attempt.handlers_deadline();
                if let Some(terms) = attempt.terms() {
                    let start =
                        || Self::at(AttemptStage::called(asked, &mut service, request), attempt);
                    let call = Finishing::start(terms, None, why_failed, start);
                    return Either::Right(EndpointFuture::finishing(call));
                }
                AttemptStage::called(asked, &mut service, request)
            }
        };
        Either::Left(Self::at(stage, attempt))
    }

    #[inline]
    fn at(stage: AttemptStage<S, R>, attempt: Attempt) -> Self {
        Self {
            stage,
            attempt,
            deadline_sent_at: None,
        }
    }
}

impl<S, R, B> AttemptStage<S, R>
where
    S: Service<R, Response = Response<B>, Error = BoxError, Future: Send + 'static>,
    R: Outgoing,
    B: HttpBody<Data = Bytes, Error: Into<BoxError>> + Send + 'static,
{
    #[inline]
    fn sent(call: InnerCall<S::Future, S::Response>) -> Self {
        Self::Sent {
            call,
            since: None,
            stalled_upload: Wakeup::default(),
        }
    }

    #[inline(always)]
    fn called(asked: Option<Timestamp>, service: &mut S, request: R) -> Self {
        Self::sent(Either::Left(KeptToAsked::call(asked, service, request)))
    }

    #[inline(always)]
    fn send(attempt: &Attempt, service: &mut S, request: R) -> Self {
        let asked = attempt.handlers_deadline();
        let Some(terms) = attempt.terms() else {
            return Self::called(asked, service, request);
        };
        let upload = attempt.transfer.get().cloned();
        let start = || KeptToAsked::call(asked, service, request);
        Self::sent(Either::Right(Finishing::start(
            terms,
            upload,
            why_handler_failed,
            start,
        )))
    }

    #[inline]
    fn poll_answer(
        mut self: Pin<&mut Self>,
        attempt: &Attempt,
        deadline_sent_at: &mut Option<Timestamp>,
        cx: &mut Context<'_>,
    ) -> Poll<Result<Response<Body>, BoxError>> {
        loop {
            match self.as_mut().project() {
                AttemptStageProj::Unsent {
                    service,
                    request,
                    must_yield,
                } => {
                    if std::mem::take(must_yield) {
                        // Yielding reports the upload to the bulkheads, which may refuse it before
                        // it has begun.
                        ready!(pin!(yield_now()).poll(cx));
                    }
                    ready!(service.poll_ready(cx))?;
                    *deadline_sent_at =
                        (request.as_mut()).and_then(|it| attempt.prepare(it.headers_mut()));
                    let sent = Self::send(
                        attempt,
                        service,
                        request.take().expect("polled after a panic"),
                    );
                    self.set(sent);
                }
                AttemptStageProj::Sent {
                    call,
                    since,
                    stalled_upload,
                } => {
                    let Poll::Ready(answer) = call.poll(cx) else {
                        if attempt.is_clients() {
                            since.get_or_insert_with(Timestamp::now);
                        }
                        return attempt.poll_stalled_upload(stalled_upload, cx).map(Err);
                    };
                    let (response, is_read_ahead) = attempt.receive(answer?);
                    if !is_read_ahead || !response.body().is_live() {
                        return Poll::Ready(Ok(response));
                    }
                    let reading = ReadAhead::new(response, deadline_sent_at.or(*since));
                    self.set(Self::Reading { reading });
                }
                AttemptStageProj::Reading { reading } => return reading.poll(attempt, cx),
                AttemptStageProj::Unready { error } => {
                    return Poll::Ready(Err(error.take().expect("polled after a panic")));
                }
                AttemptStageProj::Ended => panic!("polled after completion"),
            }
        }
    }
}

fn why_handler_failed<B>(result: Result<Response<B>, BoxError>) -> Option<String> {
    match result {
        Ok(late) => (late.status().is_server_error()).then(|| format!("HTTP {}", late.status())),
        error => why_failed(error),
    }
}

impl<S, R, B> Future for Attempting<S, R>
where
    S: Service<R, Response = Response<B>, Error = BoxError, Future: Send + 'static>,
    R: Outgoing,
    B: HttpBody<Data = Bytes, Error: Into<BoxError>> + Send + 'static,
{
    type Output = Outcome;

    #[inline]
    fn poll(self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<Outcome> {
        let mut this = self.project();
        let attempt = &*this.attempt;
        attempt.enter(|| {
            let sent_at = this.deadline_sent_at;
            let answer = ready!(this.stage.as_mut().poll_answer(attempt, sent_at, cx));
            this.stage.set(AttemptStage::Ended);
            attempt.free_upload_places();
            Poll::Ready(attempt.conclude(answer, *sent_at))
        })
    }
}
