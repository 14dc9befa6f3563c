//! Sends a client's request that is not of `http`'s type as it is, where nothing would look at it.

use std::sync::Arc;

use bytes::Bytes;
use futures_util::{FutureExt, future::Either};
use http::Response;
use http_body::Body as HttpBody;
use tower::{BoxError, Service};

use super::{
    Adapter, Options, StackCall, attempt::Attempt, attempting::Attempting, future::ChosenContext,
};
use crate::{
    call::{When, check_deadline},
    command::Command,
    context::Transfer,
    integration::sending::{Outgoing, Sending},
};

pub(crate) struct Unconverted {
    command: Command,
    options: Arc<Options>,
}

impl Unconverted {
    /// `None` if the stack or an option of the client `adapter` may look at a request.
    pub(in crate::integration) fn of(adapter: &Adapter) -> Option<Self> {
        let options = Arc::clone(&adapter.options);
        let command = (adapter.sole_command.clone()).filter(|_| !options.looks_at_requests())?;
        Some(Self { command, options })
    }

    /// Whether `request` can be sent unconverted, under the command's present settings.
    #[inline]
    pub(crate) fn takes(&self, request: &reqwest::Request) -> bool {
        let bytes = request.body().map_or(Some(&[][..]), |it| it.as_bytes());
        bytes.is_some_and(|bytes| !Transfer::earns_time(bytes.len()))
            && self.command.runs_in_callers_future()
            && !self.command.is_observing()
    }

    /// The service and the request may borrow from the caller.
    #[inline]
    pub(crate) fn call<'a, S, R, B>(&self, service: S, request: R) -> StackCall<'a>
    where
        S: Service<R, Response = Response<B>, Error: Into<BoxError>, Future: Send + 'a> + Send + 'a,
        R: Outgoing + Send + 'a,
        B: HttpBody<Data = Bytes, Error: Into<BoxError>> + Send + 'static,
    {
        let call = self.command.start_boxed(|when| {
            let service = Sending::new(service, self.options.throttling_is_refusal);
            let attempt = Attempt::plain(self.options.clone(), request.method());
            let attempting = Attempting::unsent(attempt, service, request);
            match when {
                When::Now => Either::Left(attempting),
                // A timeout polls once more as it expires, and the turn may have come just then.
                When::Later => Either::Right(
                    async {
                        check_deadline()?;
                        attempting.await
                    }
                    .boxed(),
                ),
            }
        });
        StackCall::new(call, ChosenContext::default())
    }
}
