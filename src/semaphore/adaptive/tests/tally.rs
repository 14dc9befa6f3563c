use super::super::tally::{Load, Tally};
use crate::support::{Nanos, Timestamp};

#[test]
fn a_round_ends_after_a_million_answers_whatever_the_time() {
    let tally = Tally::default();
    tally.begin(8, Timestamp::NEVER, Timestamp::NEVER);
    let answers = (1..).find(|_| tally.add(Timestamp(0), Nanos(1), Load::of_calls(1)));
    assert_eq!(answers, Some(1 << 20));
}
