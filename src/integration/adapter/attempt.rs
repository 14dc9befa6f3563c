//! One attempt at the inner service: how its request goes out, and how its response comes in.

use std::{
    sync::{Arc, OnceLock, atomic::Ordering::Relaxed},
    task::{Context, Poll},
};

use bytes::Bytes;
use http::{HeaderMap, Method, Request, Response, header::CONTENT_LENGTH};
use http_body::Body as HttpBody;
use tower::BoxError;

use super::{
    Exchange, Options, Side, Treatment,
    pause::{is_message_stream, poll_stalled_upload},
    stream::Follow,
    wakeup::Wakeup,
};
use crate::{
    call::FinishTerms,
    context::{Deadline, Report, Transfer},
    integration::body::Body,
    judge::Ending,
    support::{Nanos, OnDrop, Timestamp},
};

pub(super) struct Attempt {
    pub(super) options: Arc<Options>,
    treatment: Treatment,
    /// These two are the [`Exchange`]'s.
    asked: Option<Timestamp>,
    inherited: Option<Timestamp>,
    pub(super) is_observed: bool,
    is_head: bool,
    must_finish: bool,
    upload_may_stay_quiet: bool,
    /// Made when a body first needs it.
    pub(super) transfer: OnceLock<Arc<Transfer>>,
}

impl Attempt {
    /// For a request with a small body in memory, of which nothing has been declared.
    #[inline]
    pub(super) fn plain(options: Arc<Options>, method: &Method) -> Self {
        Self {
            options,
            treatment: Treatment::Plain,
            asked: None,
            inherited: None,
            is_observed: false,
            is_head: method == Method::HEAD,
            must_finish: false,
            upload_may_stay_quiet: false,
            transfer: OnceLock::new(),
        }
    }

