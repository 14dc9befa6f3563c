//! The future of an [`Attempt`]: it sends the request, waits for the head, and reads ahead.

use std::{
    mem,
    pin::{Pin, pin},
    task::{Context, Poll, ready},
};

use bytes::Bytes;
use http::Response;
use http_body::Body as HttpBody;
use pin_project_lite::pin_project;
use tokio::task::yield_now;
use tower::{BoxError, Service};

use super::{Outcome, attempt::Attempt, read_ahead::ReadAhead, wakeup::Wakeup};
use crate::{integration::sending::Outgoing, support::Timestamp};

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
            call: S::Future,
            // Set at a client's first wait, since only a response that is awaited needs it.
            since: Option<Timestamp>,
            stalled_upload: Wakeup,
        },
        Reading { reading: ReadAhead },
        Unready { error: Option<BoxError> },
        Ended,
    }
}

impl<S: Service<R>, R> AttemptStage<S, R> {
    #[inline(always)]
    fn sent(call: S::Future) -> Self {
        Self::Sent {
            call,
            since: None,
            stalled_upload: Wakeup::default(),
        }
    }
}

impl<S: Service<R>, R> Attempting<S, R> {
    /// It calls `service` at its first poll.
    #[inline(always)]
    pub(super) fn unsent(attempt: Attempt, service: S, request: R) -> Self {
        let stage = AttemptStage::Unsent {
            service,
            request: Some(request),
            must_yield: attempt.is_uploading(),
        };
        Self::at(stage, attempt)
    }

    #[inline(always)]
    pub(super) fn sent(attempt: Attempt, call: S::Future) -> Self {
        Self::at(AttemptStage::sent(call), attempt)
    }

    pub(super) fn unready(attempt: Attempt, error: BoxError) -> Self {
        Self::at(AttemptStage::Unready { error: Some(error) }, attempt)
    }

    #[inline(always)]
    fn at(stage: AttemptStage<S, R>, attempt: Attempt) -> Self {
        Self {
            stage,
            attempt,
            deadline_sent_at: None,
        }
    }
}

impl<S, R, B> Future for Attempting<S, R>
where
    S: Service<R, Response = Response<B>, Error = BoxError>,
    R: Outgoing,
    B: HttpBody<Data = Bytes, Error: Into<BoxError>> + Send + 'static,
{
    type Output = Outcome;

    #[inline]
    fn poll(self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<Outcome> {
        let this = self.project();
        let (mut stage, attempt, sent_at) = (this.stage, &*this.attempt, this.deadline_sent_at);
        let _entered = attempt.enter();
        let error = loop {
            let mut response = match stage.as_mut().project() {
                AttemptStageProj::Unsent {
                    service,
                    request,
                    must_yield,
                } => {
                    if mem::take(must_yield) {
                        // Yielding reports the upload to the bulkheads, which may refuse it before
                        // it has begun.
                        ready!(pin!(yield_now()).poll(cx));
                    }
                    if let Err(error) = ready!(service.poll_ready(cx)) {
                        break error;
                    }
                    *sent_at = (request.as_mut()).and_then(|it| attempt.prepare(it.headers_mut()));
                    let call = service.call(request.take().expect("polled after a panic"));
                    stage.set(AttemptStage::sent(call));
                    continue;
                }
                AttemptStageProj::Sent {
                    call,
                    since,
                    stalled_upload,
                } => match call.poll(cx) {
                    Poll::Ready(Ok(response)) => {
                        let response = attempt.receive(response);
                        if attempt.must_read_ahead(&response) {
                            let reading = ReadAhead::new(response, sent_at.or(*since));
                            stage.set(AttemptStage::Reading { reading });
                            continue;
                        }
                        response
                    }
                    Poll::Ready(Err(error)) => break error,
                    Poll::Pending => {
                        if attempt.is_clients() {
                            since.get_or_insert_with(Timestamp::now);
                        }
                        break ready!(attempt.poll_stalled_upload(stalled_upload, cx));
                    }
                },
                AttemptStageProj::Reading { reading } => match ready!(reading.poll(attempt, cx)) {
                    Ok(response) => response,
                    Err(error) => break error,
                },
                AttemptStageProj::Unready { error } => {
                    break error.take().expect("polled after a panic");
                }
                AttemptStageProj::Ended => panic!("polled after completion"),
            };
            stage.set(AttemptStage::Ended);
            attempt.free_upload_places();
            return Poll::Ready(match attempt.conclude(&mut response, *sent_at) {
                None => Ok(response),
                Some(ending) => Err(attempt.failed(ending, response)),
            });
        };
        stage.set(AttemptStage::Ended);
        attempt.free_upload_places();
        Poll::Ready(Err(attempt.classify_error(error, *sent_at)))
    }
}
