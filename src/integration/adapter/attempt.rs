//! One attempt at the inner service: how its request goes out, and how its response comes in.

use std::{
    future::poll_fn,
    pin::pin,
    sync::{Arc, OnceLock},
    task::Poll,
};

use bytes::Bytes;
use futures_util::future::Either;
use http::{Method, Request, Response, header::CONTENT_LENGTH};
use http_body::Body as HttpBody;
use tokio::task::yield_now;
use tower::{BoxError, Service};

use super::{
    Exchange, Options, Outcome, Side, Treatment,
    alarm::Alarm,
    deadline::KeptToAsked,
    pause::{is_message_stream, poll_stalled_upload},
    stream::Follow,
};
use crate::{
    call::Finishing,
    context::{Deadline, Report, Transfer},
    integration::body::Body,
    metrics::why_failed,
    support::{Nanos, Timestamp},
};

pub(super) struct Attempt {
    pub(super) options: Arc<Options>,
    treatment: Treatment,
    /// These two are the [`Exchange`]'s.
    asked: Option<Timestamp>,
    inherited: Option<Timestamp>,
    pub(super) is_observed: bool,
    is_head: bool,
    upload_may_stay_quiet: bool,
    /// Made when a body first needs it.
    pub(super) transfer: OnceLock<Arc<Transfer>>,
}

impl Attempt {
    #[inline]
    pub(super) fn new(options: Arc<Options>, request: &mut Request<Body>) -> Self {
        let exchange = request.extensions_mut().remove::<Exchange>();
        let treatment = exchange
            .as_ref()
            .map_or(Treatment::Plain, |it| it.treatment);
        let attempt = Self {
            options,
            treatment,
            asked: exchange.as_ref().and_then(|it| it.asked),
            inherited: exchange.as_ref().and_then(|it| it.inherited),
            // Any layer that times the call may cut it, so it then needs all the usual care.
            is_observed: (exchange.as_ref().and_then(|it| it.observed_under))
                .is_some_and(|deadline| deadline == Deadline::current()),
            is_head: request.method() == Method::HEAD,
            upload_may_stay_quiet: treatment == Treatment::ClientStream
                || (request.body().is_live() && is_message_stream(request.headers())),
            transfer: OnceLock::new(),
        };
        if request.body().is_live()
            || Transfer::earns_time(request.body().in_memory().len())
            || attempt.treatment == Treatment::ClientStream
        {
            attempt.watch_upload(request.body_mut(), exchange.and_then(|it| it.quiet_since));
        }
        attempt
    }

    fn watch_upload(&self, body: &mut Body, quiet_since: Option<Timestamp>) {
        let is_untimed = self.treatment == Treatment::ClientStream;
        let transfer = self
            .transfer
            .get_or_init(|| Transfer::of_upload(body.in_memory().len(), is_untimed, quiet_since));
        match body.is_live() {
            true => body.watch_upload(transfer),
            false => transfer.end_upload(),
        }
    }

    #[inline]
    pub(super) fn is_plain_handling(&self) -> bool {
        self.options.side == Side::Server && self.transfer.get().is_none() && !self.is_observed
    }

    /// The deadline at which a server's handler ends, if its caller has asked for one.
    #[inline]
    pub(super) fn handlers_deadline(&self, must_finish: bool) -> Option<Timestamp> {
        let is_spared = must_finish && self.options.finishes_past_deadline;
        self.asked
            .filter(|_| self.options.side == Side::Server && !is_spared)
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
        let deadline_sent_at = self.prepare(&mut request);
        let terms = self.options.terms(&request);
        let asked = self.handlers_deadline(terms.is_some());
        let start = || KeptToAsked::new(asked, || service.call(request));
        let sent = deadline_sent_at.unwrap_or_else(Timestamp::now);
        let call = match terms {
            Some(terms) => {
                let upload = self.transfer.get().cloned();
                let why_failed = |result: Result<Response<B>, BoxError>| match result {
                    Ok(late) => late
                        .status()
                        .is_server_error()
                        .then(|| format!("HTTP {}", late.status())),
                    error => why_failed(error),
                };
                Either::Left(Finishing::start(terms, upload, why_failed, start))
            }
            None => Either::Right(start()),
        };
        let answer = self.unless_upload_stalls(call).await;
        let mut answer = answer.map(|it| it.map(Body::of_response));
        if let Ok(response) = &mut answer
            && self.must_read_ahead(response)
            && let Err(error) = self.read_ahead(response, sent).await
        {
            answer = Err(error);
        }
        self.conclude(answer, deadline_sent_at)
    }

