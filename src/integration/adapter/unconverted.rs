//! Sends a request that is not of `http`'s type as it is, where nothing would look at it.

use std::{convert::identity, sync::Arc};

use bytes::Bytes;
use http::Response;
use http_body::Body as HttpBody;
use tower::{BoxError, Service};

use super::{Adapter, AdapterFuture, BoxedCall, attempt::Attempt, direct};
use crate::{
    command::Command,
    context::Transfer,
    integration::{
        body::Body,
        sending::{Outgoing, Sending},
    },
};

type StartCall<R> = Box<dyn Fn(&Command, &mut Option<R>) -> BoxedCall + Send + Sync>;

pub(crate) struct Unconverted<R> {
    command: Command,
    start: StartCall<R>,
}

impl<R: Outgoing + Send + 'static> Unconverted<R> {
    /// `None` if the stack or an option of the client `adapter` may look at a request.
    pub(in crate::integration) fn of<S, B>(adapter: &Adapter, inner: S) -> Option<Self>
    where
        S: Service<R, Response = Response<B>, Error: Into<BoxError>, Future: Send>,
        S: Clone + Send + Sync + 'static,
        B: HttpBody<Data = Bytes, Error: Into<BoxError>> + Send + 'static,
    {
        let options = Arc::clone(&adapter.options);
        let command = (adapter.sole_command.clone()).filter(|_| !options.looks_at_requests())?;
        let service = Sending::new(inner, options.throttling_is_refusal);
        let start = Box::new(move |command: &_, request: &mut _| {
            let plan = |options, request: &mut R| Attempt::plain(options, request.method());
            direct::guard(command, (&service, &options), request, plan)
        });
        Some(Self { command, start })
    }

    /// Whether it can send a request whose body is `length` bytes in memory.
    #[inline]
    pub(crate) fn takes(&self, length: usize) -> bool {
        !Transfer::earns_time(length)
            && self.command.runs_in_callers_future()
            && !self.command.is_observing()
    }

    #[inline]
    pub(crate) fn call(&self, request: R) -> AdapterFuture<Response<Body>> {
        AdapterFuture::new((self.start)(&self.command, &mut Some(request)), identity)
    }
}
