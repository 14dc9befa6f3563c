//! The semaphore's part in one call: its permit, and what the limit learns when that comes back.

use std::{
    pin::pin,
    sync::{Arc, atomic::Ordering::Relaxed},
    task::{Context, Poll, ready},
};

use super::{
    Permits, SemaphoreBulkheadLayer,
    adaptive::{Adaptive, RoundTrip},
    wait::Wait,
};
use crate::{
    call::{Call, End, Guard},
    context::{Priority, Sharing, Unfinished},
    error::{Error, Reason},
    judge::{ErrorKind, STALL},
    support::{Nanos, OnDrop, Timestamp},
};

/// The right to run, or a place in the queue for it.
#[derive(Default)]
pub(crate) struct Permit {
    taken: Option<Taken>,
    delay: Option<Delay>,
}

/// What a call that has no permit yet is waiting for.
enum Delay {
    /// It has yielded at this time, to see how long the runtime's queue is.
    Yielded(Timestamp),
    Queued(Box<Wait>),
}

#[derive(Clone, Copy)]
struct Taken {
    /// `NEVER` unless the call's time matters.
    since: Timestamp,
    /// How many permits were out with it.
    load: u32,
    /// The call's time matters to calls that queue.
    feeds_queue: bool,
    /// The call's time matters to an adaptive limit.
    feeds_limit: bool,
    is_upload: bool,
    /// Its work has been pending.
    has_awaited: bool,
}

impl Permit {
    #[inline(always)]
    pub(crate) fn poll_take(
        &mut self,
        permits: &Arc<Permits>,
        max_wait: Option<Nanos>,
        call: &mut Call,
        cx: &mut Context<'_>,
    ) -> Poll<Result<(), Error>> {
        let max_wait = max_wait.unwrap_or_else(|| permits.max_wait.get());
        if self.taken.is_some() {
            return Poll::Ready(Ok(()));
        }
        let adaptive = permits.limit.adaptive();
        let must_yield = adaptive.is_some_and(|it| it.hogging.must_yield(call.started()));
        if self.delay.is_none() && !must_yield && self.try_take(permits, max_wait, call) {
            return Poll::Ready(Ok(()));
        }
        self.poll_wait(permits, max_wait, must_yield, call, cx)
    }

    #[inline(always)]
    fn try_take(&mut self, permits: &Permits, max_wait: Nanos, call: &mut Call) -> bool {
        let Some(load) = permits.try_take() else {
            return false;
        };
        permits.precedence.note(Priority::current());
        self.taken = Some(Taken::new(permits, load, max_wait, || call.admitting_at()));
        true
    }

    /// A permit at once, even beyond the limit, which then learns from the call as from any other.
    pub(crate) fn regardless(permits: &Permits, call: &mut Call) -> Self {
        let load = permits.take_regardless();
        Self {
            taken: Some(Taken::new(permits, load, Nanos::ZERO, || call.started())),
            delay: None,
        }
    }

    #[cold]
    fn poll_yield(
        &mut self,
        limit: &Adaptive,
        call: &Call,
        cx: &mut Context<'_>,
    ) -> Poll<Result<(), Error>> {
        let now = Timestamp::now();
        if let Some(Delay::Yielded(since)) = self.delay {
            limit.note_timeout(call.nearest_timeout());
            if limit.hogging.refuses(now, now - since, limit.timeout()) {
                let reason = Reason::ThreadsBusy {
                    waited: (now - since).into(),
                };
                return Poll::Ready(Err(Error::refusal(ErrorKind::SemaphoreRejected, reason)));
            }
        } else if !Sharing::current().is_patient() {
            // `Service::call` asks with a waker that does nothing, so that time does not count.
            if call.is_polled {
                self.delay = Some(Delay::Yielded(now));
            }
            // Unlike a plain wake, this lets the runtime take in the requests that have arrived.
            ready!(pin!(tokio::task::yield_now()).poll(cx));
        }
        Poll::Ready(Ok(()))
    }

    #[cold]
    fn poll_wait(
        &mut self,
        permits: &Arc<Permits>,
        max_wait: Nanos,
        must_yield: bool,
        call: &mut Call,
        cx: &mut Context<'_>,
    ) -> Poll<Result<(), Error>> {
        let adaptive = permits.limit.adaptive();
        if !matches!(self.delay, Some(Delay::Queued(_))) {
            if must_yield || self.delay.is_some() {
                if let Some(adaptive) = adaptive {
                    ready!(self.poll_yield(adaptive, call, cx))?;
                }
                self.delay = None;
                if self.try_take(permits, max_wait, call) {
                    return Poll::Ready(Ok(()));
                }
            }
            adaptive.inspect(|it| it.note_timeout(call.nearest_timeout()));
            let wait = Wait::begin(permits, max_wait, call.admitting_at())?;
            self.delay = Some(Delay::Queued(wait));
        }
        if let Some(Delay::Queued(wait)) = &mut self.delay {
            let load = ready!(wait.poll(cx))?;
            self.taken = Some(Taken::new(permits, load, max_wait, Timestamp::now));
            self.delay = None;
        }
        Poll::Ready(Ok(()))
    }

