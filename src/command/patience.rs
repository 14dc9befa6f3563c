//! Admits a patient call, which waits where another would be refused.
//!
//! The breaker is asked last, so that no call is sent into a circuit that opened while it waited.

use std::{
    pin::Pin,
    task::{Context, Poll, ready},
    time::Duration,
};

use tokio::time::{Sleep, sleep_until};

use super::{
    Command,
    guard::{CommandGuard, Holdings},
};
use crate::{
    call::{Call, End, Guard, check_time_to_start},
    context::{Report, Sharing},
    error::Error,
    judge::Timing,
    metrics::Parts,
    support::{Nanos, Timestamp},
};

/// The least time before a call asks again, if the circuit is open or too many streams are.
const SHORTEST_PAUSE: Duration = Duration::from_millis(50);
/// A circuit may close, or be released by hand, sooner than its refusal says.
const LONGEST_PAUSE: Duration = Duration::from_secs(1);

pub(super) struct Patience {
    sharing: Sharing,
    since: Timestamp,
    ends_at: Timestamp,
    pause: Option<Pin<Box<Sleep>>>,
    is_admitted: bool,
}

impl CommandGuard {
    #[cold]
    pub(super) fn poll_admit_patiently(
        &self,
        held: &mut Holdings,
        call: &mut Call,
        cx: &mut Context<'_>,
    ) -> Poll<Result<(), Error>> {
        let now = Timestamp::now();
        let mut patience = held.extras().patience.take().unwrap_or_else(|| {
            let sharing = Sharing::current();
            Patience {
                sharing,
                since: now,
                ends_at: now + sharing.patience,
                pause: None,
                is_admitted: false,
            }
        });
        let admission = if patience.is_admitted {
            if self.parts.overlaps(Parts::TIMEOUT) {
                check_time_to_start(call, Command::TIMEOUT_KNOB)?;
            }
            self.poll_send(held, call, cx)
        } else {
            // Each wait gets only the patience that the call's earlier waits have left.
            let _sharing = Sharing {
                patience: (patience.ends_at - now).max(Nanos(1)),
                ..patience.sharing
            }
            .set();
            call.restart(now);
            match self.poll_wait(&mut patience, held, call, cx) {
                Poll::Ready(Ok(())) => self.start_timeout(&mut patience, call, cx),
                other => other,
            }
        };
        held.extras().patience = Some(patience);
        admission
    }

    fn poll_wait(
        &self,
        patience: &mut Patience,
        held: &mut Holdings,
        call: &mut Call,
        cx: &mut Context<'_>,
    ) -> Poll<Result<(), Error>> {
        let inner = &*self.command.0;
        loop {
            if let Some(pause) = &mut patience.pause {
                ready!(pause.as_mut().poll(cx));
                patience.pause = None;
            }
            ready!(self.poll_bulkhead(held, call, cx))?;
            let mut admission = held.meter.check_open_streams(&self.command);
            if admission.is_ok() && self.parts.overlaps(Parts::BREAKER) {
                admission = ready!(inner.breaker.poll_admit(&mut held.ticket, call, cx));
            }
            let Err(refusal) = admission else {
                return Poll::Ready(Ok(()));
            };
            let asked = refusal.retry_after().unwrap_or_default();
            let pause = asked.clamp(SHORTEST_PAUSE, LONGEST_PAUSE);
            let now = Timestamp::now();
            if now >= patience.ends_at {
                return Poll::Ready(Err(refusal));
            }
            let (verdict, error) = (refusal.judge(Timing::UNKNOWN, || None), None);
            (held.permit).settle(&inner.permits, call, &End { verdict, error });
            let ask_at = patience.ends_at.min(now + pause.into());
            patience.pause = Some(Box::pin(sleep_until(ask_at.to_instant())));
        }
    }

    /// Starts the admitted call's timeout. Work begins at the next poll, under the new deadline.
    fn start_timeout(
        &self,
        patience: &mut Patience,
        call: &mut Call,
        cx: &mut Context<'_>,
    ) -> Poll<Result<(), Error>> {
        patience.is_admitted = true;
        match &self.boarding {
            Some(boarding) => boarding.give_up_at(patience.ends_at),
            None if self.parts.overlaps(Parts::TIMEOUT) => {
                call.timeout = self.command.current_timeout()
            }
            None => {}
        }
        if !self.is_pooled {
            self.command.0.waits.record(call.started() - patience.since);
        }
        Report::clear();
        cx.waker().wake_by_ref();
        Poll::Pending
    }
}