    /// Unless `exchange` is given, it is the one that has come with the request.
    #[inline]
    pub(super) fn new(
        options: Arc<Options>,
        exchange: Option<&Exchange>,
        request: &mut Request<Body>,
    ) -> Self {
        let (mut attempt, mut quiet_since) = (Self::plain(options, request.method()), None);
        let attached = request.extensions_mut().remove();
        if let Some(exchange) = exchange.or(attached.as_ref()) {
            attempt.treatment = exchange.treatment;
            (attempt.asked, attempt.inherited) = (exchange.asked, exchange.inherited);
            // Any layer that times the call may cut it, so it then needs all the usual care.
            attempt.is_observed = exchange.observed_under == Some(Deadline::current());
            quiet_since = exchange.quiet_since;
        }
        let is_picked = (attempt.options.must_finish.as_ref()).is_some_and(|picks| picks(request));
        attempt.must_finish = is_picked && !attempt.is_observed;
        attempt.upload_may_stay_quiet = attempt.treatment == Treatment::ClientStream
            || (request.body().is_live() && is_message_stream(request.headers()));
        if request.body().is_live()
            || Transfer::earns_time(request.body().in_memory().len())
            || attempt.treatment == Treatment::ClientStream
        {
            attempt.watch_upload(request.body_mut(), quiet_since);
        }
        if is_picked && attempt.is_observed {
            let transfer = attempt.transfer.get_or_init(Arc::default);
            transfer.would_finish.store(true, Relaxed);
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

    #[inline]
    pub(super) fn is_clients(&self) -> bool {
        self.options.side == Side::Client
    }

    /// How long a server's handler may outlive its caller. `None` if it is simply dropped.
    #[inline]
    pub(super) fn terms(&self) -> Option<FinishTerms> {
        self.must_finish.then(|| self.options.terms())
    }

    /// The deadline at which a server's handler ends, if its caller has asked for one.
    #[inline]
    pub(super) fn handlers_deadline(&self) -> Option<Timestamp> {
        let is_spared = self.must_finish && self.options.finishes_past_deadline;
        self.asked.filter(|_| !self.is_clients() && !is_spared)
    }

    /// Gives the call's error once it has waited too long for more of its caller's upload.
    #[inline]
    pub(super) fn poll_stalled_upload(
        &self,
        wakeup: &mut Wakeup,
        cx: &mut Context<'_>,
    ) -> Poll<BoxError> {
        if let Some(upload) = self.transfer.get()
            && let Some(limit) = self.options.max_pause(self.upload_may_stay_quiet)
        {
            return poll_stalled_upload(upload, limit, wakeup, cx).map(Into::into);
        }
        Poll::Pending
    }

    #[inline]
    pub(super) fn free_upload_places(&self) {
        if let Some(transfer) = self.transfer.get() {
            transfer.free_upload_places();
        }
    }

    #[inline]
    pub(super) fn is_uploading(&self) -> bool {
        self.transfer.get().is_some_and(|it| it.is_uploading())
    }

    /// Must be held during each poll of the attempt.
    #[inline]
    pub(super) fn enter(&self) -> impl Sized {
        let is_untimed = self.treatment == Treatment::ClientStream && !self.is_observed;
        let deadline =
            (is_untimed && self.options.side == Side::Server).then(|| Deadline::NONE.set());
        let report = OnDrop(|| {
            // The waits of a handler's own calls are part of the handler's time, so their reports
            // stop here.
            Report::clear();
            if let Some(transfer) = self.transfer.get() {
                transfer.report();
            }
        });
        (deadline, report)
    }

    /// Adds a client's headers. Gives the time, if the request has a deadline.
    #[inline]
    pub(super) fn prepare(&self, headers: &mut HeaderMap) -> Option<Timestamp> {
        if self.options.side == Side::Server {
            return None;
        }
        self.options.priorities.send(headers);
        let header = self.options.deadline_header.as_ref()?;
        // An upload moves our own deadline, and could not move the peer's.
        let is_fixed = !header.cuts_streams && self.transfer.get().is_none();
        let ours = Some(Deadline::current()).filter(|it| is_fixed && it.is_set());
        let deadline = ours.map(|it| it.at).or(self.inherited);
        if let Some(deadline) = deadline.filter(|_| self.treatment == Treatment::Plain) {
            header.send(deadline, headers);
        }
        headers.contains_key(&header.name).then(Timestamp::now)
    }

    /// Whether the response is handed on at its head, and may then stay quiet.
    fn is_known_stream(&self, response: &Response<Body>) -> bool {
        self.options.side == Side::Server
            || self.treatment != Treatment::Plain
            || self.options.protocol.is_stream(response)
    }

    /// Gives a response our kind of body. If that is to be read ahead, it reads what is ready.
    #[inline(always)]
    pub(super) fn receive<B>(&self, response: Response<B>) -> Response<Body>
    where
        B: HttpBody<Data = Bytes, Error: Into<BoxError>> + Send + 'static,
    {
        if !self.is_clients() {
            return response.map(Body::of_response);
        }
        let (head, body) = response.into_parts();
        let mut response = Response::from_parts(head, Body::empty());

        *response.body_mut() = match self.reads_ahead(&response, &body) {
            true => Body::read_ready(body, self.options.read_ahead_limit),
            false => Body::of_response(body),
        };
        response
    }

    #[inline]
    pub(super) fn must_read_ahead(&self, response: &Response<Body>) -> bool {
        response.body().is_live() && self.reads_ahead(response, response.body())
    }

    #[inline]
    fn reads_ahead(&self, head: &Response<Body>, body: &impl HttpBody) -> bool {
        let fits = |length| length <= self.options.read_ahead_limit as u64;
        // While both sides stream, each may be waiting for the other's next message.
        !self.is_known_stream(head)
            && !self.is_uploading()
            && length_of(head.headers(), body).is_none_or(fits)
    }

    /// Follows the response if it is a stream. Gives how the call has ended, unless it succeeded.
    #[inline]
    pub(super) fn conclude(
        &self,
        response: &mut Response<Body>,
        sent_at: Option<Timestamp>,
    ) -> Option<Ending> {
        if response.body().is_live()
            && self.options.side == Side::Server
            && !self.is_observed
            && self.options.protocol.is_worth_settling(response.body())
        {
            // A stream that starts here outlives the call and its deadline.
            let _deadline = Deadline::NONE.set();
            response.body_mut().settle();
        }
        let ending = self.classify_response(response, sent_at);
        // hyper never reads the body of these.
        let is_bodiless = self.is_head || matches!(response.status().as_u16(), 204 | 304);
        if response.body().is_live() && !is_bodiless {
            self.follow(response, ending.is_none(), sent_at.is_some());
        }
        ending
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
            bytes_left: length_of(response.headers(), response.body())
                .map(|length| length.saturating_sub(read)),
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
        self.free_upload_places();
    }
}

pub(super) fn length_of(headers: &HeaderMap, body: &impl HttpBody) -> Option<u64> {
    let stated = || headers.get(CONTENT_LENGTH)?.to_str().ok()?.parse().ok();
    body.size_hint().exact().or_else(stated)
}
