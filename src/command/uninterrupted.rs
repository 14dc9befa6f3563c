//! Lets a command's calls finish, as `interruptOnTimeout` and `interruptOnFutureCancel` ask.

use std::task::{Context, Poll};

use tower::{BoxError, Service};

use crate::{
    call::{Finishing, Terms},
    context::Reprieve,
    metrics::why_failed,
    settings::{Resolved, table},
};

/// `None` if a call is dropped whenever its caller stops waiting.
pub(super) fn reprieve(settings: &Resolved) -> Option<Reprieve> {
    let on_timeout = settings.get(&table::INTERRUPT_ON_TIMEOUT);
    let on_cancel = settings.get_assigned(&table::INTERRUPT_ON_CANCEL);
    let reprieve = Reprieve {
        outlives_timeout: !on_timeout,
        outlives_caller: !on_cancel.unwrap_or(on_timeout),
        limit: settings.get(&table::FINISH_TIMEOUT).into(),
    };
    (reprieve.outlives_timeout || reprieve.outlives_caller).then_some(reprieve)
}

/// It goes right around the user's service, so a call that still waits for anything never begins.
#[derive(Clone)]
pub(super) struct Uninterrupted<S> {
    pub(super) inner: S,
    pub(super) terms: Terms,
}

impl<S, Req> Service<Req> for Uninterrupted<S>
where
    S: Service<Req, Future: Send + 'static, Error: Into<BoxError>>,
{
    type Response = S::Response;
    type Error = S::Error;
    type Future = Finishing<Result<S::Response, S::Error>>;

    fn poll_ready(&mut self, cx: &mut Context<'_>) -> Poll<Result<(), S::Error>> {
        self.inner.poll_ready(cx)
    }

    fn call(&mut self, request: Req) -> Self::Future {
        Finishing::start(self.terms.clone(), None, why_failed, || {
            self.inner.call(request)
        })
    }
}
