//! The rate limit's part in one call.

use std::{
    mem,
    task::{Context, Poll, ready},
};

use super::{
    Limiter,
    allowance::{Departure, Fate},
    wait::RateWait,
};
use crate::{
    call::{Call, End, check_deadline},
    error::Error,
    judge::{Ending, ErrorKind},
    support::{Nanos, Timestamp},
    waiting_room::{Caller, Claim},
};

/// The right to be sent, or a place in the line for it.
#[derive(Default)]
pub(crate) struct Pass(PassStage);

#[derive(Default)]
enum PassStage {
    #[default]
    Unasked,
    /// The limiter held nothing back as the call came.
    Free,
    Waiting(Box<RateWait>),
    Admitted(Claim),
    Sent(Departure),
}

impl Pass {
    #[inline(always)]
    pub(crate) fn poll_take(
        &mut self,
        limiter: &Limiter,
        is_patient: bool,
        call: &mut Call,
        cx: &mut Context<'_>,
    ) -> Poll<Result<(), Error>> {
        match self.0 {
            PassStage::Unasked if !is_patient && !limiter.is_active() => self.0 = PassStage::Free,
            PassStage::Unasked | PassStage::Waiting(_) => return self.poll_ask(limiter, call, cx),
            _ => {}
        }
        Poll::Ready(Ok(()))
    }

    #[cold]
    fn poll_ask(
        &mut self,
        limiter: &Limiter,
        call: &mut Call,
        cx: &mut Context<'_>,
    ) -> Poll<Result<(), Error>> {
        if let PassStage::Unasked = self.0 {
            let caller = Caller::current(Timestamp::now());
            self.0 = match limiter.arrive(caller)? {
                None => PassStage::Admitted(caller.claim()),
                Some(stay) => PassStage::Waiting(RateWait::new(stay)),
            };
        }
        if let PassStage::Waiting(wait) = &mut self.0 {
            call.has_been_pending = true;
            self.0 = PassStage::Admitted(ready!(wait.poll(limiter, cx))?);
            check_deadline()?;
        }
        Poll::Ready(Ok(()))
    }

    /// A call counts toward the rate from here, and not from its admission. Otherwise calls that
    /// had waited for a permit could be sent closer together than the rate allows.
    #[inline]
    pub(crate) fn send(&mut self, limiter: &Limiter) {
        if let PassStage::Admitted(claim) = self.0 {
            self.0 = PassStage::Sent(limiter.send(claim));
        }
    }

    #[inline(always)]
    pub(crate) fn settle(&mut self, limiter: &Limiter, call: &mut Call, end: &End) {
        if !(end.is_success() && matches!(self.0, PassStage::Free)) {
            self.settle_slowly(limiter, call, end);
        }
    }

    #[cold]
    fn settle_slowly(&mut self, limiter: &Limiter, call: &mut Call, end: &End) {
        let fate = match fate_of(end) {
            Fate::Throttled { .. } if !limiter.finds_quota() => Fate::Failed,
            fate => fate,
        };
        match mem::take(&mut self.0) {
            PassStage::Waiting(wait) => limiter.leave(wait.stay.ticket),
            PassStage::Admitted(claim) => limiter.give_back(claim),
            PassStage::Sent(sent) if sent.patient_number.is_some() || sent.number.is_some() => {
                limiter.record(sent, fate)
            }
            // Only a throttled call wakes the pacer.
            PassStage::Free | PassStage::Sent(_) if matches!(fate, Fate::Throttled { .. }) => {
                let unnumbered = Departure {
                    at: call.started(),
                    number: None,
                    patient_number: None,
                };
                limiter.record(unnumbered, fate);
            }
            _ => {}
        }
    }
}

fn fate_of(end: &End) -> Fate {
    match (&end.error, end.verdict.kind) {
        (Some(error), _) if matches!(error.ending(), Ending::Pushback { .. }) => Fate::Throttled {
            retry_after: error.retry_after().map_or(Nanos::ZERO, Nanos::from),
        },
        (_, None) if !end.is_success() => Fate::Unknown,
        (_, None | Some(ErrorKind::BadRequest)) => Fate::Answered,
        _ => Fate::Failed,
    }
}
