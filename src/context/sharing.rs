//! Whom a call is for, and how long it will wait.

use std::{
    future::poll_fn,
    hash::{DefaultHasher, Hash, Hasher},
    num::NonZeroU64,
    pin::pin,
};

use super::{CURRENT, set_for_now};
use crate::support::Nanos;

#[derive(Clone, Copy, Debug)]
pub(crate) struct Sharing {
    /// A hash of the tenant's name, or zero.
    pub(crate) tenant: u64,
    /// Zero unless the call is patient.
    pub(crate) patience: Nanos,
}

impl Sharing {
    pub(crate) const NONE: Self = Self {
        tenant: 0,
        patience: Nanos::ZERO,
    };

    /// The hash that stands for a tenant. It is never zero, which means no tenant.
    pub(crate) fn hash_of(tenant: impl Hash) -> NonZeroU64 {
        let mut hasher = DefaultHasher::new();
        tenant.hash(&mut hasher);
        NonZeroU64::new(hasher.finish()).unwrap_or(NonZeroU64::MIN)
    }

    #[inline]
    pub(crate) fn current() -> Self {
        CURRENT.with(|current| current.sharing.get())
    }

    /// Makes this the current tenant and patience, until the result is dropped.
    #[inline]
    pub(crate) fn set(self) -> impl Sized {
        set_for_now(|current| &current.sharing, self)
    }

    /// Runs `future` with this tenant and patience.
    pub(crate) async fn run<F: Future>(self, future: F) -> F::Output {
        let mut future = pin!(future);
        poll_fn(|cx| {
            let _sharing = self.set();
            future.as_mut().poll(cx)
        })
        .await
    }

    #[inline]
    pub(crate) fn is_patient(self) -> bool {
        self.patience > Nanos::ZERO
    }
}