    async fn unless_upload_stalls<T>(
        &self,
        call: impl Future<Output = Result<T, BoxError>>,
    ) -> Result<T, BoxError> {
        let max_pause = self.options.max_pause(self.upload_may_stay_quiet);
        let (mut call, mut alarm) = (pin!(call), pin!(Alarm::default()));
        poll_fn(
            |cx| match (call.as_mut().poll(cx), max_pause.zip(self.transfer.get())) {
                (Poll::Pending, Some((limit, upload))) => {
                    poll_stalled_upload(upload, limit, alarm.as_mut(), cx).map(|it| Err(it.into()))
                }
                (progress, _) => progress,
            },
        )
        .await
    }

    fn is_uploading(&self) -> bool {
        self.transfer.get().is_some_and(|it| it.is_uploading())
    }

    /// Runs one poll of the attempt.
    #[inline]
    pub(super) fn enter<R>(&self, poll: impl FnOnce() -> R) -> R {
        let is_untimed = self.treatment == Treatment::ClientStream && !self.is_observed;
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

    /// Adds a client's headers. Gives the time, if the request has a deadline.
    #[inline]
    fn prepare(&self, request: &mut Request<Body>) -> Option<Timestamp> {
        if self.options.side == Side::Server {
            return None;
        }
        self.options.priorities.send(request.headers_mut());
        let header = self.options.deadline_header.as_ref()?;
        // An upload moves our own deadline, and could not move the peer's.
        let is_fixed = !header.cuts_streams && self.transfer.get().is_none();
        let ours = Some(Deadline::current()).filter(|it| is_fixed && it.is_set());
        let deadline = ours.map(|it| it.at).or(self.inherited);
        if let Some(deadline) = deadline.filter(|_| self.treatment == Treatment::Plain) {
            header.send(deadline, request.headers_mut());
        }
        request
            .headers()
            .contains_key(&header.name)
            .then(Timestamp::now)
    }

    /// Whether the response is handed on at its head, and may then stay quiet.
    fn is_known_stream(&self, response: &Response<Body>) -> bool {
        self.options.side == Side::Server
            || self.treatment != Treatment::Plain
            || self.options.protocol.is_stream(response)
    }

    #[inline]
    pub(super) fn must_read_ahead(&self, response: &Response<Body>) -> bool {
        let fits = |length| length <= self.options.read_ahead_limit as u64;
        // While both sides stream, each may be waiting for the other's next message.
        response.body().is_live()
            && !self.is_known_stream(response)
            && !self.is_uploading()
            && length_of(response).is_none_or(fits)
    }

    #[inline]
    pub(super) fn conclude(
        &self,
        answer: Result<Response<Body>, BoxError>,
        sent_at: Option<Timestamp>,
    ) -> Outcome {
        let mut response = match answer {
            Ok(response) => response,
            Err(error) => return Err(self.classify_error(error, sent_at)),
        };
        if response.body().is_live()
            && self.options.side == Side::Server
            && !self.is_observed
            && self.options.protocol.is_worth_settling(response.body())
        {
            // A stream that starts here outlives the call and its deadline.
            let _deadline = Deadline::NONE.set();
            response.body_mut().settle();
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
        let may_stay_quiet = self.is_known_stream(response)
            || is_message_stream(response.headers())
            // The rest of the response may be waiting for the rest of the request.
            || (self.upload_may_stay_quiet && self.is_uploading());
        let max_pause = (self.options.max_pause(may_stay_quiet)).filter(|_| !self.is_observed);
        let read = response.body().in_memory().len() as u64;
        let follow = Follow {
            options: self.options.clone(),
            transfer,
            max_pause,
            bytes_left: length_of(response).map(|length| length.saturating_sub(read)),
            ends_in_status: self.options.protocol.ends_in_status(response),
            has_deadline,
            longest_pause: Nanos::ZERO,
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

pub(super) fn length_of(response: &Response<Body>) -> Option<u64> {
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
