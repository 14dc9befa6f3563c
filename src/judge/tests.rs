use super::{
    Ending::{self, *},
    ErrorKind as Kind, History, Lesson, Timing, Verdict, judge,
};
use crate::support::Nanos;

const fn ms(millis: i64) -> Nanos {
    Nanos::from_millis(millis)
}

/// A call with a timeout of 1 s, of which the dependency had `millis`.
const fn had(millis: i64) -> Timing {
    Timing {
        had: ms(millis),
        timeout: Some(ms(1000)),
        ..Timing::UNKNOWN
    }
}

impl Timing {
    fn left(self, millis: i64) -> Self {
        let left = Some(ms(millis));
        Self { left, ..self }
    }

    fn of(self, own: Option<i64>, callers: Option<i64>) -> Self {
        Self {
            timeout: own.map(ms),
            callers_timeout: callers.map(ms),
            ..self
        }
    }

    fn late(self, millis: i64) -> Self {
        let late = ms(millis);
        Self { late, ..self }
    }

    fn queued(self) -> Self {
        let is_queued = true;
        Self { is_queued, ..self }
    }
}

const COLD: Option<History> = Some(History {
    slowest_success: None,
    window_has_success: false,
});

const fn slowest(millis: i64) -> Option<History> {
    Some(History {
        slowest_success: Some(ms(millis)),
        window_has_success: true,
    })
}

/// The dependency's successes have left the window.
const fn once(millis: i64) -> Option<History> {
    Some(History {
        slowest_success: Some(ms(millis)),
        window_has_success: false,
    })
}

type Case = (Ending, Timing, Option<History>, Option<Kind>, Lesson);

#[rustfmt::skip]
fn table() -> Vec<Case> {
    let (failure, timeout, bad) = (Some(Kind::Failure), Some(Kind::Timeout), Some(Kind::BadRequest));
    let (open, full) = (Kind::ShortCircuited, Kind::SemaphoreRejected);
    vec![
        // An answer speaks for itself.
        (Success, had(999), slowest(1), None, Lesson::Success),
        (Failure, had(0), COLD, failure, Lesson::Failure),
        (Failure, had(20).left(180), COLD, failure, Lesson::Failure),
        (Failure, had(30).left(20), COLD, failure, Lesson::Failure),
        (BadRequest, had(999), COLD, bad, Lesson::Nothing),
        (UploadFailed, had(1000), COLD, bad, Lesson::Nothing),
        (Pushback { is_failure: false }, had(5), COLD, bad, Lesson::Nothing),
        (Pushback { is_failure: true }, had(5), COLD, failure, Lesson::Nothing),
        (DependencyTimedOut, had(5), COLD, timeout, Lesson::Timeout),
        // Unless it only reports the deadline.
        (DependencyTimedOut, had(190).left(10), COLD, timeout, Lesson::CutShort),
        (Failure, had(190).left(10), COLD, failure, Lesson::CutShort),
        (Failure, had(189).left(11), COLD, failure, Lesson::Failure),
        (Failure, had(190).left(10), slowest(20), failure, Lesson::OverdueEarly),
        (ReportedTimeout, had(950).left(50), slowest(600), timeout, Lesson::CutShort),
        (ReportedTimeout, had(949).left(51), slowest(600), failure, Lesson::Failure),
        (ReportedTimeout, had(995).left(5), slowest(600), timeout, Lesson::Timeout),
        (ReportedTimeout, had(0).left(499), COLD, timeout, Lesson::CutShort),
        (ReportedTimeout, had(0).left(500), COLD, failure, Lesson::Failure),
        // No answer is an error after the whole timeout, whoever ended the wait.
        (TimedOut, had(1000), slowest(900), timeout, Lesson::Timeout),
        (TimedOut, had(1000), None, timeout, Lesson::Timeout),
        (CallersDeadline, had(990).left(0), slowest(900), timeout, Lesson::Timeout),
        (CallerLeft, had(990), slowest(900), None, Lesson::Timeout),
        (CallerLeft, had(989), slowest(900), None, Lesson::Nothing),
        // Or once it is overdue.
        (CallersDeadline, had(550).left(0), slowest(600), timeout, Lesson::CutShort),
        (CallersDeadline, had(399).left(0), slowest(200), timeout, Lesson::CutShort),
        (CallersDeadline, had(400).left(0), slowest(200), timeout, Lesson::OverdueEarly),
        (CallerLeft, had(400), slowest(200), None, Lesson::OverdueEarly),
        (CallerLeft, had(499), slowest(200), None, Lesson::OverdueEarly),
        (CallerLeft, had(500), slowest(200), None, Lesson::Overdue),
        (CallerLeft, had(49), slowest(1), None, Lesson::Nothing),
        (CallerLeft, had(50), slowest(1), None, Lesson::OverdueEarly),
        (CallerLeft, had(100).left(0), slowest(200), None, Lesson::CutShort),
        (CallerLeft, had(900), None, None, Lesson::Nothing),
        (TimedOut, had(400), slowest(600), timeout, Lesson::CutShort),
        // With no success in the window, 500 ms or half the timeout is enough.
        (CallerLeft, had(499), COLD, None, Lesson::Nothing),
        (CallerLeft, had(500), COLD, None, Lesson::Overdue),
        (CallerLeft, had(500), once(600), None, Lesson::Overdue),
        (CallerLeft, had(100), once(50), None, Lesson::OverdueEarly),
        (CallerLeft, had(500).of(Some(30_000), None), COLD, None, Lesson::Overdue),
        (CallerLeft, had(500).of(None, None), COLD, None, Lesson::Overdue),
        (CallerLeft, had(150).of(Some(300), None), COLD, None, Lesson::Overdue),
        (CallerLeft, had(150).of(Some(1000), Some(150)), COLD, None, Lesson::Nothing),
        (CallerLeft, had(150).of(None, Some(150)), COLD, None, Lesson::Overdue),
        (CallerLeft, had(150).of(None, Some(150)), slowest(100), None, Lesson::Nothing),
        // A refusal is not the dependency's doing.
        (Refused(open), had(0), COLD, Some(open), Lesson::Nothing),
        (Refused(full), had(0), COLD, Some(full), Lesson::Full),
        (RefusedFurtherIn, had(900), COLD, failure, Lesson::Nothing),
        (TimedOut, had(0).queued(), COLD, timeout, Lesson::Full),
        (CallerLeft, had(0).queued(), COLD, None, Lesson::Nothing),
        // Nor is a stall of our own process.
        (CallerLeft, had(1020).late(20), COLD, None, Lesson::Timeout),
        (CallerLeft, had(11_000).late(10_000), COLD, None, Lesson::Nothing),
        (CallersDeadline, had(11_000).late(10_000), COLD, timeout, Lesson::CutShort),
    ]
}

#[test]
fn each_ending_has_its_verdict() {
    for row @ (ending, timing, history, kind, lesson) in table() {
        let verdict = judge(ending, timing, history);
        assert_eq!(verdict, Verdict { kind, lesson }, "{row:?}");
        assert_eq!(judge(ending, timing, None).kind, kind, "{row:?}");
    }
}
