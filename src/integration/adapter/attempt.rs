//! One attempt at the inner service: how its request goes out, and how its response comes in.

use std::{
    future::poll_fn,
    sync::{Arc, OnceLock},
};

use bytes::Bytes;
use futures_util::future::Either;
use http::{Method, Request, Response, Uri, header::CONTENT_LENGTH};
use http_body::Body as HttpBody;
use tokio::task::yield_now;
use tower::{BoxError, Service};

use super::{Exchange, Options, Outcome, Shape, Side, Treatment, stream::Follow};
use crate::{
    call::Finishing,
    context::{Deadline, Report, Transfer},
    integration::body::Body,
    metrics::why_failed,
    support::{AtomicNanos, Nanos, Timestamp},
};

/// A response is taken for a stream if more data comes this long after its first. An ordinary
/// response that needs a few round trips is complete sooner.
const STREAM_PAUSE: Nanos = Nanos::from_millis(100);
/// How long a stream may pause if the stack has no timeout.
const PAUSE_WITHOUT_TIMEOUT: Nanos = Nanos::from_millis(30_000);

pub(super) struct Attempt {
    pub(super) options: Arc<Options>,
    treatment: Treatment,
    has_callers_deadline: bool,
    is_head: bool,
    /// The time from the response's first data to the data that showed it to be a stream.
    first_pause: AtomicNanos,
    /// Made when a body first needs it.
    pub(super) transfer: OnceLock<Arc<Transfer>>,
}

/// What a client with a deadline header remembers of its request.
pub(super) struct Notes {
    uri: Uri,
    /// When the request went out, if it had a deadline.
    pub(super) deadline_sent_at: Option<Timestamp>,
}

impl Attempt {
    #[inline]
    pub(super) fn new(options: Arc<Options>, request: &mut Request<Body>) -> Self {
        let exchange = request.extensions_mut().remove::<Exchange>();
        let attempt = Self {
            options,
            treatment: exchange
                .as_ref()
                .map_or(Treatment::Plain, |it| it.treatment),
            has_callers_deadline: exchange.as_ref().is_some_and(|it| it.has_callers_deadline),
            is_head: request.method() == Method::HEAD,
            first_pause: AtomicNanos::default(),
            transfer: OnceLock::new(),
        };
        if request.body().is_live() || attempt.treatment == Treatment::ClientStream {
            attempt.watch_upload(request.body_mut(), exchange.and_then(|it| it.quiet_since));
        }
        attempt
    }

    fn watch_upload(&self, body: &mut Body, quiet_since: Option<Timestamp>) {
        let is_untimed = self.treatment == Treatment::ClientStream;
        let transfer = self
            .transfer
            .get_or_init(|| Transfer::of_upload(is_untimed, quiet_since));
        match body.is_live() {
            true => body.watch_upload(transfer),
            false => transfer.end_upload(),
        }
    }

    #[inline]
    pub(super) fn is_plain_handling(&self) -> bool {
        self.options.side == Side::Server && self.transfer.get().is_none()
    }

    /// Must be polled through [`enter`](Self::enter).
    pub(super) async fn make<S, B>(&self, mut service: S, mut request: Request<Body>) -> Outcome
    where
        S: Service<Request<Body>, Response = Response<B>, Error: Into<BoxError>>,
        S::Future: Send + 'static,
        B: HttpBody<Data = Bytes, Error: Into<BoxError>> + Send + 'static,
    {
        if self.is_uploading() {
            // Yielding reports the upload to the bulkheads, which may refuse it before it has
            // begun.
            yield_now().await;
        }
        if let Err(error) = poll_fn(|cx| service.poll_ready(cx).map_err(Into::into)).await {
            return self.conclude(Err(error), None);
        }
        let notes = self.prepare(&mut request);
        let call = match self.options.terms(&request) {
            Some(terms) => {
                let upload = self.transfer.get().cloned();
                let why_failed = |result: Result<Response<B>, S::Error>| match result {
                    Ok(late) => late
                        .status()
                        .is_server_error()
                        .then(|| format!("HTTP {}", late.status())),
                    error => why_failed(error),
                };
                Either::Left(Finishing::start(terms, upload, why_failed, || {
                    service.call(request)
                }))
            }
            None => Either::Right(service.call(request)),
        };
        let mut answer = call
            .await
            .map(|it| it.map(Body::of_response))
            .map_err(Into::into);
        if let Ok(response) = &mut answer
            && self.must_read_ahead(response)
            && let Err(error) = self.read_ahead(response).await
        {
            answer = Err(error);
        }
        self.conclude(answer, notes)
    }

    fn is_uploading(&self) -> bool {
        self.transfer.get().is_some_and(|it| it.is_uploading())
    }

    /// Runs one poll of the attempt.
    #[inline]
    pub(super) fn enter<R>(&self, poll: impl FnOnce() -> R) -> R {
        let is_untimed = self.treatment == Treatment::ClientStream;
        let deadline =
            (is_untimed && self.options.side == Side::Server).then(|| Deadline::NONE.set());
        let progress = poll();
        drop(deadline);
        // The waits of a handler's own calls are part of the handler's time, so their reports stop
        // here.
        Report::clear();
        if let Some(transfer) = self.transfer.get() {
            transfer.report();
        }
        progress
    }

