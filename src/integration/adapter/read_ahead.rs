//! Reads a client's response inside the guarded call, so that the timeout and the fallback cover
//! it, until it ends or shows itself to be a stream.

use std::{
    mem,
    sync::Arc,
    task::{Context, Poll, ready},
    time::Duration,
};

use http::Response;
use tower::BoxError;

use super::{
    Shape,
    attempt::{Attempt, length_of},
    pause::stalled_response,
    wakeup::Wakeup,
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
/// One that takes longer is still read whole if its length shows that it will end within this time
/// of its first data. Any time spent here is lost to a timeout further out.
const LONGEST_READ: Nanos = Nanos::from_millis(300);
const ADVICE: &str = "the response had begun, so if it is a quiet stream, declare it with \
                      `.server_streaming(path)` on the adapter";

/// When the parts of a response came.
struct Arrivals {
    sent: Timestamp,
    head: Timestamp,
    first_data: Option<Timestamp>,
    latest: Timestamp,
    /// How many bytes had come by then.
    bytes: usize,
}

impl Arrivals {
    /// When to hand the response on if nothing more comes. `None` if it has stalled by then.
    fn hand_on_at(
        &self,
        shape: Shape,
        length: Option<u64>,
        deadline: Deadline,
    ) -> Option<Timestamp> {
        let gap = STREAM_GAP.min(deadline.timeout / 4);
        let keeps_coming = self.first_data.is_some_and(|at| self.latest - at >= gap);
        let last_moment = match deadline.left(self.head) {
            Some(left) => deadline.at - left / 10,
            None => Timestamp::NEVER,
        };
        let lasted = Duration::from(self.latest - self.first_data.unwrap_or(self.latest));
        let part = length.map_or(0.0, |length| self.bytes as f64 / length.max(1) as f64);
        let is_about_to_end = lasted <= Duration::from(LONGEST_READ).mul_f64(part);
        match shape {
            Shape::Stream => Some(self.latest),
            Shape::Arriving if keeps_coming && !is_about_to_end => Some(self.latest),
            Shape::BetweenMessages => Some(last_moment.min(self.latest + gap)),
            Shape::Arriving => {
                let allowed = deadline.timeout.min(deadline.at - self.sent);
                (keeps_coming || last_moment - self.latest < allowed / 2).then_some(last_moment)
            }
        }
    }
}

pub(super) struct ReadAhead {
    response: Response<Body>,
    length: Option<u64>,
    /// When the request went out, unless its head came at once.
    sent: Option<Timestamp>,
    /// Made at the first wait, so that a response which is ready needs no clock.
    arrivals: Option<Arrivals>,
    hand_on: Wakeup,
    stall: Wakeup,
}

impl ReadAhead {
    pub(super) fn new(response: Response<Body>, sent: Option<Timestamp>) -> Self {
        Self {
            length: length_of(response.headers(), response.body()),
            response,
            sent,
            arrivals: None,
            hand_on: Wakeup::default(),
            stall: Wakeup::default(),
        }
    }

    /// Gives the response once it is whole, or is to be handed on as a stream.
    pub(super) fn poll(
        &mut self,
        attempt: &Attempt,
        cx: &mut Context<'_>,
    ) -> Poll<Result<Response<Body>, BoxError>> {
        while (self.response.body()).may_read_ahead(attempt.options.read_ahead_limit) {
            if self.response.body_mut().poll_more(cx)?.is_pending() {
                ready!(self.poll_pause(attempt, cx))?;
                break;
            }
        }
        Poll::Ready(Ok(mem::take(&mut self.response)))
    }

    /// Ready when the wait for more is to end.
    fn poll_pause(
        &mut self,
        attempt: &Attempt,
        cx: &mut Context<'_>,
    ) -> Poll<Result<(), BoxError>> {
        let (options, now, deadline) = (&*attempt.options, Timestamp::now(), Deadline::current());
        let arrivals = self.arrivals.get_or_insert(Arrivals {
            sent: self.sent.unwrap_or(now),
            head: now,
            first_data: None,
            latest: now,
            bytes: 0,
        });
        let bytes = self.response.body().in_memory().len();
        if bytes > arrivals.bytes {
            arrivals.first_data.get_or_insert(now);
            (arrivals.latest, arrivals.bytes) = (now, bytes);
        }
        let shape = options.protocol.shape(&self.response);
        let shape = shape.unwrap_or(Shape::Arriving);
        match arrivals.hand_on_at(shape, self.length, deadline) {
            Some(at) if at <= now || self.hand_on.poll_until(at, cx).is_ready() => {
                return Poll::Ready(Ok(()));
            }
            Some(_) => {}
            // Only the timeout is left, whose last poll of the call comes here.
            None if deadline.at <= now => attempt.advise(),
            None => {}
        }
        let Some(limit) = options.idle_timeout.map(Nanos::from) else {
            return Poll::Pending;
        };
        ready!(self.stall.poll_pause(arrivals.latest + limit, cx));
        let reason = Reason::source(stalled_response(limit));
        Poll::Ready(Err(Error::of(Ending::DependencyTimedOut, reason).into()))
    }
}

impl Attempt {
    #[cold]
    fn advise(&self) {
        let transfer = self.transfer.get_or_init(Arc::default);
        transfer.advice.get_or_init(|| ADVICE);
    }
}
