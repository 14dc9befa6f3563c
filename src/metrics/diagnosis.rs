//! Says how a command is doing now, and why. The page, the log and snapshots all ask here.

use std::{fmt, time::SystemTime};

use super::{Event, Outcomes, RecentError};
use crate::support::Nanos;

const FAILING_PERCENT: u64 = 25;
const DEGRADED_PERCENT: u64 = 2;
/// Other errors may come this long before the first rejection that they lead to.
const BEFORE_REJECTIONS: Nanos = Nanos::from_millis(2000);

/// How a command or a collapser is doing now, from best to worst.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
#[non_exhaustive]
pub enum Condition {
    /// No call is running, and none ended in the rolling window.
    Idle,
    /// Under 2% of calls go wrong.
    Healthy,
    /// It is healthy now, but was not a few seconds ago.
    Recovered,
    /// At least 2% of calls go wrong.
    Degraded,
    /// At least 2% of calls go wrong, mostly because the bulkhead refuses them.
    Overloaded,
    /// At least 25% of calls go wrong or hang, or none is answered.
    Failing,
    /// The circuit is half-open.
    HalfOpen,
    /// The circuit is open.
    Open,
}

impl Condition {
    /// Whether it is worse than [`Recovered`](Self::Recovered).
    pub fn is_trouble(self) -> bool {
        self > Self::Recovered
    }

    pub(super) fn of(calls: Outcomes) -> Self {
        match (calls.errors() * 100).checked_div(calls.calls()) {
            Some(FAILING_PERCENT..) => Self::Failing,
            Some(DEGRADED_PERCENT..) => Self::Degraded,
            _ => Self::Healthy,
        }
    }
}

impl fmt::Display for Condition {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(match self {
            Self::Idle => "idle",
            Self::Healthy => "healthy",
            Self::Recovered => "recovered",
            Self::Degraded => "degraded",
            Self::Overloaded => "overloaded",
            Self::Failing => "failing",
            Self::HalfOpen => "half-open",
            Self::Open => "open",
        })
    }
}

/// How calls go wrong. Short circuits are never the symptom, only its consequence.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum Symptom {
    /// The dependency answers with errors.
    Failures,
    /// Calls time out.
    Timeouts,
    /// Calls have been running with no answer for much longer than usual.
    Hanging,
    /// The dependency answers, but more calls come than the bulkhead admits.
    Rejections,
    /// The circuit opened because too many calls were slow.
    SlowCalls,
    /// The circuit is held open, by hand or by a setting.
    Forced,
}

impl Symptom {
    fn of_event(event: Event) -> Option<Self> {
        match event {
            Event::Failure => Some(Self::Failures),
            Event::Timeout => Some(Self::Timeouts),
            Event::SemaphoreRejected | Event::ThreadPoolRejected => Some(Self::Rejections),
            _ => None,
        }
    }

    fn of_calls(calls: Outcomes) -> Option<Self> {
        // A dependency that is down fills its bulkhead too, and then rejections are not the cause.
        let most_succeed = calls.failed + calls.timed_out <= calls.succeeded;
        let counts = [
            (calls.rejected * u64::from(most_succeed), Self::Rejections),
            (calls.failed, Self::Failures),
            (calls.timed_out, Self::Timeouts),
        ];
        let happened = counts.into_iter().filter(|&(count, _)| count > 0);
        Some(happened.max_by_key(|&(count, _)| count)?.1)
    }
}

impl fmt::Display for Symptom {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(match self {
            Self::Failures => "failing",
            Self::Timeouts => "timing out",
            Self::Hanging => "hanging",
            Self::Rejections => "overloaded",
            Self::SlowCalls => "slow",
            Self::Forced => "forced open",
        })
    }
}

/// How a command or a collapser is doing now, and why.
///
/// It goes by the last second or two, and looks further back only while calls are too few to tell.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Diagnosis {
    /// How it is doing.
    pub condition: Condition,
    /// How calls go wrong, if the condition [is trouble](Condition::is_trouble).
    pub symptom: Option<Symptom>,
    /// How many calls this goes by. Bad requests, cache hits and callers who left are not among them.
    pub calls: u64,
    /// How many of those failed, timed out, were rejected or were short-circuited.
    pub errors: u64,
    /// How many calls hang, at least. They have not ended, so they are not among `calls`.
    pub hanging: u64,
}

