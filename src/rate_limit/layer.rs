use std::{
    sync::Arc,
    task::{Context, Poll, ready},
    time::Duration,
};

use tower_layer::Layer;

use super::{Limiter, Pass, RateLimit};
use crate::{
    call::{Call, End, Guard},
    context::Sharing,
    error::Error,
    support::{debug_fields, refuse_zero},
};

/// Sends a limited number of calls in each period, and fails the rest with
/// [`ErrorKind::RateLimited`](crate::ErrorKind::RateLimited).
///
/// The limit belongs to this value: its clones, and every service that they make, share it. A
/// [patient](crate::CallContext::with_patience) call waits instead of failing.
///
/// ```
/// use std::time::Duration;
/// use tower::{Service, ServiceBuilder};
/// use tower_hystrix::{Error, ErrorKind, RateLimitLayer};
///
/// # #[tokio::main(flavor = "current_thread", start_paused = true)] async fn main() -> Result<(), Error> {
/// let minute = Duration::from_secs(60);
/// let mut metered = ServiceBuilder::new()
///     .layer(RateLimitLayer::new(1, minute))
///     .service_fn(async |()| Ok::<_, Error>(()));
/// metered.call(()).await?;
/// let error = metered.call(()).await.unwrap_err();
/// assert_eq!((error.kind(), error.retry_after()), (ErrorKind::RateLimited, Some(minute)));
/// # Ok(()) }
/// ```
#[derive(Clone)]
pub struct RateLimitLayer(Arc<Limiter>);

debug_fields!(RateLimitLayer, |this| { rate: this.0.figures().rate_limit });

impl RateLimitLayer {
    /// Sends at most `calls` in any span of `period`. They may all go at once.
    ///
    /// # Panics
    ///
    /// If either is zero.
    #[track_caller]
    pub fn new(calls: usize, period: Duration) -> Self {
        refuse_zero!(calls == 0 || period.is_zero(), "RateLimitLayer::new");
        Self(Arc::new(Limiter::bare(calls, period.into())))
    }
}

impl<S: Clone> Layer<S> for RateLimitLayer {
    type Service = RateLimit<S>;

    fn layer(&self, inner: S) -> Self::Service {
        let limit = self.clone();
        RateLimit { inner, limit }
    }
}

impl Guard for RateLimitLayer {
    type Held = Pass;
    type Timer = ();

    fn poll_admit(
        &self,
        pass: &mut Pass,
        call: &mut Call,
        cx: &mut Context<'_>,
    ) -> Poll<Result<(), Error>> {
        ready!(pass.poll_take(&self.0, Sharing::current().is_patient(), call, cx))?;
        pass.send(&self.0);
        Poll::Ready(Ok(()))
    }

    fn settle(&self, pass: &mut Pass, call: &mut Call, end: &mut End) {
        pass.settle(&self.0, call, end);
    }
}
