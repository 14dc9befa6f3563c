//! Reads a client's response inside the guarded call, so that the timeout and the fallback cover
//! it, until it ends or shows itself to be a stream.

use std::{
    future::poll_fn,
    pin::pin,
    sync::Arc,
    task::{Poll, ready},
};

use http::Response;
use tower::BoxError;

use super::{
    Shape,
    alarm::Alarm,
    attempt::{Attempt, length_of},
    pause::stalled_response,
};
use crate::{
    context::Deadline,
    error::{Error, Reason},
    integration::body::Body,
    judge::Ending,
    support::{Nanos, Timestamp},
};

/// An ordinary response that needs a few round trips is complete sooner than this.
pub(super) const STREAM_GAP: Nanos = Nanos::from_millis(100);
const ADVICE: &str = "the response had begun, so if it is a quiet stream, declare it with \
                      `.server_streaming(path)` on the adapter";

/// When the parts of a response came.
struct Arrivals {
    sent: Timestamp,
    head: Timestamp,
    first_data: Option<Timestamp>,
    latest: Timestamp,
}

impl Arrivals {
    /// When to hand the response on if nothing more comes. `None` if it has stalled by then.
    fn hand_on_at(&self, shape: Shape, deadline: Deadline) -> Option<Timestamp> {
        let gap = STREAM_GAP.min(deadline.timeout / 4);
        let keeps_coming = self.first_data.is_some_and(|at| self.latest - at >= gap);
        let last_moment = match deadline.left(self.head) {
            Some(left) => deadline.at - left / 10,
            None => Timestamp::NEVER,
        };
        match shape {
            Shape::Stream => Some(self.latest),
            Shape::Unsized if keeps_coming => Some(self.latest),
            Shape::BetweenMessages => Some(last_moment.min(self.latest + gap)),
            Shape::Sized | Shape::Unsized => {
                let allowed = deadline.timeout.min(deadline.at - self.sent);
                (keeps_coming || last_moment - self.latest < allowed / 2).then_some(last_moment)
            }
        }
    }
}

impl Attempt {
    /// `sent` is when the request went out.
    pub(super) async fn read_ahead(
        &self,
        response: &mut Response<Body>,
        sent: Timestamp,
    ) -> Result<(), BoxError> {
        let (options, head) = (&*self.options, Timestamp::now());
        let is_sized = length_of(response).is_some();
        let mut arrivals = Arrivals {
            sent,
            head,
            first_data: None,
            latest: head,
        };
        let (mut hand_on, mut stall) = (pin!(Alarm::default()), pin!(Alarm::default()));
        poll_fn(|cx| {
            let known = response.body().in_memory().len();
            loop {
                if !response.body().may_read_ahead(options.read_ahead_limit) {
                    return Poll::Ready(Ok(()));
                }
                if response.body_mut().poll_more(cx)?.is_pending() {
                    break;
                }
            }
            let (now, deadline) = (Timestamp::now(), Deadline::current());
            if response.body().in_memory().len() > known {
                arrivals.first_data.get_or_insert(now);
                arrivals.latest = now;
            }
            let shape = options.protocol.shape(response);
            let shape = shape.unwrap_or(if is_sized {
                Shape::Sized
            } else {
                Shape::Unsized
            });
            match arrivals.hand_on_at(shape, deadline) {
                Some(at) if at <= now || hand_on.as_mut().poll_until(at, cx).is_ready() => {
                    return Poll::Ready(Ok(()));
                }
                Some(_) => {}
                // Only the timeout is left, whose last poll of the call comes here.
                None if deadline.at <= now => self.advise(),
                None => {}
            }
            let Some(limit) = options.idle_timeout.map(Nanos::from) else {
                return Poll::Pending;
            };
            ready!(stall.as_mut().poll_pause(arrivals.latest + limit, cx));
            let reason = Reason::source(stalled_response(limit));
            Poll::Ready(Err(Error::of(Ending::DependencyTimedOut, reason).into()))
        })
        .await
    }

    #[cold]
    fn advise(&self) {
        let transfer = self.transfer.get_or_init(Arc::default);
        transfer.advice.get_or_init(|| ADVICE);
    }
}
