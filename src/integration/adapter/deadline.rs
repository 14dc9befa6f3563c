//! Carries a deadline from one service to the next, in a header.

use std::{
    cell::Cell,
    pin::Pin,
    task::{Context, Poll, ready},
    time::Duration,
};

use http::{HeaderMap, HeaderName, HeaderValue};
use pin_project_lite::pin_project;
use tower::{BoxError, Service};

use super::wakeup::Wakeup;
use crate::{
    context::Deadline,
    error::{Error, Reason},
    judge::{Ending, margin},
    support::{Nanos, OnDrop, Timestamp},
};

thread_local! {
    /// The deadline that the running handler's caller has asked for. The context's deadline cannot
    /// tell it from a timeout of ours.
    static ASKED: Cell<Option<Timestamp>> = const { Cell::new(None) };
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
    /// A peer ends even a response stream at that time, so a timeout of ours is never sent.
    pub(crate) cuts_streams: bool,
}

impl DeadlineHeader {
    /// A header of whole milliseconds.
    pub(crate) fn in_millis(name: HeaderName) -> Self {
        Self {
            name,
            cuts_streams: false,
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
    pub(super) fn send(&self, deadline: Timestamp, headers: &mut HeaderMap) {
        let left = (deadline - Timestamp::now()).into();
        if self.read(headers).is_none_or(|asked| left < asked) {
            headers.insert(&self.name, (self.format)(left));
        }
    }
}

pin_project! {
    /// Keeps a handler to the deadline that its caller asked for, and passes that on to the calls
    /// that it makes. The stack cannot do that for a handler that outlives the stack's timeout.
    pub(super) struct KeptToAsked<F> {
        #[pin]
        handler: F,
        asked: Option<Timestamp>,
        wakeup: Wakeup,
    }
}

impl<F> KeptToAsked<F> {
    #[inline(always)]
    pub(super) fn call<S, R>(asked: Option<Timestamp>, service: &mut S, request: R) -> Self
    where
        S: Service<R, Future = F>,
    {
        let _asked = asked.map(pass_on);
        Self {
            handler: service.call(request),
            asked,
            wakeup: Wakeup::default(),
        }
    }
}

fn pass_on(asked: Timestamp) -> impl Sized {
    let outer = ASKED.replace(Some(asked));
    let deadline = Deadline::current().by(asked).set();
    (deadline, OnDrop(move || ASKED.set(outer)))
}

impl<F, T, E> Future for KeptToAsked<F>
where
    F: Future<Output = Result<T, E>>,
    E: Into<BoxError>,
{
    type Output = Result<T, BoxError>;

    #[inline]
    fn poll(self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<Self::Output> {
        let this = self.project();
        let _asked = this.asked.map(pass_on);
        let progress = this.handler.poll(cx).map_err(Into::into);
        let Some(asked) = this.asked.filter(|_| progress.is_pending()) else {
            return progress;
        };
        // The handler gets back the margin that `adopt` took off.
        ready!(this.wakeup.poll_until(asked + margin(Nanos::FOREVER), cx));
        let reason = Reason::CallersDeadline {
            had: Duration::ZERO,
        };
        Poll::Ready(Err(Error::of(Ending::CallersDeadline, reason).into()))
    }
}
