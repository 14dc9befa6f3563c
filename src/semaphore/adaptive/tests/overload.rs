use super::{
    super::{LimitCause, overload::Overload, peak::Peak},
    *,
};

/// An overload of a dependency whose base is 0.2 s.
struct Scene {
    overload: Overload,
    estimates: Estimates,
    least: f64,
}

impl Scene {
    fn burst(limit: f64) -> Self {
        Self {
            overload: Overload::new(limit, 0.0),
            estimates: settled(0.2),
            least: 1.0 / 16.0,
        }
    }

    fn lasting(limit: f64) -> Self {
        let mut scene = Self::burst(limit);
        scene.overload.is_lasting = true;
        scene
    }

    /// Ends a round in which far more calls came than were served.
    fn play(&mut self, round: Round) -> Option<LimitCause> {
        let round = Round {
            refused: 1000.0,
            ..round
        };
        self.estimates.add(round, 8.0, false);
        assert!(!self.overload.has_passed(round, &self.estimates));
        self.overload.follow(round, &mut self.estimates, self.least)
    }

    /// How many of these rounds pass until the limit is halved to measure the base.
    fn rounds_until_measuring(&mut self, round: Round) -> Option<u32> {
        (1..1000).find(|_| self.play(round) == Some(LimitCause::Measuring))
    }
}

fn unanswered(length: f64, unanswered: f64, refused: f64) -> Round {
    Round {
        unanswered,
        refused,
        running: 30.0,
        ..quiet(length)
    }
}

#[test]
fn with_no_success_to_go_by_silence_halves_the_limit_once_in_a_timeout() {
    let (mut overload, mut estimates) = (Overload::new(10_000.0, 0.0), Estimates::default());
    estimates.timeout = Some(TIMEOUT);
    for (round, limit) in [
        (unanswered(1.0, 10.0, 0.0), 20.0),
        (unanswered(3.0, 1.0, 1.0), 20.0),
        (unanswered(1.0, 1.0, 1.0), 10.0),
        // Calls must both fill it and time out.
        (unanswered(9.0, 1.0, 0.0), 10.0),
        (unanswered(9.0, 0.0, 1.0), 10.0),
        (unanswered(1.0, 1.0, 1.0), 5.0),
    ] {
        overload.hold_in_silence(round, &estimates);
        assert_eq!(overload.limit, limit, "{round:?}");
    }
}

#[test]
fn silence_gives_the_dependency_time_for_the_calls_that_were_given_up() {
    let (mut overload, mut estimates) = (Overload::new(10_000.0, 0.0), settled(0.2));
    estimates.goodput = 30.0;
    for (round, limit) in [
        // They are 2 s of work, and then 1 s.
        (unanswered(1.0, 60.0, 0.0), 80.0),
        (unanswered(6.5, 30.0, 1.0), 80.0),
        (unanswered(1.5, 30.0, 1.0), 40.0),
    ] {
        overload.hold_in_silence(round, &estimates);
        assert_near(overload.limit, limit);
    }
}

#[test]
fn calls_that_timed_out_are_part_of_the_backlog() {
    // The capacity is 50 calls a second.
    for (timed_out, has_passed) in [(0.0, true), (10.0, false)] {
        let round = Round {
            unanswered: timed_out,
            ..served(1.0, 40.0, 0.2, 10.0)
        };
        let mut overload = Overload::new(10.0, 0.0);
        assert_eq!(overload.has_passed(round, &settled(0.2)), has_passed);
    }
}

#[test]
fn a_backlog_is_a_burst_for_a_quarter_of_the_timeout() {
    let mut scene = Scene::burst(100.0);
    let is_lasting = [(); 2].map(|()| {
        scene.play(served(0.5, 25.0, 2.0, 100.0));
        scene.overload.is_lasting
    });
    assert_eq!(is_lasting, [false, true]);
}

#[test]
fn the_limit_grows_less_on_the_word_of_fewer_calls() {
    for (successes, growth) in [(0.0, 1.0), (1.0, 4_f64.cbrt()), (3.0, 4.0), (30.0, 4.0)] {
        let mut scene = Scene::burst(10.0);
        scene.play(Round {
            was_full: true,
            ..served(0.1, successes, 0.2, 10.0)
        });
        assert_near(scene.overload.limit, 10.0 * growth);
    }
}

#[test]
fn cuts_that_do_not_help_for_eight_timeouts_have_the_base_measured_anew() {
    let mut scene = Scene::lasting(1.0);
    let slow = served(1.0, 8.0, 1.0, 1.0);
    assert_eq!(scene.rounds_until_measuring(slow), Some(34));
    assert_eq!(
        [scene.play(slow), scene.play(slow)],
        [None, Some(LimitCause::Slower)]
    );
    assert_near(scene.estimates.base_latency(), 1.0);
}

#[test]
fn with_no_sign_of_change_the_base_is_seldom_measured_and_noise_does_not_move_it() {
    // After a quick check it waits for 60 timeouts, and after a slow one for 60 times as long.
    for (check_takes, wait) in [(1.0, 241), (10.0, 601)] {
        let mut scene = Scene::lasting(14.0);
        let steady = served(1.0, 50.0, 0.25, 12.5);
        assert_eq!(scene.rounds_until_measuring(steady), Some(241));
        let halved = served(check_takes, 16.0, 0.17, 5.0);
        assert_eq!(scene.play(halved), Some(LimitCause::Room));
        assert_near(scene.estimates.base_latency(), 0.2);
        assert_eq!(scene.rounds_until_measuring(steady), Some(wait));
    }
}

#[test]
fn calls_that_are_much_quicker_than_the_base_lower_it() {
    let mut scene = Scene::lasting(14.0);
    let quicker = served(1.0, 50.0, 0.1, 14.0);
    assert_eq!(scene.rounds_until_measuring(quicker), Some(1));
    scene.play(served(1.0, 16.0, 0.1, 7.0));
    assert_near(scene.estimates.base_latency(), 0.1);
}

#[test]
fn it_measures_the_base_only_if_half_the_limit_is_within_its_bounds() {
    for (least, rounds) in [(7.0, Some(1)), (8.0, None)] {
        let mut scene = Scene {
            least,
            ..Scene::lasting(14.0)
        };
        let quicker = served(1.0, 50.0, 0.1, 14.0);
        assert_eq!(scene.rounds_until_measuring(quicker), rounds);
    }
}

#[test]
fn a_round_with_no_answer_is_no_news_of_a_queue() {
    let mut scene = Scene::lasting(14.0);
    let slow = served(1.0, 14.0, 1.0, 14.0);
    assert_eq!(
        [scene.play(slow), scene.play(quiet(1.0))],
        [Some(LimitCause::Queueing), None]
    );
}

#[test]
fn a_cut_that_costs_throughput_is_held_against_it_unless_it_shortened_a_queue() {
    let full = served(1.0, 100.0, 1.0, 100.0);
    for (latency, time_lost) in [(1.0, 0.6), (0.5, 0.0)] {
        let mut peak = Peak::at(full.pace);
        let halved = served(2.0, 100.0, latency, 50.0 * latency);
        peak.add(halved.pace, halved);
        assert_eq!(peak.share(), 0.5);
        assert!((peak.time_lost - time_lost).abs() < 1e-9, "{peak:?}");
    }
}

#[test]
fn a_few_calls_move_recent_throughput_only_a_little() {
    let mut peak = Peak::at(served(1.0, 100.0, 1.0, 100.0).pace);
    let halved = served(1.0, 8.0, 1.0, 50.0);
    peak.add(halved.pace, halved);
    assert_near(peak.share(), 0.875);
}
