//! The request that a fallback keeps for a second service.

use crate::{
    context::Delivery,
    error::Error,
    support::{copy::try_copy, opaque_debug},
};

/// A copy of a request, to be sent only if that cannot repeat a write.
#[allow(
    unnameable_types,
    unreachable_pub,
    reason = "named only by a sealed trait"
)]
pub struct SpareRequest<Req> {
    request: Req,
    /// `None` if the request is a read.
    delivery: Option<Delivery>,
}

opaque_debug!(SpareRequest<Req>);

impl<Req: Clone + 'static> SpareRequest<Req> {
    /// `None` if the request cannot be copied.
    pub(crate) fn of(request: &Req) -> Option<Self> {
        Some(Self {
            request: try_copy(request)?,
            // Only the adapters know HTTP's requests, and only they report what is sent.
            #[cfg(feature = "http")]
            delivery: Delivery::before_copying(request),
            #[cfg(not(feature = "http"))]
            delivery: None,
        })
    }

    pub(crate) fn delivery(&self) -> Option<&Delivery> {
        self.delivery.as_ref()
    }

    /// Whether it may be sent after its call has timed out.
    pub(crate) fn outlasts_timeout(&self) -> bool {
        self.delivery()
            .is_none_or(|it| it.is_idempotent() || !it.is_write())
    }

    /// The request, if it may be sent after its call has ended in `error`.
    pub(crate) fn take(self, error: &Error) -> Option<Req> {
        // A fallback further in may have sent what the call itself did not.
        let is_refused = !error.was_sent() && !error.fallback_error().is_some_and(Error::was_sent);
        let take_over = |delivery: &Delivery| delivery.take_over(is_refused);
        self.delivery()
            .is_none_or(take_over)
            .then_some(self.request)
    }
}