    /// Refuses a call that has turned out to be an upload, if there are too many.
    #[inline]
    pub(crate) fn on_pending(&mut self, permits: &Permits, call: &Call) -> Result<(), Error> {
        let Some(taken) = &mut self.taken else {
            return Ok(());
        };
        taken.has_awaited = true;
        match call.report.transfer() {
            Some(upload) if !taken.is_upload && upload.is_uploading() => {
                // An upload takes as long as its caller does, which says nothing of the next call.
                (taken.is_upload, taken.feeds_queue) = (true, false);
                (permits.admission).check_upload(upload, permits.maximum(), permits.knob())
            }
            _ => Ok(()),
        }
    }

    #[inline(always)]
    pub(crate) fn settle(&mut self, permits: &Arc<Permits>, call: &mut Call, end: &End) {
        let Some(taken) = self.taken.take() else {
            self.delay = None;
            return;
        };
        // Before the release, which then hands a higher limit to those who wait.
        if taken.feeds_queue {
            taken.tell_queue(permits, call, end);
        }
        if let Some(adaptive) = permits.limit.adaptive().filter(|_| taken.feeds_limit) {
            taken.tell_limit(adaptive, permits, call, end);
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
    #[inline(always)]
    fn new(
        permits: &Permits,
        load: usize,
        max_wait: Nanos,
        now: impl FnOnce() -> Timestamp,
    ) -> Self {
        let adaptive = permits.limit.adaptive();
        let feeds_queue = adaptive.is_none() && max_wait > Nanos::ZERO;
        let since = match feeds_queue || adaptive.is_some() {
            true => now(),
            false => Timestamp::NEVER,
        };
        adaptive.inspect(|it| it.record_sent(since));
        Self {
            since,
            load: load as u32,
            feeds_queue,
            feeds_limit: adaptive.is_some(),
            is_upload: false,
            has_awaited: false,
        }
    }

    fn tell_queue(self, permits: &Permits, call: &mut Call, end: &End) {
        let (had, timeout) = (call.ended() - self.since, call.nearest_timeout());
        if !end.is_success() && is_unanswered(end) {
            permits.admission.record_unanswered(had.min(timeout));
        } else if end.is_success() && had <= timeout {
            permits.admission.record_success(had);
        }
    }

    #[inline(always)]
    fn tell_limit(self, limit: &Adaptive, permits: &Arc<Permits>, call: &mut Call, end: &End) {
        let ended = call.ended();
        match self.has_awaited {
            true => self.tell_of_trip(limit, permits, call, end),
            // It has met no queue in the dependency.
            false => limit.hogging.add(ended, ended - self.since),
        }
    }

    fn tell_of_trip(self, limit: &Adaptive, permits: &Arc<Permits>, call: &mut Call, end: &End) {
        let ended = call.ended();
        let mut trip = RoundTrip {
            began: self.since,
            ended,
            took: ended - self.since,
            load: self.load as usize,
        };
        if self.is_upload {
            trip.took = trip.took.min(call.dependencys_time(ended));
        }
        limit.note_timeout(call.nearest_timeout());
        if !end.is_success() {
            if is_unanswered(end) {
                tell_of_silence(limit, permits, call, trip);
            }
        } else if trip.took <= call.nearest_timeout() + STALL {
            // A later one shows a stall of our own process, or a transfer that earned more time.
            limit.record_success(&trip, || permits.in_use());
        }
    }
}

fn is_unanswered(end: &End) -> bool {
    matches!(end.verdict.kind, None | Some(ErrorKind::Timeout))
}

#[cold]
fn tell_of_silence(limit: &Adaptive, permits: &Arc<Permits>, call: &mut Call, trip: RoundTrip) {
    let work = Unfinished::reported();
    // A caller who gave up early shows no queue, and nor does a timer that our own process held up.
    let waited = trip.took.max(trip.ended - call.started());
    if waited >= limit.timeout() / 2 && call.timing(trip.ended).late <= STALL {
        limit.record_timeout(&trip, permits.in_use(), work.is_some());
    }
    let (Some(work), permits) = (work, permits.clone()) else {
        return;
    };
    work.on_success(move || {
        let ended = Timestamp::now();
        let took = trip.took + (ended - trip.ended);
        if let Some(limit) = permits.limit.adaptive() {
            limit.record_late_success(
                &RoundTrip {
                    ended,
                    took,
                    ..trip
                },
                permits.in_use(),
            );
        }
    });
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
