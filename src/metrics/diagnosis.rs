//! Says how a command is doing now, and why. The page, the log, Prometheus and snapshots only show
//! what is decided here.

use std::{fmt, time::SystemTime};

use super::{Event, Outcomes, RecentError, Why, outcomes::ENOUGH_ERRORS, spell::Steady};
use crate::support::Nanos;

const FAILING_PERCENT: u64 = 25;
const DEGRADED_PERCENT: u64 = 2;
/// Other errors may come this long before the first rejection that they lead to.
const BEFORE_REJECTIONS: Nanos = Nanos::from_millis(2000);
/// For how long after trouble a command with a steady trickle of errors is said to have recovered.
const RECOVERY: Nanos = Nanos::from_millis(10_000);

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
    /// At least 2% of calls go wrong. It is no worse for any share of refusals that it only passes
    /// on from another command.
    Degraded,
    /// At least 2% of calls go wrong, mostly because the dependency asks for fewer.
    Throttled,
    /// At least 2% of calls go wrong, mostly because the bulkhead or a rate limit refuses them.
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

    /// The same, but it stays `before` until the share is a quarter under that threshold.
    pub(super) fn after(before: Option<Self>, calls: Outcomes) -> Self {
        let leniently = match (calls.errors() * 400).checked_div(calls.calls() * 3) {
            Some(FAILING_PERCENT..) => Self::Failing,
            Some(DEGRADED_PERCENT..) => Self::Degraded,
            _ => Self::Healthy,
        };
        before
            .unwrap_or(Self::Healthy)
            .clamp(Self::of(calls), leniently)
    }
}

impl fmt::Display for Condition {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(match self {
            Self::Idle => "idle",
            Self::Healthy => "healthy",
            Self::Recovered => "recovered",
            Self::Degraded => "degraded",
            Self::Throttled => "throttled",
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
    /// The dependency answers, but more calls come than the bulkhead or a rate limit admits.
    Rejections,
    /// The circuit opened because too many calls were slow.
    SlowCalls,
    /// The circuit is held open, by hand or by a setting.
    Forced,
    /// The dependency asks for fewer calls, as with HTTP's 429.
    Throttling,
    /// Calls pass on the refusals of a command that is nested in them, whose trouble it is.
    RefusedFurtherIn,
}

impl Symptom {
    /// What one call that ended in `event` is a sign of.
    pub(super) fn of_call(event: Event, why: Why<'_>) -> Option<Self> {
        match event {
            Event::Failure if why.is_passed_on() => Some(Self::RefusedFurtherIn),
            Event::Failure | Event::BadRequest | Event::RateLimited if why.is_throttled() => {
                Some(Self::Throttling)
            }
            Event::Failure => Some(Self::Failures),
            Event::Timeout => Some(Self::Timeouts),
            Event::SemaphoreRejected | Event::ThreadPoolRejected | Event::RateLimited => {
                Some(Self::Rejections)
            }
            _ => None,
        }
    }

    fn of_calls(calls: Outcomes) -> Option<Self> {
        // A dependency that is down fills its bulkhead too, and then rejections are not the cause.
        let most_succeed = calls.failed + calls.timed_out <= calls.succeeded;
        let counts = [
            (calls.rejected * u64::from(most_succeed), Self::Rejections),
            (calls.passed_on, Self::RefusedFurtherIn),
            (calls.throttled, Self::Throttling),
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
            Self::Failures => "errors",
            Self::Timeouts => "timing out",
            Self::Hanging => "hanging",
            Self::Rejections => "overloaded",
            Self::SlowCalls => "slow",
            Self::Forced => "forced open",
            Self::Throttling => "throttled",
            Self::RefusedFurtherIn => "refused further in",
        })
    }
}

/// How a command or a collapser is doing now, and why.
///
/// A change shows within a second or two. While the share of errors is steady, it goes by up to two
/// minutes of calls, so that chance does not change the condition.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Diagnosis {
    /// How it is doing.
    pub condition: Condition,
    /// How calls go wrong, if the condition [is trouble](Condition::is_trouble).
    pub symptom: Option<Symptom>,
    /// How many calls this goes by. Bad requests, cache hits and callers who left are not among them.
    pub calls: u64,
    /// How many of those failed, timed out, or were rejected, short-circuited or throttled.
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

/// The calls that a diagnosis goes by.
pub(super) struct Evidence {
    /// Those of the last second, or of a few more if it had too few errors to tell.
    pub(super) present: Outcomes,
    /// Those of the last ten seconds or so.
    pub(super) window: Outcomes,
    pub(super) steady: Option<Steady>,
    pub(super) hanging: u64,
}

impl Diagnosis {
    /// `errors` are the latest, newest first.
    pub(super) fn of(evidence: Evidence, errors: &[RecentError], facts: Facts) -> Self {
        let Evidence {
            mut present,
            window,
            mut steady,
            hanging,
        } = evidence;
        let has_no_error_since = |time| errors.first().is_none_or(|error| error.last_at <= time);
        if let Circuit::ClosedAt(closed) = facts.circuit
            && has_no_error_since(closed)
        {
            present = Outcomes {
                succeeded: present.succeeded,
                ..Outcomes::default()
            };
            steady = None;
        }
        // Calls that hang have not ended, so they are in no spell.
        let steady = steady.filter(|_| hanging == 0);
        let basis = steady.map_or(present, |it| it.calls);
        if present.errors() < ENOUGH_ERRORS {
            present = basis;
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
        let by_share = steady.map_or(by_share, |it| it.condition);
        let has_recovered =
            Condition::of(window).is_trouble() && steady.is_none_or(|it| it.age < RECOVERY);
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
            (.., Some(Symptom::Throttling)) => (Condition::Throttled, symptom),
            (.., Some(Symptom::RefusedFurtherIn)) => {
                let own = Condition::of(Outcomes {
                    passed_on: 0,
                    succeeded: basis.succeeded + basis.passed_on,
                    ..basis
                });
                (own.max(Condition::Degraded), symptom)
            }
            (.., Some(_)) => (by_share, symptom),
            _ if has_recovered => (Condition::Recovered, None),
            _ if facts.is_in_use => (Condition::Healthy, None),
            _ => (Condition::Idle, None),
        };
        Self {
            condition,
            symptom,
            calls: basis.calls(),
            errors: basis.errors(),
            hanging,
        }
    }

    /// The newest of `errors` that shows the symptom. With no symptom, any call's will do.
    pub(crate) fn example<'a>(
        &self,
        errors: impl IntoIterator<Item = &'a RecentError>,
    ) -> Option<&'a RecentError> {
        let mut of_calls = errors.into_iter().filter(|it| it.symptom.is_some());
        of_calls.find(|it| self.symptom.is_none() || self.symptom == it.symptom)
    }
}

/// The symptom of an open circuit: how its last probe failed or, before any probe, why it opened.
fn last_seen(errors: &[RecentError]) -> Option<Symptom> {
    let newest = errors.first()?;
    // As in a closed circuit, rejections are the symptom only if no other error came with them.
    let beside = errors
        .iter()
        .filter(|it| it.last + BEFORE_REJECTIONS >= newest.first);
    let mut symptoms = beside.filter_map(|it| it.symptom);
    symptoms
        .find(|&symptom| symptom != Symptom::Rejections)
        .or(Some(Symptom::Rejections))
}
