use super::{super::rule::Rule, *};

const MOST: f64 = 10_000.0;

/// The limit after slow rounds that end with so many calls in flight, at 50 calls a second.
fn limit_after(crowds: &[f64]) -> f64 {
    let mut rule = Rule::new(None, 1.0..=MOST);
    usual_rounds(0.2).for_each(|round| _ = rule.end_round(round));
    for &running in crowds {
        let slow = served(0.2, 10.0, 1.0, 30.0);
        rule.end_round(Round { running, ..slow });
    }
    rule.limit()
}

#[test]
fn it_steps_in_when_a_crowd_has_grown_twice_in_a_row() {
    assert_near(limit_after(&[150.0, 200.0]), 80.0);
    assert_eq!(limit_after(&[200.0]), MOST);
    assert_eq!(limit_after(&[200.0, 200.0, 200.0]), MOST);
    assert_eq!(limit_after(&[200.0, 190.0, 200.0]), MOST);
    assert_eq!(limit_after(&[15.0, 200.0]), MOST, "15 is no crowd");
}

#[test]
fn it_leaves_alone_as_many_calls_as_the_usual_rate_would_put_in_flight() {
    assert_eq!(limit_after(&[100.0, 130.0]), MOST);
}

#[test]
fn calls_that_the_maximum_refuses_are_part_of_the_crowd() {
    for (refused, limit) in [(5.0, 100.0), (30.0, 80.0)] {
        let mut rule = Rule::new(None, 1.0..=100.0);
        usual_rounds(0.2).for_each(|round| _ = rule.end_round(round));
        let full = Round {
            running: 100.0,
            refused,
            ..served(0.2, 10.0, 1.0, 30.0)
        };
        rule.end_round(full);
        rule.end_round(full);
        assert_near(rule.limit(), limit);
    }
}
