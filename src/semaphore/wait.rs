//! One call's wait for a permit.

use std::{
    pin::Pin,
    sync::Arc,
    task::{Context, Poll, ready},
};

use tokio::time::{Timeout, timeout};

use super::{adaptive::Load, permit::Permit, permits::Permits, queue::Place};
use crate::{
    call::{check_deadline, wait_for_priority},
    context::{Priority, Queued},
    error::Error,
    support::{Nanos, Timestamp},
};

pub(super) struct Wait {
    waiter: Pin<Box<Timeout<Waiter>>>,
    permits: Arc<Permits>,
    pub(super) queued: Arc<Queued>,
    priority: Priority,
    /// The semaphore lets every call wait, and so knows how long calls take.
    has_max_wait: bool,
}

impl Wait {
    /// Fails if the call may not wait.
    #[cold]
    pub(super) fn begin(permits: &Arc<Permits>, max_wait: Nanos) -> Result<Box<Self>, Error> {
        let (priority, has_max_wait) = (Priority::current(), max_wait > Nanos::ZERO);
        let place = permits.enqueue(priority, has_max_wait);
        let waiter = Waiter {
            place: Some(place.ok_or_else(|| permits.rejection())?),
            permits: permits.clone(),
        };
        let longest = if has_max_wait {
            max_wait
        } else {
            wait_for_priority()
        };
        Ok(Box::new(Self {
            waiter: Box::pin(timeout(longest.into(), waiter)),
            permits: permits.clone(),
            queued: Queued::new(),
            priority,
            has_max_wait,
        }))
    }

    #[cold]
    pub(super) fn poll(&mut self, cx: &mut Context<'_>) -> Poll<Result<Permit, Error>> {
        let permits = &self.permits;
        self.queued.report();
        ready!(self.waiter.as_mut().poll(cx)).map_err(|_| permits.rejection())?;
        let in_time = match self.has_max_wait {
            true => permits.admission.check_time_left(),
            false => check_deadline(),
        };
        in_time.inspect_err(|_| permits.release())?;
        let (now, load) = (Timestamp::now(), Load::of_calls(permits.in_use()));
        self.queued.end_wait(now);
        let permit = Permit::new(permits, load, self.priority, self.has_max_wait, || now);
        Poll::Ready(Ok(permit))
    }
}

/// A place in the queue. It is ready once a permit has been taken for it.
struct Waiter {
    permits: Arc<Permits>,
    place: Option<Place>,
}

impl Future for Waiter {
    type Output = ();

    fn poll(mut self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<()> {
        let place = self.place.expect("polled after completion");
        if self.permits.is_still_waiting(place, cx.waker()) {
            return Poll::Pending;
        }
        self.place = None;
        Poll::Ready(())
    }
}

impl Drop for Waiter {
    fn drop(&mut self) {
        if let Some(place) = self.place {
            self.permits.leave_queue(place);
        }
    }
}
