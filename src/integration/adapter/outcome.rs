//! Turns an attempt's response or error into an [`Ending`], for the judge.

use http::Response;
use tower::BoxError;

use super::{FailedResponse, Options, Side, attempt::Attempt};
use crate::{
    context::Deadline,
    error::{Error, Reason},
    integration::{body::Body, sending::is_throttled_outright},
    judge::{Ending, ErrorKind, Timing, judge},
    support::Timestamp,
};

impl Attempt {
    /// `None` for a response that the stack is to take as a success.
    #[inline]
    pub(super) fn classify_response(
        &self,
        response: &Response<Body>,
        deadline_sent_at: Option<Timestamp>,
    ) -> Option<Ending> {
        let (options, is_failure) = (&*self.options, (self.options.is_failure)(response));
        if options.side == Side::Client {
            if deadline_sent_at.is_some()
                && options.protocol.reports_timeout(Ok(response))
                && is_our_deadline(deadline_sent_at)
            {
                return Some(Ending::CallersDeadline);
            }
            if options.protocol.is_pushback(response) {
                let is_failure = is_failure || self.is_declared_refusal(response);
                return Some(Ending::Pushback { is_failure });
            }
        }
        is_failure.then(|| match self.is_upload_broken() {
            true => Ending::UploadFailed,
            false => options.ending_of_failing(response),
        })
    }

    #[cold]
    pub(super) fn failed(&self, ending: Ending, response: Response<Body>) -> Error {
        let protocol = &self.options.protocol;
        // Some peers report an expired deadline with a code that is no failure, such as CANCELLED.
        // The caller gets a timeout in place of that response.
        if ending == Ending::CallersDeadline && !protocol.is_failure(&response) {
            let had = Deadline::current()
                .timeout
                .finite()
                .unwrap_or_default()
                .into();
            return Error::of(ending, Reason::CallersDeadline { had });
        }
        let (description, delay) = (
            protocol.describe(&response),
            protocol.retry_after(&response),
        );
        let was_sent = !self.is_declared_refusal(&response);
        let error = FailedResponse::error(ending, description, response).sent(was_sent);
        delay.into_iter().fold(error, Error::with_retry_after)
    }

    #[cold]
    pub(super) fn classify_error(
        &self,
        error: BoxError,
        deadline_sent_at: Option<Timestamp>,
    ) -> Error {
        let options = &self.options;
        let is_client = options.side == Side::Client;
        let is_expiry = is_clients_own_timeout(&error)
            || (options.protocol.reports_timeout(Err(&error)) && is_our_deadline(deadline_sent_at));
        let ending = if self.is_upload_broken() {
            Some(Ending::UploadFailed)
        } else if (options.is_bad_request)(&error) {
            Some(Ending::BadRequest)
        } else {
            (is_client && is_expiry).then_some(Ending::CallersDeadline)
        };
        // Even a refusal from further in may have come after the inner service had acted.
        let error = Error::from(error).sent(true);
        ending.into_iter().fold(error, Error::with_ending)
    }

    fn is_declared_refusal(&self, response: &Response<Body>) -> bool {
        self.options.throttling_is_refusal && is_throttled_outright(response)
    }

    fn is_upload_broken(&self) -> bool {
        self.transfer
            .get()
            .is_some_and(|transfer| transfer.is_upload_broken())
    }
}

impl Options {
    /// On a server, a failing response may carry its real cause, such as a nested command's
    /// refusal. A client sees only the failure.
    pub(super) fn ending_of_failing(&self, response: &Response<Body>) -> Ending {
        let cause = (self.side == Side::Server).then(|| self.protocol.cause(response));
        cause.flatten().unwrap_or(Ending::Failure)
    }
}

/// Whether a peer's timeout only reports the deadline that we sent it.
fn is_our_deadline(sent_at: Option<Timestamp>) -> bool {
    sent_at.is_some_and(|sent_at| {
        let (now, deadline) = (Timestamp::now(), Deadline::current());
        let timing = Timing {
            had: now - sent_at,
            timeout: deadline.timeout.finite(),
            left: deadline.left(now),
            ..Timing::UNKNOWN
        };
        judge(Ending::ReportedTimeout, timing, None).kind == Some(ErrorKind::Timeout)
    })
}

/// True if a timeout that the caller gave to reqwest has expired.
///
/// reqwest also calls it a timeout when connecting takes too long or the peer fails a keep-alive,
/// which are the dependency's faults. Those come inside an error of the connection, whereas its own
/// timer's error is private, and stands alone.
pub(super) fn is_clients_own_timeout(error: &BoxError) -> bool {
    #[cfg(feature = "reqwest")]
    if let Some(error) = crate::error::find::<reqwest::Error>(&**error) {
        use std::{error::Error as _, io, iter::successors};

        let cause =
            successors(error.source(), |&it| it.source()).find(|it| !it.is::<reqwest::Error>());
        return error.is_timeout()
            && cause.is_some_and(|it| it.source().is_none() && !it.is::<io::Error>());
    }
    let _ = error;
    false
}
