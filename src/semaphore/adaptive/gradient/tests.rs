//! Each step of the rule. `tests/adaptive` has what they add up to.

use super::*;

fn round(latency: f64, peak: usize) -> Measure {
    Measure {
        latency,
        peak,
        mostly_failed: false,
    }
}

fn failing(latency: f64, peak: usize) -> Measure {
    Measure {
        mostly_failed: true,
        ..round(latency, peak)
    }
}

fn fresh(limit: usize) -> Gradient {
    Gradient::new(limit, 1..=1000)
}

/// At `limit`, after a probe that found a baseline of 100 and a limit of 30.
fn settled(limit: usize) -> Gradient {
    Gradient {
        baseline: 100.0,
        last_probe: Finding {
            baseline: 100.0,
            limit: 30.0,
        },
        rounds_to_probe: LONG_REST,
        ..fresh(limit)
    }
}

/// Just after it has halved a limit of 40, at which latency was `latency`.
fn probing(mut rule: Gradient, latency: f64) -> Gradient {
    rule.set_limit(40.0);
    rule.begin_probe(round(latency, 40));
    rule
}

/// The limit after each round.
fn limits<const N: usize>(rule: &mut Gradient, rounds: [Measure; N]) -> [f64; N] {
    rounds.map(|measure| {
        rule.learn(measure);
        (rule.limit * 10.0).round() / 10.0
    })
}

#[test]
fn it_rises_while_it_is_reached_with_no_queue_and_then_probes() {
    let rounds = [
        round(100.0, 9),
        round(100.0, 10),
        round(90.0, 15),
        round(115.0, 23),
        round(120.0, 30),
    ];
    assert_eq!(
        limits(&mut fresh(10), rounds),
        [10.0, 15.0, 22.5, 30.0, 15.0]
    );
    assert_eq!(limits(&mut fresh(1), [round(100.0, 1)]), [2.0]);
    assert_eq!(
        limits(&mut Gradient::new(10, 1..=10), [round(100.0, 10)]),
        [5.0]
    );
}

#[test]
fn only_clearly_quicker_successes_lower_the_baseline() {
    for (measure, baseline) in [
        (round(90.0, 1), 90.0),
        (round(100.0, 1), 120.0),
        (failing(50.0, 1), 120.0),
    ] {
        let mut rule = Gradient {
            baseline: 120.0,
            ..settled(30)
        };
        rule.learn(measure);
        assert_eq!(rule.baseline, baseline);
    }
}

#[test]
fn between_probes_it_moves_halfway_to_its_aim() {
    assert_eq!(limits(&mut settled(30), [round(180.0, 30)]), [27.5]);
    let mut rule = Gradient {
        rounds_to_probe: 2,
        ..settled(30)
    };
    assert_eq!(limits(&mut rule, [round(150.0, 30); 2]), [30.0, 15.0]);
}

#[test]
fn a_limit_that_has_sunk_is_probed_early() {
    for (found, limit) in [(27.0, 20.0), (27.1, 10.0)] {
        let mut rule = settled(20);
        rule.last_probe.limit = found;
        assert_eq!(limits(&mut rule, [round(150.0, 20)]), [limit]);
    }
}

#[test]
fn two_surprises_in_a_row_start_a_probe_if_there_may_be_an_overload() {
    let unprobed = || Gradient {
        baseline: 100.0,
        ..fresh(30)
    };
    for (mut rule, measure, limit) in [
        (settled(30), round(200.0, 30), 15.0),
        (settled(30), round(200.0, 12), 6.0),
        (settled(30), round(200.0, 10), 30.0),
        (settled(30), round(199.0, 12), 30.0),
        (settled(30), failing(100.0, 12), 30.0),
        (unprobed(), round(200.0, 12), 30.0),
        (unprobed(), failing(100.0, 12), 6.0),
    ] {
        assert_eq!(
            limits(&mut rule, [measure; 2]),
            [30.0, limit],
            "{measure:?}"
        );
    }
}

#[test]
fn a_probe_halves_until_latency_stops_falling() {
    let mut rule = probing(fresh(40), 400.0);
    let rounds = [round(200.0, 20), round(100.0, 10), round(105.0, 5)];
    assert_eq!(limits(&mut rule, rounds), [10.0, 5.0, 15.0]);
    assert_eq!((rule.baseline, rule.rounds_to_probe), (100.0, SHORT_REST));

    // The line is the square root of the step.
    for (before, limit) in [(141.0, 40.0), (142.0, 10.0)] {
        assert_eq!(
            limits(&mut probing(fresh(40), before), [round(100.0, 20)]),
            [limit]
        );
    }
    let mut at_minimum = probing(Gradient::new(40, 20..=100), 200.0);
    assert_eq!(limits(&mut at_minimum, [round(100.0, 20)]), [30.0]);
    assert_eq!(
        limits(
            &mut probing(Gradient::new(40, 40..=100), 100.0),
            [round(100.0, 40)]
        ),
        [40.0]
    );
}

#[test]
fn a_probe_goes_on_through_timeouts() {
    let rounds = [
        failing(f64::INFINITY, 20),
        failing(400.0, 10),
        failing(400.0, 5),
    ];
    assert_eq!(
        limits(&mut probing(fresh(40), 400.0), rounds),
        [10.0, 5.0, 2.0]
    );
}

#[test]
fn a_probe_that_agrees_with_the_last_ends_at_once() {
    for (latency, baseline) in [
        (83.0, None),
        (84.0, Some(92.0)),
        (134.0, Some(117.0)),
        (136.0, None),
    ] {
        let mut rule = probing(settled(30), 200.0);
        rule.learn(round(latency, 20));
        assert_eq!(rule.probe.is_none().then_some(rule.baseline), baseline);
        assert_eq!(rule.rounds_to_probe, LONG_REST);
    }
}
