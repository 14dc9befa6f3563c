//! The bottom of the user's stack, where a response is read and judged.

use std::{future::poll_fn, pin::pin, sync::Arc};

use bytes::Bytes;
use http::{Request, Response, header::CONTENT_LENGTH};
use http_body::Body as HttpBody;
use tower::{BoxError, Service};

use super::{AdapterFuture, Exchange, Expiry, FailedResponse, Handler, Options, Side, Streaming};
use crate::{
    Error, ErrorKind,
    context::{Deadline, Transfer},
    error::Reason,
    integration::Body,
    support::{Timestamp, always_ready, opaque_debug},
};

/// The service at the bottom of an adapter's stack. It calls the real client or handler, reads
/// ahead, and turns a failing response into an [`Error`].
#[derive(Clone)]
pub struct Endpoint(Handler);

opaque_debug!(Endpoint);

impl Endpoint {
    pub(super) fn new<S, B>(options: Arc<Options>, inner: S) -> Self
    where
        S: Service<Request<Body>, Response = Response<B>> + Clone + Send + Sync + 'static,
        S::Error: Into<BoxError>,
        S::Future: Send,
        B: HttpBody<Data = Bytes, Error: Into<BoxError>> + Send + 'static,
    {
        Self(Arc::new(move |mut request| {
            let (options, inner) = (options.clone(), inner.clone());
            // All of it waits for the first poll: behind a `Buffer`, `call` sees no deadline.
            Box::pin(Transfer::around(None, async move {
                let call = Call::begin(options, request.extensions_mut().remove());
                let outcome = {
                    let mut work = pin!(call.fetch(inner, request));
                    poll_fn(|cx| call.deadline_in_force().enter(|| work.as_mut().poll(cx))).await
                };
                call.judge(outcome)
            }))
        }))
    }
}

impl Service<Request<Body>> for Endpoint {
    type Response = Response<Body>;
    type Error = Error;
    type Future = AdapterFuture<Response<Body>>;

    always_ready!();

    fn call(&mut self, request: Request<Body>) -> Self::Future {
        (self.0)(request)
    }
}

struct Call {
    options: Arc<Options>,
    /// Missing if a layer in the stack made a request of its own.
    exchange: Option<Exchange>,
    streaming: Streaming,
    started: Timestamp,
}

impl Call {
    fn begin(options: Arc<Options>, exchange: Option<Exchange>) -> Self {
        Self {
            options,
            streaming: exchange
                .as_ref()
                .map_or(Streaming::Nobody, |it| it.streaming),
            exchange,
            started: Timestamp::now(),
        }
    }

    fn deadline_in_force(&self) -> Deadline {
        match self.streaming {
            Streaming::Client => Deadline::NONE,
            _ => Deadline::current(),
        }
    }

    /// The header that tells the peer of our deadline. A peer would hold a whole stream to it.
    fn deadline_header(&self) -> Option<&super::DeadlineHeader> {
        let is_sent = self.options.side == Side::Client && self.streaming == Streaming::Nobody;
        self.options.deadline_header.as_ref().filter(|_| is_sent)
    }

    async fn fetch<S, B>(
        &self,
        mut inner: S,
        mut request: Request<Body>,
    ) -> Result<Response<Body>, BoxError>
    where
        S: Service<Request<Body>, Response = Response<B>, Error: Into<BoxError>>,
        B: HttpBody<Data = Bytes, Error: Into<BoxError>> + Send + 'static,
    {
        poll_fn(|cx| inner.poll_ready(cx))
            .await
            .map_err(Into::into)?;
        if let Some(header) = self.deadline_header() {
            header.send(Deadline::current(), request.headers_mut());
        }
        let mut response = inner
            .call(request)
            .await
            .map_err(Into::into)?
            .map(Body::new);
        let protocol = self.options.protocol;
        match self.options.side {
            Side::Server if protocol.is_worth_settling(response.body()) => {
                // A stream that starts here outlives the call and its deadline.
                Deadline::NONE.enter(|| response.body_mut().settle());
            }
            Side::Client
                if self.streaming == Streaming::Nobody && !protocol.is_stream(&response) =>
            {
                self.read_ahead(&mut response).await?;
            }
            _ => {}
        }
        Ok(response)
    }

    async fn read_ahead(&self, response: &mut Response<Body>) -> Result<(), BoxError> {
        let limit = self.options.read_ahead_limit;
        let length = response.headers().get(CONTENT_LENGTH);
        let length = length.and_then(|length| length.to_str().ok()?.parse::<u64>().ok());
        let body = response.body_mut();
        if body.is_live() && length.is_none_or(|length| length <= limit as u64) {
            if let Some(exchange) = &self.exchange {
                exchange.transfer.advise(self.options.protocol.advice());
            }
            body.read_ahead(limit).await?;
        }
        body.limit_idle_time(self.options.idle_timeout);
        Ok(())
    }

    fn judge(&self, outcome: Result<Response<Body>, BoxError>) -> Result<Response<Body>, Error> {
        let Options {
            protocol,
            is_failure,
            is_bad_request,
            ..
        } = &*self.options;
        let deadline = self.deadline_in_force();
        let expiry = self
            .deadline_header()
            .and_then(|_| protocol.expiry(outcome.as_ref()))
            .filter(|_| deadline.is_near(self.started, Timestamp::now()));
        let is_disguised = matches!(expiry, Some(Expiry::Disguised));
        if !is_disguised && outcome.as_ref().is_ok_and(|response| !is_failure(response)) {
            return outcome.map_err(Error::from);
        }

        let upload = self.exchange.as_ref().and_then(|it| it.upload.as_ref());
        let kind = if upload.is_some_and(|upload| upload.explains_failure(self.started, deadline))
            || outcome.as_ref().is_err_and(|error| is_bad_request(error))
        {
            ErrorKind::BadRequest
        } else if expiry.is_some() {
            ErrorKind::Timeout
        } else {
            ErrorKind::Failure
        };
        let had = (deadline.at - self.started).into();
        let error = match outcome {
            // The timeout that set this deadline turns it into its own error.
            _ if is_disguised && kind == ErrorKind::Timeout => {
                Error::new(kind, Reason::CallersDeadline { had })
            }
            Ok(response) => FailedResponse::error(kind, protocol.describe(&response), response),
            Err(error) if kind == ErrorKind::BadRequest => Error::bad_request(error),
            Err(error) => error.into(),
        };
        let is_excused = kind == ErrorKind::Timeout && !deadline.blames(self.started);
        Err(if is_excused { error.excused() } else { error })
    }
}
