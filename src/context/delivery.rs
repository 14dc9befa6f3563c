//! Whether a call may have sent a write.
//!
//! A layer that might send a request again opens a [`Delivery`] around its call, and each adapter
//! notes its attempts in all that are open. The fact travels with the call's context, so no retry
//! can replace it, and no layer that rewrites the request or its error can lose it.
#![cfg_attr(
    not(feature = "http"),
    allow(dead_code, reason = "only adapters send requests")
)]

use std::{
    cell::RefCell,
    iter,
    sync::{
        Arc, OnceLock,
        atomic::{AtomicU64, Ordering::Relaxed},
    },
};

use crate::support::OnDrop;

thread_local!(static OPEN: RefCell<Option<Delivery>> = const { RefCell::new(None) });

/// The request has gone to someone else, so this call must not send it.
const TAKEN_OVER: u64 = 1;
/// An attempt has proved that it sent nothing.
const HAS_PROOF: u64 = 2;
/// The rest of the state counts the attempts that have begun and have no such proof.
const ATTEMPT: u64 = 4;

/// The record of the writes that one call has sent.
#[derive(Clone)]
#[allow(
    unnameable_types,
    unreachable_pub,
    reason = "named only by a sealed trait"
)]
pub struct Delivery(Arc<DeliveryState>);

crate::support::opaque_debug!(Delivery);

/// What is known of a call's request.
#[derive(Clone, Copy, PartialEq)]
enum RequestKind {
    Write,
    IdempotentWrite,
    Unknown,
}

struct DeliveryState {
    state: AtomicU64,
    request: RequestKind,
    /// The record of the call around this one.
    outer: OnceLock<Delivery>,
    _held: Box<dyn Send + Sync>,
}

impl Delivery {
    /// A record for a write. `held` is dropped when the last of the call's work has ended, which
    /// may be long after its caller has left.
    pub(crate) fn of_write(held: impl Send + Sync + 'static) -> Self {
        Self::new(RequestKind::Write, Box::new(held))
    }

    /// A record for a write that may be sent again in any case.
    pub(crate) fn of_idempotent_write() -> Self {
        Self::new(RequestKind::IdempotentWrite, Box::new(()))
    }

    /// A record for a request of the user's own type. Such a call is taken for a write only once
    /// it sends a request that is not idempotent.
    pub(crate) fn of_unknown_request() -> Self {
        Self::new(RequestKind::Unknown, Box::new(()))
    }

    fn new(request: RequestKind, held: Box<dyn Send + Sync>) -> Self {
        Self(Arc::new(DeliveryState {
            state: AtomicU64::new(0),
            request,
            outer: OnceLock::new(),
            _held: held,
        }))
    }

    pub(crate) fn is_write(&self) -> bool {
        self.0.request != RequestKind::Unknown
    }

    pub(crate) fn is_idempotent(&self) -> bool {
        self.0.request == RequestKind::IdempotentWrite
    }

    /// Whether a layer further out keeps a record too, and so may yet send the request.
    #[cfg(feature = "last-good")]
    pub(crate) fn has_outer(&self) -> bool {
        self.0.outer.get().is_some()
    }

    /// The innermost record that is open around the running code.
    pub(crate) fn current() -> Option<Self> {
        OPEN.with_borrow(Clone::clone)
    }

    /// Makes `delivery` the current record, until the result is dropped.
    pub(crate) fn set(delivery: Option<Self>) -> impl Sized {
        let mut outer = OPEN.replace(delivery);
        OnDrop(move || drop(OPEN.replace(outer.take())))
    }

    /// Opens this record inside the current one, until the result is dropped.
    pub(crate) fn enter(&self) -> impl Sized + use<> {
        // The link is made here, since behind a `Buffer` a call is made outside its context.
        if self.0.outer.get().is_none()
            && let Some(outer) = Self::current()
        {
            self.0.outer.get_or_init(|| outer);
        }
        Self::set(Some(self.clone()))
    }

    /// The states of this record and of those around it, as far as they count such an attempt.
    fn states(&self, is_idempotent: bool) -> impl Iterator<Item = &AtomicU64> {
        iter::successors(Some(self), |inner| inner.0.outer.get())
            .filter(move |delivery| delivery.is_write() || !is_idempotent)
            .map(|delivery| &delivery.0.state)
    }

    /// Notes that a write is about to be sent. If this returns `false`, it must not be.
    pub(crate) fn begin_attempt(&self, is_idempotent: bool) -> bool {
        self.states(is_idempotent)
            .all(|state| state.fetch_add(ATTEMPT, Relaxed) & TAKEN_OVER == 0)
    }

    /// Takes back one [`begin_attempt`](Self::begin_attempt), on proof that nothing was carried out.
    pub(crate) fn withdraw_attempt(&self, is_idempotent: bool) {
        let withdraw = |state: u64| Some(state.checked_sub(ATTEMPT)? | HAS_PROOF);
        for state in self.states(is_idempotent) {
            // The update fails only for a record that was linked after the attempt began.
            let _ = state.fetch_update(Relaxed, Relaxed, withdraw);
        }
    }

    /// Whether the failed call has sent no write.
    ///
    /// A write may leave where no adapter sees it. So if none has given proof, the call must have
    /// ended in a refusal, which `is_refused` tells.
    #[cfg(feature = "last-good")]
    pub(crate) fn is_unsent(&self, is_refused: bool) -> bool {
        self.shows_unsent(self.0.state.load(Relaxed), is_refused)
    }

    fn shows_unsent(&self, state: u64, is_refused: bool) -> bool {
        state < ATTEMPT && (state & HAS_PROOF != 0 || is_refused || !self.is_write())
    }

    /// Whether the request may be sent elsewhere, in which case the caller must send it. A request
    /// that is not idempotent may be only if it is unsent. The first call can then send no write,
    /// even if it is left running.
    pub(crate) fn take_over(&self, is_refused: bool) -> bool {
        let take = |it| self.shows_unsent(it, is_refused).then_some(it | TAKEN_OVER);
        if !self.is_idempotent() && self.0.state.fetch_update(Relaxed, Relaxed, take).is_err() {
            return false;
        }
        // For the calls further out, this call's proof says nothing of the attempt to come.
        for state in self.states(false) {
            state.fetch_and(!HAS_PROOF, Relaxed);
        }
        true
    }
}