    #[inline]
    fn prepare(&self, request: &mut Request<Body>) -> Option<Notes> {
        if self.options.side == Side::Server {
            return None;
        }
        self.options.priorities.send(request.headers_mut());
        let header = self.options.deadline_header.as_ref()?;
        // Only a unary call sends its deadline. The peer would apply it to a whole upload, and a
        // gRPC server to a whole response stream.
        let is_unary = self.treatment == Treatment::Plain && !request.body().is_live();
        let shape = self.options.protocol.expected_shape(request.uri().path());
        if is_unary && shape.map_or(self.has_callers_deadline, |it| it == Shape::Unary) {
            header.send(Deadline::current(), request.headers_mut());
        }
        Some(Notes {
            uri: request.uri().clone(),
            deadline_sent_at: request
                .headers()
                .contains_key(&header.name)
                .then(Timestamp::now),
        })
    }

    /// Whether the response may be quiet for any time, and is handed on at its head.
    fn is_known_stream(&self, response: &Response<Body>) -> bool {
        self.options.side == Side::Server
            || self.treatment != Treatment::Plain
            || self.options.protocol.is_stream(response)
    }

    #[inline]
    fn must_read_ahead(&self, response: &Response<Body>) -> bool {
        let fits = |length| length <= self.options.read_ahead_limit as u64;
        // While both sides stream, each may be waiting for the other's next message.
        response.body().is_live()
            && !self.is_known_stream(response)
            && length_of(response).map_or_else(|| !self.is_uploading(), fits)
    }

    /// Reads a client's response to its end, or until it shows itself to be a stream.
    async fn read_ahead(&self, response: &mut Response<Body>) -> Result<(), BoxError> {
        let (protocol, is_sized) = (
            self.options.protocol.as_ref(),
            length_of(response).is_some(),
        );
        let (body, mut first_data) = (response.body_mut(), None);
        while body.may_read_ahead(self.options.read_ahead_limit) {
            poll_fn(|cx| {
                let progress = body.poll_more(cx);
                if progress.is_pending() && !is_sized {
                    let transfer = self.transfer.get_or_init(Arc::default);
                    transfer.advice.get_or_init(|| protocol.advice());
                }
                progress
            })
            .await?;
            if is_sized || !body.is_live() || body.in_memory().is_empty() {
                continue;
            }
            let now = Timestamp::now();
            let pause = now - *first_data.get_or_insert(now);
            let is_stream = protocol
                .has_second_message(body.in_memory())
                .unwrap_or_else(|| pause >= STREAM_PAUSE.min(Deadline::current().timeout / 4));
            if is_stream {
                self.first_pause.set(pause.into());
                body.settle();
                break;
            }
        }
        Ok(())
    }

    #[inline]
    pub(super) fn conclude(
        &self,
        answer: Result<Response<Body>, BoxError>,
        notes: Option<Notes>,
    ) -> Outcome {
        let sent_at = notes.as_ref().and_then(|notes| notes.deadline_sent_at);
        let mut response = match answer {
            Ok(response) => response,
            Err(error) => return Err(self.classify_error(error, sent_at)),
        };
        if response.body().is_live()
            && self.options.side == Side::Server
            && self.options.protocol.is_worth_settling(response.body())
        {
            // A stream that starts here outlives the call and its deadline.
            let _deadline = Deadline::NONE.set();
            response.body_mut().settle();
        }
        if let Some(notes) = notes {
            self.options
                .protocol
                .learn_shape(notes.uri.path(), &response);
        }
        let ending = self.classify_response(&response, sent_at);
        // hyper never reads the body of these.
        let is_bodiless = self.is_head || matches!(response.status().as_u16(), 204 | 304);
        if response.body().is_live() && !is_bodiless {
            self.follow(&mut response, ending.is_none(), sent_at.is_some());
        }
        match ending {
            None => Ok(response),
            Some(ending) => Err(self.failed(ending, response)),
        }
    }

    /// Limits the pauses of a response whose body is still arriving. If `is_counted`, it also
    /// reports how that body ends.
    fn follow(&self, response: &mut Response<Body>, is_counted: bool, has_deadline: bool) {
        let transfer = self.transfer.get_or_init(Arc::default).clone();
        if is_counted {
            transfer.open_stream();
        }
        let max_pause = (!self.is_known_stream(response)).then(|| {
            let timeout = Deadline::current().timeout.finite();
            let chosen = self.options.idle_timeout.map(Nanos::from);
            chosen.or(timeout).unwrap_or(PAUSE_WITHOUT_TIMEOUT)
        });
        let read = response.body().in_memory().len() as u64;
        let follow = Follow {
            options: self.options.clone(),
            transfer,
            max_pause,
            bytes_left: length_of(response).map(|length| length.saturating_sub(read)),
            ends_in_status: self.options.protocol.ends_in_status(response),
            has_deadline,
            longest_pause: self.first_pause.get(),
            waiting_since: None,
        };
        response
            .body_mut()
            .map_stream(|stream| follow.around(stream));
    }
}

impl Drop for Attempt {
    #[inline]
    fn drop(&mut self) {
        if let Some(transfer) = self.transfer.get() {
            transfer.free_upload_places();
        }
    }
}

fn length_of(response: &Response<Body>) -> Option<u64> {
    let stated = || {
        response
            .headers()
            .get(CONTENT_LENGTH)?
            .to_str()
            .ok()?
            .parse()
            .ok()
    };
    response.body().size_hint().exact().or_else(stated)
}
