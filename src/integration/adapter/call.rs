//! One attempt at the inner service: its response is read, and its outcome judged.

use std::{future::poll_fn, sync::Arc};

use bytes::Bytes;
use http::{Request, Response, header::CONTENT_LENGTH};
use http_body::Body as HttpBody;
use tower::{BoxError, Service};

use super::{DeadlineHeader, Exchange, Expiry, FailedResponse, Options, Side, Streaming};
use crate::{
    Error, ErrorKind, context::Deadline, error::Reason, integration::Body, support::Timestamp,
};

type Outcome = Result<Response<Body>, BoxError>;

pub(super) struct Call {
    options: Arc<Options>,
    /// Missing if a layer in the stack made a request of its own.
    exchange: Option<Exchange>,
    streaming: Streaming,
    started: Timestamp,
}

impl Call {
    pub(super) fn begin(options: Arc<Options>, exchange: Option<Exchange>) -> Self {
        Self {
            options,
            streaming: exchange
                .as_ref()
                .map_or(Streaming::Nobody, |it| it.streaming),
            exchange,
            started: Timestamp::now(),
        }
    }

    pub(super) fn deadline_in_force(&self) -> Deadline {
        match self.streaming {
            Streaming::Client => Deadline::NONE,
            _ => Deadline::current(),
        }
    }

    /// The header that tells the peer of our deadline. A peer would hold a whole stream to it.
    fn deadline_header(&self) -> Option<&DeadlineHeader> {
        let is_sent = self.options.side == Side::Client && self.streaming == Streaming::Nobody;
        self.options.deadline_header.as_ref().filter(|_| is_sent)
    }

    pub(super) async fn fetch<S, B>(&self, mut inner: S, mut request: Request<Body>) -> Outcome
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

    pub(super) fn judge(&self, outcome: Outcome) -> Result<Response<Body>, Error> {
        let deadline = self.deadline_in_force();
        let expiry = self.expiry(&outcome, deadline);
        if expiry == Some(Expiry::Disguised) {
            let had = (deadline.at - self.started).into();
            return Err(if self.is_callers_fault(&outcome, deadline) {
                Error::new(ErrorKind::BadRequest, Reason::SlowUpload { after: had })
            } else {
                // The timeout that set this deadline turns it into its own error.
                self.review(
                    Error::new(ErrorKind::Timeout, Reason::CallersDeadline { had }),
                    deadline,
                )
            });
        }
        if outcome
            .as_ref()
            .is_ok_and(|response| !(self.options.is_failure)(response))
        {
            return outcome.map_err(Error::from);
        }
        let kind = match expiry {
            _ if self.is_callers_fault(&outcome, deadline) => ErrorKind::BadRequest,
            Some(_) => ErrorKind::Timeout,
            None => ErrorKind::Failure,
        };
        Err(match outcome {
            Ok(response) => {
                let description = self.options.protocol.describe(&response);
                self.review(FailedResponse::error(kind, description, response), deadline)
            }
            Err(error) if kind == ErrorKind::BadRequest => Error::bad_request(error),
            Err(error) => error.into(),
        })
    }

    /// Whether the call ended because of the deadline that we sent.
    fn expiry(&self, outcome: &Outcome, deadline: Deadline) -> Option<Expiry> {
        self.deadline_header()?;
        let expiry = self.options.protocol.expiry(outcome.as_ref())?;
        // A peer may refuse at once a deadline that it cannot meet.
        let was_too_short = expiry == Expiry::Reported && !deadline.blames(self.started);
        (was_too_short || deadline.is_near(self.started, Timestamp::now())).then_some(expiry)
    }

    fn is_callers_fault(&self, outcome: &Outcome, deadline: Deadline) -> bool {
        let options = &self.options;
        let upload = self.exchange.as_ref().and_then(|it| it.upload.as_ref());
        upload.is_some_and(|upload| upload.explains_failure(self.started, deadline))
            || match outcome {
                Ok(response) => {
                    options.side == Side::Server && options.protocol.blames_request(response)
                }
                Err(error) => (options.is_bad_request)(error),
            }
    }

    /// Excuses a timeout if the dependency had too little time to be blamed for it.
    fn review(&self, error: Error, deadline: Deadline) -> Error {
        if error.kind() == ErrorKind::Timeout && !deadline.blames(self.started) {
            error.excused()
        } else {
            error
        }
    }
}
