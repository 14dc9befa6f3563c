//! When a round ends, and what it then says.

use super::{Ending::*, *};

const MILLISECOND: f64 = 1e6;

struct Traffic {
    rounds: Rounds,
    now: Timestamp,
    /// Milliseconds between the ends of two calls.
    gap: i64,
    running: usize,
}

impl Traffic {
    fn every(gap: i64) -> Self {
        Self {
            rounds: Rounds::new(),
            now: Timestamp(0),
            gap,
            running: 10,
        }
    }

    /// Repeats `calls`, each its milliseconds and its ending, and counts them until a round ends.
    fn round(&mut self, calls: &[(i64, Ending)]) -> (usize, Measure) {
        let mut numbered = calls.iter().cycle().zip(1..10_000);
        let ended = numbered.find_map(|(&(millis, ending), number)| {
            self.now = self.now + Nanos::from_millis(self.gap);
            let call = Call {
                started: self.now - Nanos::from_millis(millis),
                ended: self.now,
                ending,
                running: self.running,
            };
            Some((number, self.rounds.record(call)?))
        });
        ended.expect("the round never ended")
    }
}

#[test]
fn a_steady_round_needs_sixteen_calls_a_tenth_of_a_second_and_two_calls_time() {
    for (gap, millis, calls) in [(100, 10, 16), (1, 10, 101), (10, 300, 61)] {
        let (count, measure) = Traffic::every(gap).round(&[(millis, Success)]);
        assert_eq!(
            (count, measure.latency, measure.peak),
            (calls, millis as f64 * MILLISECOND, 10)
        );
    }
}

#[test]
fn the_next_round_waits_for_calls_that_met_the_new_limit() {
    for (millis, calls) in [(300, 59 + 61), (900, 89 + 181)] {
        let mut traffic = Traffic::every(10);
        traffic.round(&[(300, Success)]);
        assert_eq!(traffic.round(&[(millis, Success)]).0, calls);
    }
}

#[test]
fn noise_lengthens_a_round_up_to_a_limit_for_each_permit_and_is_remembered() {
    // A relative variance of 0.64 asks for 128 calls.
    let noisy = [(1, Success), (9, Success)];
    let mut traffic = Traffic::every(100);
    assert!((128..=130).contains(&traffic.round(&noisy).0));
    assert!((32..=33).contains(&traffic.round(&[(5, Success)]).0));
    assert!((24..=25).contains(&traffic.round(&[(5, Success)]).0));

    let mut alone = Traffic {
        running: 1,
        ..Traffic::every(100)
    };
    assert_eq!(alone.round(&noisy).0, 64);
}

#[test]
fn failures_raise_the_latency_and_lengthen_a_round_unless_most_fail() {
    let (count, half) = Traffic::every(100).round(&[(10, Success), (10, Failure)]);
    assert_eq!((count, half.mostly_failed), (199, false));
    assert_eq!(half.latency, 19.9 * MILLISECOND);

    let (count, most) =
        Traffic::every(100).round(&[(10, Failure), (10, Failure), (10, Failure), (10, Success)]);
    assert_eq!(
        (count, most.mostly_failed, most.latency),
        (16, true, 40.0 * MILLISECOND)
    );
}

#[test]
fn calls_that_end_too_soon_to_have_met_a_queue_are_left_out() {
    let counts = |after_a_round: bool, other| {
        let mut traffic = Traffic::every(1000);
        if after_a_round {
            traffic.round(&[(40, Success)]);
        }
        traffic.round(&[(40, Success), other]).1.latency > 40.0 * MILLISECOND
    };
    assert_eq!(
        [9, 10].map(|millis| counts(true, (millis, Failure))),
        [false, true]
    );
    for after_a_round in [true, false] {
        assert_eq!(
            [60, 61].map(|millis| counts(after_a_round, (millis, CutShort))),
            [false, true]
        );
    }
}

#[test]
fn a_round_with_no_success_keeps_the_last_success_time() {
    let mut traffic = Traffic::every(1000);
    traffic.round(&[(40, Success)]);
    assert!(traffic.round(&[(100, Failure)]).1.latency.is_infinite());
    assert_eq!(traffic.rounds.success_time, 40.0 * MILLISECOND);
}

#[test]
fn a_call_cut_short_is_compared_with_the_last_round_or_else_with_this_one() {
    let mut rounds = Rounds::new();
    assert!(!rounds.tells_of_load(CutShort, 1e9));
    (rounds.sums.successes, rounds.sums.success_time) = (4.0, 40.0);
    assert!(rounds.tells_of_load(CutShort, 16.0));
    rounds.success_time = 100.0;
    assert!(!rounds.tells_of_load(CutShort, 16.0));
}
