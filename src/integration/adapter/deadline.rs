//! Carries a deadline from one service to the next, in a header.

use std::{cell::Cell, time::Duration};

use http::{HeaderMap, HeaderName, HeaderValue};

use crate::{
    context::Deadline,
    judge::margin,
    support::{Nanos, OnDrop, Timestamp},
};

thread_local! {
    /// The deadline that the running handler's caller has asked for. The context's deadline cannot
    /// tell it from a timeout of ours.
    static ASKED: Cell<Option<Timestamp>> = const { Cell::new(None) };
}

/// Makes `asked` the deadline that calls inherit, until the guard is dropped.
pub(super) fn pass_on(asked: Option<Timestamp>) -> impl Sized {
    let outer = ASKED.replace(asked);
    OnDrop(move || ASKED.set(outer))
}

/// The deadline that the running code's caller has stated, as opposed to a timeout of ours.
pub(super) fn inherited() -> Option<Timestamp> {
    let current = Deadline::current();
    let is_stated = current.is_set() && current.timeout == Nanos::FOREVER;
    is_stated.then_some(current.at).or(ASKED.get())
}

/// A header that holds the time left.
#[derive(Clone)]
pub(crate) struct DeadlineHeader {
    pub(crate) name: HeaderName,
    pub(crate) parse: fn(&str) -> Option<Duration>,
    pub(crate) format: fn(Duration) -> HeaderValue,
}

impl DeadlineHeader {
    /// A header of whole milliseconds.
    pub(crate) fn in_millis(name: HeaderName) -> Self {
        Self {
            name,
            parse: |text| text.parse().ok().map(Duration::from_millis),
            // Rounded up: a peer that was told 0 would fail well before the deadline.
            format: |left| {
                u64::try_from(left.as_nanos().div_ceil(1_000_000))
                    .unwrap_or(u64::MAX)
                    .into()
            },
        }
    }

    fn read(&self, headers: &HeaderMap) -> Option<Duration> {
        (self.parse)(headers.get(&self.name)?.to_str().ok()?)
    }

    /// The deadline that a request asks for. It is a little early, so that our timeout is seen and
    /// counted before the transport's own timer drops the call.
    pub(super) fn adopt(&self, headers: &HeaderMap) -> Option<Timestamp> {
        let asked = Nanos::from(self.read(headers)?).finite()?;
        Some(Timestamp::now() + (asked - margin(asked)))
    }

    /// Tells the peer of `deadline`, unless the request already asks for less.
    pub(super) fn send(&self, deadline: Deadline, headers: &mut HeaderMap) {
        if !deadline.is_set() {
            return;
        }
        let left = (deadline.at - Timestamp::now()).into();
        if self.read(headers).is_none_or(|asked| left < asked) {
            headers.insert(&self.name, (self.format)(left));
        }
    }
}