/// What a diagnosis needs to know besides the counts of calls.
#[derive(Clone, Copy, Debug, Default)]
pub(crate) struct Facts {
    /// A call is running, or one ended in the rolling window.
    pub(crate) is_in_use: bool,
    pub(crate) circuit: Circuit,
    pub(crate) silence: Silence,
}

#[derive(Clone, Copy, Debug, Default)]
pub(crate) enum Circuit {
    #[default]
    NeverOpened,
    ClosedAt(SystemTime),
    ForcedOpen,
    Tripped {
        condition: Condition,
        by_slow_calls_at: Option<SystemTime>,
    },
}

/// For how long the calls that are running have had no answer.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(crate) enum Silence {
    #[default]
    Usual,
    /// So long that a full bulkhead is put down to a hang, and not to an overload.
    Overdue,
    /// So long that the command is failing, even if no call has been refused.
    Hung,
}

impl Diagnosis {
    /// `errors` are the latest, newest first.
    pub(crate) fn of(
        mut present: Outcomes,
        window: Outcomes,
        hanging: u64,
        errors: &[RecentError],
        facts: Facts,
    ) -> Self {
        let has_no_error_since = |time| errors.first().is_none_or(|error| error.last_at <= time);
        if let Circuit::ClosedAt(closed) = facts.circuit
            && has_no_error_since(closed)
        {
            present = Outcomes {
                succeeded: present.succeeded,
                ..Outcomes::default()
            };
        }
        let unanswered = match present.timed_out {
            0 => Symptom::Hanging,
            _ => Symptom::Timeouts,
        };
        // A call that hangs weighs as much as one that has timed out, for as long as it hangs.
        let by_share = Condition::of(Outcomes {
            timed_out: present.timed_out + hanging,
            ..present
        });
        let symptom = match hanging > present.errors() {
            true => Some(Symptom::Hanging),
            false => Symptom::of_calls(present),
        };
        let symptom = symptom.filter(|_| by_share.is_trouble());
        let (condition, symptom) = match (facts.circuit, facts.silence, symptom) {
            (Circuit::ForcedOpen, ..) => (Condition::Open, Some(Symptom::Forced)),
            (
                Circuit::Tripped {
                    condition,
                    by_slow_calls_at,
                },
                ..,
            ) => match by_slow_calls_at {
                Some(opened) if has_no_error_since(opened) => (condition, Some(Symptom::SlowCalls)),
                _ => (condition, last_seen(errors)),
            },
            (_, Silence::Hung, _) | (_, Silence::Overdue, Some(Symptom::Rejections)) => {
                (Condition::Failing, Some(unanswered))
            }
            (.., Some(Symptom::Rejections)) => (Condition::Overloaded, symptom),
            (.., Some(_)) => (by_share, symptom),
            _ if Condition::of(window).is_trouble() => (Condition::Recovered, None),
            _ if facts.is_in_use => (Condition::Healthy, None),
            _ => (Condition::Idle, None),
        };
        Self {
            condition,
            symptom,
            calls: present.calls(),
            errors: present.errors(),
            hanging,
        }
    }

    /// The newest of `errors` that shows the symptom. With no symptom, any call's will do.
    pub(crate) fn example<'a>(
        &self,
        errors: impl IntoIterator<Item = &'a RecentError>,
    ) -> Option<&'a RecentError> {
        errors.into_iter().find(|error| {
            let shown = Symptom::of_event(error.event);
            shown.is_some() && (self.symptom.is_none() || self.symptom == shown)
        })
    }
}

/// The symptom of an open circuit: how its last probe failed or, before any probe, why it opened.
fn last_seen(errors: &[RecentError]) -> Option<Symptom> {
    let newest = errors.first()?;
    // As in a closed circuit, rejections are the symptom only if no other error came with them.
    let beside = errors
        .iter()
        .filter(|it| it.last + BEFORE_REJECTIONS >= newest.first);
    let mut symptoms = beside.filter_map(|it| Symptom::of_event(it.event));
    symptoms
        .find(|&symptom| symptom != Symptom::Rejections)
        .or(Some(Symptom::Rejections))
}
