//! The semaphore's part in one call: its permit, and what the limit learns when that comes back.

use std::{
    sync::{Arc, atomic::Ordering::Relaxed},
    task::{Context, Poll, ready},
};

use super::{
    Permits, SemaphoreBulkheadLayer,
    adaptive::{Load, Moment},
    wait::Wait,
};
use crate::{
    call::{Call, End, Guard},
    context::{Priority, Unfinished},
    error::Error,
    judge::{ErrorKind, STALL},
    support::{Nanos, OnDrop, Timestamp},
};

/// The right to run, or a place in the queue for it.
#[derive(Default)]
pub(crate) enum Permit {
    #[default]
    None,
    Waiting(Box<Wait>),
    Taken(Taken),
}

pub(crate) struct Taken {
    /// `NEVER` unless the call's time matters.
    since: Timestamp,
    load: Load,
    /// The call's time matters to calls that queue.
    feeds_queue: bool,
    /// The call's time matters to an adaptive limit.
    feeds_limit: bool,
    is_upload: bool,
}

impl Permit {
    #[inline]
    pub(crate) fn poll_take(
        &mut self,
        permits: &Arc<Permits>,
        max_wait: Option<Nanos>,
        call: &mut Call,
        cx: &mut Context<'_>,
    ) -> Poll<Result<(), Error>> {
        let max_wait = max_wait.unwrap_or_else(|| permits.max_wait.get());
        if matches!(self, Self::None)
            && let Some(load) = permits.try_take()
        {
            permits.precedence.note(Priority::current());
            // It may have waited for a rate limit.
            let now = || match call.has_been_pending {
                true => Timestamp::now(),
                false => call.started(),
            };
            *self = Self::taken(permits, load, max_wait, now);
            return Poll::Ready(Ok(()));
        }
        self.poll_wait(permits, max_wait, cx)
    }

    #[cold]
    fn poll_wait(
        &mut self,
        permits: &Arc<Permits>,
        max_wait: Nanos,
        cx: &mut Context<'_>,
    ) -> Poll<Result<(), Error>> {
        if matches!(self, Self::None) {
            *self = Self::Waiting(Wait::begin(permits, max_wait)?);
        }
        if let Self::Waiting(wait) = self {
            let load = ready!(wait.poll(cx))?;
            *self = Self::taken(permits, load, max_wait, Timestamp::now);
        }
        Poll::Ready(Ok(()))
    }

    #[inline]
    fn taken(
        permits: &Permits,
        load: Load,
        max_wait: Nanos,
        now: impl FnOnce() -> Timestamp,
    ) -> Self {
        let (feeds_queue, feeds_limit) =
            (max_wait > Nanos::ZERO, permits.limit.maximum().is_some());
        Self::Taken(Taken {
            since: match feeds_queue || feeds_limit {
                true => now(),
                false => Timestamp::NEVER,
            },
            load,
            feeds_queue,
            feeds_limit,
            is_upload: false,
        })
    }

    /// Refuses a call that has turned out to be an upload, if there are too many.
    #[inline]
    pub(crate) fn on_pending(&mut self, permits: &Permits, call: &Call) -> Result<(), Error> {
        match (self, call.report.transfer()) {
            (Self::Taken(taken), Some(upload)) if !taken.is_upload && upload.is_uploading() => {
                // An upload takes as long as its caller does, which says nothing of the load.
                (taken.is_upload, taken.feeds_queue, taken.feeds_limit) = (true, false, false);
                (permits.admission).check_upload(upload, permits.limit(), permits.knob())
            }
            _ => Ok(()),
        }
    }

    #[inline]
    pub(crate) fn settle(&mut self, permits: &Arc<Permits>, call: &mut Call, end: &End) {
        let Self::Taken(mut taken) = std::mem::take(self) else {
            return;
        };
        // A call that was ready at once has met no queue.
        taken.feeds_limit &= call.has_been_pending;
        // Before the release, which then hands a higher limit to those who wait.
        if taken.feeds_queue || taken.feeds_limit {
            taken.record(permits, call, end);
        }
        match call.report.stream() {
            _ if !end.is_success() => release_after_work(permits),
            Some(stream) if permits.are_held_by_streams.load(Relaxed) => {
                let permits = permits.clone();
                stream.on_stream_end(move |_| permits.release());
            }
            _ => permits.release(),
        }
    }
}

/// Work that goes on without its caller keeps the permit.
#[cold]
fn release_after_work(permits: &Arc<Permits>) {
    match Unfinished::reported() {
        Some(work) => {
            work.count_cut_in(&permits.admission.cut);
            let permits = permits.clone();
            work.hold(OnDrop(move || permits.release()));
        }
        None => permits.release(),
    }
}

impl Taken {
    fn record(&self, permits: &Permits, call: &mut Call, end: &End) {
        let (now, timeout) = (call.ended(), call.nearest_timeout());
        let had = now - self.since;
        // A call that has outlived its timeout shows a stall of our own process, and no queue.
        let feeds_limit = self.feeds_limit && had <= timeout + STALL;
        let moment = || Moment {
            now,
            running: permits.in_use(),
            timeout,
        };
        if end.is_success() {
            if self.feeds_queue && had <= timeout {
                permits.admission.record_success(had);
            }
            if feeds_limit && permits.limit.record_success(now, had, self.load) {
                permits.limit.end_round(moment());
            }
        } else if matches!(end.verdict.kind, None | Some(ErrorKind::Timeout)) {
            if self.feeds_queue {
                permits.admission.record_unanswered(had.min(timeout));
            }
            if feeds_limit {
                permits.limit.record_unanswered(moment(), had);
            }
        }
    }
}

impl Guard for SemaphoreBulkheadLayer {
    type Held = Permit;
    type Timer = ();

    #[inline]
    fn poll_admit(
        &self,
        permit: &mut Permit,
        call: &mut Call,
        cx: &mut Context<'_>,
    ) -> Poll<Result<(), Error>> {
        permit.poll_take(&self.permits, self.max_wait, call, cx)
    }

    #[inline]
    fn on_pending(&self, permit: &mut Permit, call: &mut Call) -> Result<(), Error> {
        permit.on_pending(&self.permits, call)
    }

    #[inline]
    fn settle(&self, permit: &mut Permit, call: &mut Call, end: &mut End) {
        permit.settle(&self.permits, call, end);
    }
}
