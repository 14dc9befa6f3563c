//! When the next call may be sent, by a stated rate, a quota that was found, and the pace of
//! patient calls. It knows nothing of locks or of who waits.

use super::{
    pacer::{Pacer, QuotaAnswer},
    patient::PatientCalls,
    window::RateWindow,
};
use crate::{
    support::{Nanos, Timestamp},
    waiting_room::Claim,
};

/// What keeps a call from being sent.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Obstacle {
    StatedRate,
    Quota,
    OtherPatientCalls,
}

/// How a call that was sent has ended.
#[derive(Clone, Copy, Debug)]
pub(super) enum Fate {
    Answered,
    Throttled {
        retry_after: Nanos,
    },
    Failed,
    /// The call's caller left.
    Unknown,
}

/// A call that has been sent.
#[derive(Clone, Copy, Debug)]
pub(super) struct Departure {
    pub(super) at: Timestamp,
    /// The number that the pacer gave the call, if the pacer was awake.
    pub(super) number: Option<u64>,
    /// The call's number among the patient calls, if it is one.
    pub(super) patient_number: Option<u32>,
}

#[derive(Debug, Default)]
pub(super) struct Allowance {
    pub(super) window: Option<RateWindow>,
    pub(super) pacer: Pacer,
    patient: PatientCalls,
    /// Calls that are admitted, and may still wait for a permit or a thread.
    unsent: usize,
}

impl Allowance {
    /// Whether the allowance may hold back a call that is not patient.
    pub(super) fn is_active(&self) -> bool {
        self.window.is_some() || self.pacer.is_awake()
    }

    /// Whether a call that has been sent still bears on those to come.
    pub(super) fn remembers(&mut self, now: Timestamp) -> bool {
        let is_paced = self.pacer.opens_at(now) > now || self.pacer.search.quota().is_some();
        is_paced || self.window.as_ref().is_some_and(|it| it.holds_a_call(now))
    }

    /// When a call can be admitted, unless an answer or another call changes that.
    pub(super) fn opens_at(&mut self, now: Timestamp, claim: Claim) -> (Timestamp, Obstacle) {
        let by_rate = (self.window.as_mut()).map(|it| it.opens_at(now, self.unsent, claim));
        let by_quota = self.pacer.opens_at(now);
        match by_rate.filter(|&at| at > now && at >= by_quota) {
            Some(at) => (at, Obstacle::StatedRate),
            None if by_quota > now => (by_quota, Obstacle::Quota),
            None if claim.is_patient => (self.patient.opens_at(), Obstacle::OtherPatientCalls),
            None => (Timestamp::LONG_AGO, Obstacle::OtherPatientCalls),
        }
    }

    /// Call it only once the time that [`opens_at`](Self::opens_at) gave has come. The call must then
    /// be sent or given back.
    pub(super) fn admit(&mut self, now: Timestamp, claim: Claim) {
        if let Some(window) = &mut self.window {
            window.admit(now, self.unsent);
        }
        self.pacer.admit(now);
        if claim.is_patient {
            self.patient.admit(now);
        }
        self.unsent += 1;
    }

    /// Counts a further attempt of a call against the stated rate, if that has room now.
    pub(super) fn send_again(&mut self, now: Timestamp) -> bool {
        let Some(window) = &mut self.window else {
            return true;
        };
        let has_room = window.opens_at(now, self.unsent, Claim::default()) <= now;
        if has_room {
            window.admit(now, self.unsent);
            window.record_sent(now);
        }
        has_room
    }

    pub(super) fn give_back(&mut self, claim: Claim) {
        self.unsent -= 1;
        if claim.is_patient {
            self.patient.leave();
        }
    }

    pub(super) fn send(&mut self, now: Timestamp, claim: Claim) -> Departure {
        self.give_back(claim);
        if let Some(window) = &mut self.window {
            window.record_sent(now);
        }
        Departure {
            at: now,
            number: self.pacer.record_sent(now, claim.tenant),
            patient_number: claim.is_patient.then(|| self.patient.next_number()),
        }
    }

    pub(super) fn record(&mut self, now: Timestamp, call: Departure, fate: Fate) {
        let answer = match fate {
            Fate::Unknown => return,
            Fate::Throttled { retry_after } => QuotaAnswer::Throttled(retry_after),
            Fate::Answered | Fate::Failed => QuotaAnswer::Accepted,
        };
        self.pacer.record(now, call.number, answer, now - call.at);
        match (call.patient_number, fate) {
            (None, _) => {}
            (Some(number), Fate::Answered) => self.patient.record_answer(number),
            (Some(number), _) => self.patient.record_failure(now, number),
        }
    }
}
