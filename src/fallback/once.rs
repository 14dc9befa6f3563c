//! A fallback for one future, which is not a service's.

use std::{
    pin::Pin,
    sync::Arc,
    task::{Context, Poll, ready},
};

use pin_project_lite::pin_project;
use tower::BoxError;

use super::{Limits, Recovery, Standby};
use crate::error::Error;

pin_project! {
    /// An async block would hold `call` twice, and nested calls would double in size at each level.
    pub(crate) struct WithFallback<F, L, G, Fut: Future> {
        #[pin]
        call: F,
        answer: Option<G>,
        recovery: Option<Pin<Box<Recovery<Fut>>>>,
        is_async: bool,
        standby: Standby,
        limits: L,
    }
}

impl<F, L: AsRef<Arc<Limits>>, G, Fut: Future> WithFallback<F, L, G, Fut> {
    pub(crate) fn new(call: F, limits: L, is_async: bool, answer: G) -> Self {
        Self {
            call,
            answer: Some(answer),
            recovery: None,
            is_async,
            standby: Standby::new(limits.as_ref().command()),
            limits,
        }
    }

    pub(crate) fn limits(&self) -> &L {
        &self.limits
    }
}

impl<F, L: AsRef<Arc<Limits>>, G, Fut, T> Future for WithFallback<F, L, G, Fut>
where
    F: Future<Output = Result<T, Error>>,
    G: FnOnce(Error) -> Fut,
    Fut: Future<Output = Result<T, BoxError>>,
{
    type Output = Result<T, Error>;

    fn poll(self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<Self::Output> {
        let this = self.project();
        let recovery = match this.recovery {
            Some(recovery) => recovery,
            None => {
                let context = this.standby.enter(this.limits.as_ref(), *this.is_async);
                let error = match ready!(this.call.poll(cx)) {
                    Ok(response) => return Poll::Ready(Ok(response)),
                    Err(error) => error,
                };
                drop(context);
                let answer = this.answer.take().expect("polled after completion");
                let recovery =
                    Recovery::start(this.limits.as_ref(), error, *this.is_async, answer)?;
                this.recovery.insert(Box::pin(recovery))
            }
        };
        recovery.as_mut().poll(cx)
    }
}
