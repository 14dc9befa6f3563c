use super::*;

#[test]
fn the_latencies_that_it_allows_stay_between_the_base_and_the_timeout() {
    for (base, slow, in_a_burst, in_an_overload) in [
        (0.2, 0.6, 8.0 / 3.0, 0.3),
        (1.2, 1.8, 8.0 / 3.0, 1.8),
        (2.4, 2.8, 3.2, 2.4 + 1.6 / 3.0),
    ] {
        let estimates = settled(base);
        assert_near(estimates.slow_latency(), slow);
        assert_near(estimates.tolerated_latency(), in_a_burst);
        assert_near(estimates.short_latency(9.0), in_an_overload);
    }
}

#[test]
fn a_crowd_is_half_again_the_usual_load_and_two_more() {
    let estimates = settled(0.2);
    assert!(!estimates.is_crowd(17.0) && estimates.is_crowd(17.1));
}

#[test]
fn calls_are_queueing_only_if_they_are_both_slow_and_many() {
    for (latency, load, is_queueing) in [(1.0, 12.5, false), (0.5, 40.0, false), (1.0, 13.0, true)]
    {
        let mut estimates = settled(0.2);
        estimates.add(served(0.2, 8.0, latency, load), 8.0, false);
        assert_eq!(estimates.is_queueing(), is_queueing, "{latency}, {load}");
    }
}

#[test]
fn goodput_is_an_average_over_two_timeouts() {
    let mut estimates = Estimates::default();
    estimates.add(served(1.0, 80.0, 0.2, 10.0), 8.0, true);
    assert_near(estimates.goodput, 10.0);
    estimates.add(served(8.0, 8.0, 0.2, 10.0), 8.0, true);
    assert_near(estimates.goodput, 10.0 / std::f64::consts::E + 1.0);
}

#[test]
fn the_base_needs_both_many_calls_and_much_time_to_move() {
    // Each has a sixteenth of one of the two.
    for (length, successes) in [(1.0, 32.0), (8.0, 4.0)] {
        let mut estimates = settled(0.2);
        estimates.add(served(length, successes, 0.36, 10.0), 8.0, true);
        assert_near(estimates.base_latency(), 0.21);
    }
}

#[test]
fn a_queue_leaves_the_base_alone_and_barely_moves_the_usual_load() {
    let mut estimates = settled(0.2);
    estimates.add(served(4.0, 64.0, 1.0, 42.0), 8.0, true);
    assert_near(estimates.base_latency(), 0.2);
    // The usual load has gone from 10 to 11.
    assert!(!estimates.is_crowd(18.4) && estimates.is_crowd(18.6));
}

#[test]
fn the_base_is_young_for_one_timeout() {
    let mut estimates = Estimates::default();
    let is_young = [(); 4].map(|()| {
        estimates.add(served(1.0, 8.0, 0.2, 10.0), 8.0, true);
        estimates.is_base_young()
    });
    assert_eq!(is_young, [true, true, true, false]);
}

#[test]
fn timeouts_are_forgotten_after_five_timeouts_time() {
    let timed_out = |unanswered| Round {
        unanswered,
        ..quiet(1.0)
    };
    for (pause, is_silent) in [(19, true), (20, false)] {
        let mut estimates = settled(0.2);
        estimates.add(timed_out(3.0), 8.0, true);
        (0..pause).for_each(|_| estimates.add(quiet(1.0), 8.0, true));
        estimates.add(timed_out(1.0), 8.0, true);
        assert_eq!(estimates.is_silent(), is_silent, "after {pause} s");
    }
}

#[test]
fn the_more_that_latency_varies_the_more_answers_a_round_needs() {
    let mut estimates = Estimates::default();
    // The standard deviation is as great as the mean.
    let noisy = Round {
        square: 0.08,
        ..served(1.0, 1000.0, 0.2, 10.0)
    };
    estimates.add(noisy, 8.0, true);
    assert_near(estimates.answers_needed(true), 100.0);
    estimates.add(served(1.0, 100.0, 0.2, 10.0), 8.0, true);
    assert_near(estimates.answers_needed(true), 75.0);
}
